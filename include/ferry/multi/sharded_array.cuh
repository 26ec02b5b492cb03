#pragma once

#include <ferry/copy/strided.cuh>
#include <ferry/multi/detail/collectives/split_calls.hpp>
#include <ferry/multi/sharded_buffer.hpp>

#include <array>
#include <tuple>

// An mdspan, split along one axis over a group: into a `sharded_array`, or into a vector or array of your own mdspans,
// whose extents show the axis. `scatter` and `gather` are ordered as those of flat ranges are.

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Uninitialised elements, cut along one axis into a packed, row-major shard for each member of a group. The shards'
/// extents differ by one at most, the larger first. Move-only. Like `cudaFree`, the destructor waits for the GPUs.
template <class T, std::size_t Rank>
class sharded_array {
 public:
  using extents_type = cuda::std::dextents<std::size_t, Rank>;  ///< Of the whole, and of each shard.

  /// A matrix is split by rows along axis 0, and by columns along axis 1.
  sharded_array(const std::array<std::size_t, Rank>& extents, std::size_t axis, const group& gpus)
      : extents_{extents}, axis_{axis}, storage_{shard_sizes(gpus), gpus} {}

  /// Of the whole array.
  [[nodiscard]] extents_type extents() const { return std::make_from_tuple<extents_type>(extents_); }
  [[nodiscard]] std::size_t axis() const noexcept { return axis_; }  ///< The one that is cut.
  /// One for each member.
  [[nodiscard]] std::size_t shard_count() const noexcept { return storage_.shard_count(); }
  /// The GPU that holds a shard.
  [[nodiscard]] ferry::device device(std::size_t index) const { return storage_.device(index); }

  /// Memory of `device(index)`.
  [[nodiscard]] cuda::std::mdspan<T, extents_type> shard(std::size_t index) & { return view(storage_, index); }
  /// The same for a const array.
  [[nodiscard]] cuda::std::mdspan<const T, extents_type> shard(std::size_t index) const& {
    return view(storage_, index);
  }
  void shard(std::size_t) const&& = delete;  // it would dangle

  /// Where the shard starts along the axis. `offset(shard_count())` is the extent.
  [[nodiscard]] std::size_t offset(std::size_t index) const {
    static_cast<void>(storage_.offset(index));  // checks the index
    return index == 0 ? 0 : detail::even_offset(extents_[axis_], shard_count(), index);
  }

 private:
  [[nodiscard]] std::vector<std::size_t> shard_sizes(const group& gpus) const {
    if (axis_ >= Rank) detail::reject("there is no axis ", axis_, " in an array of rank ", Rank);
    std::vector<std::size_t> sizes(gpus.size());
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      sizes[i] = 1;
      for (const std::size_t extent : extents_of(i, sizes.size())) {
        if (__builtin_mul_overflow(sizes[i], extent, &sizes[i])) {
          detail::reject("the extent ", extent, " overflows the size of a sharded array");
        }
      }
    }
    return sizes;
  }

  [[nodiscard]] std::array<std::size_t, Rank> extents_of(std::size_t index, std::size_t count) const {
    std::array<std::size_t, Rank> part = extents_;
    part[axis_] = detail::even_offset(part[axis_], count, index + 1) - detail::even_offset(part[axis_], count, index);
    return part;
  }

  template <class Storage>
  [[nodiscard]] auto view(Storage& storage, std::size_t index) const {
    auto* const data = storage.shard(index).data();
    return cuda::std::mdspan<std::remove_pointer_t<decltype(data)>, extents_type>{
        data, std::make_from_tuple<extents_type>(extents_of(index, shard_count()))};
  }

  std::array<std::size_t, Rank> extents_;
  std::size_t axis_;
  sharded_buffer<T> storage_;
};

namespace detail {

template <class Shards>
concept lists_mdspans = requires(Shards& shards) {
  { shards[std::size_t{}] } -> mdspan_like;
  { std::size(shards) } -> std::convertible_to<std::size_t>;
};

template <class T, std::size_t Rank>
void binds_to_sharded_array(const sharded_array<T, Rank>&);

/// A `sharded_array`, or a list of the caller's own mdspans.
template <class Shards>
concept mdspan_shards = lists_mdspans<Shards> || requires(Shards& shards) { detail::binds_to_sharded_array(shards); };

/// A temporary list of mdspans owns no elements.
template <class Shards>
constexpr void check_shards_outlive_call() {
  if constexpr (!lists_mdspans<Shards>) check_outlive_call<Shards>();
}

template <class Shards>
auto mdspan_at(Shards& shards, std::size_t index) {
  if constexpr (lists_mdspans<Shards>) {
    return shards[index];
  } else {
    return shards.shard(index);
  }
}

template <pattern Way, class Target, class Whole, class Shards>
void move_split(const Whole& view, Shards& shards, const collective_call& call) {
  constexpr bool scatters = Way == pattern::scatter;
  using shard = decltype(detail::mdspan_at(shards, 0));
  if constexpr (check_views<std::conditional_t<scatters, Whole, shard>, std::conditional_t<scatters, shard, Whole>>()) {
    const auto shard_at = [&](std::size_t i) { return detail::layout_of(detail::mdspan_at(shards, i), "a shard"); };
    sharded_layout parts{0, shard_at};
    if constexpr (lists_mdspans<Shards>) {
      parts.count = std::size(shards);
    } else {
      parts.count = shards.shard_count();
      parts.axis = shards.axis();
    }
    detail::submit(Way, detail::layout_of(view, scatters ? "the source" : "the destination"), parts,
                   strided_kernel_for<Target>(), call);
  }
}

}  // namespace detail

/// Cuts `src`, which may be anywhere, into the shards of `dst`, and returns when the elements have arrived.
template <detail::mdspan_like Src, detail::mdspan_shards Dst, class Target = FERRY_DETAIL_TARGET>
void scatter(const Src& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::check_shards_outlive_call<Dst>();
  detail::move_split<detail::pattern::scatter, Target>(src, dst, {gpus, via, detail::completion::finished});
}

/// Cuts `src` into the shards of `dst`, in the order of the group's streams.
/// Both ends must stay valid until all of them have passed it.
template <detail::mdspan_like Src, detail::mdspan_shards Dst, class Target = FERRY_DETAIL_TARGET>
void scatter_async(const Src& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::check_shards_outlive_call<Dst>();
  detail::move_split<detail::pattern::scatter, Target>(src, dst, {gpus, via, detail::completion::queued});
}

/// Cuts `src` into the shards of `dst`, in the order of the group's streams.
/// It also reads `src` after earlier work on `src_stream`, and before its later work.
template <detail::mdspan_like Src, detail::mdspan_shards Dst, class Target = FERRY_DETAIL_TARGET>
void scatter_async(const Src& src, Dst&& dst, stream_ref src_stream, const group& gpus,
                   engine& via = default_engine()) {
  detail::check_shards_outlive_call<Dst>();
  detail::move_split<detail::pattern::scatter, Target>(src, dst,
                                                       {gpus, via, detail::completion::queued, src_stream.get()});
}

/// Joins the shards of `src` in `dst`, which may be anywhere, and returns when the elements have arrived.
template <detail::mdspan_shards Src, detail::mdspan_like Dst, class Target = FERRY_DETAIL_TARGET>
void gather(const Src& src, const Dst& dst, const group& gpus, engine& via = default_engine()) {
  detail::move_split<detail::pattern::gather, Target>(dst, src, {gpus, via, detail::completion::finished});
}

/// Joins the shards of `src` in `dst`, in the order of the group's streams.
/// Both ends must stay valid until all of them have passed it.
template <detail::mdspan_shards Src, detail::mdspan_like Dst, class Target = FERRY_DETAIL_TARGET>
void gather_async(const Src& src, const Dst& dst, const group& gpus, engine& via = default_engine()) {
  detail::move_split<detail::pattern::gather, Target>(dst, src, {gpus, via, detail::completion::queued});
}

/// Joins the shards of `src` in `dst`, in the order of the group's streams.
/// It also writes `dst` after earlier work on `dst_stream`, and before its later work.
template <detail::mdspan_shards Src, detail::mdspan_like Dst, class Target = FERRY_DETAIL_TARGET>
void gather_async(const Src& src, const Dst& dst, const group& gpus, stream_ref dst_stream,
                  engine& via = default_engine()) {
  detail::move_split<detail::pattern::gather, Target>(dst, src,
                                                      {gpus, via, detail::completion::queued, dst_stream.get()});
}

/// An owning temporary would be gone too early.
template <class T, std::size_t Rank, class... Rest>
void gather_async(sharded_array<T, Rank>&&, Rest&&...) = delete;

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
