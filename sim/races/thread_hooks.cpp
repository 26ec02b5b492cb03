// POSIX threads and their locks, on which the standard library's are built. These definitions come ahead of the C
// library's for the whole process, and call them.

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>

#include <cerrno>

#include "detector.hpp"

namespace ferry::sim::detail {
namespace {

// Before glibc 2.36, dlsym finds the oldest version, and x86-64 has had two of the condition variables.
void* next_definition(const char* name) {
  void* const newer = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
  return newer != nullptr ? newer : dlsym(RTLD_NEXT, name);
}

// With no guard, whose hook would be one more lock.
template <auto hook>
auto original(const char* name) {
  static constinit std::atomic<void*> found{nullptr};
  if (found == nullptr) found = next_definition(name);
  return reinterpret_cast<decltype(hook)>(found.load());
}

// The runtime's own lock orders nothing that CUDA promises.
bool is_checked_lock(const volatile void* lock) { return is_checked() && lock != &the_machine().mutex; }

void before_unlock(const volatile void* lock) {
  if (is_checked_lock(lock)) session{}.release(const_cast<const void*>(lock));
}

int after_lock(const volatile void* lock, int status = 0) {
  if ((status == 0 || status == EOWNERDEAD) && is_checked_lock(lock)) session{}.acquire(const_cast<const void*>(lock));
  return status;
}

struct new_thread {
  void* (*routine)(void*);
  void* argument;
  actor own{};
};

// A thread's id is the flag that a join acquires. Its thread-local objects are gone when a key's destructor runs.
void end_thread(void* erased) {
  before_unlock(reinterpret_cast<const void*>(pthread_self()));
  this_thread.in_runtime = true;
  thread_actor = nullptr;
  delete static_cast<new_thread*>(erased);
}

void* run_thread(void* erased) {
  auto* const start = static_cast<new_thread*>(erased);
  thread_actor = &start->own;
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, end_thread);
    return made;
  }();
  pthread_setspecific(key, start);
  return start->routine(start->argument);
}

constinit thread_local std::pair<pthread_once_t*, void (*)()> once_due;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): these names are the C library's and the
// linker's
extern "C" {

#define FERRY_SIM_ORIGINAL(name) original<&::name>(#name)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"

int pthread_create(pthread_t* id, const pthread_attr_t* attributes, void* (*routine)(void*), void* argument) noexcept {
  if (!is_checked()) return FERRY_SIM_ORIGINAL(pthread_create)(id, attributes, routine, argument);
  auto* const start = new (std::nothrow) new_thread{routine, argument};
  if (start == nullptr) return EAGAIN;
  start->own.clock = session{}.publish();
  const int status = FERRY_SIM_ORIGINAL(pthread_create)(id, attributes, run_thread, start);
  if (status != 0) delete start;
  return status;
}

int pthread_join(pthread_t id, void** result) {
  const int status = FERRY_SIM_ORIGINAL(pthread_join)(id, result);
  if (status == 0) after_lock(reinterpret_cast<const void*>(id));
  return status;
}

int pthread_once(pthread_once_t* control, void (*routine)()) {
  once_due = {control, routine};
  return after_lock(control, FERRY_SIM_ORIGINAL(pthread_once)(control, [] {
                      const auto [own_control, own_routine] = once_due;
                      own_routine();
                      before_unlock(own_control);
                    }));
}

int pthread_barrier_wait(pthread_barrier_t* barrier) noexcept {
  if (is_checked()) session{}.arrive(barrier);
  const int status = FERRY_SIM_ORIGINAL(pthread_barrier_wait)(barrier);
  if (is_checked()) session{}.depart(barrier);
  return status;
}

#define FERRY_SIM_LOCK(name, parameters, ...) \
  int name parameters { return after_lock(lock, FERRY_SIM_ORIGINAL(name)(lock __VA_OPT__(, ) __VA_ARGS__)); }
#define FERRY_SIM_UNLOCK(name, type) \
  int name(type* lock) noexcept { return before_unlock(lock), FERRY_SIM_ORIGINAL(name)(lock); }
#define FERRY_SIM_LOCKS(kind, mode)                                                            \
  FERRY_SIM_LOCK(kind##_##mode, (kind##_t * lock) noexcept)                                    \
  FERRY_SIM_LOCK(kind##_try##mode, (kind##_t * lock) noexcept)                                 \
  FERRY_SIM_LOCK(kind##_timed##mode, (kind##_t * lock, const timespec* until) noexcept, until) \
  FERRY_SIM_LOCK(kind##_clock##mode, (kind##_t * lock, clockid_t by, const timespec* until) noexcept, by, until)
FERRY_SIM_LOCKS(pthread_mutex, lock)
FERRY_SIM_UNLOCK(pthread_mutex_unlock, pthread_mutex_t)
FERRY_SIM_LOCKS(pthread_rwlock, rdlock)
FERRY_SIM_LOCKS(pthread_rwlock, wrlock)
FERRY_SIM_UNLOCK(pthread_rwlock_unlock, pthread_rwlock_t)
FERRY_SIM_LOCK(pthread_spin_lock, (pthread_spinlock_t * lock) noexcept)
FERRY_SIM_LOCK(pthread_spin_trylock, (pthread_spinlock_t * lock) noexcept)
FERRY_SIM_UNLOCK(pthread_spin_unlock, pthread_spinlock_t)
FERRY_SIM_LOCK(sem_wait, (sem_t * lock))
FERRY_SIM_LOCK(sem_trywait, (sem_t * lock) noexcept)
FERRY_SIM_LOCK(sem_timedwait, (sem_t * lock, const timespec* until), until)
FERRY_SIM_LOCK(sem_clockwait, (sem_t * lock, clockid_t by, const timespec* until), by, until)
FERRY_SIM_UNLOCK(sem_post, sem_t)

// Whatever they return, they have let go of `lock` and taken it again.
#define FERRY_SIM_WAIT(name, parameters, ...)                 \
  int name parameters {                                       \
    before_unlock(lock);                                      \
    const int status = FERRY_SIM_ORIGINAL(name)(__VA_ARGS__); \
    return after_lock(lock), status;                          \
  }

FERRY_SIM_WAIT(pthread_cond_wait, (pthread_cond_t * on, pthread_mutex_t* lock), on, lock)
FERRY_SIM_WAIT(pthread_cond_timedwait, (pthread_cond_t * on, pthread_mutex_t* lock, const timespec* until), on, lock,
               until)
FERRY_SIM_WAIT(pthread_cond_clockwait,
               (pthread_cond_t * on, pthread_mutex_t* lock, clockid_t by, const timespec* until), on, lock, by, until)

#pragma GCC diagnostic pop

// The first use of a function's static variable.
int __real___cxa_guard_acquire(void* guard);
void __real___cxa_guard_release(void* guard);

int __wrap___cxa_guard_acquire(void* guard) { return after_lock(guard, __real___cxa_guard_acquire(guard)); }
void __wrap___cxa_guard_release(void* guard) { before_unlock(guard), __real___cxa_guard_release(guard); }

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

}  // namespace ferry::sim::detail
