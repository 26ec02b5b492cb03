// The functions that code built with -fsanitize=thread calls at each access to memory, and the linker's wrappers of
// those that copy memory.

#include "detector.hpp"

namespace ferry::sim::detail {
namespace {

[[gnu::always_inline]] inline void on_access(const void* start, std::size_t size, access_kind kind) {
  if (watched_pages.may_have(start)) check_access(start, size, kind, __builtin_return_address(0));
}

// A range may start in pageable memory and run into a registration.
[[gnu::always_inline]] inline void on_range(const void* start, std::size_t size, access_kind kind) {
  if (watched_pages.may_have_some(start, size)) check_access(start, size, kind, __builtin_return_address(0));
}

// Volatile memory is how CUDA programs spell a flag. A kernel must fence before it raises one.
void on_volatile(const void* address, std::size_t size, bool is_write, const void* instruction) {
  if (!is_checked() || (running_on_gpu >= 0 && !watched_pages.may_have(address))) return;
  session now;
  if (is_write) {
    now.touch(address, size, access_kind::atomic_write, instruction);
    if (!now.me.is_kernel() || now.me.has_fenced) now.release(address);
  } else if (now.me.is_kernel()) {
    now.acquire(address);
    now.touch(address, size, access_kind::atomic_read, instruction);
  } else {
    now.await(now.me.polled = address);
  }
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): these names are the compiler's and the linker's
extern "C" {

#define FERRY_SIM_ACCESS_HOOKS(prefix, size)                                                                \
  void prefix##read##size(void* at) { on_access(at, size, access_kind::read); }                             \
  void prefix##write##size(void* at) { on_access(at, size, access_kind::write); }                           \
  void prefix##volatile_read##size(void* at) { on_volatile(at, size, false, __builtin_return_address(0)); } \
  void prefix##volatile_write##size(void* at) { on_volatile(at, size, true, __builtin_return_address(0)); }
#define FERRY_SIM_ACCESS_SIZE(size) \
  FERRY_SIM_ACCESS_HOOKS(__tsan_, size) FERRY_SIM_ACCESS_HOOKS(__tsan_unaligned_, size)
FERRY_SIM_ACCESS_SIZE(1)
FERRY_SIM_ACCESS_SIZE(2)
FERRY_SIM_ACCESS_SIZE(4)
FERRY_SIM_ACCESS_SIZE(8)
FERRY_SIM_ACCESS_SIZE(16)

void __tsan_read_range(void* start, std::size_t size) { on_range(start, size, access_kind::read); }
void __tsan_write_range(void* start, std::size_t size) { on_range(start, size, access_kind::write); }
void __tsan_vptr_read(void* at) { on_access(at, sizeof at, access_kind::read); }
void __tsan_vptr_update(void* at, void* /*value*/) { on_access(at, sizeof at, access_kind::write); }

void __tsan_func_entry(void* /*unused*/) {}
void __tsan_func_exit() {}

// For a program, or its standard library, that describes an order of its own.
void __tsan_acquire(void* flag) { is_checked() ? session{}.acquire(flag) : void(); }
void __tsan_release(void* flag) { is_checked() ? session{}.release(flag) : void(); }
void __tsan_mutex_post_lock(void* lock, unsigned /*flags*/, int /*depth*/) { __tsan_acquire(lock); }
int __tsan_mutex_pre_unlock(void* lock, unsigned /*flags*/) { return __tsan_release(lock), 0; }
void __tsan_mutex_create(void*, unsigned) {}
void __tsan_mutex_destroy(void*, unsigned) {}
void __tsan_mutex_pre_lock(void*, unsigned) {}
void __tsan_mutex_post_unlock(void*, unsigned) {}
void __tsan_mutex_pre_signal(void*, unsigned) {}
void __tsan_mutex_post_signal(void*, unsigned) {}

void* __real_memmove(void* to, const void* from, std::size_t size);
void* __real_memset(void* to, int value, std::size_t size);
int __real_memcmp(const void* a, const void* b, std::size_t size);

void* __wrap_memmove(void* to, const void* from, std::size_t size) {
  on_range(from, size, access_kind::read);
  on_range(to, size, access_kind::write);
  return __real_memmove(to, from, size);
}

void* __wrap_memset(void* to, int value, std::size_t size) {
  on_range(to, size, access_kind::write);
  return __real_memset(to, value, size);
}

int __wrap_memcmp(const void* a, const void* b, std::size_t size) {
  on_range(a, size, access_kind::read);
  on_range(b, size, access_kind::read);
  return __real_memcmp(a, b, size);
}

[[gnu::alias("__wrap_memmove")]] void* __wrap_memcpy(void*, const void*, std::size_t);
[[gnu::alias("__wrap_memmove")]] void* __tsan_memcpy(void*, const void*, std::size_t);
[[gnu::alias("__wrap_memmove")]] void* __tsan_memmove(void*, const void*, std::size_t);
[[gnu::alias("__wrap_memset")]] void* __tsan_memset(void*, int, std::size_t);

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace ferry::sim::detail
