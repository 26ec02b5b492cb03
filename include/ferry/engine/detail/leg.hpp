#pragma once

#include <ferry/engine/detail/host_job.hpp>
#include <ferry/engine/detail/order.hpp>
#include <ferry/engine/detail/routing.hpp>
#include <ferry/engine/detail/staging/host_side.hpp>
#include <ferry/engine/detail/trace.hpp>
#include <ferry/memory/detail/device_block.hpp>
#include <ferry/memory/detail/usage.hpp>
#include <ferry/memory/pool.hpp>
#include <ferry/runtime/detail/function_ref.hpp>

#include <span>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Memory in which a part of a leg lies packed, for one `move_packed`.
struct packed_slot {
  /// Calls `launch(address)`, which queues a kernel that packs or unpacks the part there.
  void for_kernel(function_ref<void(std::uintptr_t)> launch) const {
    if (const std::uintptr_t seen = kernel_address(reinterpret_cast<std::uintptr_t>(data), on)) return launch(seen);
    // Nothing could be pinned, and no kernel reaches the buffer that stands in for the slot.
    const device_block scratch{bytes, pools::of(on), on};
    if (direction == flow::upload) queue_copy(scratch.get(), data, bytes, on);
    launch(reinterpret_cast<std::uintptr_t>(scratch.get()));
    if (direction == flow::download) queue_copy(data, scratch.get(), bytes, on);
  }

  /// Has the driver move a run of the part, which lies `at` bytes into it, from `src` or to `dst`.
  void copy(std::byte* dst, const std::byte* src, std::size_t size, std::size_t at = 0, bool seams = false) const {
    direction == flow::upload ? queue_copy(dst, data + at, size, on, seams)
                              : queue_copy(data + at, src, size, on, seams);
  }

  flow direction;      // a `download` packs the source into it, and an `upload` unpacks it into the destination
  std::size_t offset;  // of the part, in the leg
  std::size_t bytes;
  std::byte* data;
  const bound_stream& on;
};

/// A shape between two routed ends. Each shape derives from this, and says how its bytes are moved; the executor
/// decides who moves them. A shape numbers its bytes from 0 in an order of its own, in which they lie packed in slots.
class leg {
 public:
  /// What a profiler shows.
  [[nodiscard]] virtual trace_label label() const = 0;

  /// Sets `work` to do `job` for any part of the bytes. It may outlive the leg.
  virtual void assign_to_cpu(const host_job& job, host_side& work) const = 0;
  /// Queues all of it on a GPU that reaches both ends.
  virtual void move_on_gpu(const bound_stream& on) const = 0;
  /// Queues the move of a part between `slot` and the end that is on a GPU.
  virtual void move_packed(const packed_slot& slot) const = 0;

  /// Where an end lies that is in a file. Only a shape that takes no files may leave this out.
  [[nodiscard]] virtual footprint footprint_of(access /*use*/) const { return {}; }

  // The rest have defaults that are always right.

  /// The same bytes as a plainer shape, if there is one.
  [[nodiscard]] virtual const leg& simplest() const { return *this; }
  /// Its ends, if one flat copy by the driver moves it. Such a leg needs no kernel.
  [[nodiscard]] virtual std::optional<byte_ends> contiguous() const { return std::nullopt; }

  /// Calls `use` with a leg that has what it needs on the GPU of `order`. Its moves must be joined to that stream.
  virtual void prepared_for(const bound_stream& /*order*/, function_ref<void(const leg&)> use) const { use(*this); }
  /// Whether a graph can hold all that it queues on a GPU that relays it.
  [[nodiscard]] virtual bool replays_when_relayed() const { return false; }
  /// More than `bytes`, if it has parts that are never packed.
  [[nodiscard]] virtual std::size_t all_bytes() const { return bytes; }
  /// The size of a flat copy that would keep one thread as busy.
  [[nodiscard]] virtual std::size_t effort() const { return bytes; }
  /// Whether the driver's own staging would need few calls for it.
  [[nodiscard]] virtual bool suits_driver_staging() const { return true; }
  /// Has the driver stage it from or to pageable memory. Returns false if it cannot.
  [[nodiscard]] virtual bool try_driver_staging(const bound_stream& /*on*/) const { return false; }
  /// A run of a destination on the host, which shows whether that has pages yet.
  [[nodiscard]] virtual std::span<std::byte> sample_of_destination() const { return {}; }
  /// Told that the first `bytes` have arrived once `on` has reached its present end. At last it is told so of all
  /// bytes, on the stream that carries the transfer.
  virtual void on_arrival(std::size_t /*bytes*/, const bound_stream& /*on*/) const {}
  /// If workers would speed up a pinned end, returns `share(their part, the GPU's part or null)`.
  [[nodiscard]] virtual bool offer_to_workers(function_ref<bool(const leg&, const leg*)> /*share*/) const {
    return false;
  }

  routing how;
  std::size_t bytes;

 protected:
  leg(const routing& routed, std::size_t size) : how{routed}, bytes{size} {}
  leg(const leg&) = default;
  leg& operator=(const leg&) = default;
  ~leg() = default;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
