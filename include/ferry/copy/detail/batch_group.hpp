#pragma once

#include <ferry/copy/batch.hpp>
#include <ferry/copy/detail/piece_table.hpp>
#include <ferry/engine/route.hpp>
#include <ferry/memory/detail/pages.hpp>

#include <atomic>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// From this size the copy engine is faster over a link than a kernel, in spite of the gap after each of its copies.
inline constexpr std::size_t large_over_link = 2 * mebibyte;
/// Within a GPU the gap costs 50 times as many bytes.
inline constexpr std::size_t large_within_gpu = 128 * mebibyte;
/// Of a group. Many more would fill a stalled stream's queue, and block the caller.
inline constexpr std::size_t most_large_runs = 256;

/// All that pieces must have in common to be moved together.
struct batch_route {
  route_kind kind = route_kind::none;
  device src_gpu{no_gpu};  // `no_gpu` for host memory; for managed memory, the GPU that will touch it
  device dst_gpu{no_gpu};
  std::uintptr_t src_shift = 0;  // from the host's address of pinned memory to the GPU's
  std::uintptr_t dst_shift = 0;
  device only_on{no_gpu};  // as in `kernel_route`
  bool seams = false;

  bool operator==(const batch_route&) const = default;

  [[nodiscard]] bool within_gpu() const { return kind == route_kind::direct && src_gpu == dst_gpu; }

  /// Whether the stream does it all, with no staging.
  [[nodiscard]] bool unstaged() const { return kind == route_kind::direct || kind == route_kind::peer; }

  /// The GPU that does the work for a stream of `stream_gpu`: that one if it can.
  [[nodiscard]] device worker_for(device stream_gpu) const {
    if (only_on.get() != no_gpu) return only_on;
    if (kind == route_kind::host || stream_gpu == dst_gpu) return stream_gpu;
    return src_gpu.get() != no_gpu ? src_gpu : dst_gpu;
  }
};

/// The pieces of one call that take one route. It keeps its memory from call to call.
class batch_group {
 public:
  void reset(const batch_route& chosen) {
    route_ = chosen;
    large_bytes_ = !chosen.unstaged() ? SIZE_MAX : chosen.within_gpu() ? large_within_gpu : large_over_link;
    large_runs_.clear();
    entries_.clear();
    table_ = {};
    bytes_ = 0;
  }

  void add_run(std::uintptr_t src, std::uintptr_t dst, std::size_t bytes) {
    if (bytes >= large_bytes_ && large_runs_.size() < most_large_runs) [[unlikely]] {
      large_runs_.push_back({reinterpret_cast<const void*>(src), reinterpret_cast<void*>(dst), bytes});
      return;
    }
    entries_.emplace_back() = {src, dst, bytes_};
    bytes_ += bytes;
  }

  /// For a group of layers, which has no runs.
  void add_layer(std::uintptr_t src, std::uintptr_t dst) { entries_.push_back({src, dst, 0}); }

  /// After the last layer.
  void add_blocks(std::span<const piece_entry> blocks, std::size_t block_bytes) {
    table_ = {.layers = entries_.size(), .blocks = blocks.size(), .block_bytes = block_bytes};
    bytes_ = byte_count(table_.layers * table_.blocks, block_bytes);
    entries_.insert(entries_.end(), blocks.begin(), blocks.end());
  }

  /// Makes the table ready to be read.
  void close() {
    static constinit std::atomic<std::uintptr_t> tables{0};
    constexpr std::uintptr_t unlike_data = 0x9E3779B97F4A7C15;
    table_.pieces = table_.layers != 0 ? table_.layers * table_.blocks : entries_.size();
    entries_.push_back({++tables * unlike_data, 0, bytes_});
    table_.entries = entries_.data();
  }

  [[nodiscard]] const batch_route& route() const { return route_; }
  [[nodiscard]] std::size_t large_bytes() const { return large_bytes_; }
  /// Those for the copy engine, which are not in the table.
  [[nodiscard]] std::span<const piece> large_runs() const { return large_runs_; }

  [[nodiscard]] const piece_table& table() const { return table_; }
  [[nodiscard]] std::span<const std::byte> table_bytes() const { return std::as_bytes(std::span{entries_}); }
  [[nodiscard]] std::uintptr_t stamp() const { return entries_.back().src; }
  [[nodiscard]] table_part whole() const { return {0, bytes_, 0, table_.pieces}; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  batch_route route_;
  std::size_t large_bytes_ = 0;
  std::vector<piece> large_runs_;
  std::vector<piece_entry> entries_;
  piece_table table_;
  std::size_t bytes_ = 0;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
