#pragma once

#include <ferry/copy/detail/convert/convert_job.hpp>
#include <ferry/copy/detail/strided/buffered_move.hpp>
#include <ferry/copy/detail/strided/layout_extent.hpp>
#include <ferry/copy/detail/strided/strided_launch.hpp>
#include <ferry/engine/detail/executing/in_order.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The same rows, measured in elements of `size` bytes from the origin.
constexpr layout in_elements(layout view, std::size_t size) {
  view.origin = 0;
  view.width /= size;
  for (axis& each : view.axes()) each.stride /= static_cast<std::ptrdiff_t>(size);
  return view;
}

constexpr layout in_bytes(layout view, std::size_t size, std::uintptr_t origin) {
  view.origin = origin + view.origin * size;
  view.width *= size;
  for (axis& each : view.axes()) each.stride *= static_cast<std::ptrdiff_t>(size);
  return view;
}

/// Elements that change their type, at any strides. In slots they lie in the narrower one, so whoever has the wider end
/// converts, and the other only copies. With equal sizes, and with a pinned end, a GPU converts.
class convert_leg final : public leg {
 public:
  /// The ends are checked and not empty, and have one row for each element. `types` outlives the leg.
  convert_leg(engine_state& engine, const layout& src, const layout& dst, const conversion& types,
              std::span<const bound_stream> streams)
      : leg{plan(engine, src, dst, streams), src.rows() * std::min(src.width, dst.width)}, types_{types} {
    const bool led_by_src =
        how.path.src.on_host() && how.files.dst == nullptr && (how.files || !how.path.dst.on_host());
    const layout_pair ends =
        normalised({in_elements(src, src.width), in_elements(dst, dst.width)}, led_by_src ? leader::src : leader::dst);
    ends_ = {in_bytes(ends.src, src.width, src.origin), in_bytes(ends.dst, dst.width, dst.origin)};
    effort = std::max(ends_.src.bytes(), ends_.dst.bytes()) + (ends_.src.rows() - 1) * row_cost_bytes;
    describe_rows(*this, ends_);
  }

  [[nodiscard]] trace_label label() const override { return label_of("conversion", how.path, bytes); }

  void for_each_run(access use, run_visitor visit) const override { for_each_row(ends_, use, visit); }

  void assign_to_cpu(const host_job& job, host_side& work) const override {
    if (job.direction == flow::upload && !narrows()) return work.assign(pack_on_host(ends_.src, job));
    if (job.direction == flow::download && !widens()) return work.assign(unpack_on_host(ends_.dst, job));
    work.assign([ends = ends_, change = types_.on_cpu, job](std::size_t offset, std::size_t size, std::byte* slot) {
      const std::size_t each = std::min(change.src_bytes, change.dst_bytes);
      move_buffered(ends, change, offset / each, size / each, slot, job);
    });
  }

  void move_on_gpu(const bound_stream& on) const override {
    layout_pair ends = ends_;
    if (how.touches_host()) {
      layout& pinned = how.direction() == flow::upload ? ends.src : ends.dst;
      pinned.origin = address_at(device_address(pointer_to(pinned.origin), on));
    }
    launch(ends, 0, bytes, on, how.path.src.on_host() ? src_bytes() : dst_bytes());
  }

  void move_packed(const packed_slot& slot) const override {
    const bool packs = slot.direction == flow::download;
    const bool converts = packs ? narrows() || (!widens() && how.path.dst.on_host()) : !narrows();
    if (!converts) return move_packed_rows(packs ? ends_.src : ends_.dst, slot, {how, types_.rows});
    slot.for_kernel([&, this](std::uintptr_t address) {
      layout_pair part = ends_;
      layout& packed = packs ? part.dst : part.src;
      packed = packed.packed_at(address - slot.offset);
      launch(part, slot.offset, slot.bytes, slot.on, std::min(src_bytes(), dst_bytes()));
    });
  }

  /// A kernel keeps up with the link only in long rows. Workers were faster with those only on a host with many fast
  /// cores, and up to six times slower on others.
  [[nodiscard]] bool offer_to_workers(function_ref<bool(const leg&, const leg*)> share) const override {
    const bool uploads = how.direction() == flow::upload;
    const layout& pinned = uploads ? ends_.src : ends_.dst;
    const bool is_wider = uploads ? narrows() : widens() && how.cpu_may_write;
    return is_wider && pinned.rank != 0 && pinned.width < link_speed_row_bytes && share(*this, nullptr);
  }

 private:
  static routing plan(engine_state& engine, const layout& src, const layout& dst,
                      std::span<const bound_stream> streams) {
    const allocation from = locate(src, "the source");
    return plan_conversion(engine, {from, locate(dst, "the destination")}, src.width, dst.width, streams);
  }

  /// A kernel would fault on an element that is not aligned, and end its context.
  static allocation locate(const layout& end, const char* role) {
    const allocation found = allocation_of(end);
    if (end.origin % end.width != 0 && !found.read.gpus.empty())
      reject(role, " at ", pointer_to(end.origin), ", in ", found.where(), ", is not aligned to ", end.width, " bytes");
    return found;
  }

  [[nodiscard]] std::size_t src_bytes() const { return types_.on_cpu.src_bytes; }
  [[nodiscard]] std::size_t dst_bytes() const { return types_.on_cpu.dst_bytes; }
  [[nodiscard]] bool narrows() const { return src_bytes() > dst_bytes(); }
  [[nodiscard]] bool widens() const { return src_bytes() < dst_bytes(); }

  /// Queues bytes `[offset, offset + size)` of the leg, between addresses that are valid on the stream's GPU. Of each
  /// element, `crossing` bytes cross the host's link, if any do.
  void launch(const layout_pair& ends, std::size_t offset, std::size_t size, const bound_stream& on,
              std::size_t crossing) const {
    const std::size_t each = std::min(src_bytes(), dst_bytes());
    const layout_pair elements = fused({in_elements(ends.src, src_bytes()), in_elements(ends.dst, dst_bytes())});
    const strided_job job{elements, 1, offset / each, size / each};
    const auto end_of = [&](const layout& end, std::size_t element) {
      const std::size_t alignment = std::min(element * units_per_thread, widest_unit);
      return convert_end{end.origin, end.is_packed() && (end.origin + job.first * element) % alignment == 0};
    };
    const auto grid =
        static_cast<unsigned int>(std::min(job.blocks(), how.most_thread_blocks(units_per_block * crossing)));
    types_.on_gpu.launch(grid, strided_threads, on, job, end_of(ends.src, src_bytes()), end_of(ends.dst, dst_bytes()));
  }

  const conversion& types_;
  layout_pair ends_;  // with equal extents, and widths of equally many elements
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
