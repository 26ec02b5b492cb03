#pragma once

#include <ferry/copy/detail/piece_mover.cuh>
#include <ferry/engine/detail/through_host.hpp>
#include <ferry/engine/detail/trace.hpp>

// Runs the groups of a plan, one after another, each on its route.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Up to this many small pageable pieces, the driver has moved them one by one before workers have begun.
inline constexpr std::size_t few_uploads = 8;
inline constexpr std::size_t few_downloads = 2;

inline void copy_on_cpu(const batch_group& group) {
  for_each_piece(group.table(), group.whole(),
                 [](const std::byte* src, std::byte* dst, std::size_t bytes, auto) { std::memcpy(dst, src, bytes); });
}

/// The CPU cannot foresee where the next piece starts. This gained 5% for pieces of 4 KiB; more lines added nothing.
inline void prefetch_piece(std::uintptr_t address, std::size_t bytes) {
  __builtin_prefetch(reinterpret_cast<const void*>(address));
  __builtin_prefetch(reinterpret_cast<const void*>(address + bytes - 1));
}

/// A `host_side` that calls `move(src, dst, bytes, slot)` for each piece, with its own place in the slot.
template <class Move>
auto piecewise(const batch_call& call, const batch_group& group, Move move) {
  return [lease = call.lease, table = group.table(), route = group.route(), move](std::size_t offset, std::size_t bytes,
                                                                                  std::byte* slot = nullptr) {
    const table_part part = part_of(table, offset, bytes);
    std::size_t next = part.first;
    const auto visit = [&](const std::byte* src, std::byte* dst, std::size_t size, std::size_t at) {
      if (++next < part.last) {
        const piece_entry ahead = table[next];
        const std::size_t ahead_bytes = table.offset_of(next + 1) - ahead.offset;
        if (route.src_gpu.get() == no_gpu) prefetch_piece(ahead.src, ahead_bytes);
        if (route.dst_gpu.get() == no_gpu) prefetch_piece(ahead.dst, ahead_bytes);
      }
      move(src, dst, size, slot == nullptr ? slot : slot + at);
    };
    lease.unless_abandoned([&] { for_each_piece(table, part, visit); });
  };
}

/// Going around the cache pays only for whole lines, and only if the program could not have found them there later.
inline auto writer_for(const batch_group& group) {
  return [large = group.bytes() >= cached_download_bytes](std::byte* dst, const std::byte* src, std::size_t bytes) {
    if (large && bytes >= 4 * cache_line_bytes) return stream_copy(dst, src, bytes);
    std::memcpy(dst, src, bytes);
  };
}

inline void run_host_group(const batch_call& call, const batch_group& group, const bound_stream& stream) {
  if (call.returns == completion::finished && group.bytes() < cached_download_bytes && stream.idle()) {
    return copy_on_cpu(group);
  }
  const auto move = [write = writer_for(group)](const std::byte* src, std::byte* dst, std::size_t bytes, std::byte*) {
    write(dst, src, bytes);
  };
  work_on_host(call.engine, group.bytes(), stream, call.returns, piecewise(call, group, move));
}

/// As `try_driver_staging` does for one piece.
inline bool try_few_copies(const batch_call& call, const batch_group& group, bool uploads, const bound_stream& on) {
  const bool few = uploads ? group.table().pieces <= few_uploads
                           : group.table().pieces <= few_downloads && call.returns == completion::finished;
  if (!few || group.bytes() >= small_async_bytes || group.route().seams || !on.reads_pageable_at_once()) return false;
  const context_scope scope{on};
  cudaError_t status = cudaSuccess;
  for_each_piece(group.table(), group.whole(), [&](const std::byte* src, std::byte* dst, std::size_t bytes, auto) {
    if (status == cudaSuccess) status = cudaMemcpyAsync(dst, src, bytes, cudaMemcpyDefault, on.stream);
  });
  if (status == cudaErrorInvalidValue) {  // a part of a piece is registered
    forget_error();
    return false;
  }
  on.check(status, "cudaMemcpyAsync");
  return true;
}

inline void run_staged_group(const batch_call& call, const batch_group& group, const bound_stream& on) {
  const bool uploads = group.route().src_gpu.get() == no_gpu;
  if (try_few_copies(call, group, uploads, on)) return;
  const auto move = [uploads, write = writer_for(group)](const std::byte* src, std::byte* dst, std::size_t bytes,
                                                         std::byte* slot) {
    if (uploads) return copy_to_slot(slot, src, bytes);
    write(dst, slot, bytes);
  };
  const flow direction = uploads ? flow::upload : flow::download;
  const piece_mover mover{call, group, on};
  stage(call.engine, {direction, group.bytes(), on.gpu, call.returns}, on, piecewise(call, group, move),
        mover.gpu_side(direction));
}

/// `on` is a stream of either GPU.
inline void relay_group(const batch_call& call, const batch_group& group, const bound_stream& on) {
  const device from = group.route().src_gpu;
  const device to = group.route().dst_gpu;
  const piece_mover here{call, group, on};
  const auto relay = [&](const piece_mover& there, const bound_stream& order) {
    relay_through_host(call.engine, group.bytes(), from, to, order, call.returns,
                       (on.gpu == from ? here : there).gpu_side(flow::download),
                       (on.gpu == to ? here : there).gpu_side(flow::upload));
  };
  if (from == to) return relay(here, on);
  call.engine.sides.beside(on, on.gpu == from ? to : from,
                           [&](const bound_stream& other) { relay(piece_mover{call, group, other}, other); });
}

inline trace_label label_of(const batch_group& group) {
  const batch_route& path = group.route();
  const auto end = [&](device gpu) {
    if (gpu.get() != no_gpu) return location{memory_kind::device, gpu};
    return location{path.unstaged() ? memory_kind::pinned : memory_kind::pageable};
  };
  std::size_t bytes = group.bytes();
  for (const piece& run : group.large_runs()) bytes += run.bytes;
  return label_of("batch", {path.kind, end(path.src_gpu), end(path.dst_gpu)}, bytes);
}

inline void run_group(const batch_call& call, const batch_group& group, const bound_stream& on) {
  const trace_range traced{[&] { return label_of(group); }};
  const route_kind kind = group.route().kind;
  if (kind == route_kind::host) return run_host_group(call, group, on);
  if (kind == route_kind::staged) return run_staged_group(call, group, on);
  if (kind == route_kind::through_host) return relay_group(call, group, on);
  piece_mover{call, group, on}.move(on);
  for (const piece& run : group.large_runs()) queue_copy(run.dst, run.src, run.bytes, on, group.route().seams);
}

inline void run_groups(const batch_call& call, std::span<const batch_group> groups, const bound_stream& stream) {
  const auto capturable = [&](const batch_group& group) {
    return group.route().unstaged() && group.route().worker_for(stream.gpu) == stream.gpu;
  };
  if (call.returns == completion::finished) stream.refuse_capture("a blocking copy");
  if (!std::all_of(groups.begin(), groups.end(), capturable)) {
    stream.refuse_capture("a batch that is staged, or that needs a stream of another GPU,");
  }
  try {
    for (const batch_group& group : groups) {
      call.engine.sides.on(stream, group.route().worker_for(stream.gpu),
                           [&](const bound_stream& on) { run_group(call, group, on); });
    }
    if (call.returns == completion::finished) stream.sync();
  } catch (...) {
    call.lease.abandon();
    throw;
  }
}

/// The stream of a call, or the meaning of the default stream for one that names none.
struct batch_order {
  std::optional<stream_ref> stream;
  completion returns;
  stream_zero zero = {};
};

inline std::optional<bound_stream> default_stream_for(batch_plan& plan, stream_zero zero) {
  device first{no_gpu};
  const auto follow = [&](device gpu) {
    if (first.get() == no_gpu) first = gpu;
    if (gpu != first) default_stream_after({first, gpu}, zero);
  };
  for (const batch_group& group : plan.groups()) {
    for (const device gpu : {group.route().src_gpu, group.route().dst_gpu}) follow(gpu);
  }
  for (const device gpu : plan.managed_homes()) follow(gpu);
  return default_stream_after({first}, zero);
}

/// The whole of a call. `describe(lease)` checks the arguments and fills the plan.
template <class Describe>
void run_batch(engine_state& engine, piece_kernels kernels, int max_sms, const batch_order& order, Describe describe) {
  if (process::forked) driver();  // turns a forked child away from the lock
  std::optional<bound_stream> stream = order.stream ? std::optional{detail::bind(*order.stream)} : std::nullopt;
  const batch_call call{engine, {engine, stream}, kernels, max_sms, order.returns};
  describe(call.lease);
  const std::span<batch_group> groups = call.lease.plan().groups();
  if (groups.empty()) return;
  for (batch_group& group : groups) group.close();
  if (!stream) stream = default_stream_for(call.lease.plan(), order.zero);
  if (stream) return run_groups(call, groups, *stream);
  const trace_range traced{[&] { return label_of(groups.front()); }};
  copy_on_cpu(groups.front());
}

inline void require_max_sms(int max_sms) {
  if (max_sms < 0) reject("max_sms is ", max_sms, ", but must not be negative");
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
