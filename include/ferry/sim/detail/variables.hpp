#pragma once

// `__shared__`, `__device__` and `__constant__` variables. The rewriter follows each declaration with a call from here.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <ferry/sim/detail/kernel.hpp>
#include <type_traits>

namespace ferry::sim::detail {

template <class T>
void* address_of_variable(T& variable) {
  return const_cast<void*>(static_cast<const volatile void*>(__builtin_addressof(variable)));
}

/// Poisons the variable and counts it against the limit, the first time in each block.
template <class T>
void use_shared(T& variable) {
  use_shared_bytes(address_of_variable(variable), sizeof(T));
}

/// Initialises the reference that stands for an `extern __shared__` array.
struct dynamic_shared {
  template <class T>
  operator T&() const {
    return *static_cast<T*>(dynamic_shared_bytes());
  }
};

/// Gives each GPU a copy of the variable.
template <class T>
bool add_variable(T& variable) {
  add_variable_bytes(address_of_variable(variable), sizeof(T), !std::is_const_v<T>);
  return true;
}

}  // namespace ferry::sim::detail

// The toolkit keeps these for nvcc. They are static, because what stream 0 means depends on the file.

template <class T>
static cudaError_t cudaMemcpyToSymbol(const T& symbol, const void* from, std::size_t size, std::size_t offset = 0,
                                      cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
  const void* const address = ferry::sim::detail::address_of_variable(symbol);
  return ::cudaMemcpyToSymbol(address, from, size, offset, kind);
}

template <class T>
static cudaError_t cudaMemcpyToSymbolAsync(const T& symbol, const void* from, std::size_t size, std::size_t offset = 0,
                                           cudaMemcpyKind kind = cudaMemcpyHostToDevice,
                                           cudaStream_t stream = nullptr) {
  const void* const address = ferry::sim::detail::address_of_variable(symbol);
  return ::cudaMemcpyToSymbolAsync(address, from, size, offset, kind, stream);
}

template <class T>
static cudaError_t cudaMemcpyFromSymbol(void* to, const T& symbol, std::size_t size, std::size_t offset = 0,
                                        cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
  const void* const address = ferry::sim::detail::address_of_variable(symbol);
  return ::cudaMemcpyFromSymbol(to, address, size, offset, kind);
}

template <class T>
static cudaError_t cudaMemcpyFromSymbolAsync(void* to, const T& symbol, std::size_t size, std::size_t offset = 0,
                                             cudaMemcpyKind kind = cudaMemcpyDeviceToHost,
                                             cudaStream_t stream = nullptr) {
  const void* const address = ferry::sim::detail::address_of_variable(symbol);
  return ::cudaMemcpyFromSymbolAsync(to, address, size, offset, kind, stream);
}

template <class T>
cudaError_t cudaGetSymbolAddress(void** result, const T& symbol) {
  const void* const address = ferry::sim::detail::address_of_variable(symbol);
  return ::cudaGetSymbolAddress(result, address);
}

template <class T>
cudaError_t cudaGetSymbolSize(std::size_t* result, const T& symbol) {
  const void* const address = ferry::sim::detail::address_of_variable(symbol);
  return ::cudaGetSymbolSize(result, address);
}
