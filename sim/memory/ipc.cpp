// Memory and events shared between simulated processes. A handle names a part of the exporter's file, which the
// importer opens through /proc.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "../node/call.hpp"
#include "../streams/queue.hpp"
#include "memory.hpp"

namespace ferry::sim::detail {
namespace {

enum handle_tag : std::int32_t { no_tag, memory_tag = 0x6d656d21, event_tag = 0x65767421 };

struct shared_name {
  handle_tag tag;
  std::int32_t process, file, gpu;
  std::uint64_t offset, size, lead;
};

template <class Handle>
Handle pack(handle_tag tag, int gpu, std::size_t offset, std::size_t size, std::size_t lead) {
  const shared_name name{tag, getpid(), the_memory().file, gpu, offset, size, lead};
  Handle handle{};
  static_assert(sizeof name <= sizeof handle.reserved);
  std::memcpy(handle.reserved, &name, sizeof name);
  return handle;
}

shared_name unpack(const char* bytes, handle_tag tag) {
  shared_name name{};
  std::memcpy(&name, bytes, sizeof name);
  require(name.tag == tag && name.gpu >= 0 && name.gpu < gpu_count() && name.lead < page_size());
  require(name.process != getpid(), cudaErrorDeviceUninitialized);
  return name;
}

class exporter_file {
 public:
  explicit exporter_file(const shared_name& name)
      : file_{open(text("/proc/", name.process, "/fd/", name.file).c_str(), O_RDWR | O_CLOEXEC)} {
    // What has been freed is a hole.
    const auto offset = static_cast<off_t>(name.offset);
    if (file_ >= 0 && lseek(file_, offset, SEEK_DATA) == offset) return;
    if (file_ >= 0) close(file_);
    refuse(cudaErrorInvalidValue, "what the handle names has been freed, or its process has ended");
  }
  exporter_file(const exporter_file&) = delete;
  exporter_file& operator=(const exporter_file&) = delete;
  ~exporter_file() { close(file_); }

  [[nodiscard]] int get() const { return file_; }

 private:
  int file_;
};

// Another process may pass an order on from one event to any other, so for the race checker they are all one flag.
constexpr char all_shared_events = 0;

// The page stays in the exporter's file: importers may outlast the original.
std::shared_ptr<shared_counts> map_counts(int file, std::size_t offset) {
  std::byte* const page = map_file(nullptr, sizeof(shared_counts), PROT_READ | PROT_WRITE, file, offset);
  return {reinterpret_cast<shared_counts*>(page), [](shared_counts* counts) { munmap(counts, page_size()); }};
}

allocation_ptr import_memory(const shared_name& name) {
  const exporter_file file{name};
  for (const allocation_ptr& known : all_allocations()) {
    if (known->kind == memory_kind::imported && known->exporter == name.process && known->file_offset == name.offset) {
      return known;
    }
  }
  auto memory = std::make_shared<allocation>();
  memory->kind = memory_kind::imported;
  memory->gpu = name.gpu;
  memory->owner = current_context().home;
  memory->size = name.size;
  memory->exporter = name.process;
  memory->file_offset = name.offset;
  memory->base = map_file(reserve_addresses(name.size), name.size, PROT_NONE, file.get(), name.offset) + name.lead;
  memory->device_base = memory->base;
  memory->backing = map_file(nullptr, name.size, PROT_READ | PROT_WRITE, file.get(), name.offset) + name.lead;
  add_allocation(memory);
  return memory;
}

}  // namespace

void make_shared_counts(event& e) {
  e.file_offset = take_from_file(sizeof(shared_counts));
  e.shared = map_counts(the_memory().file, e.file_offset);
  *e.shared = {};
}

void record_shared(event& e, const stream_ptr& s) {
  const auto number = std::make_shared<std::uint64_t>();
  const auto run = [number, counts = e.shared] {
    checker->raise_flag(&all_shared_events);
    std::uint64_t seen = 0;
    while (seen < *number &&
           !__atomic_compare_exchange_n(&counts->reached, &seen, *number, true, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
    }
  };
  e.last_record = submit(s, {.run = run, .signals_host = true});
  *number = __atomic_add_fetch(&e.shared->recorded, 1, __ATOMIC_RELAXED);  // only once it is sure to be reached
}

work wait_for_shared(const event& e) {
  const std::uint64_t number = __atomic_load_n(&e.shared->recorded, __ATOMIC_RELAXED);
  return {
      .run = [] { checker->await_flag(&all_shared_events); },
      .gate = [number, counts = e.shared] { return __atomic_load_n(&counts->reached, __ATOMIC_ACQUIRE) >= number; }};
}

extern "C" {

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* address) {
  return runtime_call(__func__, [&] {
    const allocation_ptr memory = find_allocation(address);
    require(memory && memory->kind == memory_kind::device);
    out(handle) = pack<cudaIpcMemHandle_t>(memory_tag, memory->gpu, memory->file_offset, memory->size,
                                           address_of(memory->base) % page_size());
  });
}

cudaError_t cudaIpcOpenMemHandle(void** result, cudaIpcMemHandle_t handle, unsigned flags) {
  return runtime_call(__func__, [&] {
    require(result != nullptr && flags == cudaIpcMemLazyEnablePeerAccess);
    const shared_name name = unpack(handle.reserved, memory_tag);
    const int gpu = current_context().gpu;
    require(gpu == name.gpu || find_link(gpu, name.gpu) != nullptr, cudaErrorPeerAccessUnsupported);
    const allocation_ptr memory = import_memory(name);
    memory->access[gpu] = PROT_READ | PROT_WRITE;
    ++memory->opens;
    *result = memory->base;
  });
}

cudaError_t cudaIpcCloseMemHandle(void* address) {
  return runtime_call(__func__, releases, [&] {
    const allocation_ptr memory = find_allocation(address);
    require(memory && memory->kind == memory_kind::imported && memory->base == address);
    if (memory->opens == 1) wait_until_unused(*memory);
    if (--memory->opens == 0) release(memory);
  });
}

cudaError_t cudaIpcGetEventHandle(cudaIpcEventHandle_t* handle, cudaEvent_t original) {
  return runtime_call(__func__, [&] {
    const std::shared_ptr<event> e = find_event(original);
    require(e->shared && !e->imported, cudaErrorInvalidResourceHandle);
    out(handle) = pack<cudaIpcEventHandle_t>(event_tag, e->owner->gpu, e->file_offset, sizeof(shared_counts), 0);
  });
}

cudaError_t cudaIpcOpenEventHandle(cudaEvent_t* result, cudaIpcEventHandle_t handle) {
  return runtime_call(__func__, [&] {
    const shared_name name = unpack(handle.reserved, event_tag);
    auto e = std::make_shared<event>();
    e->owner = current_context().home;
    e->flags = cudaEventInterprocess | cudaEventDisableTiming;
    e->imported = true;
    e->shared = map_counts(exporter_file{name}.get(), name.offset);
    out(result) = handle_of<cudaEvent_t>(e.get());
    the_machine().events[*result] = std::move(e);
  });
}

}  // extern "C"
}  // namespace ferry::sim::detail
