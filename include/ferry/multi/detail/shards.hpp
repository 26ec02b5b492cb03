#pragma once

#include <ferry/copy/copy.hpp>
#include <ferry/multi/group.hpp>

#include <span>

// What a collective is given, with its types taken off.

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

template <class Shards>
concept has_shards = requires(Shards& shards) {
  { shards.shard(std::size_t{}) } -> memory_range;
  { shards.shard_count() } -> std::convertible_to<std::size_t>;
};

template <class Shards>
concept lists_shards = !has_shards<Shards> && requires(Shards& shards) {
  { shards[std::size_t{}] } -> memory_range;
  { std::size(shards) } -> std::convertible_to<std::size_t>;
};

}  // namespace detail

/// One range for each member of a group: a `sharded_buffer`, or your own memory as a vector or array of spans or
/// buffers. A shard in device memory must be on its member's GPU. The list itself is read before a call returns.
template <class Shards>
concept sharded_range = detail::has_shards<Shards> || detail::lists_shards<Shards>;

namespace detail {

template <sharded_range Shards>
decltype(auto) shard_of(Shards& shards, std::size_t index) {
  if constexpr (has_shards<Shards>) {
    return shards.shard(index);
  } else {
    return shards[index];
  }
}

template <class Shards>
using shard_t = decltype(detail::shard_of(std::declval<Shards&>(), 0));

template <class Shards>
using shard_element_t = element_t<shard_t<Shards>>;

/// What stands for the shards in `check_outlive_call`: a temporary list of views owns no elements.
template <class Shards>
using shard_owner_t =
    std::conditional_t<lists_shards<Shards> && view_like<std::remove_cvref_t<shard_t<Shards>>>, Shards&, Shards>;

template <class From, class To>
inline constexpr std::size_t common_element_size = element_size<std::conditional_t<std::is_void_v<From>, To, From>>;

using byte_range = std::span<std::byte>;

/// For sources and destinations alike: `check_elements` has refused a const destination.
template <class Range>
byte_range raw_bytes(Range&& range, const char* role) {
  const std::span<const std::byte> bytes = bytes_of(range, role);
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

/// What all collectives are given, beside their ranges.
struct collective_call {
  const group& gpus;
  engine& via;
  completion returns;
  cudaStream_t stream = nullptr;  // of the end that is not sharded, if it has one
};

/// Refers to the caller's list of shards.
struct shards_ref {
  shards_ref() = default;

  template <sharded_range Shards>
  explicit shards_ref(Shards& shards) : list{&shards}, count{count_of<Shards>}, at{bytes_at<Shards>} {}

  template <class Shards>
  static std::size_t count_of(const void* list) {
    Shards& shards = *static_cast<Shards*>(const_cast<void*>(list));
    if constexpr (has_shards<Shards>) {
      return shards.shard_count();
    } else {
      return std::size(shards);
    }
  }

  template <class Shards>
  static byte_range bytes_at(const void* list, std::size_t index, const char* role) {
    return raw_bytes(detail::shard_of(*static_cast<Shards*>(const_cast<void*>(list)), index), role);
  }

  const void* list = nullptr;
  std::size_t (*count)(const void*) = nullptr;
  byte_range (*at)(const void*, std::size_t, const char*) = nullptr;
};

}  // namespace detail
}  // namespace ferry::inline FERRY_DETAIL_RELEASE
