#pragma once

#include <ferry/copy/detail/blocks/index_alarm.hpp>
#include <ferry/copy/detail/blocks/indexed_plan.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline void require_max_sms(int max_sms) {
  if (max_sms < 0) reject("max_sms is ", max_sms, ", but must not be negative");
}

/// The whole of a call. `describe` checks the arguments and fills the plan, each of whose groups is a leg.
inline void run_batch(const batch_request& request, const bound_order& order, int max_sms,
                      function_ref<void(const batch_lease&)> describe, indexed_call* indexed = nullptr) {
  if (process::forked) driver();  // turns a forked child away from the lock
  engine_state& engine = state_of(*request.via);
  const batch_call call{engine, {engine, order.streams()}, request.kernels, max_sms, indexed};
  describe(call.lease);
  const std::span<batch_group> groups = call.lease.plan().groups();
  if (request.routes != nullptr) {
    for (const batch_group& group : groups) request.routes->push_back(group.route().how.path);
    return;
  }
  if (groups.empty()) return;
  for (batch_group& group : groups) group.close();
  const auto legs = [&](function_ref<void(const leg&)> visit) {
    // This leg also orders a call that has no stream after the default stream of the lists' GPU.
    if (indexed != nullptr) visit(skip_count_leg{*indexed});
    for (const batch_group& group : groups) visit(batch_leg{call, group});
  };
  watch result;
  if (indexed != nullptr && indexed->report.count == nullptr) {
    const bool captured = !order.streams().empty() && order.streams().front().capturing();
    indexed->report.alarm = index_alarm::arm(result, context_of(indexed->gpu), captured);
  }
  try {
    execute(engine, legs, order, result);
  } catch (...) {
    call.lease.abandon();
    throw;
  }
}

FERRY_DETAIL_API void submit(const list_view<piece>& pieces, const batch_options& options,
                             const batch_request& request) {
  require_max_sms(options.max_sms);
  if (pieces.size() > batch_options::max_pieces) {
    reject("the batch has ", pieces.size(), " pieces, but may have ", batch_options::max_pieces, " at most");
  }
  if (pieces.empty()) return;
  require_host_list(pieces.data(), pieces.size_bytes(), "the list of pieces");
  if (pieces.size() > 1)
    return run_batch(request, bound_order{request.when}, options.max_sms,
                     [&](const batch_lease& lease) { lease.plan().add_pieces(pieces); });
  // One piece is a flat copy, which needs no plan.
  naming("piece", 0, [&] {
    require_sound(pieces[0]);
    const byte_ends ends{static_cast<const std::byte*>(pieces[0].src), static_cast<std::byte*>(pieces[0].dst),
                         pieces[0].bytes};
    if (request.routes == nullptr) return submit(ends, request.when, *request.via);
    if (ends.bytes != 0) request.routes->push_back(route_of_bytes(ends, *request.via));
  });
}

inline void require_event_for_each(const event_list& events, std::size_t layers) {
  if (events.empty()) return;
  if (events.size() != layers) reject("layer_done has ", events.size(), " events for ", layers, " layers");
  require_host_list(events.data(), events.size(), "layer_done");
}

/// For a block copy that has a list in device memory.
inline void run_indexed(const block_copy& copy, const bound_order& order, const batch_request& request) {
  indexed_call indexed{.gpu = copy.from_gpu.value_or(copy.to_gpu.value_or(device{no_gpu})), .kernel = request.indexed};
  if (copy.to_gpu.value_or(indexed.gpu) != indexed.gpu)
    reject("the source indices are on ", indexed.gpu, ", but the destination indices on ",
           copy.to_gpu.value_or(indexed.gpu));
  for (const bound_stream& each : order.streams()) {
    if (each.gpu != indexed.gpu) each.refuse_capture("a block copy whose lists are on another GPU");
  }
  const auto describe = [&](const batch_lease& lease) {
    add_indexed_layers(lease.plan(), lease.indices(), copy, indexed);
    if (request.routes == nullptr) require_events_of(copy.last_stream, copy.options.layer_done);
  };
  run_batch(request, order, copy.options.max_sms, describe, &indexed);
}

/// The GPU that is to read lists in managed memory: one that moves the first layer, if that tells.
inline device reader_of_managed_lists(const block_copy& copy) {
  std::optional<device> holder;
  for (const std::byte* end : {copy.layers[0].src().data(), std::as_bytes(copy.layers[0].dst()).data()}) {
    const allocation found = allocation_at(reinterpret_cast<std::uintptr_t>(end));
    if (found.kind == memory_kind::device && holder != copy.last_stream.gpu) holder = found.gpu;
  }
  if (holder) return *holder;
  return copy.last_stream.absent() ? any_context().gpu : copy.last_stream.gpu;
}

/// Earlier work may still write a list in managed memory, so a GPU reads it. Where none can, this waits for that work,
/// and returns false.
inline bool try_managed_lists(block_copy copy, bool from_managed, bool to_managed, const bound_order& order,
                              const batch_request& request) {
  const std::optional<device> other = copy.from_gpu ? copy.from_gpu : copy.to_gpu;
  const device reader = other ? *other : reader_of_managed_lists(copy);
  if (from_managed) copy.from_gpu = reader;
  if (to_managed) copy.to_gpu = reader;
  try {
    run_indexed(copy, order, request);
    return true;
  } catch (const not_indexable&) {
    if (other) throw;
  }
  if (request.routes != nullptr) return false;
  const bound_stream usual =
      order.streams().empty() ? bound_stream{context_of(reader), default_stream(order.zero)} : bound_stream{};
  for (const bound_stream& each : order.streams().empty() ? std::span{&usual, 1} : order.streams()) {
    each.refuse_capture("a block copy that must wait for its lists");
    marker end{each};
    end.record();
    end.sync();
  }
  return false;
}

inline void copy_blocks_of(const block_copy& copy, bool from_managed, bool to_managed, const bound_order& order,
                           const batch_request& request) {
  if (from_managed || to_managed) {
    if (try_managed_lists(copy, from_managed, to_managed, order, request)) return;
  } else if (copy.from_gpu || copy.to_gpu) {
    return run_indexed(copy, order, request);
  }
  run_batch(request, order, copy.options.max_sms, [&](const batch_lease& lease) {
    add_layers(lease.plan(), lease.indices(), copy);
    if (request.routes == nullptr) require_events_of(copy.last_stream, copy.options.layer_done);
  });
}

FERRY_DETAIL_API void submit(const list_view<block_layer>& layers, const index_list& from, const index_list& to,
                             const block_options& given, const batch_request& request, const checked_layers* checked) {
  const block_options options = with_strides(given);
  require_max_sms(options.max_sms);
  if (from.size != to.size)
    reject("the index lists differ in length: the source has ", from.size, " and the destination ", to.size);
  require_event_for_each(options.layer_done, layers.size());
  if (!options.layer_done.empty() && request.when.first == nullptr && request.routes == nullptr)
    reject("layer_done needs a stream to record its events on");
  if (layers.empty() || (from.size == 0 && (options.layer_done.empty() || request.routes != nullptr))) return;
  if (from.size > batch_options::max_pieces / layers.size()) {
    reject("the copy has ", layers.size(), " layers of ", from.size, " blocks, but may have ",
           batch_options::max_pieces, " blocks at most");
  }
  require_host_list(layers.data(), layers.size_bytes(), "the list of layers");
  bound_order order{request.when};
  order.last_carries = !options.layer_done.empty();
  const bound_stream last = order.streams().empty() ? bound_stream{} : order.streams().back();
  if (from.size == 0) {
    for_each_event(options.layer_done, [&](cudaEvent_t each) { record_event(each, last); });
  } else {
    bool from_managed = false;
    bool to_managed = false;
    const std::optional<device> from_gpu = gpu_of(from, "the list of source indices", from_managed);
    const std::optional<device> to_gpu = gpu_of(to, "the list of destination indices", to_managed);
    copy_blocks_of({layers, from, to, options, from_gpu, to_gpu, last, checked}, from_managed, to_managed, order,
                   request);
  }
  if (request.routes != nullptr) return;
  for_each_event(options.layer_done, [&](cudaEvent_t each) { ledger::instance().follow(witness::of(each), last); });
}

FERRY_DETAIL_API opaque<checked_layers> check_layers(const list_view<block_layer>& layers, const block_options& given,
                                                     engine& via) {
  const block_options options = with_strides(given);
  require_max_sms(options.max_sms);
  require_event_for_each(options.layer_done, layers.size());
  if (!layers.empty()) require_host_list(layers.data(), layers.size_bytes(), "the list of layers");
  if (process::forked) driver();  // turns a forked child away from the lock
  return opaque<checked_layers>{new checked_layers{layers, options, via}};
}

FERRY_DETAIL_API void submit(const checked_layers* plan, const index_list& from, const index_list& to,
                             const event_list& layer_done, batch_request request) {
  if (plan == nullptr) reject("the block plan has been moved from");
  block_options options = plan->options;
  if (!layer_done.empty()) options.layer_done = layer_done;
  request.via = &plan->via;
  submit(plan->layers, from, to, options, request, plan);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail

namespace ferry::inline FERRY_DETAIL_RELEASE {

FERRY_DETAIL_API std::vector<route> route_of(detail::list_view<piece> pieces, engine& via) {
  std::vector<route> routes;
  detail::submit(pieces, {}, {detail::order{detail::stream_zero::legacy}, {}, &via, &routes});
  return routes;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
