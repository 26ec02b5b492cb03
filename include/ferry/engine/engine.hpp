#pragma once

#include <ferry/engine/options.hpp>
#include <ferry/engine/route.hpp>
#include <ferry/memory/pool.hpp>
#include <ferry/runtime/stream.hpp>
#include <ferry/runtime/topology.hpp>

#if defined(FERRY_ENABLE_NVTX) && FERRY_ENABLE_NVTX
#include <ferry/engine/detail/nvtx_tracer.hpp>
#endif

namespace ferry::inline FERRY_DETAIL_RELEASE {

class engine;

namespace detail {
struct engine_state;
engine_state& state_of(engine& owner);
}  // namespace detail

/// Holds what transfers need: worker threads, pinned staging memory and streams of its own.
/// It has none of them, and calls no CUDA function, until a transfer needs it to. Any number of threads may share one.
class engine {
 public:
  /// An engine with the default options.
  engine() : engine{engine_options{}} {}
  /// Throws `std::invalid_argument` for an option beyond its limits.
  FERRY_DETAIL_API explicit engine(const engine_options& options);
  engine(const engine&) = delete;
  engine& operator=(const engine&) = delete;
  /// Waits for the engine's pending transfers.
  FERRY_DETAIL_API ~engine();

  /// The options that it was made with.
  [[nodiscard]] FERRY_DETAIL_API const engine_options& options() const noexcept;

  /// How much memory the engine has pinned for `gpu` at present: at most `options().staging_bytes` for each context.
  [[nodiscard]] FERRY_DETAIL_API std::size_t staging_bytes(device gpu) const noexcept;

  /// Waits for pending transfers and for the GPUs that were staged for, and unpins all staging memory.
  /// The next transfer that needs it pins it again.
  FERRY_DETAIL_API void release_staging();

 private:
  friend detail::engine_state& detail::state_of(engine& owner);

  detail::engine_state* state_;
};

inline detail::engine_state& detail::state_of(engine& owner) { return *owner.state_; }

/// The engine of transfers that name none. It is never destroyed, and is shared by all libraries of the process that
/// were built with this release.
__attribute__((visibility("default"))) inline engine& default_engine() {
  static auto* const shared = (detail::stay_loaded(), new engine);
  return *shared;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/engine/detail/engine_state.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

FERRY_DETAIL_API engine::engine(const engine_options& options) : state_{new detail::engine_state{options}} {}

FERRY_DETAIL_API engine::~engine() {
  // A forked child has neither the threads nor the memory. At exit, a worker that is stuck still has both.
  if (!detail::process::forked && !(detail::process::exiting && state_->staging.has_started())) delete state_;
}

FERRY_DETAIL_API const engine_options& engine::options() const noexcept { return state_->options; }

FERRY_DETAIL_API std::size_t engine::staging_bytes(device gpu) const noexcept {
  return state_->staging.pinned_bytes(gpu);
}

FERRY_DETAIL_API void engine::release_staging() {
  if (detail::process::forked) detail::driver();
  state_->staging.release();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
#endif
