#pragma once

#include <ferry/copy/detail/strided/layout_pairs.hpp>

#include <cstdlib>
#include <numeric>

// Whether strided arrays share a byte. Comparing their address ranges would not do: two columns of a matrix lie
// within each other's range, and share nothing.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Asks whether some choice of indices, each within its bounds, makes the sum of index * stride fall into a window.
class stride_sum {
 public:
  /// Adds a term whose index runs from `first` to `last`.
  void add(std::ptrdiff_t stride, std::ptrdiff_t first, std::ptrdiff_t last) {
    least_ += wide{stride} * (stride < 0 ? last : first);
    if (stride == 0 || first == last) return;
    const term added{std::abs(stride), wide{last} - first};
    std::size_t at = 0;
    while (at < count_ && terms_[at].stride < added.stride) ++at;
    if (at < count_ && terms_[at].stride == added.stride) {
      terms_[at].steps += added.steps;
      return;
    }
    for (std::size_t i = count_++; i > at; --i) terms_[i] = terms_[i - 1];
    terms_[at] = added;
  }

  [[nodiscard]] bool can_be_within(std::ptrdiff_t low, std::ptrdiff_t high) {
    for (std::size_t i = 0; i < count_; ++i) {
      reach_[i + 1] = reach_[i] + terms_[i].stride * terms_[i].steps;
      divisor_[i + 1] = std::gcd(divisor_[i], terms_[i].stride);
    }
    return search(count_, low - least_, high - least_);
  }

 private:
  using wide = __int128_t;

  struct term {
    std::ptrdiff_t stride;
    wide steps;
  };

  /// Fixes the largest stride's index first. Views cut from one array leave two or three choices for each.
  bool search(std::size_t terms, wide low, wide high) {
    low = std::max<wide>(low, 0);
    high = std::min(high, reach_[terms]);
    if (low > high || terms == 0) return low <= high;
    if (high / divisor_[terms] * divisor_[terms] < low) return false;
    const auto [stride, steps] = terms_[terms - 1];
    const wide first = (std::max<wide>(low - reach_[terms - 1], 0) + stride - 1) / stride;
    for (wide index = std::min(high / stride, steps); index >= first && --patience_ > 0; --index) {
      if (search(terms - 1, low - index * stride, high - index * stride)) return true;
    }
    return false;
  }

  std::array<term, 2 * max_rank> terms_;  // by rising stride
  std::size_t count_ = 0;
  wide least_ = 0;
  std::array<wide, 2 * max_rank + 1> reach_{};              // the largest sum of the first so many terms
  std::array<std::ptrdiff_t, 2 * max_rank + 1> divisor_{};  // of all their sums
  // The problem is NP-hard. Strides contrived enough to outlast this get the benefit of the doubt.
  int patience_ = 1 << 22;
};

inline std::ptrdiff_t last_index(const axis& along) { return static_cast<std::ptrdiff_t>(along.extent - 1); }

/// Neither may be empty.
inline bool overlap(const layout& a, const layout& b) {
  if (a.end() <= b.begin() || b.end() <= a.begin()) return false;
  stride_sum distance;  // from a row of b to a row of a
  distance.add(static_cast<std::ptrdiff_t>(a.origin - b.origin), 1, 1);
  for (const axis& each : a.axes()) distance.add(each.stride, 0, last_index(each));
  for (const axis& each : b.axes()) distance.add(-each.stride, 0, last_index(each));
  return distance.can_be_within(1 - static_cast<std::ptrdiff_t>(a.width), static_cast<std::ptrdiff_t>(b.width) - 1);
}

/// Whether two different indices lead to the same byte.
inline bool aliases_itself(const layout& view) {
  const layout sorted = normalised({view, view}, leader::src).src;
  const auto slack = static_cast<std::ptrdiff_t>(sorted.width) - 1;
  std::ptrdiff_t inner_reach = slack;
  for (std::size_t outermost = 0; outermost < sorted.rank; ++outermost) {
    // Of the axes on which the two indices differ.
    const axis& outer = sorted.axes()[outermost];
    if (outer.stride <= inner_reach) {
      stride_sum distance;
      distance.add(outer.stride, 1, last_index(outer));
      for (const axis& each : sorted.axes().first(outermost)) {
        distance.add(each.stride, -last_index(each), last_index(each));
      }
      if (distance.can_be_within(-slack, slack)) return true;
    }
    inner_reach += outer.reach();
  }
  return false;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
