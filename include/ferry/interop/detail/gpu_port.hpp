#pragma once

#include <ferry/engine/detail/engine_state.hpp>
#include <ferry/runtime/detail/internal_stream.hpp>
#include <ferry/runtime/event.hpp>

#include <map>
#include <optional>
#include <vector>

// What an engine keeps in one context for messages. All of it is used under the lock of the `progress_loop`.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging {

/// Its streams are given only work that can run at once, so all messages share them.
struct gpu_port {
  explicit gpu_port(const context& where) : out{where}, in{where} {}

  static gpu_port& of(engine_state& engine, const context& where) {
    struct by_context : std::map<unsigned long long, gpu_port> {};
    return engine.attached<by_context>().try_emplace(owning_context::of(where).id(), where).first->second;
  }

  internal_stream out;
  internal_stream in;
  std::vector<internal_event> spare_events;
};

/// A point in a stream that the host polls for. Its event is borrowed, so that steady state creates none.
class checkpoint {
 public:
  checkpoint() = default;
  checkpoint(const checkpoint&) = delete;
  checkpoint& operator=(const checkpoint&) = delete;

  /// `port` is that of the stream's context.
  void set(gpu_port& port, const bound_stream& in) {
    if (!event_ && port.spare_events.empty()) {
      event_.emplace(in);
    } else if (!event_) {
      event_.emplace(std::move(port.spare_events.back()));
      port.spare_events.pop_back();
    }
    port_ = &port;
    const context_scope scope{in};
    in.check(cudaEventRecord(event_->get(), in.stream), "cudaEventRecord");
  }

  /// True if it is not set.
  bool reached() {
    if (event_ && !event_->ready()) return false;
    clear();
    return true;
  }

  void clear() {
    if (event_) port_->spare_events.push_back(std::move(*event_));
    event_.reset();
  }

 private:
  gpu_port* port_ = nullptr;
  std::optional<internal_event> event_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging
