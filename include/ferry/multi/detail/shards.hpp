#pragma once

#include <ferry/copy/copy.hpp>
#include <ferry/memory/detail/extent.hpp>
#include <ferry/multi/group.hpp>

#include <array>
#include <span>

// What every collective checks of its shards.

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
inline constexpr std::size_t common_element_size = std::max(element_size<From>, element_size<To>);

using byte_range = std::span<std::byte>;

/// For sources and destinations alike: `check_elements` has refused a const destination.
template <class Range>
byte_range raw_bytes(Range&& range, const char* role) {
  const std::span<const std::byte> bytes = bytes_of(range, role);
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

inline void require_apart(byte_range src, byte_range dst) {
  if (!src.empty() && !dst.empty()) require_disjoint(src.data(), src.size(), dst.data(), dst.size());
}

/// What all collectives are given, beside their ranges.
struct collective_call {
  const group& gpus;
  engine& via;
  completion returns;
  std::optional<stream_ref> stream{};  // of the end that is not sharded
};

/// In place of a member: the end that is not sharded.
inline constexpr std::size_t unsharded = SIZE_MAX;

/// A part of a member's shard, or of the end that is not sharded.
struct placed_range {
  [[nodiscard]] placed_range part(std::size_t at, std::size_t size) const {
    return {bytes.subspan(at, size), member, around};
  }

  /// What holds for one allocation holds for its parts, so the driver need not be asked again.
  [[nodiscard]] allocation locate() const {
    const bool is_one =
        around != nullptr && !around->seams && (around->made == origin::plain || around->made == origin::pool);
    return is_one ? *around : allocation_of(bytes.data(), bytes.size());
  }

  byte_range bytes;
  std::size_t member = unsharded;
  const allocation* around = nullptr;  // if that is known
};

/// The caller's shards as bytes, checked against the group. It refers to the caller's list.
class shard_list {
 public:
  /// `role` is "the source" or "the destination".
  template <sharded_range Shards>
  shard_list(Shards& shards, const char* role, const group& gpus)
      : shards_{&shards}, role_{role}, at_{[](const void* list, std::size_t index, const char* name) {
          return raw_bytes(detail::shard_of(*static_cast<Shards*>(const_cast<void*>(list)), index), name);
        }} {
    if constexpr (has_shards<Shards>) {
      size_ = shards.shard_count();
    } else {
      size_ = std::size(shards);
    }
    require_placed(streams_of(gpus));
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t total_bytes() const { return total_bytes_; }
  byte_range operator[](std::size_t index) const { return at_(shards_, index, role_); }
  [[nodiscard]] placed_range placed(std::size_t index) const {
    return {(*this)[index], index, index < found_.size() ? &found_[index] : nullptr};
  }

  /// For a destination.
  FERRY_DETAIL_API void require_no_overlap() const;
  /// `why` completes "but 12 ...".
  void require_size(std::size_t index, std::size_t bytes, std::size_t element_bytes, const char* why) const {
    if ((*this)[index].size() != bytes) refuse_size(index, bytes, element_bytes, why);
  }
  /// The same, but the shard may be larger.
  void require_room(std::size_t index, std::size_t bytes, std::size_t element_bytes, const char* why) const {
    if ((*this)[index].size() < bytes) refuse_size(index, bytes, element_bytes, why);
  }

 private:
  [[noreturn]] void refuse_size(std::size_t index, std::size_t bytes, std::size_t element_bytes,
                                const char* why) const {
    reject("sizes differ: shard ", index, " of ", role_, " has ", (*this)[index].size() / element_bytes,
           " elements, but ", bytes / element_bytes, " ", why);
  }

  FERRY_DETAIL_API void require_placed(const std::vector<bound_stream>& members);

  const void* shards_;
  const char* role_;
  byte_range (*at_)(const void*, std::size_t, const char*);
  std::size_t size_ = 0;
  std::size_t total_bytes_ = 0;
  std::array<allocation, 16> found_;  // of the first shards
};

}  // namespace detail
}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void shard_list::require_no_overlap() const {
  for (std::size_t i = 0; i < size_; ++i) {
    const byte_range a = (*this)[i];
    for (std::size_t j = 0; j < i && !a.empty(); ++j) {
      const byte_range b = (*this)[j];
      if (b.empty() || !overlap(a.data(), a.size(), b.data(), b.size())) continue;
      reject("shards ", j, " (", b.size(), " bytes at ", b.data(), ") and ", i, " (", a.size(), " bytes at ", a.data(),
             ") of ", role_, " overlap");
    }
  }
}

FERRY_DETAIL_API void shard_list::require_placed(const std::vector<bound_stream>& members) {
  if (size_ != members.size()) reject(role_, " has ", size_, " shards, but the group has ", members.size(), " members");
  for (std::size_t i = 0; i < size_; ++i) {
    const byte_range shard = (*this)[i];
    if (shard.empty()) continue;
    total_bytes_ = byte_count(total_bytes_ + shard.size(), 1);
    const allocation found = allocation_of(shard.data(), shard.size());
    if (i < found_.size()) found_[i] = found;
    if (found.kind == memory_kind::device && found.gpu != members[i].gpu) {
      reject("shard ", i, " of ", role_, " is on ", found.gpu, ", but member ", i, " of the group is ", members[i].gpu);
    }
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
#endif
