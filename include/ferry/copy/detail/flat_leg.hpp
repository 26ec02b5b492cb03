#pragma once

#include <ferry/engine/detail/executor.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Contiguous bytes.
class flat_leg final : public leg {
 public:
  flat_leg() : leg{{}, 0} {}
  flat_leg(const byte_ends& ends, const routing& routed) : leg{routed, ends.bytes}, src_{ends.src}, dst_{ends.dst} {}
  /// Locates and routes ends that are not empty.
  flat_leg(engine_state& engine, const byte_ends& ends) : flat_leg{ends, plan_route(engine, locate(ends))} {}
  /// The same for a copy that has the links to itself, and so may take several paths.
  static flat_leg alone(engine_state& engine, const byte_ends& ends) {
    return {ends, plan_paths(engine, locate(ends), ends.bytes)};
  }

  /// The `index`th run of `most` bytes.
  [[nodiscard]] flat_leg slice(std::size_t index, std::size_t most) const { return part(index * most, most); }
  /// At most `most` bytes from `from` on. It is empty past the end.
  [[nodiscard]] flat_leg part(std::size_t from, std::size_t most) const {
    const std::size_t offset = std::min(bytes, from);
    return {{src_ + offset, dst_ + offset, std::min(most, bytes - offset)}, how};
  }

  [[nodiscard]] trace_label label() const override { return label_of("copy", how.path, bytes); }
  [[nodiscard]] std::optional<byte_ends> contiguous() const override { return byte_ends{src_, dst_, bytes}; }
  [[nodiscard]] bool replays_when_relayed() const override { return true; }
  [[nodiscard]] std::span<std::byte> sample_of_destination() const override { return {dst_, bytes}; }

  [[nodiscard]] footprint footprint_of(access use) const override {
    const auto begin = reinterpret_cast<std::uintptr_t>(use == access::read ? src_ : dst_);
    return {begin, begin + bytes, true};
  }

  void assign_to_cpu(const host_job& job, host_side& work) const override {
    work.assign([job, src = src_, dst = dst_](std::size_t offset, std::size_t size, std::byte* slot) {
      job.move(dst + offset, src + offset, size, slot);
    });
  }

  void move_on_gpu(const bound_stream& on) const override {
    how.plain ? queue_plain_copy(dst_, src_, bytes, on) : queue_copy(dst_, src_, bytes, on, how.seams);
  }

  void move_packed(const packed_slot& slot) const override {
    slot.copy(dst_ + slot.offset, src_ + slot.offset, slot.bytes, 0, how.seams);
  }

  [[nodiscard]] bool try_driver_staging(const bound_stream& on) const override {
    return try_queue_pageable_copy(dst_, src_, bytes, how.direction() == flow::upload, on);
  }

 private:
  static used_ends locate(const byte_ends& ends) {
    const allocation from = allocation_of(ends.src, ends.bytes);
    return {from, allocation_of(ends.dst, ends.bytes)};
  }

  const std::byte* src_ = nullptr;
  std::byte* dst_ = nullptr;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
