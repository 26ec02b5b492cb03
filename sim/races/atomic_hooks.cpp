// The functions that code built with -fsanitize=thread calls in place of its atomic operations.

#include "detector.hpp"

namespace ferry::sim::detail {
namespace {

// GCC passes hints in the upper bits.
int plain_order(int order) { return order & 0x7fff; }
bool acquires(int order) { return plain_order(order) != __ATOMIC_RELAXED && plain_order(order) != __ATOMIC_RELEASE; }
bool releases_earlier(int order) { return plain_order(order) >= __ATOMIC_RELEASE; }

// CUDA has no fence after a kernel's read of a flag, so each read acquires.
void after_load(session& now, const void* address, int order) {
  if (acquires(order) || now.me.is_kernel()) return now.acquire(address);
  if (const auto flag = now.all.flags.find(address); flag != now.all.flags.end()) now.me.until_fence.join(flag->second);
}

void after_store(session& now, const void* address, int order) {
  if (releases_earlier(order) || (now.me.has_fenced && now.me.is_kernel())) return now.release(address);
  if (now.me.has_fenced) now.all.flags[address].join(now.me.at_fence);
}

/// `operation` makes the access and returns whether it has stored. The lock is held, so that the value and the clock
/// of the address change together.
template <class T, class Operation>
void on_atomic(const volatile T* at, bool loads, int order, const void* instruction, const Operation& operation) {
  if (!is_checked()) return static_cast<void>(operation());
  const void* const address = const_cast<const T*>(at);
  session now;
  const bool stores = operation();
  if (loads) after_load(now, address, order);
  if (watched_pages.may_have(address)) {
    // A thread that polls a flag may see it written in any way.
    if (!stores && !now.me.is_kernel()) return acquires(order) ? now.await(address) : void();
    now.touch(address, sizeof(T), stores ? access_kind::atomic_write : access_kind::atomic_read, instruction);
  }
  if (stores) after_store(now, address, order);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): these names are the compiler's
extern "C" {

#define FERRY_SIM_CALLER __builtin_return_address(0)
#define FERRY_SIM_CHANGE(bits, T, name, builtin)                                                                      \
  T __tsan_atomic##bits##_##name(volatile T* at, T value, int order) {                                                \
    on_atomic(at, true, order, FERRY_SIM_CALLER, [&] { return value = builtin(at, value, __ATOMIC_SEQ_CST), true; }); \
    return value;                                                                                                     \
  }
#define FERRY_SIM_ATOMIC_HOOKS(bits, T)                                                                             \
  T __tsan_atomic##bits##_load(const volatile T* at, int order) {                                                   \
    T value = 0;                                                                                                    \
    on_atomic(at, true, order, FERRY_SIM_CALLER,                                                                    \
              [&] { return value = __atomic_load_n(at, __ATOMIC_SEQ_CST), false; });                                \
    return value;                                                                                                   \
  }                                                                                                                 \
  void __tsan_atomic##bits##_store(volatile T* at, T value, int order) {                                            \
    on_atomic(at, false, order, FERRY_SIM_CALLER,                                                                   \
              [&] { return __atomic_store_n(at, value, __ATOMIC_SEQ_CST), true; });                                 \
  }                                                                                                                 \
  T __tsan_atomic##bits##_compare_exchange_val(volatile T* at, T expected, T value, int order, int) {               \
    on_atomic(at, true, order, FERRY_SIM_CALLER, [&] {                                                              \
      return __atomic_compare_exchange_n(at, &expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);          \
    });                                                                                                             \
    return expected;                                                                                                \
  }                                                                                                                 \
  int __tsan_atomic##bits##_compare_exchange_strong(volatile T* at, T* expected, T value, int order, int) {         \
    bool stored = false;                                                                                            \
    on_atomic(at, true, order, FERRY_SIM_CALLER, [&] {                                                              \
      return stored = __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);  \
    });                                                                                                             \
    return stored;                                                                                                  \
  }                                                                                                                 \
  [[gnu::alias("__tsan_atomic" #bits "_compare_exchange_strong")]] int __tsan_atomic##bits##_compare_exchange_weak( \
      volatile T*, T*, T, int, int);                                                                                \
  FERRY_SIM_CHANGE(bits, T, exchange, __atomic_exchange_n)                                                          \
  FERRY_SIM_CHANGE(bits, T, fetch_add, __atomic_fetch_add)                                                          \
  FERRY_SIM_CHANGE(bits, T, fetch_sub, __atomic_fetch_sub)                                                          \
  FERRY_SIM_CHANGE(bits, T, fetch_and, __atomic_fetch_and)                                                          \
  FERRY_SIM_CHANGE(bits, T, fetch_or, __atomic_fetch_or)                                                            \
  FERRY_SIM_CHANGE(bits, T, fetch_xor, __atomic_fetch_xor)                                                          \
  FERRY_SIM_CHANGE(bits, T, fetch_nand, __atomic_fetch_nand)
FERRY_SIM_ATOMIC_HOOKS(8, std::uint8_t)
FERRY_SIM_ATOMIC_HOOKS(16, std::uint16_t)
FERRY_SIM_ATOMIC_HOOKS(32, std::uint32_t)
FERRY_SIM_ATOMIC_HOOKS(64, std::uint64_t)

void __tsan_atomic_thread_fence(int order) {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  if (!is_checked()) return;
  session now;
  if (acquires(order)) now.learn(now.me.until_fence);
  if (!releases_earlier(order)) return;
  now.me.has_fenced = true;
  if (!now.me.is_kernel()) now.me.at_fence = now.publish();
}

void __tsan_atomic_signal_fence(int /*order*/) {}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

}  // namespace ferry::sim::detail
