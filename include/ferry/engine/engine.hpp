#pragma once

#include <ferry/engine/options.hpp>
#include <ferry/engine/stats.hpp>
#include <ferry/runtime/device.hpp>

#include <span>

#if defined(FERRY_ENABLE_NVTX) && FERRY_ENABLE_NVTX
#include <ferry/engine/detail/executing/nvtx_tracer.hpp>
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
  /// Throws `std::invalid_argument` for an option beyond its limits, or a bad `FERRY_LOG`.
  FERRY_DETAIL_API explicit engine(const engine_options& options);
  engine(const engine&) = delete;
  engine& operator=(const engine&) = delete;
  /// Waits for the engine's pending transfers.
  FERRY_DETAIL_API ~engine();

  /// The options that it was made with.
  [[nodiscard]] FERRY_DETAIL_API const engine_options& options() const noexcept;

  /// How much memory the engine has pinned for `gpu` at present: at most `options().staging_bytes` for each context.
  [[nodiscard]] FERRY_DETAIL_API std::size_t staging_bytes(device gpu) const noexcept;

  /// The transfers that it has queued or made so far.
  [[nodiscard]] FERRY_DETAIL_API engine_stats stats() const noexcept;

  /// Does now what the first transfers would: starts the workers, pins staging memory for each of `gpus`, loads there
  /// all kernels of ferry's that the program has built, and tests the links between them. Loading a kernel may wait for
  /// the GPU's streams.
  FERRY_DETAIL_API void warm_up(std::span<const device> gpus);
  void warm_up(device gpu) { warm_up(std::span{&gpu, 1}); }  ///< The same for one GPU.

  /// Waits for pending transfers and for the GPUs that were staged for, and unpins all staging memory.
  /// The next transfer that needs it pins it again.
  FERRY_DETAIL_API void release_staging();

 private:
  friend detail::engine_state& detail::state_of(engine& owner);

  detail::engine_state* state_;
};

/// \cond
inline detail::engine_state& detail::state_of(engine& owner) { return *owner.state_; }
/// \endcond

/// The engine of transfers that name none. It is never destroyed, and is shared by all libraries of the process that
/// were built with this release. `FERRY_THREADS` and `FERRY_STAGING_MIB` set the options that the program has left at
/// their defaults. An empty one counts as unset, and a bad one throws `std::invalid_argument`.
FERRY_DETAIL_PER_PROCESS FERRY_DETAIL_API engine& default_engine();

/// Sets the options that the default engine will have. Throws `std::logic_error` if that has been used already, and
/// `std::invalid_argument` for an option beyond its limits.
FERRY_DETAIL_API void configure_default_engine(const engine_options& options);

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/engine/detail/bodies/engine.ipp>
#endif
