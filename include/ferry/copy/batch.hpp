#pragma once

#include <ferry/copy/detail/blocks/event_list.hpp>
#include <ferry/copy/detail/ends.hpp>

#include <cstddef>
#include <span>

// What describes a batch or a block copy. A plain C++ file can build these; the verbs are in batch.cuh and blocks.cuh.

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// One copy of a batch, between any two places.
struct piece {
  const void* src = nullptr;  ///< Where it is read.
  void* dst = nullptr;        ///< Where it is written.
  std::size_t bytes = 0;      ///< May be 0.
};

/// How much of the GPU a batch may take.
struct batch_options {
  /// Of one call. For a block copy, the layers times the indices.
  static constexpr std::size_t max_pieces = std::size_t{1} << 32;

  /// The most multiprocessors that a kernel of this batch runs on. 0 leaves it to ferry.
  int max_sms = 0;
};

/// One layer of a block copy: a view of the range that blocks are read from, and of the one that they are written to.
class block_layer {
 public:
  /// Refers to two ranges with one element type.
  template <memory_range Src, memory_range Dst>
  block_layer(Src&& src, Dst&& dst) {
    if constexpr (detail::check_elements<detail::element_t<Src>, detail::element_t<Dst>>() &&
                  detail::check_outlive_call<Src, Dst>()) {
      src_ = detail::bytes_of(src, "the source of a layer");
      dst_ = detail::bytes_of(dst, "the destination of a layer");
    }
  }

  [[nodiscard]] std::span<const std::byte> src() const noexcept { return src_; }  ///< The source, as bytes.
  [[nodiscard]] std::span<std::byte> dst() const noexcept { return dst_; }        ///< The destination, as bytes.

 private:
  std::span<const std::byte> src_;
  std::span<std::byte> dst_;
};

/// Block `i` of a range is the `block_bytes` that start `i` strides into it.
struct block_options {
  std::size_t block_bytes = 0;  ///< The size of each block.
  std::size_t src_stride = 0;   ///< In bytes. 0 means `block_bytes`.
  std::size_t dst_stride = 0;   ///< Likewise.
  int max_sms = 0;              ///< As for a batch.
  /// None, or a range with a `ferry::event` or a `cudaEvent_t` for each layer, which is recorded when that has arrived.
  /// They belong to the GPU of the call's last stream. A null one is left out. All have been recorded when the call
  /// returns. An event never comes early, but may come late: by a chunk from pageable memory, by a lap of the ring to
  /// it, and at the end if the workers or another GPU's stream do all of the copy. A first event of another GPU is a
  /// bad argument, and a later one a `cuda_error`.
  detail::event_list layer_done{};
  /// If given, the number of positions that are skipped, because an index in device memory is out of range, is added to
  /// it in stream order, and the transfer does not fail. It is on the lists' GPU, pinned or managed, and copies on that
  /// GPU may share it.
  std::uint64_t* skipped = nullptr;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
