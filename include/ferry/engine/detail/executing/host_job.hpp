#pragma once

#include <ferry/engine/detail/executing/file_part.hpp>
#include <ferry/engine/detail/workers/host_copy.hpp>

#include <span>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Where a thread holds a file's bytes on their way, if no slot can. With no memory left for that, it is `small`.
inline std::span<std::byte> bounce_buffer(std::span<std::byte> small) {
  struct alignas(direct_block_bytes) block {
    std::byte bytes[bounce_bytes];
  };
  std::unique_ptr<block>* const own = own_of_thread<std::unique_ptr<block>>();
  if (own != nullptr && !*own) own->reset(new (std::nothrow) block);
  return own != nullptr && *own ? (*own)->bytes : small;
}

/// Calls `step(done, buffer)` for each part of `bytes` in turn.
template <class Step>
void through_bounce_buffer(std::size_t bytes, Step step) {
  std::byte small[direct_block_bytes];
  const std::span<std::byte> buffer = bounce_buffer(small);
  for (std::size_t done = 0; done < bytes; done += buffer.size())
    step(done, buffer.first(std::min(buffer.size(), bytes - done)));
}

/// What the CPU is to do for a leg: pack its source into slots, unpack them into its destination, or both in one step.
struct host_job {
  flow direction;
  bool large = false;      // too large for the destination to stay in the cache
  bool untouched = false;  // the destination has no pages yet
  file_ends files{};
  file_part* part = nullptr;  // which reads and writes them

  /// Writes a run of a destination in memory.
  void write(std::byte* dst, const std::byte* src, std::size_t bytes) const {
    if (untouched && bytes >= prefaulted_bytes) prefault(dst, bytes);
    // A page that the kernel has just cleared is in the cache.
    if (large && !untouched && bytes >= streamed_write_bytes) return stream_copy(dst, src, bytes);
    std::memcpy(dst, src, bytes);
  }

  void read_file(std::byte* dst, const std::byte* src, std::size_t bytes) const { part->read(dst, src, bytes); }

  /// `disposable` says that `src` is a slot or a buffer of ferry's.
  void write_file(std::byte* dst, const std::byte* src, std::size_t bytes, bool disposable = true) const {
    part->write(dst, src, bytes, disposable);
  }

  /// Moves a run that lies at `src` and `dst`, or at `slot` in place of the end that is on a GPU.
  void move(std::byte* dst, const std::byte* src, std::size_t bytes, std::byte* slot) const {
    if (files) [[unlikely]]
      return move_with_files(direction == flow::upload ? slot : dst, direction == flow::download ? slot : src, bytes);
    if (direction == flow::upload) return copy_to_slot(slot, src, bytes);
    write(dst, direction == flow::download ? slot : src, bytes);
  }

 private:
  [[gnu::noinline]] void move_with_files(std::byte* dst, const std::byte* src, std::size_t bytes) const {
    if (files.src == nullptr) return write_file(dst, src, bytes, direction == flow::download);
    if (untouched && bytes >= prefaulted_bytes) prefault(dst, bytes);
    if (files.dst == nullptr) return read_file(dst, src, bytes);
    through_bounce_buffer(bytes, [&, this](std::size_t done, std::span<std::byte> buffer) {
      read_file(buffer.data(), src + done, buffer.size());
      write_file(dst + done, buffer.data(), buffer.size());
    });
  }
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
