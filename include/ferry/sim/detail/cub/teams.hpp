#pragma once

// Reductions and scans over a team of threads, which is a block or a logical warp. CUB's classes are made of these.

#include <concepts>
#include <ferry/sim/detail/collectives.hpp>
#include <ferry/sim/detail/cub/operators.hpp>
#include <optional>
#include <span>

namespace ferry::sim::detail {

template <int Lanes>
struct warp_team {
  static_assert(Lanes >= 1 && Lanes <= warpSize, "a logical warp has 1 to 32 threads");
  static constexpr unsigned size = Lanes;

  // Only a power of two divides a warp. Any other team is its first lanes.
  static unsigned first() { return (size & (size - 1)) == 0 ? lane_id() / size * size : 0; }
  static unsigned rank() { return lane_id() - first(); }
  static rendezvous at(source_line where, unsigned /*taking_part*/ = size) {
    return {"a warp algorithm of CUB", lanes(all_lanes >> (warpSize - size) << first()), where};
  }
};

template <int X, int Y, int Z>
struct block_team {
  static constexpr unsigned size = X * Y * Z;

  static unsigned first() { return 0; }
  static unsigned rank() { return this_block.running; }
  static rendezvous at(source_line where, unsigned taking_part = size) {
    if (blockDim.x > X || blockDim.y != Y || blockDim.z != Z || this_block.threads < taking_part) {
      fail_kernel("has blocks of another shape than its cub::BlockReduce or cub::BlockScan was given");
    }
    return {"a block algorithm of CUB", whole_block(), where, attendance::block};
  }
};

/// For a result that CUB leaves undefined: the bytes that unwritten memory has, as far as the type allows.
template <class T>
T undefined(T value) {
  if constexpr (std::is_trivially_copyable_v<T> && !std::is_same_v<T, bool>) {
    __builtin_memset(static_cast<void*>(&value), 0xff, sizeof value);
  }
  return value;
}

/// What one thread brings: a value, or an array of them.
template <class T>
std::span<T> items_of(T& item) {
  return {&item, 1};
}
template <class T, std::size_t Count>
std::span<T> items_of(T (&items)[Count]) {
  return items;
}

template <class T, class Items, class Operation>
T fold_items(const Items& items, Operation& operation) {
  T folded = items_of(items).front();
  for (const auto& item : items_of(items).subspan(1)) folded = operation(folded, item);
  return folded;
}

template <class Operation, class T>
concept folds = std::invocable<Operation&, T&, T&>;

/// The result is defined only in the team's first thread.
template <class T, class Team>
class team_reduce {
 public:
  struct TempStorage {};

  template <class Items, folds<T> Operation>
  T Reduce(const Items& input, Operation operation, int valid = Team::size, source_line where = {}) {
    const T own = fold_items<T>(input, operation);
    const unsigned taking_part = std::min<unsigned>(valid, Team::size);
    const auto join = [&](std::optional<T> left, std::optional<T> right) {
      if (right) left = operation(*left, *right);
      return left;
    };
    const std::optional<T> brought = Team::rank() < taking_part ? std::optional<T>{own} : std::nullopt;
    const std::optional<T> total = combine(Team::at(where, taking_part), brought, join).total;
    return Team::rank() == 0 && total ? *total : undefined(own);
  }

  template <class Items>
  T Sum(const Items& input, int valid = Team::size, source_line where = {}) {
    return Reduce(input, add{}, valid, where);
  }
};

/// A scan may end with a `T`, which gets the total, or with a callback that turns the total into the initial value.
template <class T, class Team>
class team_scan {
  template <class Items>
  using input = const std::type_identity_t<Items>&;

 public:
  struct TempStorage {};

  template <class Items, folds<T> Operation, class... Last>
  void InclusiveScan(input<Items> in, Items& out, Operation operation, Last&... last) {
    scan</*Inclusive=*/true>(in, out, std::nullopt, operation, last...);
  }
  template <class Items, folds<T> Operation, class... Last>
  void InclusiveScan(input<Items> in, Items& out, T initial, Operation operation, Last&... last) {
    scan</*Inclusive=*/true>(in, out, initial, operation, last...);
  }
  template <class Items, class... Last>
  void InclusiveSum(input<Items> in, Items& out, Last&... last) {
    InclusiveScan(in, out, add{}, last...);
  }

  template <class Items, folds<T> Operation, class... Last>
  void ExclusiveScan(input<Items> in, Items& out, Operation operation, Last&... last) {
    scan</*Inclusive=*/false>(in, out, std::nullopt, operation, last...);
  }
  template <class Items, folds<T> Operation, class... Last>
  void ExclusiveScan(input<Items> in, Items& out, T initial, Operation operation, Last&... last) {
    scan</*Inclusive=*/false>(in, out, initial, operation, last...);
  }
  template <class Items, class... Last>
  void ExclusiveSum(input<Items> in, Items& out, Last&... last) {
    ExclusiveScan(in, out, T{}, add{}, last...);
  }

 protected:
  static T from_rank(const T& value, unsigned rank) {
    return *fetch(Team::at({}), std::optional<T>{value}, Team::first() + rank);  // NOLINT(*-optional-access)
  }

 private:
  static void tell_total(const T& /*total*/, std::optional<T>& /*initial*/) {}
  static void tell_total(const T& total, std::optional<T>& /*initial*/, T& wanted) { wanted = total; }
  // The whole first warp calls it, and the answer of its first lane counts.
  static void tell_total(const T& total, std::optional<T>& initial, std::invocable<T> auto& callback) {
    initial = from_rank(Team::rank() < warpSize ? callback(total) : total, 0);
  }

  template <bool Inclusive, class Items, class Operation, class... Last>
  static void scan(const Items& in, Items& out, std::optional<T> so_far, Operation& operation, Last&... last) {
    const auto join = [&](T left, T right) -> T { return operation(left, right); };
    const auto extend = [&](const T& item) { so_far = so_far ? join(*so_far, item) : item; };

    const combined<T> all = combine(Team::at({}), fold_items<T>(in, operation), join);
    const T ahead = from_rank(all.up_to_here, Team::rank() == 0 ? 0 : Team::rank() - 1);
    tell_total(all.total, so_far, last...);
    if (Team::rank() != 0) extend(ahead);
    for (std::size_t i = 0; i < items_of(in).size(); ++i) {
      const T item = items_of(in)[i];  // `out` may be the same array
      if (Inclusive) extend(item);
      items_of(out)[i] = so_far.value_or(undefined(item));
      if (!Inclusive) extend(item);
    }
  }
};

}  // namespace ferry::sim::detail
