#pragma once

#include <ferry/multi/detail/shards.hpp>

#include <optional>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

enum class pattern { scatter, gather, broadcast, all_gather, all_to_all };

using pair_counts = std::optional<std::span<const std::size_t>>;  // none: all blocks are alike

struct collective {
  pattern what;
  std::size_t element_bytes;
  pair_counts counts{};
  byte_range whole{};  // in place of the end that is not sharded
  shards_ref src{};
  shards_ref dst{};
};

FERRY_DETAIL_API void submit(const collective& flat, const collective_call& call);

/// `Lasting` are the ends that must still be there when the call has returned.
template <pattern What, class... Lasting, class Src, class Dst>
void submit_as(Src& src, Dst& dst, const collective_call& call, pair_counts counts = {}) {
  check_outlive_call<Lasting...>();
  if constexpr (What == pattern::scatter || What == pattern::broadcast) {
    if constexpr (check_elements<element_t<Src>, shard_element_t<Dst>>()) {
      constexpr std::size_t size = common_element_size<element_t<Src>, shard_element_t<Dst>>;
      detail::submit({What, size, counts, raw_bytes(src, "the source"), {}, shards_ref{dst}}, call);
    }
  } else if constexpr (What == pattern::gather) {
    if constexpr (check_elements<shard_element_t<Src>, element_t<Dst>>()) {
      constexpr std::size_t size = common_element_size<shard_element_t<Src>, element_t<Dst>>;
      detail::submit({What, size, counts, raw_bytes(dst, "the destination"), shards_ref{src}}, call);
    }
  } else if constexpr (check_elements<shard_element_t<Src>, shard_element_t<Dst>>()) {
    constexpr std::size_t size = common_element_size<shard_element_t<Src>, shard_element_t<Dst>>;
    detail::submit({What, size, counts, {}, shards_ref{src}, shards_ref{dst}}, call);
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail

#if FERRY_DETAIL_BODIES
#include <ferry/multi/detail/bodies/collective.ipp>
#endif
