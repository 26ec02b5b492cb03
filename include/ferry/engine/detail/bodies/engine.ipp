#pragma once

#include <ferry/engine/detail/engine_state.hpp>
#include <ferry/runtime/detail/kernels/kernel_handle.hpp>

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

FERRY_DETAIL_API engine_stats engine::stats() const noexcept { return state_->tally.stats(); }

FERRY_DETAIL_API void engine::warm_up(std::span<const device> gpus) {
  for (const device gpu : gpus) detail::require_exists(gpu);
  for (const device gpu : gpus) {
    const detail::context where = detail::context_of(gpu);
    state_->staging.warm_up(where);
    detail::load_builds(where);
    if (options().background) state_->sides.warm_up(where);
    for (const device other : gpus) {
      if (other != gpu && options().peer == peer_policy::automatic) state_->links.between(gpu, other);
    }
  }
}

FERRY_DETAIL_API void engine::release_staging() {
  if (detail::process::forked) detail::driver();
  state_->staging.release();
}

namespace detail {

struct default_settings {
  FERRY_DETAIL_PER_PROCESS static default_settings& get() {
    static auto* const shared = new default_settings;
    return *shared;
  }

  std::mutex mutex;
  engine_options options;
  bool used = false;
};

inline engine* make_default_engine() {
  stay_loaded();
  default_settings& settings = default_settings::get();
  const std::scoped_lock lock{settings.mutex};
  auto* const made = new engine{with_environment(settings.options)};
  settings.used = true;
  return made;
}

}  // namespace detail

FERRY_DETAIL_API engine& default_engine() {
  static auto* const shared = detail::make_default_engine();
  return *shared;
}

FERRY_DETAIL_API void configure_default_engine(const engine_options& options) {
  detail::stay_loaded();
  detail::default_settings& settings = detail::default_settings::get();
  const std::scoped_lock lock{settings.mutex};
  if (settings.used) throw std::logic_error{"ferry: the default engine can be configured only before its first use"};
  settings.options = detail::validated(options);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
