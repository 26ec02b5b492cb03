#pragma once

#include <ferry/copy/detail/strided/strided_leg.hpp>
#include <ferry/copy/strided.cuh>

#include <numeric>
#include <random>

#include "support/places.hpp"

namespace ferry::test {

/// Unlike `layout_stride`, it also takes strides that are negative, zero or overlapping.
struct any_strides {
  template <class Extents>
  struct mapping {
    using extents_type = Extents;
    using index_type = typename Extents::index_type;
    using size_type = typename Extents::size_type;
    using rank_type = typename Extents::rank_type;
    using layout_type = any_strides;

    Extents shape;
    index_type strides[Extents::rank()];
    index_type first;

    __host__ __device__ const Extents& extents() const { return shape; }
    __host__ __device__ index_type stride(rank_type r) const { return strides[r]; }
    template <class... Index>
    __host__ __device__ index_type operator()(Index... index) const {
      index_type offset = first;
      std::size_t r = 0;
      ((offset += index * strides[r++]), ...);
      return offset;
    }
    __host__ __device__ static constexpr bool is_always_strided() { return true; }
  };
};

/// An array within a block of memory, in elements.
template <std::size_t Rank>
struct shape {
  using index = std::array<std::ptrdiff_t, Rank>;

  index extents{};
  index strides{};
  std::ptrdiff_t first = 0;
  std::size_t room = 0;  // the size of the block

  template <class T>
  [[nodiscard]] auto view(std::uint8_t* block) const {
    using box = cuda::std::dextents<std::ptrdiff_t, Rank>;
    any_strides::mapping<box> mapping{std::make_from_tuple<box>(extents), {}, first};
    std::ranges::copy(strides, mapping.strides);
    return cuda::std::mdspan<T, box, any_strides>{reinterpret_cast<T*>(block), mapping};
  }

  [[nodiscard]] std::ptrdiff_t offset(const index& at) const {
    return std::inner_product(at.begin(), at.end(), strides.begin(), first);
  }

  template <class Visit>
  void for_each_index(Visit visit) const {
    if (std::ranges::count(extents, 0) != 0) return;
    index at{};
    for (std::size_t r = 0; r < Rank;) {
      visit(at);
      for (r = 0; r < Rank && ++at[r] == extents[r]; ++r) at[r] = 0;
    }
  }
};

/// Rows that are `pitch` apart, with guard elements before and after them.
inline shape<2> rows_of(std::ptrdiff_t rows, std::ptrdiff_t columns, std::ptrdiff_t pitch) {
  constexpr std::ptrdiff_t guard = 16;
  return {{rows, columns}, {pitch, 1}, guard, static_cast<std::size_t>(rows * pitch + 2 * guard)};
}

/// The plain loop that every copy is compared with: what the destination's block should hold afterwards.
template <std::size_t Rank>
bytes copied_by_loop(const bytes& src, const shape<Rank>& from, bytes dst, const shape<Rank>& to, std::size_t element) {
  from.for_each_index([&](const auto& at) {
    std::memcpy(dst.data() + to.offset(at) * element, src.data() + from.offset(at) * element, element);
  });
  return dst;
}

/// Two filled blocks, and the arrays in them that are to be copied.
template <class T, std::size_t Rank>
struct copy_case {
  copy_case(place src_place, const shape<Rank>& src_shape, place dst_place, const shape<Rank>& dst_shape)
      : from{src_shape},
        to{dst_shape},
        content{pattern(from.room * sizeof(T), 1)},
        before{pattern(to.room * sizeof(T), 2)},
        src_block{src_place, content},
        dst_block{dst_place, before} {}

  [[nodiscard]] auto src() const { return from.template view<const T>(src_block.data()); }
  [[nodiscard]] auto dst() const { return to.template view<T>(dst_block.data()); }
  [[nodiscard]] bytes expected() const { return copied_by_loop(content, from, before, to, sizeof(T)); }
  /// The first byte of the destination's block, gaps and guards included, that is not as it should be.
  [[nodiscard]] std::ptrdiff_t first_wrong() const { return first_difference(dst_block.read(), expected()); }
  [[nodiscard]] bool untouched() const { return dst_block.read() == before; }

  shape<Rank> from;
  shape<Rank> to;
  bytes content;
  bytes before;
  memory src_block;
  memory dst_block;
};

/// The same on every run with one FERRY_SIM_SEED, which on a card only seeds this.
class dice {
 public:
  explicit dice(std::uint64_t salt) : bits_{salt * 1000003 + chosen_seed()} {}

  std::ptrdiff_t between(std::ptrdiff_t least, std::ptrdiff_t most) {
    return least + static_cast<std::ptrdiff_t>(bits_() % static_cast<std::uint64_t>(most - least + 1));
  }
  bool one_in(std::ptrdiff_t n) { return between(1, n) == 1; }
  template <class Choices>
  auto pick(const Choices& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }

  /// Axes in any order, some padded, stepped or reversed; with `repeats`, some with stride 0.
  template <std::size_t Rank>
  shape<Rank> shape_with(const std::array<std::ptrdiff_t, Rank>& extents, bool repeats = false) {
    std::array<std::size_t, Rank> order;
    std::iota(order.rbegin(), order.rend(), 0);
    if (one_in(3)) std::shuffle(order.begin(), order.end(), bits_);
    shape<Rank> result{extents, {}, between(1, 2) * 16 + (one_in(3) ? between(1, 7) : 0)};
    std::ptrdiff_t span = one_in(5) ? between(2, 3) : 1;
    for (const std::size_t r : order) {
      if (repeats && one_in(12)) continue;
      const bool reversed = extents[r] != 0 && one_in(10);
      result.strides[r] = reversed ? -span : span;
      if (reversed) result.first += (extents[r] - 1) * span;
      span *= std::max<std::ptrdiff_t>(extents[r], 1) + (one_in(2) ? 0 : 1);
    }
    result.room = static_cast<std::size_t>(span + 64);
    return result;
  }

 private:
  static std::uint64_t chosen_seed() {
    const char* const seed = std::getenv("FERRY_SIM_SEED");
    return seed != nullptr ? std::strtoull(seed, nullptr, 10) : 0;
  }

  std::mt19937_64 bits_;
};

inline engine_options small_engine(peer_policy peer = peer_policy::automatic) {
  return {.threads = 2, .staging_bytes = 256 * KiB, .peer = peer};
}

}  // namespace ferry::test
