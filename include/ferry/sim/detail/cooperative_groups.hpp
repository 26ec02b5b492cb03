#pragma once

// Cooperative groups within a block. Each is a set of threads, whose ranks follow their order in the block.

#include <ferry/sim/detail/barriers.hpp>
#include <functional>

namespace cooperative_groups {

namespace simulated = ferry::sim::detail;

class thread_group {
 public:
  explicit thread_group(simulated::thread_set threads, simulated::attendance rule = simulated::attendance::lanes)
      : threads_{threads}, rule_{rule} {}

  [[nodiscard]] unsigned num_threads() const { return in_one_warp() ? lanes_in(simulated::all_lanes) : threads_.count; }
  [[nodiscard]] unsigned size() const { return num_threads(); }
  [[nodiscard]] unsigned thread_rank() const {
    return in_one_warp() ? lanes_in((1U << simulated::lane_id()) - 1) : simulated::this_block.running - threads_.first;
  }
  void sync(simulated::source_line where = {}) const { simulated::meet(at("sync", where)); }

  // The rest is for the functions of this file.

  [[nodiscard]] simulated::rendezvous at(const char* name, simulated::source_line where) const {
    return {name, threads_, where, rule_};
  }

  /// The run of `size` ranks that this thread is in.
  [[nodiscard]] simulated::thread_set tile(unsigned size) const {
    if (size > warpSize) return {simulated::this_block.running / size * size, size, simulated::all_lanes};
    const unsigned start = thread_rank() / size * size;
    unsigned mask = 0;
    for (unsigned rank = start; rank < start + size; ++rank) {
      if (!in_one_warp() || rank < num_threads()) mask |= 1U << place_of(rank) % warpSize;
    }
    return simulated::lanes(mask);
  }

 protected:
  [[nodiscard]] bool in_one_warp() const { return threads_.count == warpSize; }
  [[nodiscard]] unsigned lanes_in(unsigned mask) const { return __builtin_popcount(threads_.mask & mask); }

  /// Where a rank lies, counted from the set's first thread.
  [[nodiscard]] unsigned place_of(unsigned rank) const {
    if (!in_one_warp()) return rank;
    unsigned left = threads_.mask;
    for (; rank > 0; --rank) left &= left - 1;
    return __builtin_ctz(left);
  }

 private:
  simulated::thread_set threads_;
  simulated::attendance rule_;
};

class thread_block : public thread_group {
 public:
  thread_block() : thread_group{simulated::whole_block(), simulated::attendance::block} {}

  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 dim_threads() { return blockDim; }
  static dim3 group_dim() { return blockDim; }
};

/// What tiles and coalesced groups have in common.
class coalesced_group : public thread_group {
 public:
  explicit coalesced_group(simulated::thread_set threads, unsigned rank = 0, unsigned count = 1)
      : thread_group{threads}, meta_rank_{rank}, meta_size_{count} {}
  coalesced_group(const thread_group& parent, unsigned size)
      : coalesced_group{parent.tile(size), parent.thread_rank() / size, (parent.size() + size - 1) / size} {}

  [[nodiscard]] unsigned meta_group_rank() const { return meta_rank_; }
  [[nodiscard]] unsigned meta_group_size() const { return meta_size_; }

  template <class T>
  T shfl(T value, unsigned rank, simulated::source_line where = {}) const {
    return simulated::fetch(at("shfl", where), value, place_of(rank % size()));
  }
  template <class T>
  T shfl_up(T value, unsigned delta, simulated::source_line where = {}) const {
    return shfl(value, delta <= thread_rank() ? thread_rank() - delta : thread_rank(), where);
  }
  template <class T>
  T shfl_down(T value, unsigned delta, simulated::source_line where = {}) const {
    return shfl(value, delta < size() - thread_rank() ? thread_rank() + delta : thread_rank(), where);
  }
  template <class T>
  T shfl_xor(T value, unsigned flips, simulated::source_line where = {}) const {
    return shfl(value, thread_rank() ^ flips, where);
  }

  int any(int holds, simulated::source_line where = {}) const { return sum(at("any", where), holds != 0) != 0; }
  int all(int holds, simulated::source_line where = {}) const { return sum(at("all", where), holds == 0) == 0; }
  unsigned ballot(int holds, simulated::source_line where = {}) const {
    return sum(at("ballot", where), holds != 0 ? 1U << thread_rank() : 0);
  }

  template <class T>
  unsigned match_any(T value, simulated::source_line where = {}) const {
    const unsigned alike = match(at("match_any", where), value);
    unsigned ranks = 0;
    for (unsigned rank = 0; rank < size(); ++rank) ranks |= (alike >> place_of(rank) & 1) << rank;
    return ranks;
  }
  template <class T>
  unsigned match_all(T value, int& all_alike, simulated::source_line where = {}) const {
    const unsigned ranks = match_any(value, where);
    all_alike = __builtin_popcount(ranks) == static_cast<int>(size());
    return all_alike != 0 ? ranks : 0;
  }

 private:
  unsigned meta_rank_, meta_size_;
};

template <unsigned Size, class Parent = void>
class thread_block_tile : public coalesced_group {
 public:
  static_assert(Size != 0 && (Size & (Size - 1)) == 0 && Size <= 512, "a tile's size is a power of two, up to 512");

  explicit thread_block_tile(const thread_group& parent) : coalesced_group{parent, Size} {}
  template <class Other>
  thread_block_tile(const thread_block_tile<Size, Other>& other) : coalesced_group{other} {}

  static constexpr unsigned num_threads() { return Size; }
  static constexpr unsigned size() { return Size; }
};

/// It tells a thread where it is, and no more: blocks run one after another.
class grid_group {
 public:
  static bool is_valid() { return false; }
  static void sync() { simulated::fail_kernel("waits for its whole grid, which the simulated node does not model"); }

  static dim3 dim_blocks() { return gridDim; }
  static dim3 group_dim() { return gridDim; }
  static dim3 block_index() { return blockIdx; }
  static unsigned long long num_blocks() { return 1ULL * gridDim.x * gridDim.y * gridDim.z; }
  static unsigned long long block_rank() {
    return (1ULL * blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  }
  static unsigned long long num_threads() { return num_blocks() * simulated::this_block.threads; }
  static unsigned long long size() { return num_threads(); }
  static unsigned long long thread_rank() {
    return block_rank() * simulated::this_block.threads + simulated::this_block.running;
  }
};

/// A card keeps the state of large tiles here.
template <unsigned MaxBlockSize = 1024>
struct block_tile_memory {};

inline grid_group this_grid() { return {}; }
inline thread_block this_thread_block() { return {}; }
template <unsigned MaxBlockSize>
thread_block this_thread_block(block_tile_memory<MaxBlockSize>& /*unused*/) {
  return {};
}
inline thread_block_tile<1> this_thread() { return thread_block_tile<1>{this_thread_block()}; }
inline coalesced_group coalesced_threads(simulated::source_line where = {}) {
  return coalesced_group{simulated::lanes(__activemask(where))};
}

template <unsigned Size, class Parent>
thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
  return thread_block_tile<Size, Parent>{parent};
}
inline coalesced_group tiled_partition(const thread_group& parent, unsigned size) { return {parent, size}; }

template <class Label>
coalesced_group labeled_partition(const coalesced_group& parent, Label label, simulated::source_line where = {}) {
  return coalesced_group{simulated::lanes(match(parent.at("labeled_partition", where), label))};
}
inline coalesced_group binary_partition(const coalesced_group& parent, bool label, simulated::source_line where = {}) {
  return labeled_partition(parent, label, where);
}

inline void sync(const thread_group& group, simulated::source_line where = {}) { group.sync(where); }
inline void sync(const grid_group& /*grid*/) { grid_group::sync(); }

using std::bit_and;
using std::bit_or;
using std::bit_xor;
using std::plus;

// Unlike the standard library's, these give the value.
template <class T>
struct less {
  T operator()(T a, T b) const { return b < a ? b : a; }
};
template <class T>
struct greater {
  T operator()(T a, T b) const { return a < b ? b : a; }
};

template <class T, class Operation>
T reduce(const coalesced_group& group, T value, Operation operation, simulated::source_line where = {}) {
  return combine(group.at("reduce", where), value, operation).total;
}

template <class T, class Operation = plus<T>>
T inclusive_scan(const coalesced_group& group, T value, Operation operation = {}, simulated::source_line where = {}) {
  return combine(group.at("inclusive_scan", where), value, operation).up_to_here;
}

template <class T, class Operation = plus<T>>
T exclusive_scan(const coalesced_group& group, T value, Operation operation = {}, simulated::source_line where = {}) {
  const T before = group.shfl_up(inclusive_scan(group, value, operation, where), 1, where);
  return group.thread_rank() == 0 ? T{} : before;
}

}  // namespace cooperative_groups
