#pragma once

#include <ferry/engine/detail/executing/executor.hpp>

#include <array>

// Puts a transfer in its order: chooses the one stream that carries it, and hands it to the executor.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// An `order` whose streams have been given their contexts.
class bound_order {
 public:
  explicit bound_order(const order& given) : returns{given.returns}, zero{given.zero} {
    if (given.first != nullptr) streams_[count_++] = detail::bind(given.first);
    if (given.second != nullptr) streams_[count_++] = detail::bind(given.second);
  }

  /// None, one, or the source's and the destination's.
  [[nodiscard]] std::span<const bound_stream> streams() const { return {streams_.data(), count_}; }

  completion returns;
  stream_zero zero;
  bool last_carries = false;  // even if the first would be faster

 private:
  std::array<bound_stream, 2> streams_;
  std::size_t count_ = 0;
};

/// The stream for a blocking verb that names none: a default stream, behind those of all GPUs at the legs' ends. With
/// no such GPU it is that of the current one, and absent if that has no context.
inline bound_stream default_stream_for(leg_list legs, stream_zero zero) {
  bound_stream chosen;
  legs([&](const leg& each) {
    for (const std::optional<device>& gpu : {each.how.path.src.device, each.how.path.dst.device}) {
      if (!gpu || *gpu == chosen.gpu) continue;
      const bound_stream stream{context_of(*gpu), default_stream(zero)};
      if (chosen.absent()) {
        chosen = stream;
        continue;
      }
      for (const bound_stream& either : {chosen, stream}) either.refuse_capture("a blocking transfer");
      wait_for(chosen, stream);
    }
  });
  const bool has_context = chosen.absent() && has_gpus() && existing_context_of(current_device());
  return has_context ? detail::bind(default_stream(zero)) : chosen;
}

/// Of a transfer's two streams, whether the second had better carry it. Over a link, writing is faster than reading;
/// through the host, the upload leads.
inline bool second_carries(leg_list legs, const bound_stream& first, const bound_stream& second) {
  std::optional<bool> swaps;
  legs([&](const leg& each) {
    const routing& how = each.how;
    const auto merit = [&](device gpu) {
      if (how.path.kind == route_kind::through_host) return int{how.path.dst.device == gpu};
      return int{how.worker_for(gpu) == gpu} + int{how.worker_for(device{no_gpu}) == gpu};
    };
    if (!swaps) swaps = merit(second.gpu) > merit(first.gpu);
  });
  return swaps.value_or(false);
}

/// Runs the legs of one transfer, one after another. A failure that comes later goes to `call`.
inline void execute(engine_state& engine, leg_list legs, const bound_order& order, watch& call) {
  const std::span<const bound_stream> given = order.streams();
  const bool swaps = given.size() == 2 && (order.last_carries || second_carries(legs, given[0], given[1]));
  const bound_stream carrier = given.empty() ? default_stream_for(legs, order.zero) : given[swaps ? 1 : 0];
  executor runner{engine,        "transfer", given.empty() ? std::span{&carrier, 1} : given,
                  order.returns, call,       carriers::one};
  legs([&](const leg& each) { runner.admit(each, carrier.gpu); });
  const auto queue = [&] { legs([&](const leg& each) { runner.run(each, carrier); }); };
  if (given.size() != 2) return runner.execute(legs, queue);
  runner.execute(legs, [&] { fork_join(given[swaps ? 0 : 1], carrier, queue); });
}

inline void execute(engine_state& engine, const leg& only, const bound_order& order) {
  watch call;
  execute(engine, [&](function_ref<void(const leg&)> visit) { visit(only); }, order, call);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
