// The mistakes that are made within a block, and what a GPU has of its own.

#include <cooperative_groups.h>

#include "scenario.cuh"

using namespace plain;

namespace kernel_reports {

__global__ void barrier_in_branch() {
  if (threadIdx.x % 2 == 1) __syncthreads();
}

__global__ void two_barriers() {
  if (threadIdx.x < 40) {  // NOLINT(bugprone-branch-clone)
    __syncthreads();
  } else {
    __syncthreads();
  }
}

__global__ void shuffle_against_barrier() {
  if (threadIdx.x < 16) __shfl_sync(~0U, 1, 0);
  __syncthreads();
}

__global__ void outside_own_mask() { __syncwarp(1); }

__global__ void reads_lane(int* lane) { asm volatile("mov.u32 %0, %%laneid;" : "=r"(*lane)); }

__global__ void returns_early() {
  if (threadIdx.x == 0) return;
  __syncthreads();
}

template <int bytes>
__global__ void uses_shared(int* first) {
  __shared__ int fixed[bytes / sizeof(int)];
  extern __shared__ int dynamic[];
  *first = fixed[0];
  fixed[0] = dynamic[threadIdx.x] = 0;
}

__global__ void waits_for_grid() { cooperative_groups::this_grid().sync(); }

__device__ int launches = 10;
__global__ void count_launch() { ++launches; }

void run(void (*kernel)()) {
  kernel<<<2, 64>>>();
  CHECK_OK(cudaDeviceSynchronize());
}

}  // namespace kernel_reports

TEST_CASE("a barrier that some threads pass by is reported", "[alone]") {
  if (died_saying({"barrier_in_branch", "never reach", "32 of 64 wait in __syncthreads at", "kernel_reports.cu:"}))
    return;
  kernel_reports::run(kernel_reports::barrier_in_branch);
}

TEST_CASE("threads that wait at two barriers are reported", "[alone]") {
  if (died_saying({"two_barriers", "40 threads wait for 24 more", "24 threads wait for 40 more"})) return;
  kernel_reports::run(kernel_reports::two_barriers);
}

TEST_CASE("a shuffle that waits for lanes at a barrier is reported", "[alone]") {
  if (died_saying({"shuffle_against_barrier", "16 threads wait for 16 more in __shfl_sync"})) return;
  kernel_reports::run(kernel_reports::shuffle_against_barrier);
}

TEST_CASE("a lane that is not in its own mask is reported", "[alone]") {
  if (died_saying({"outside_own_mask", "not in its mask"})) return;
  kernel_reports::run(kernel_reports::outside_own_mask);
}

TEST_CASE("a barrier of the whole grid is said not to be modelled", "[alone]") {
  if (died_saying({"waits_for_grid", "does not model"})) return;
  kernel_reports::run(kernel_reports::waits_for_grid);
}

TEST_CASE("a return ahead of a barrier is remarked on, and the program goes on", "[alone]") {
  if (is_rerun()) return kernel_reports::run(kernel_reports::returns_early);
  const ferry::test::process_result result = rerun();
  CHECK(result.exit_code == 0);
  CHECK_THAT(result.output, ContainsSubstring("returns_early") && ContainsSubstring("never reach"));
}

TEST_CASE("too much dynamic shared memory is refused with the kernel's name", "[alone]") {
  if (is_rerun()) {
    kernel_reports::uses_shared<4><<<1, 1, 49153>>>(ints_on(0));
    CHECK(cudaGetLastError() == cudaErrorInvalidValue);
    return;
  }
  const ferry::test::process_result result = rerun();
  CHECK(result.exit_code == 0);
  CHECK_THAT(result.output, ContainsSubstring("uses_shared<4>") && ContainsSubstring("too much shared memory"));
}

TEST_CASE("static and dynamic shared memory count together", "[alone]") {
  if (died_saying({"uses_shared<40000>", "too much shared memory"})) return;
  kernel_reports::uses_shared<40000><<<1, 1, 10000>>>(ints_on(0));
  cudaDeviceSynchronize();
}

TEST_CASE("a write past dynamic shared memory is reported", "[alone]") {
  if (died_saying({"uses_shared<4>", "past its 32 bytes"})) return;
  kernel_reports::uses_shared<4><<<1, 9, 32>>>(ints_on(0));
  cudaDeviceSynchronize();
}

TEST_CASE("a launch of what is no kernel is reported", "[alone]") {
  if (died_saying({"not __global__"})) return;
  kernel_reports::run([] {});
}

TEST_CASE("each block finds its shared memory poisoned") {
  int* const first = ints_on(0);
  kernel_reports::uses_shared<4><<<2, 1, 4>>>(first);
  CHECK(read_int(first) == -1);
  CHECK_OK(cudaFree(first));
}

TEST_CASE("each GPU has its own copy of a variable, until it is reset", "[alone]") {
  if (ran_alone()) return;
  const auto count_on = [](int gpu) {
    int count = 0;
    CHECK_OK(cudaSetDevice(gpu));
    kernel_reports::count_launch<<<1, 1>>>();
    CHECK_OK(cudaMemcpyFromSymbol(&count, kernel_reports::launches, sizeof count));
    return count;
  };
  CHECK(count_on(0) == 11);
  CHECK(count_on(1) == 11);
  CHECK(count_on(0) == 12);
  CHECK(sim::live_allocations().device == 0);
  CHECK_OK(cudaDeviceReset());
  CHECK(count_on(0) == 11);
  CHECK(count_on(1) == 12);
}

TEST_CASE("inline PTX is named by the kernel that comes to it") {
  if (died_saying({"reads_lane", "has inline PTX at", "kernel_reports.cu:"})) return;
  kernel_reports::reads_lane<<<1, 1>>>(ints_on(0));
  cudaDeviceSynchronize();
}
