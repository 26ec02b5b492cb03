#pragma once

#include <cuda.h>

#include <atomic>
#include <ferry/runtime/detail/simulator_seam.hpp>
#include <ferry/sim/node.hpp>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "model.hpp"
#include "race_checker.hpp"
#include "report.hpp"

namespace ferry::sim::detail {

struct settings {
  node shape;
  std::uint64_t seed = 0;
  std::chrono::seconds deadlock_after{};
};

/// Read from the environment on first use. A bad value ends the program.
settings& chosen();

const link_description* find_link(int from, int to);

struct planned_failure {
  std::string call;
  std::uint64_t countdown;
  cudaError_t status;
};

/// A stream or event whose context, not a primary one, has been destroyed.
struct orphan {
  std::shared_ptr<void> object;  ///< Kept so that its handle is not used again
  context_kind parent;
};

enum class phase { unused, running, exiting, forked };

struct machine {
  std::mutex mutex;
  std::deque<context> contexts;        ///< The primary ones, by GPU
  std::deque<context> other_contexts;  ///< Destroyed ones too
  std::map<const void*, orphan> orphans;
  std::map<cudaStream_t, stream_ptr> streams;
  std::map<cudaEvent_t, std::shared_ptr<event>> events;
  std::map<cudaMemPool_t, std::shared_ptr<pool>> pools;
  std::uint64_t last_id = 0;

  std::size_t pinned_bytes = 0;
  std::size_t pinned_cap = SIZE_MAX;
  std::vector<planned_failure> failures;
  std::map<std::string_view, std::uint64_t> calls;
  std::map<std::pair<int, int>, std::uint64_t> link_bytes;
};

/// State that outlives static destructors, which may still call CUDA.
template <class T>
T& immortal() {
  static T* const instance = new T;
  return *instance;
}

inline machine& the_machine() { return immortal<machine>(); }

/// Read without the lock, which a forked child may find taken for ever.
inline std::atomic<phase> current_phase{phase::unused};

/// Trivially destructible, because static destructors run after a thread's own.
struct thread_state {
  static constexpr int max_depth = 64;

  std::uint64_t id = 0;
  int device = 0;
  context* stack[max_depth]{};
  int depth = 0;
  cudaError_t last_error = cudaSuccess;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
  std::string_view call;
  bool not_ready = false;
  bool per_thread_default = false;
  bool in_host_function = false;
  bool in_runtime = false;            ///< Rather than in the program's code, so the race checker looks away
  ferry::detail::observed_leg leg{};  ///< That ferry is queueing
  bool moves_for_leg = false;         ///< It is moving bytes of some leg, which answers for the pageable ones
};

inline constinit thread_local thread_state this_thread;

class scoped_flag {
 public:
  scoped_flag(bool& flag, bool value) : flag_{flag}, before_{flag} { flag = value; }
  scoped_flag(const scoped_flag&) = delete;
  scoped_flag& operator=(const scoped_flag&) = delete;
  ~scoped_flag() { flag_ = before_; }

 private:
  bool& flag_;
  bool before_;
};

template <class Handle, class T>
Handle handle_of(const T* object) {
  return reinterpret_cast<Handle>(const_cast<T*>(object));
}

template <class Handle, class T>
T look_up(const std::map<Handle, T>& table, Handle handle, cudaError_t otherwise = cudaErrorInvalidResourceHandle) {
  const auto found = table.find(handle);
  require(found != table.end(), otherwise);
  return found->second;
}

void observe_leg(const ferry::detail::observed_leg* leg) noexcept;

/// Adds to the bytes of a link. Takes the lock.
void count_traffic(const crossing& way);

// Contexts.

inline constexpr int multiprocessor_count = 4;  // grids sized by it stay cheap to run

int gpu_count();
context& context_of(int gpu);  ///< The primary one, active or not
context* bound_context();      ///< Null if the thread has none
context& current_context();    ///< Inside a call that needs one
void bind(context* target);
context& activate(context& target);
context& activate_for_runtime(context& target);
void bind_for_runtime();  ///< Creates the context of the thread's device if none is current
void destroy(context& target);
void require_alive(const context& target);
void make_contexts();
context& add_context(context_kind kind, int gpu);
context& find_context(CUcontext handle);
void forbid_destroyed(const context& c);  ///< Ends the program if `c` is gone for good
void push(context& c);

// Streams and events.

stream_ptr make_stream(context& owner, stream_kind kind);
stream_ptr find_stream(cudaStream_t handle);  ///< Knows what 0 and the special handles mean to the caller
std::shared_ptr<event> find_event(cudaEvent_t handle);
void forbid_orphan(const void* handle, const char* what);
cudaStream_t add_stream(context& owner, unsigned flags, int priority);
std::string describe(const stream& s);
void record_shared(event& e, const stream_ptr& s);
work wait_for_shared(const event& e);
void make_shared_counts(event& e);

}  // namespace ferry::sim::detail
