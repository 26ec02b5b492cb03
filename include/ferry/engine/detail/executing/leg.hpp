#pragma once

#include <ferry/engine/detail/executing/arrival_events.hpp>
#include <ferry/engine/detail/executing/host_job.hpp>
#include <ferry/engine/detail/executing/trace.hpp>
#include <ferry/engine/detail/order.hpp>
#include <ferry/engine/detail/planning/routing.hpp>
#include <ferry/engine/detail/workers/host_side.hpp>
#include <ferry/memory/detail/device_block.hpp>
#include <ferry/memory/detail/locating/usage.hpp>
#include <ferry/memory/detail/pools.hpp>
#include <ferry/runtime/detail/function_ref.hpp>
#include <ferry/runtime/detail/simulator_seam.hpp>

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
  void copy(std::byte* dst, const std::byte* src, std::size_t size, std::size_t at = 0,
            bool spans_mappings = false) const {
    if (direction == flow::upload) return queue_copy(dst, data + at, size, on, spans_mappings);
    queue_copy(data + at, src, size, on, spans_mappings);
  }

  flow direction;      // a `download` packs the source into it, and an `upload` unpacks it into the destination
  std::size_t offset;  // of the part, in the leg
  std::size_t bytes;
  std::byte* data;
  const bound_stream& on;
};

/// Runs `use`, which loads or launches a kernel. Returns false if the GPU is too full, and the driver's copies must do.
inline bool try_kernel(function_ref<void()> use) try {
  use();
  return true;
} catch (const out_of_memory&) {
  return false;
}

/// A shape between two routed ends. Each shape derives from this, and says how its bytes are moved; the executor
/// decides who moves them. A shape numbers its bytes from 0 in an order of its own, in which they lie packed in slots.
class leg {
 public:
  /// What a profiler shows.
  [[nodiscard]] virtual trace_label label() const = 0;

  /// Queues all of it on a GPU that reaches both ends.
  virtual void move_on_gpu(const bound_stream& on) const = 0;

  /// Sets `work` to do `job` for any part of the bytes. It may outlive the leg.
  virtual void assign_to_cpu(const host_job& /*job*/, host_side& /*work*/) const { refuse_route(); }

  /// Queues the move of a part between `slot` and the end that is on a GPU.
  virtual void move_packed(const packed_slot& /*slot*/) const { refuse_route(); }

  // With those four a shape takes every route. The next three only make it faster, or give a kernel its tables.

  /// Calls `use` with a leg that has what it needs on the GPU of `order`. Its moves must be joined to that stream.
  virtual void prepared_for(const bound_stream& /*order*/, function_ref<void(const leg&)> use) const { use(*this); }

  /// Has the driver stage it from or to pageable memory, if it `suits_driver`. Returns false if that refuses.
  [[nodiscard]] virtual bool try_driver_staging(const bound_stream& /*on*/) const { return false; }

  /// If workers would speed up a pinned end, returns `share(their part, the GPU's part or null)`.
  [[nodiscard]] virtual bool offer_to_workers(function_ref<bool(const leg&, const leg*)> /*share*/) const {
    return false;
  }

  /// For an observer, visits the runs of an end on the host. A shape that leaves some out only hides races.
  virtual void for_each_run(access use, run_visitor visit) const {
    const footprint& end = use == access::read ? read : written;
    if (end.dense) visit(reinterpret_cast<const void*>(end.begin), end.end - end.begin, use == access::write);
  }

  routing how;
  std::size_t bytes;
  std::size_t effort = bytes;      // the size of a flat copy that would keep one thread as busy
  std::size_t unpacked_bytes = 0;  // of further parts, which never pass through a slot
  std::optional<byte_ends> flat;   // its ends, if one copy by the driver moves it
  footprint read;                  // these two are needed for an end in a file, and by `for_each_run`
  footprint written;
  std::span<std::byte> sample;       // a run of a destination on the host, which shows whether that has pages yet
  arrival_events* events = nullptr;  // to be recorded as its bytes arrive
  /// The flat copies that one kernel makes, which are counted in its place. Empty for a kernel that only packs.
  std::optional<std::span<const leg* const>> merged;
  bool suits_driver = false;          // whose own staging would need few calls for it
  bool replays_when_relayed = false;  // a graph can hold all that it queues on a GPU that relays it

 protected:
  leg(const routing& routed, std::size_t size) : how{routed}, bytes{size} {}
  leg(const leg&) = default;
  leg& operator=(const leg&) = default;
  ~leg() = default;

 private:
  [[noreturn]] static void refuse_route() {
    throw std::logic_error{"ferry: a shape was given a route that it cannot take"};
  }
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
