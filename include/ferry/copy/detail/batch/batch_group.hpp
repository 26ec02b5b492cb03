#pragma once

#include <ferry/copy/batch.hpp>
#include <ferry/copy/detail/batch/piece_table.hpp>
#include <ferry/engine/detail/executing/arrival_events.hpp>
#include <ferry/engine/detail/planning/routing.hpp>
#include <ferry/engine/detail/tuning.hpp>

#include <atomic>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// All that pieces must have in common to be moved together.
struct batch_route {
  routing how;
  std::uintptr_t src_shift = 0;  // from the host's address of pinned memory to the GPU's
  std::uintptr_t dst_shift = 0;

  bool operator==(const batch_route&) const = default;
};

/// The pieces of one call that take one route. It keeps its memory from call to call.
class batch_group {
 public:
  void reset(const batch_route& chosen) {
    route_ = chosen;
    large_bytes_ = !chosen.how.is_unstaged() || chosen.how.background ? SIZE_MAX
                   : chosen.how.within_gpu()                          ? large_within_gpu
                                                                      : large_over_link;
    large_runs_.clear();
    entries_.clear();
    table_ = {};
    read_ = written_ = {};
    bytes_ = 0;
    events_.clear();
  }

  /// Before each layer's bytes are added, if the call has events. No run then leaves the order of the table.
  void add_event(std::size_t layer_bytes, cudaEvent_t event, const context& owner) {
    large_bytes_ = SIZE_MAX;
    events_.add(layer_bytes, event, owner);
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

  /// After the last layer. Of its `count` blocks none is listed if a GPU has their indices.
  void add_blocks(std::span<const piece_entry> blocks, std::size_t count, std::size_t block_bytes) {
    table_ = {.layers = entries_.size(), .blocks = count, .block_bytes = block_bytes};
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
    if (route_.how.files) find_footprints();
  }

  [[nodiscard]] const batch_route& route() const { return route_; }
  [[nodiscard]] const footprint& read() const { return read_; }
  [[nodiscard]] const footprint& written() const { return written_; }
  /// Those for the copy engine, which are not in the table.
  [[nodiscard]] const std::vector<piece>& large_runs() const { return large_runs_; }

  [[nodiscard]] arrival_events& events() const { return events_; }
  [[nodiscard]] const piece_table& table() const { return table_; }
  [[nodiscard]] std::span<const std::byte> table_bytes() const {
    return {reinterpret_cast<const std::byte*>(entries_.data()), entries_.size() * sizeof(piece_entry)};
  }
  [[nodiscard]] std::uintptr_t stamp() const { return entries_.back().src; }
  [[nodiscard]] table_part whole() const { return {0, bytes_, 0, table_.pieces}; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  void find_footprints() {
    read_ = written_ = {UINTPTR_MAX};
    const auto widen = [](footprint& all, const std::byte* first, std::size_t size) {
      const auto address = reinterpret_cast<std::uintptr_t>(first);
      const std::uint64_t begin = is_file_address(address) ? offset_at(address) : address;
      all = {std::min(all.begin, begin), std::max(all.end, begin + size)};
    };
    for_each_piece(table_, whole(), [&, this](const std::byte* src, std::byte* dst, std::size_t size, std::size_t) {
      widen(read_, src, size);
      widen(written_, dst, size);
    });
    written_.dense = written_.end - written_.begin == bytes_;
  }

  batch_route route_;
  footprint read_;  // these two only if it has files
  footprint written_;
  std::size_t large_bytes_ = 0;
  std::vector<piece> large_runs_;
  std::vector<piece_entry> entries_;
  piece_table table_;
  std::size_t bytes_ = 0;
  mutable arrival_events events_;  // only the calling thread uses them
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
