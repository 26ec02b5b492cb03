#pragma once

#include <ferry/copy/detail/strided/strided_leg.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

inline layout checked_rows(const pitched_rows& rows, const void* first, std::size_t pitch, const char* role) {
  if (rows.height == 1) {
    require_addressable(first, rows.width, role);
    return {address_at(first), rows.width};
  }
  if (pitch < rows.width || pitch > INT_MAX || rows.height > PTRDIFF_MAX / pitch) {
    reject(role, " cannot have ", rows.height, " rows of ", rows.width, " bytes at a pitch of ", pitch);
  }
  require_addressable(first, (rows.height - 1) * pitch + rows.width, role);
  return {address_at(first), rows.width, 1, {axis{rows.height, static_cast<std::ptrdiff_t>(pitch)}}};
}

inline bool try_stage_leg(engine_state& engine, leg&& what, stream_ref stream, returns_when when) {
  const bool uploads = what.how.direction() == flow::upload;
  const location& host = uploads ? what.how.path.src : what.how.path.dst;
  const location& gpu = uploads ? what.how.path.dst : what.how.path.src;
  if (host.kind != memory_kind::pageable || gpu.kind != memory_kind::device) {
    reject("try_stage copies between pageable memory and a GPU, not from ", what.how.path.src, " to ",
           what.how.path.dst);
  }
  if (what.how.spans_mappings && !what.flat) reject("try_stage takes no rows that lie in several mappings");
  const bound_order bound{order{stream, completion::finished}};
  const bound_stream& on = bound.streams().front();
  on.refuse_capture("a transfer that is staged");
  const device worker = what.how.worker_for(on.gpu);
  if (!engine.staging.beats_driver(worker == on.gpu ? context{on} : context_of(worker))) return false;
  what.how.source_only = uploads && when == returns_when::host_done;
  execute(engine, what, bound);
  return true;
}

}  // namespace detail

FERRY_DETAIL_API bool try_stage(const pitched_rows& rows, stream_ref stream, returns_when when, engine& via) {
  using namespace detail;
  if (rows.width == 0 || rows.height == 0) return true;
  const layout_pair ends = checked_pair(checked_rows(rows, rows.src, rows.src_pitch, "the source"),
                                        checked_rows(rows, rows.dst, rows.dst_pitch, "the destination"));
  engine_state& state = state_of(via);
  if (ends.src.rank != 0) return try_stage_leg(state, strided_leg{state, ends, {}}, stream, when);
  const byte_ends flat{pointer_to(ends.src.origin), pointer_to(ends.dst.origin), ends.src.width};
  return try_stage_leg(state, flat_leg{state, flat}, stream, when);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
