#pragma once

#include <ferry/engine/detail/engine_state.hpp>
#include <ferry/runtime/detail/completion/marker.hpp>
#include <ferry/runtime/detail/contexts/internal_stream.hpp>
#include <ferry/runtime/event.hpp>

#include <optional>

// What an engine keeps in one context for messages. All of it is used under the lock of the `progress_loop`.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging {

/// Its streams are given only work that can run at once, so all messages share them.
struct gpu_port {
  static gpu_port& of(engine_state& engine, const context& where) {
    const auto make = [&] { return gpu_port{internal_stream{where}, internal_stream{where}}; };
    return engine.attached<memo<unsigned long long, gpu_port>>().get(owning_context::of(where).id(), make);
  }

  internal_stream out;
  internal_stream in;
};

/// A point in a stream that the host polls for, until it has been reached.
class checkpoint {
 public:
  void set(const bound_stream& in) { point_.emplace(in).record(); }
  void clear() { point_.reset(); }

  /// True if it is not set.
  bool reached() {
    if (point_ && point_->reached()) clear();
    return !point_;
  }

  void sync() const {
    if (point_) point_->sync();
  }

 private:
  std::optional<marker> point_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging
