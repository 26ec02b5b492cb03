#pragma once

#include <ferry/copy/detail/convert/convert_number.hpp>
#include <ferry/copy/detail/convert/element_change.hpp>
#include <ferry/runtime/detail/units.hpp>

// The CPU's loop over a conversion, built for each set of vector instructions, so that no program needs -mavx2.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

enum class vector_set { baseline, avx2, avx512 };

/// The widest that this CPU has.
inline vector_set best_vector_set() {
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
    return vector_set::avx512;
  if (__builtin_cpu_supports("avx2")) return vector_set::avx2;
#endif
  return vector_set::baseline;
}

/// At -O2, GCC vectorises only a loop whose count it knows.
inline constexpr std::size_t converted_at_once = 64;

template <class From, class To>
[[gnu::always_inline]] inline void convert_group(const std::byte* __restrict src, std::byte* __restrict dst) {
  for (std::size_t i = 0; i < converted_at_once; ++i) {
    stored<From> before;
    std::memcpy(&before, src + i * sizeof before, sizeof before);
    const stored<To> after = convert_number<From, To>(before);
    std::memcpy(dst + i * sizeof after, &after, sizeof after);
  }
}

/// Fetches `bytes` that lie `ahead` of `at`. The hardware's own prefetching stops at the end of each page.
template <bool ForWriting>
[[gnu::always_inline]] inline void fetch_ahead(const std::byte* at, std::size_t ahead, std::size_t bytes) {
  for (std::size_t line = 0; line < bytes; line += cache_line_bytes)
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(at) + ahead + line), ForWriting,
                       2);
}

/// These convert whole groups.
template <class From, class To>
[[gnu::always_inline]] inline void convert_groups(const std::byte* __restrict src, std::byte* __restrict dst,
                                                  std::size_t groups) {
  constexpr std::size_t src_step = converted_at_once * sizeof(stored<From>);
  constexpr std::size_t dst_step = converted_at_once * sizeof(stored<To>);
  for (; groups != 0; --groups, src += src_step, dst += dst_step) {
    fetch_ahead<false>(src, 4 * kibibyte, src_step);
    if constexpr (dst_step < src_step) fetch_ahead<true>(dst, 2 * kibibyte, dst_step);
    convert_group<From, To>(src, dst);
  }
}

template <class From, class To>
[[gnu::noinline]] void convert_with_baseline(const std::byte* __restrict src, std::byte* __restrict dst,
                                             std::size_t groups) {
  convert_groups<From, To>(src, dst, groups);
}

#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
template <class From, class To>
[[gnu::target("avx2")]] void convert_with_avx2(const std::byte* __restrict src, std::byte* __restrict dst,
                                               std::size_t groups) {
  convert_groups<From, To>(src, dst, groups);
}

template <class From, class To>
[[gnu::target("avx512bw,avx512dq,avx512vl,prfchw")]] void convert_with_avx512(const std::byte* __restrict src,
                                                                              std::byte* __restrict dst,
                                                                              std::size_t groups) {
  convert_groups<From, To>(src, dst, groups);
}
#endif

/// Converts `count` packed elements. The CPU must have `vectors`.
template <class From, class To>
void convert_with([[maybe_unused]] vector_set vectors, const std::byte* src, std::byte* dst, std::size_t count) {
  auto* loop = convert_with_baseline<From, To>;
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
  if (vectors == vector_set::avx2) loop = convert_with_avx2<From, To>;
  if (vectors == vector_set::avx512) loop = convert_with_avx512<From, To>;
#endif
  const std::size_t whole = round_down(count, converted_at_once);
  loop(src, dst, whole / converted_at_once);
  if (whole == count) return;
  std::byte before[converted_at_once * sizeof(stored<From>)] = {};
  std::byte after[converted_at_once * sizeof(stored<To>)];
  std::memcpy(before, src + whole * sizeof(stored<From>), (count - whole) * sizeof(stored<From>));
  loop(before, after, 1);
  std::memcpy(dst + whole * sizeof(stored<To>), after, (count - whole) * sizeof(stored<To>));
}

template <class From, class To>
constexpr element_change change_on_cpu() {
  const auto run = [](const std::byte* src, std::byte* dst, std::size_t count) {
    convert_with<From, To>(best_vector_set(), src, dst, count);
  };
  return {run, sizeof(stored<From>), sizeof(stored<To>)};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
