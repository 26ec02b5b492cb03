#pragma once

#include <ferry/engine/detail/attachments.hpp>
#include <ferry/engine/detail/peer/peer_links.hpp>
#include <ferry/engine/detail/side_streams.hpp>
#include <ferry/engine/detail/staging/stager.hpp>
#include <ferry/engine/options.hpp>
#include <ferry/engine/route.hpp>
#include <ferry/runtime/stream.hpp>

#include <memory>

namespace ferry::inline FERRY_DETAIL_RELEASE {

class engine;

namespace detail {

struct engine_state : attachments {
  explicit engine_state(const engine_options& chosen) : options{validated(chosen)}, staging{options} {}

  engine_options options;

  peer_links links;
  side_streams sides;
  stager staging;  // last, so that it is the first to go, and waits for the transfers that use the rest
};

engine_state& state_of(engine& owner);

}  // namespace detail

/// Holds what transfers need: worker threads, pinned staging memory and streams of its own.
/// It has none of them, and calls no CUDA function, until a transfer needs it to. Any number of threads may share one.
class engine {
 public:
  engine() : engine{engine_options{}} {}
  /// Throws `std::invalid_argument` for an option beyond its limits.
  explicit engine(const engine_options& options) : state_{std::make_unique<detail::engine_state>(options)} {}
  engine(const engine&) = delete;
  engine& operator=(const engine&) = delete;

  /// Waits for the engine's pending transfers.
  ~engine() {
    // A forked child has neither the threads nor the memory. At exit, a worker that is stuck still has both.
    if (detail::process::forked || (detail::process::exiting && state_->staging.has_started())) [[maybe_unused]]
      const auto* const leaked = state_.release();
  }

  [[nodiscard]] const engine_options& options() const noexcept { return state_->options; }

  /// How much memory the engine has pinned for `gpu` at present: at most `options().staging_bytes`.
  [[nodiscard]] std::size_t staging_bytes(device gpu) const noexcept { return state_->staging.pinned_bytes(gpu); }

  /// Waits for pending transfers and for the GPUs that were staged for, and unpins all staging memory.
  /// The next transfer that needs it pins it again.
  void release_staging() {
    if (detail::process::forked) detail::driver();
    state_->staging.release();
  }

 private:
  friend detail::engine_state& detail::state_of(engine& owner);

  std::unique_ptr<detail::engine_state> state_;
};

inline detail::engine_state& detail::state_of(engine& owner) { return *owner.state_; }

/// The engine of transfers that name none. It is never destroyed, and is shared by all libraries of the process.
__attribute__((visibility("default"))) inline engine& default_engine() {
  static auto* const shared = (detail::stay_loaded(), new engine);
  return *shared;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
