// GCC's OpenMP library, which waits by means of its own. The linker sends the program's calls through these wrappers.
// They are compiled apart, so that only a program that makes such calls needs that library.

#include "../detector.hpp"

namespace ferry::sim::detail {
namespace {

void release_to(const void* flag) { is_checked() ? session{}.release(flag) : void(); }
void acquire_from(const void* flag) { is_checked() ? session{}.acquire(flag) : void(); }

/// A parallel region. Its members' addresses are flags.
struct team {
  team(void (*code)(void*), void* shared) : body{code}, data{shared} { release_to(&start); }
  team(const team&) = delete;
  team& operator=(const team&) = delete;
  ~team() { acquire_from(&end); }

  void (*body)(void*);
  void* data;
  char start{}, end{};
};

constinit thread_local const team* own_team = nullptr;
constexpr char unnamed_critical = 0;

void run_member(void* erased) {
  team& joined = *static_cast<team*>(erased);
  const team* const outer = std::exchange(own_team, &joined);
  acquire_from(&joined.start);
  joined.body(joined.data);
  release_to(&joined.end);
  own_team = outer;
}

void pass_barrier(void (*wait)()) {
  if (own_team == nullptr || !is_checked()) return wait();
  session{}.arrive(own_team);
  wait();
  session{}.depart(own_team);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): these names are the linker's
extern "C" {

#define FERRY_SIM_UNPACK(...) __VA_ARGS__
#define FERRY_SIM_REGION(name, parameters, ...)                                           \
  void __real_GOMP_##name(void (*)(void*), void*, FERRY_SIM_UNPACK parameters);           \
  void __wrap_GOMP_##name(void (*body)(void*), void* data, FERRY_SIM_UNPACK parameters) { \
    team started{body, data};                                                             \
    __real_GOMP_##name(run_member, &started, __VA_ARGS__);                                \
  }
#define FERRY_SIM_LOOP(name)                                                                                         \
  FERRY_SIM_REGION(name, (unsigned n, long from, long to, long step, long chunk, unsigned flags), n, from, to, step, \
                   chunk, flags)
FERRY_SIM_REGION(parallel, (unsigned n, unsigned flags), n, flags)
FERRY_SIM_REGION(parallel_sections, (unsigned n, unsigned count, unsigned flags), n, count, flags)
#define FERRY_SIM_RUNTIME_LOOP(name) \
  FERRY_SIM_REGION(name, (unsigned n, long from, long to, long step, unsigned flags), n, from, to, step, flags)
FERRY_SIM_RUNTIME_LOOP(parallel_loop_runtime)
FERRY_SIM_RUNTIME_LOOP(parallel_loop_nonmonotonic_runtime)
FERRY_SIM_RUNTIME_LOOP(parallel_loop_maybe_nonmonotonic_runtime)
FERRY_SIM_LOOP(parallel_loop_static)
FERRY_SIM_LOOP(parallel_loop_dynamic)
FERRY_SIM_LOOP(parallel_loop_guided)
FERRY_SIM_LOOP(parallel_loop_nonmonotonic_dynamic)
FERRY_SIM_LOOP(parallel_loop_nonmonotonic_guided)

#define FERRY_SIM_BARRIER(name) \
  void __real_GOMP_##name();    \
  void __wrap_GOMP_##name() { pass_barrier(__real_GOMP_##name); }
FERRY_SIM_BARRIER(barrier)
FERRY_SIM_BARRIER(loop_end)
FERRY_SIM_BARRIER(sections_end)

void __real_GOMP_critical_start();
void __real_GOMP_critical_end();
void __real_GOMP_critical_name_start(void** name);
void __real_GOMP_critical_name_end(void** name);

void __wrap_GOMP_critical_start() { __real_GOMP_critical_start(), acquire_from(&unnamed_critical); }
void __wrap_GOMP_critical_end() { release_to(&unnamed_critical), __real_GOMP_critical_end(); }
void __wrap_GOMP_critical_name_start(void** name) {
  __real_GOMP_critical_name_start(name), acquire_from(static_cast<void*>(name));
}
void __wrap_GOMP_critical_name_end(void** name) {
  release_to(static_cast<void*>(name)), __real_GOMP_critical_name_end(name);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

}  // namespace ferry::sim::detail
