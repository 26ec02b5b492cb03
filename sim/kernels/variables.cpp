// __device__ and __constant__ variables. Each context has a copy in device memory. Kernels name the host's, so that
// holds the context's values while one of them runs, and its first values otherwise.

#include <cstring>
#include <ferry/sim/detail/kernel.hpp>

#include "../copies/transfer.hpp"
#include "../memory/memory.hpp"
#include "../node/call.hpp"

namespace ferry::sim::detail {
namespace {

using variable_table = std::map<const void*, variable>;

/// `size` bytes from `offset` of the current context's copy.
std::byte* locate_symbol(const void* symbol, std::size_t size, std::size_t offset) {
  if (const allocation_ptr managed = find_allocation(symbol); managed && managed->is_variables()) {
    return static_cast<std::byte*>(const_cast<void*>(symbol)) + offset;
  }
  load_variables(current_context());
  const allocation_ptr memory = look_up(current_context().home->variables, symbol, cudaErrorInvalidSymbol);
  require(offset <= memory->size && size <= memory->size - offset);
  return memory->base + offset;
}

void copy_to_symbol(const void* symbol, const void* from, std::size_t size, std::size_t offset, cudaMemcpyKind kind,
                    cudaStream_t where, call_style style) {
  require(kind != cudaMemcpyHostToHost && kind != cudaMemcpyDeviceToHost, cudaErrorInvalidMemcpyDirection);
  std::byte* const to = locate_symbol(symbol, size, offset);
  const auto known = immortal<variable_table>().find(symbol);
  if (known != immortal<variable_table>().end() && !known->second.writable) not_modelled("changing a const variable");
  copy({{to}, {from}, {size}, kind}, find_stream(where), style);
}

void copy_from_symbol(void* to, const void* symbol, std::size_t size, std::size_t offset, cudaMemcpyKind kind,
                      cudaStream_t where, call_style style) {
  require(kind != cudaMemcpyHostToHost && kind != cudaMemcpyHostToDevice, cudaErrorInvalidMemcpyDirection);
  copy({{to}, {locate_symbol(symbol, size, offset)}, {size}, kind}, find_stream(where), style);
}

}  // namespace

void add_variable_bytes(void* start, std::size_t size, bool writable) {
  const std::lock_guard lock{the_machine().mutex};
  auto* const bytes = static_cast<std::byte*>(start);
  immortal<variable_table>().try_emplace(start, variable{bytes, {bytes, bytes + size}, writable});
}

void load_variables(const context& user) {
  for (const auto& [address, declared] : immortal<variable_table>()) {
    if (user.home->variables.contains(address)) continue;
    const allocation_ptr memory =
        allocate(memory_kind::device, user.gpu, declared.first_values.size(), false, &declared);
    memory->owner = user.home;
    std::memcpy(memory->backing, declared.first_values.data(), memory->size);
    user.home->variables[address] = memory;
  }
}

bool is_in_variable(const void* address) {
  const variable_table& all = immortal<variable_table>();
  const auto next = all.upper_bound(address);
  if (next == all.begin()) return false;
  const variable& nearest = std::prev(next)->second;
  return address_of(address) - address_of(nearest.on_host) <= nearest.first_values.size();
}

extern "C" {

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, std::size_t size, std::size_t offset,
                               cudaMemcpyKind kind) {
  return runtime_call(__func__,
                      [&] { copy_to_symbol(symbol, from, size, offset, kind, nullptr, call_style::blocking); });
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, std::size_t size, std::size_t offset,
                                    cudaMemcpyKind kind, cudaStream_t where) {
  return runtime_call(__func__, [&] { copy_to_symbol(symbol, from, size, offset, kind, where, call_style::async); });
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, std::size_t size, std::size_t offset,
                                 cudaMemcpyKind kind) {
  return runtime_call(__func__,
                      [&] { copy_from_symbol(to, symbol, size, offset, kind, nullptr, call_style::blocking); });
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, std::size_t size, std::size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t where) {
  return runtime_call(__func__, [&] { copy_from_symbol(to, symbol, size, offset, kind, where, call_style::async); });
}

cudaError_t cudaGetSymbolAddress(void** result, const void* symbol) {
  return runtime_call(__func__, [&] { out(result) = locate_symbol(symbol, 0, 0); });
}

cudaError_t cudaGetSymbolSize(std::size_t* result, const void* symbol) {
  return runtime_call(__func__, [&] {
    const allocation_ptr memory = find_allocation(locate_symbol(symbol, 0, 0));
    if (memory->is_variables()) not_modelled("the size of a __managed__ variable");
    out(result) = memory->size;
  });
}

}  // extern "C"
}  // namespace ferry::sim::detail
