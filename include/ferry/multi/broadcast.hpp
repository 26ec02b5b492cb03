#pragma once

#include <ferry/multi/detail/shards.hpp>
#include <ferry/multi/sharded_buffer.hpp>

// From one range, on the host or any GPU, to every member of a group. Order and errors are as for `scatter`.

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

FERRY_DETAIL_API void broadcast_bytes(byte_range src, const shard_list& dst, std::size_t element_bytes,
                                      const collective_call& call);

template <class Src, class Dst>
void broadcast_as(Src& src, Dst& dst, const collective_call& call) {
  if constexpr (check_elements<element_t<Src>, shard_element_t<Dst>>()) {
    broadcast_bytes(raw_bytes(src, "the source"), {dst, "the destination", call.gpus},
                    common_element_size<element_t<Src>, shard_element_t<Dst>>, call);
  }
}

}  // namespace detail

/// Copies `src` to every shard of `dst`, and returns when the bytes have arrived. `src` may be one of the shards.
template <memory_range Src, sharded_range Dst>
void broadcast(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::check_outlive_call<detail::shard_owner_t<Dst>>();
  detail::broadcast_as(src, dst, {gpus, via, detail::completion::finished});
}

/// Copies `src` to every shard of `dst`, in the order of the group's streams.
/// Both ends must stay valid until all of them have passed it.
template <memory_range Src, sharded_range Dst>
void broadcast_async(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::check_outlive_call<Src, detail::shard_owner_t<Dst>>();
  detail::broadcast_as(src, dst, {gpus, via, detail::completion::queued});
}

/// Copies `src` to every shard of `dst`, in the order of the group's streams.
/// It also reads `src` after earlier work on `src_stream`, and before its later work.
template <memory_range Src, sharded_range Dst>
void broadcast_async(Src&& src, Dst&& dst, stream_ref src_stream, const group& gpus, engine& via = default_engine()) {
  detail::check_outlive_call<Src, detail::shard_owner_t<Dst>>();
  detail::broadcast_as(src, dst, {gpus, via, detail::completion::queued, src_stream});
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/multi/detail/exchange.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Members that all have links to each other form an *island*. Each member fetches one slice of the source and passes
/// it on to the others, so the source's link carries each byte once for an island, not once for a member. A file is
/// read only once, so all members then form one island, by whatever routes.
class islands {
 public:
  explicit islands(const std::vector<bound_stream>& members) { members_.reserve(members.size()); }

  void form(byte_range src, const shard_list& dst, engine_state& engine) {
    const location origin = allocation_of(src.data(), src.size()).where();
    const auto gains = [&](std::size_t i) {
      const location here = allocation_of(dst[i].data(), src.size()).where();
      if (origin.kind == memory_kind::file) return here.kind != memory_kind::file;
      return src.size() >= passed_on_bytes && here.kind == memory_kind::device && here != origin;
    };
    const auto are_linked = [&](std::size_t i, std::size_t j) {
      return origin.kind == memory_kind::file || detail::are_linked(engine, allocation_of(dst[i].data(), src.size()),
                                                                    allocation_of(dst[j].data(), src.size()));
    };
    members_.clear();
    ends_.clear();
    for (std::size_t first = 0; first < dst.size(); ++first) {
      if (is_placed(first)) continue;
      const auto begin = static_cast<std::ptrdiff_t>(members_.size());
      members_.push_back(first);
      for (std::size_t next = first + 1; next < dst.size() && gains(first); ++next) {
        const auto reaches = [&](std::size_t other) { return are_linked(other, next); };
        if (is_placed(next) || !gains(next)) continue;
        if (std::all_of(members_.begin() + begin, members_.end(), reaches)) members_.push_back(next);
      }
      ends_.push_back(members_.size());
    }
  }

  /// Calls `visit` with the members of each island.
  template <class Visit>
  void for_each(Visit&& visit) const {
    std::size_t begin = 0;
    for (const std::size_t end : ends_) {
      visit(std::span{members_.data() + begin, end - begin});
      begin = end;
    }
  }

 private:
  [[nodiscard]] bool is_placed(std::size_t member) const {
    return std::find(members_.begin(), members_.end(), member) != members_.end();
  }

  std::vector<std::size_t> members_;  // island by island
  std::vector<std::size_t> ends_;
};

inline byte_range slice_of(byte_range range, std::size_t slices, std::size_t index) {
  constexpr std::size_t alignment = 256;
  const auto start = [&](std::size_t i) {
    return std::min(even_offset(divide_up(range.size(), alignment), slices, i) * alignment, range.size());
  };
  return range.subspan(start(index), start(index + 1) - start(index));
}

FERRY_DETAIL_API void broadcast_bytes(byte_range src, const shard_list& dst, std::size_t element_bytes,
                                      const collective_call& call) {
  for (std::size_t i = 0; i < dst.size(); ++i) {
    dst.require_size(i, src.size(), element_bytes, "are broadcast");
    if (dst[i].data() != src.data()) require_apart(src, dst[i]);
  }
  dst.require_no_overlap();
  if (src.empty()) return;

  borrowed<islands> plan{call.gpus};
  plan->form(src, dst, state_of(call.via));
  exchange<flat_leg> copies{call};
  copies.expect_passing_on();
  for (std::size_t i = 0; i < dst.size(); ++i) {
    if (dst[i].data() == src.data()) copies.whole_is_shard_of(i);
  }
  plan->for_each([&](std::span<const std::size_t> island) {
    const std::size_t size = island.size();
    for (std::size_t i = 0; i < size; ++i) {
      copies.add(unsharded, island[i], slice_of(src, size, i).data(), slice_of(dst[island[i]], size, i));
    }
    for (std::size_t step = 1; step < size; ++step) {
      for (std::size_t i = 0; i < size; ++i) {
        const std::size_t to = island[(i + step) % size];
        copies.add(island[i], to, slice_of(dst[island[i]], size, i).data(), slice_of(dst[to], size, i), true);
      }
    }
  });
  // A few rounds let the passing on overlap the fetching. Each costs a copy for every pair.
  constexpr std::size_t rounds = 4;
  constexpr std::size_t least_round = 16 * mebibyte;
  copies.run(round_up(divide_up(src.size(), dst.size() * rounds), least_round));
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
#endif
