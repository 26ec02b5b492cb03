#pragma once

#include <ferry/copy/detail/ends.hpp>
#include <ferry/engine/detail/staging/staged.hpp>
#include <ferry/engine/detail/trace.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

/// The length of the shortest pattern that `value` is a repetition of, among 1, 4 and its own.
inline std::size_t period_of(std::span<const std::byte> value) {
  for (const std::size_t period : {std::size_t{1}, sizeof(std::uint32_t)}) {
    if (value.size() % period == 0 && std::equal(value.begin() + period, value.end(), value.begin())) return period;
  }
  return value.size();
}

/// With no kernel, so that a plain C++ compiler can build it: one memset if the value allows, and otherwise the first
/// element by memsets, which copies then double until the range is full.
inline void queue_fill(std::span<std::byte> range, std::span<const std::byte> value, bool seams,
                       const bound_stream& on) {
  const context_scope scope{on};
  const std::size_t period = period_of(value);
  const auto address = reinterpret_cast<CUdeviceptr>(range.data());
  const bool in_words = period % sizeof(std::uint32_t) == 0 && address % sizeof(std::uint32_t) == 0;
  const std::size_t unit = in_words ? sizeof(std::uint32_t) : 1;
  const std::size_t units_each = period == unit && !seams ? range.size() / unit : 1;
  for (std::size_t at = 0; at < period; at += unit) {
    if (in_words) {
      unsigned int word = 0;
      std::memcpy(&word, &value[at], unit);
      driver().memset_words(on.gpu.get(), address + at, word, units_each, on.stream);
    } else {
      on.check(cudaMemsetAsync(&range[at], std::to_integer<int>(value[at]), units_each, on.stream), "cudaMemsetAsync");
    }
  }
  for (std::size_t done = period * units_each; done < range.size(); done *= 2) {
    queue_copy(&range[done], range.data(), std::min(done, range.size() - done), on, seams);
  }
}

/// Fills `bytes` at `offset` into a range, either of which may cut an element in two.
inline void fill_part(std::byte* range, std::size_t offset, std::size_t bytes, std::span<const std::byte> value) {
  std::byte* const part = range + offset;
  std::size_t done = std::min(bytes, value.size());
  for (std::size_t i = 0; i < done; ++i) part[i] = value[(offset + i) % value.size()];
  for (; done < bytes; done *= 2) std::memcpy(part + done, part, std::min(done, bytes - done));
}

/// `stream` is empty for the default stream.
template <class T>
void fill(std::span<std::byte> range, const T& element, std::optional<stream_ref> stream, stream_zero zero,
          completion returns, engine_state& engine) {
  if (range.empty()) return;
  std::array<std::byte, sizeof(T)> value;
  std::memcpy(value.data(), std::addressof(element), sizeof(T));
  const allocation target = used_alone(allocation_of(range.data(), range.size()), access::write);
  require_proven_holders(engine, target);
  const trace_range traced{[&] { return trace_label{"fill", range.size(), target.where()}; }};
  const auto on = stream ? std::optional{detail::bind(*stream)} : default_stream_after({target.gpu}, zero);
  if (!on) return fill_part(range.data(), 0, range.size(), value);
  if (target.on_host()) {
    return work_on_host(engine, range.size(), *on, returns, [range, value](std::size_t offset, std::size_t bytes) {
      fill_part(range.data(), offset, bytes, value);
    });
  }
  const device gpu = target.kind == memory_kind::managed ? on->gpu : target.gpu;
  if (returns == completion::finished || gpu != on->gpu) on->refuse_capture("a fill that blocks or is on another GPU");
  engine.sides.on(*on, gpu, [&](const bound_stream& local) { queue_fill(range, value, target.seams, local); });
  if (returns == completion::finished) on->sync();
}

template <class Range>
void fill_range(Range&& range, const typed_element_t<Range>& value, std::optional<stream_ref> stream, stream_zero zero,
                completion returns, engine& via) {
  if constexpr (check_elements<element_t<Range>, element_t<Range>>() && check_outlive_call<Range>()) {
    detail::fill(bytes_of(range, "the range"), value, stream, zero, returns, state_of(via));
  }
}

}  // namespace detail

/// Sets every element of a range in any memory, after earlier work on its GPU's default stream, and waits for that.
template <memory_range Range, detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
void fill(Range&& range, const detail::typed_element_t<Range>& value, engine& via = default_engine()) {
  detail::fill_range(std::forward<Range>(range), value, std::nullopt, Zero, detail::completion::finished, via);
}

/// The same, after earlier work on `stream`.
template <memory_range Range>
void fill(Range&& range, const detail::typed_element_t<Range>& value, stream_ref stream,
          engine& via = default_engine()) {
  detail::fill_range(std::forward<Range>(range), value, stream, {}, detail::completion::finished, via);
}

/// Sets every element when `stream` reaches this point. `value` is read during the call.
template <memory_range Range>
void fill_async(Range&& range, const detail::typed_element_t<Range>& value, stream_ref stream,
                engine& via = default_engine()) {
  detail::fill_range(std::forward<Range>(range), value, stream, {}, detail::completion::queued, via);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
