#pragma once

#include <ferry/engine/detail/executing/in_order.hpp>

#include <algorithm>
#include <array>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The length of the shortest pattern that `value` is a repetition of, among 1, 4 and its own.
inline std::size_t period_of(std::span<const std::byte> value) {
  for (const std::size_t period : {std::size_t{1}, sizeof(std::uint32_t)}) {
    if (value.size() % period == 0 && std::equal(value.begin() + period, value.end(), value.begin())) return period;
  }
  return value.size();
}

/// Gives `part` the `bytes` from `offset` on of a filled range. Either number may cut an element in two.
inline void fill_part(std::byte* part, std::size_t offset, std::size_t bytes, std::span<const std::byte> value) {
  std::size_t done = std::min(bytes, value.size());
  for (std::size_t i = 0; i < done; ++i) part[i] = value[(offset + i) % value.size()];
  for (; done < bytes; done *= 2) std::memcpy(part + done, part, std::min(done, bytes - done));
}

/// One value, over and over. It has no source, so it is never staged or relayed.
class fill_leg final : public leg {
 public:
  /// `range` is not empty, and `value` outlives the leg.
  fill_leg(engine_state& engine, std::span<std::byte> range, std::span<const std::byte> value)
      : leg{plan_write(engine, allocation_of(range.data(), range.size())), range.size()}, range_{range}, value_{value} {
    const auto begin = reinterpret_cast<std::uintptr_t>(range.data());
    written = {begin, begin + bytes, true};
  }

  [[nodiscard]] trace_label label() const override { return {"fill", bytes, how.path.dst}; }

  void assign_to_cpu(const host_job& job, host_side& work) const override {
    const auto assign = [&, this](auto kept) {
      std::copy(value_.begin(), value_.end(), kept.begin());
      work.assign([range = range_.data(), kept = std::move(kept), size = value_.size(), job](
                      std::size_t offset, std::size_t count, std::byte*) {
        if (!job.files) return fill_part(range + offset, offset, count, {kept.data(), size});
        through_bounce_buffer(count, [&](std::size_t done, std::span<std::byte> buffer) {
          fill_part(buffer.data(), offset + done, buffer.size(), {kept.data(), size});
          job.write_file(range + offset + done, buffer.data(), buffer.size());
        });
      });
    };
    using without_allocating = std::array<std::byte, 256>;
    if (value_.size() <= sizeof(without_allocating)) return assign(without_allocating{});
    assign(std::vector<std::byte>(value_.size()));
  }

  /// With no kernel, so that a plain C++ compiler can build it: one memset if the value allows, and otherwise the first
  /// element by memsets, which copies then double until the range is full.
  void move_on_gpu(const bound_stream& on) const override {
    const context_scope scope{on};
    const std::size_t period = period_of(value_);
    const auto address = reinterpret_cast<CUdeviceptr>(range_.data());
    const bool in_words = period % sizeof(std::uint32_t) == 0 && address % sizeof(std::uint32_t) == 0;
    const std::size_t unit = in_words ? sizeof(std::uint32_t) : 1;
    const std::size_t units_each = period == unit && !how.spans_mappings ? range_.size() / unit : 1;
    for (std::size_t at = 0; at < period; at += unit) {
      if (in_words) {
        unsigned int word = 0;
        std::memcpy(&word, &value_[at], unit);
        driver().memset_words(on.gpu.get(), address + at, word, units_each, on.stream);
      } else {
        on.check(cudaMemsetAsync(&range_[at], std::to_integer<int>(value_[at]), units_each, on.stream),
                 "cudaMemsetAsync");
      }
    }
    for (std::size_t done = period * units_each; done < range_.size(); done *= 2) {
      queue_copy(&range_[done], range_.data(), std::min(done, range_.size() - done), on, how.spans_mappings);
    }
  }

 private:
  std::span<std::byte> range_;
  std::span<const std::byte> value_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
