#pragma once

#include <ferry/memory/detail/locating/extent.hpp>
#include <ferry/multi/detail/group_state.hpp>
#include <ferry/multi/detail/shards.hpp>

#include <array>

// What every collective checks of its shards.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline void require_apart(byte_range src, byte_range dst) {
  if (!src.empty() && !dst.empty()) require_disjoint(src.data(), src.size(), dst.data(), dst.size());
}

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
        around != nullptr && !around->spans_mappings && (around->made == origin::plain || around->made == origin::pool);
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
  shard_list(const shards_ref& shards, const char* role, const group& gpus)
      : shards_{shards}, role_{role}, size_{shards.count(shards.list)} {
    require_placed(state_of(gpus).members);
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t total_bytes() const { return total_bytes_; }
  byte_range operator[](std::size_t index) const { return shards_.at(shards_.list, index, role_); }
  [[nodiscard]] placed_range placed(std::size_t index) const {
    return {(*this)[index], index, index < found_.size() ? &found_[index] : nullptr};
  }

  /// For a destination.
  void require_no_overlap() const {
    for (std::size_t i = 0; i < size_; ++i) {
      const byte_range a = (*this)[i];
      for (std::size_t j = 0; j < i && !a.empty(); ++j) {
        const byte_range b = (*this)[j];
        if (b.empty() || !overlap(a.data(), a.size(), b.data(), b.size())) continue;
        reject("shards ", j, " (", b.size(), " bytes at ", b.data(), ") and ", i, " (", a.size(), " bytes at ",
               a.data(), ") of ", role_, " overlap");
      }
    }
  }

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

  void require_placed(const std::vector<bound_stream>& members) {
    if (size_ != members.size())
      reject(role_, " has ", size_, " shards, but the group has ", members.size(), " members");
    for (std::size_t i = 0; i < size_; ++i) {
      const byte_range shard = (*this)[i];
      if (shard.empty()) continue;
      total_bytes_ = byte_count(total_bytes_ + shard.size(), 1);
      const allocation found = allocation_of(shard.data(), shard.size());
      if (i < found_.size()) found_[i] = found;
      if (found.kind == memory_kind::device && found.gpu != members[i].gpu) {
        reject("shard ", i, " of ", role_, " is on ", found.gpu, ", but member ", i, " of the group is ",
               members[i].gpu);
      }
    }
  }

  shards_ref shards_;
  const char* role_;
  std::size_t size_ = 0;
  std::size_t total_bytes_ = 0;
  std::array<allocation, 16> found_;  // of the first shards
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
