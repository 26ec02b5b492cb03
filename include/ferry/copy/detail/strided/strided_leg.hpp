#pragma once

#include <ferry/copy/detail/strided/buffered_move.hpp>
#include <ferry/copy/detail/strided/layout_checks.hpp>
#include <ferry/copy/detail/strided/layout_extent.hpp>
#include <ferry/copy/detail/strided/strided_choice.hpp>
#include <ferry/copy/detail/strided/strided_launch.hpp>
#include <ferry/engine/detail/executing/flat_leg.hpp>
#include <ferry/engine/detail/executing/in_order.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Rows at any strides. Only packed bytes cross the host's link: workers take the host's end, and a kernel the GPU's.
class strided_leg final : public leg {
 public:
  /// Locates and routes ends that are normalised and not empty. `streams` are those that it will be given.
  strided_leg(engine_state& engine, const layout_pair& ends, const strided_kernel_handle& kernel,
              std::span<const bound_stream> streams = {})
      : strided_leg{ends, plan(engine, ends, streams), kernel} {}

  /// The `index`th slab of about `most` bytes, cut along the outermost axis. It is empty past the end.
  [[nodiscard]] strided_leg slice(std::size_t index, std::size_t most) const {
    layout_pair part = ends_;
    const bool flat = ends_.src.rank == 0;
    const std::size_t extent = flat ? bytes : ends_.src.axes().back().extent;
    const std::size_t step = std::min(extent, divide_up(most, bytes / extent));
    const std::size_t begin = std::min(extent, index * step);
    for (layout* end : {&part.src, &part.dst}) {
      end->origin += begin * (flat ? 1 : end->axes().back().stride);
      (flat ? end->width : end->axes().back().extent) = std::min(extent - begin, step);
    }
    return {fused(part), how, kernel_};
  }

  [[nodiscard]] trace_label label() const override { return label_of("strided copy", how.path, bytes); }
  /// What the executor is to be given.
  [[nodiscard]] const leg& simplest() const { return ends_.src.rank == 0 ? static_cast<const leg&>(as_flat_) : *this; }

  [[nodiscard]] bool try_driver_staging(const bound_stream& on) const override { return try_pitched_copy(ends_, on); }

  void for_each_run(access use, run_visitor visit) const override { for_each_row(ends_, use, visit); }

  void assign_to_cpu(const host_job& job, host_side& work) const override {
    if (job.direction == flow::upload) return work.assign(pack_on_host(led_by_host().src, job));
    if (job.direction == flow::download) return work.assign(unpack_on_host(ends_.dst, job));
    // Each row of a file takes a system call, so a file leads.
    const layout_pair led = job.files.src != nullptr && job.files.dst == nullptr ? led_by_host() : ends_;
    work.assign([led, job](std::size_t offset, std::size_t size, std::byte*) {
      if (job.files) return move_buffered(led, {}, offset, size, nullptr, job);
      move_on_host(led, offset, size, job);
    });
  }

  void move_on_gpu(const bound_stream& on) const override {
    if (how.touches_host()) return move_over_pcie(on);
    move_between_gpus(on);
  }

  void move_packed(const packed_slot& slot) const override {
    move_packed_rows(slot.direction == flow::download ? ends_.src : led_by_host().dst, slot, {how, kernel_});
  }

  [[nodiscard]] bool offer_to_workers(function_ref<bool(const leg&, const leg*)> share) const override {
    if (how.direction() == flow::download)
      return how.cpu_may_write && workers_suit_download(ends_) && share(*this, nullptr);
    if (!workers_help_upload(ends_)) return false;
    const strided_leg second_half = slice(1, divide_up(bytes, 2));
    return share(slice(0, divide_up(bytes, 2)), &second_half);
  }

 private:
  strided_leg(const layout_pair& ends, const routing& routed, const strided_kernel_handle& kernel)
      : leg{routed, ends.src.bytes()}, ends_{ends}, as_flat_{first_row(ends), routed}, kernel_{kernel} {
    effort += ends.src.rows() * row_cost_bytes;
    describe_rows(*this, ends);
    suits_driver = replays_when_relayed = true;
  }

  static byte_ends first_row(const layout_pair& ends) {
    return {pointer_to(ends.src.origin), pointer_to(ends.dst.origin), ends.src.width};
  }

  static routing plan(engine_state& engine, const layout_pair& ends, std::span<const bound_stream> streams) {
    if (ends.src.rank == 0) return flat_leg{engine, first_row(ends)}.how;
    const allocation from = allocation_of(ends.src);
    return plan_kernel_route(engine, {from, allocation_of(ends.dst)}, streams);
  }

  /// Jumping about costs most on the host, so an upload is walked in the order of its source.
  [[nodiscard]] layout_pair led_by_host() const {
    return how.path.src.on_host() ? normalised(ends_, leader::src) : ends_;
  }

  /// Its pitched copies cannot span mappings, and do not give way.
  [[nodiscard]] bool driver_may_copy() const { return !how.spans_mappings && !how.background; }

  void move_between_gpus(const bound_stream& on) const {
    const bool over_link = how.crosses_peer_link();
    // Here the driver may refuse a valid pitch, which would end a capture.
    if (driver_suits_gpus(ends_, over_link) && driver_may_copy() && !on.capturing() && try_pitched_copy(ends_, on))
      return;
    const bool reads_peer = over_link && how.path.src.device != on.gpu;
    launch(reads_peer ? normalised(ends_, leader::src) : ends_, on);
  }

  void move_over_pcie(const bound_stream& on) const {
    layout_pair ends = led_by_host();
    if (driver_suits_pcie(ends, how.direction()) && driver_may_copy() && try_pitched_copy(ends, on)) return;
    layout& pinned = how.direction() == flow::upload ? ends.src : ends.dst;
    pinned.origin = address_at(device_address(pointer_to(pinned.origin), on));
    launch(ends, on);
  }

  /// `ends` are the leg's own, as the kernel is to see them.
  void launch(const layout_pair& ends, const bound_stream& on) const {
    if (try_kernel([&, this] { launch_rows(ends, 0, bytes, {how, kernel_}, on); })) return;
    driver_rows{how, on}.queue(ends_, 0, bytes);
  }

  layout_pair ends_;
  flat_leg as_flat_;  // all of it, if it has no axes
  strided_kernel_handle kernel_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
