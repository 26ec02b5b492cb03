// What the simulated node and a real card must agree on: shared memory, barriers, warps and cooperative groups.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <vector>

#include "../plain_cuda.cuh"

using namespace plain;
using ferry::test::need_gpus;

namespace blocks {

namespace cg = cooperative_groups;

/// Runs `kernel` in two blocks, and checks that thread `t` of each leaves `expected(t)`.
template <class Expected>
void check_threads(void (*kernel)(int*), dim3 block, const Expected& expected, std::size_t shared_bytes = 0) {
  const int threads = static_cast<int>(block.x * block.y);
  const pinned_ints out(2 * threads);
  kernel<<<2, block, shared_bytes>>>(out);
  CHECK_OK(cudaGetLastError());
  CHECK_OK(cudaDeviceSynchronize());
  std::vector<int> wanted(2 * threads);
  for (int i = 0; i < 2 * threads; ++i) wanted[i] = static_cast<int>(expected(i % threads));
  CHECK(std::vector<int>(out + 0, out + 2 * threads) == wanted);
}

__device__ int rank() { return static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x); }
__device__ int& own(int* out) { return out[blockIdx.x * blockDim.x * blockDim.y + rank()]; }

#define KERNEL(name, ...) \
  __global__ void name(int* out) { own(out) = static_cast<int>(__VA_ARGS__); }

__global__ void transpose(int* out) {
  __shared__ int tile[32][33], count;
  if (rank() == 0) count = 0;
  tile[threadIdx.y][threadIdx.x] = rank();
  __syncthreads();
  atomicAdd(&count, 1);
  __syncthreads();
  own(out) = tile[threadIdx.x][threadIdx.y] + count;
}

template <class T>
__device__ T* dynamic_array() {
  extern __shared__ __align__(16) unsigned char raw[];
  return reinterpret_cast<T*>(raw);
}

extern __shared__ int outside_a_function[];
// clang-format off
__shared__ extern int outside_a_function[];
// clang-format on

__device__ __noinline__ int exchange_in_a_case(int chosen) {
  switch (chosen) {
    case 0:
      __shared__ alignas(16) int cells[2];
      cells[rank()] = rank();
      __syncthreads();
      return cells[1 - rank()];
    default:
      return -1;
  }
}

KERNEL(in_a_case, exchange_in_a_case(0))
KERNEL(clamped_nan, max(nanf(""), 2.0F * rank()) + min(nanf(""), 1.0F))

__global__ void reverse_dynamic(int* out) {
  static volatile __shared__ int last;
  extern __shared__ int rows[][2];
  last = static_cast<int>(blockDim.x) - 1;
  dynamic_array<int>()[rank()] = rank();
  __syncthreads();
  own(out) = outside_a_function[last - rank()] + rows[1][1];
}

__global__ void barrier_after_return(int* out) {
  own(out) = -1;
  if (rank() >= 32) return;
  own(out) = __syncthreads_count(rank() % 2);
}

KERNEL(block_votes, __syncthreads_count(rank() < 5) + 100 * (__syncthreads_or(rank() == 69) != 0) +
                        1000 * (__syncthreads_and(rank() != 69) != 0))
KERNEL(broadcast, __shfl_sync(~0U, rank(), 11, 8))
KERNEL(shift_up, __shfl_up_sync(~0U, 1.0 * rank(), 3, 16))
KERNEL(shift_down, __shfl_down_sync(~0U, (1LL << 40) + rank(), 3) - (1LL << 40))
KERNEL(butterfly, __shfl_xor_sync(~0U, rank(), 9, 8))
KERNEL(warp_votes,
       __ballot_sync(~0U, rank() % 16 == 1) + 4 * __any_sync(~0U, rank() == 40) + __all_sync(~0U, rank() < 40))
KERNEL(matches, __match_any_sync(~0U, rank() % 2))

// The halves of a warp meet apart, and some lanes come by another call.
__global__ void masked(int* out) {
  const unsigned half = rank() % 32 < 16 ? 0xffffU : 0xffff0000U;
  __shared__ int cells[64];
  cells[rank()] = rank();
  if (rank() % 2 == 0) {
    __syncwarp(half);
    own(out) = cells[rank() + 1];
  } else {
    __syncwarp(half);
    own(out) = cells[rank() - 1];
  }
  own(out) += 100 * __popc(__ballot_sync(half, 1));
}

__global__ void tiles(int* out) {
  const cg::thread_block block = cg::this_thread_block();
  const cg::thread_block_tile<8> tile = cg::tiled_partition<8>(cg::tiled_partition<32>(block));
  const int sum = cg::reduce(tile, rank(), cg::plus<int>());
  cg::sync(block);
  own(out) = sum + 1000 * static_cast<int>(tile.meta_group_rank()) + tile.shfl_down(rank(), 1) - rank() +
             10000 * static_cast<int>(tile.ballot(rank() % 8 == 2));
}

__global__ void large_tiles(int* out) {
  __shared__ cg::block_tile_memory<256> scratch;
  const auto tile = cg::tiled_partition<128>(cg::this_thread_block(scratch));
  own(out) = cg::reduce(tile, rank(), cg::greater<int>()) + 1000 * static_cast<int>(tile.thread_rank());
}

__global__ void scans(int* out) {
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  const cg::coalesced_group alike = cg::binary_partition(warp, rank() % 4 == 0);
  own(out) = cg::exclusive_scan(alike, 1) + 100 * cg::inclusive_scan(warp, 1) + 10000 * alike.shfl(rank(), 0);
}

// Which lanes are converged is not promised, so each group counts itself once.
__global__ void count_coalesced(int* count) {
  if (rank() % 3 != 0) return;
  const cg::coalesced_group active = cg::coalesced_threads();
  if (active.thread_rank() == 0) atomicAdd(count, static_cast<int>(active.size()));
}

KERNEL(sized_at_run_time, cg::tiled_partition(cg::this_thread_block(), 4).thread_rank())

}  // namespace blocks

using blocks::check_threads;

TEST_CASE("the threads of a block share memory and wait for each other") {
  need_gpus();
  check_threads(blocks::transpose, {32, 32}, [](int t) { return t % 32 * 32 + t / 32 + 1024; });
  check_threads(blocks::reverse_dynamic, 100, [](int t) { return 99 - t + 3; }, 100 * sizeof(int));
  check_threads(blocks::in_a_case, 2, [](int t) { return 1 - t; });
  check_threads(blocks::block_votes, 70, [](int) { return 105; });
  check_threads(blocks::barrier_after_return, 64, [](int t) { return t < 32 ? 16 : -1; });
}

TEST_CASE("min and max prefer a number to a NaN") {
  need_gpus();
  check_threads(blocks::clamped_nan, 2, [](int t) { return 2 * t + 1; });
}

TEST_CASE("more than 48 KiB of dynamic shared memory must be asked for") {
  need_gpus();
  constexpr int bytes = 60 << 10;
  const device_ints out(4);
  blocks::reverse_dynamic<<<1, 4, bytes>>>(out);
  CHECK(cudaGetLastError() != cudaSuccess);
  CHECK(taken(cudaFuncSetAttribute(blocks::reverse_dynamic, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20)) !=
        0);
  CHECK_OK(cudaFuncSetAttribute(blocks::reverse_dynamic, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  check_threads(blocks::reverse_dynamic, 4, [](int t) { return 3 - t + 3; }, bytes);
}

TEST_CASE("the lanes of a warp shuffle and vote") {
  need_gpus();
  check_threads(blocks::broadcast, 64, [](int t) { return t / 8 * 8 + 3; });
  check_threads(blocks::shift_up, 64, [](int t) { return t % 16 < 3 ? t : t - 3; });
  check_threads(blocks::shift_down, 64, [](int t) { return t % 32 < 29 ? t + 3 : t; });
  check_threads(blocks::butterfly, 64, [](int t) { return t % 16 < 8 ? t : t ^ 9; });
  check_threads(blocks::warp_votes, 64, [](int t) { return 0x20002 + (t < 32 ? 1 : 4); });
  check_threads(blocks::matches, 64, [](int t) { return 0x55555555U << t % 2; });
  check_threads(blocks::masked, 64, [](int t) { return (t ^ 1) + 1600; });
}

TEST_CASE("cooperative groups divide a block") {
  need_gpus();
  check_threads(blocks::tiles, 64, [](int t) { return t / 8 * 64 + 28 + t % 32 / 8 * 1000 + (t % 8 != 7) + 40000; });
  check_threads(blocks::large_tiles, 256, [](int t) { return t / 128 * 128 + 127 + t % 128 * 1000; });
  check_threads(blocks::sized_at_run_time, {8, 4}, [](int t) { return t % 4; });
  check_threads(blocks::scans, 64, [](int t) {
    const int lane = t % 32, is_fourth = lane % 4 == 0;
    return (is_fourth ? lane / 4 : lane - lane / 4 - 1) + 100 * (lane + 1) + 10000 * (t - lane + !is_fourth);
  });

  const device_ints count;
  CHECK_OK(cudaMemset(count, 0, sizeof(int)));
  blocks::count_coalesced<<<1, 100>>>(count);
  CHECK(read_int(count) == 34);
}
