#pragma once

#include <ferry/memory/device_buffer.hpp>
#include <ferry/multi/group.hpp>

#include <span>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

/// Where part `index` starts if `total` is cut into `parts` whose sizes differ by one at most, the larger first.
constexpr std::size_t even_offset(std::size_t total, std::size_t parts, std::size_t index) {
  return total / parts * index + (index < total % parts ? index : total % parts);
}

}  // namespace detail

/// Uninitialised elements, cut into one contiguous shard for each member of a group. Move-only. It does not refer to
/// the group afterwards. Like `cudaFree`, the destructor waits for the GPUs.
template <class T>
class sharded_buffer {
 public:
  using value_type = T;  ///< The type of the elements.

  sharded_buffer() = default;

  /// `size` elements in all. The shards' sizes differ by one at most, the larger first; some may be empty.
  sharded_buffer(std::size_t size, const group& gpus) : sharded_buffer(even_sizes(size, gpus), gpus) {}

  /// Shard `i` has `sizes[i]` elements.
  sharded_buffer(const std::vector<std::size_t>& sizes, const group& gpus) {
    detail::state_of(gpus);
    if (sizes.size() != gpus.size()) {
      detail::reject(sizes.size(), " shard sizes were given for a group of ", gpus.size());
    }
    for (const std::size_t count : sizes) {
      detail::byte_count(count, sizeof(T));
      ends_.push_back(size() + count);
      detail::byte_count(size(), sizeof(T));
    }
    for (std::size_t i = 0; i < sizes.size(); ++i) shards_.emplace_back(sizes[i], gpus.device(i));
  }

  /// The elements of all shards together.
  [[nodiscard]] std::size_t size() const noexcept { return ends_.empty() ? 0 : ends_.back(); }
  [[nodiscard]] bool empty() const noexcept { return size() == 0; }                  ///< Whether it has no element.
  [[nodiscard]] std::size_t shard_count() const noexcept { return shards_.size(); }  ///< One for each member.

  /// Memory of `device(index)`.
  [[nodiscard]] std::span<T> shard(std::size_t index) & { return shards_[checked(index)].subspan(0); }
  /// The same for a const buffer.
  [[nodiscard]] std::span<const T> shard(std::size_t index) const& { return shards_[checked(index)].subspan(0); }
  void shard(std::size_t) const&& = delete;  // it would dangle

  /// The GPU that holds a shard.
  [[nodiscard]] ferry::device device(std::size_t index) const { return shards_[checked(index)].device(); }

  /// How many elements come before the shard. `offset(shard_count())` is `size()`.
  [[nodiscard]] std::size_t offset(std::size_t index) const {
    if (index == shard_count()) return size();
    return checked(index) == 0 ? 0 : ends_[index - 1];
  }

 private:
  static std::vector<std::size_t> even_sizes(std::size_t size, const group& gpus) {
    detail::byte_count(size, sizeof(T));
    std::vector<std::size_t> sizes(gpus.size());
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      sizes[i] = detail::even_offset(size, sizes.size(), i + 1) - detail::even_offset(size, sizes.size(), i);
    }
    return sizes;
  }

  [[nodiscard]] std::size_t checked(std::size_t index) const {
    if (index >= shard_count()) detail::reject("there is no shard ", index, " in a buffer of ", shard_count());
    return index;
  }

  std::vector<device_buffer<T>> shards_;
  std::vector<std::size_t> ends_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
