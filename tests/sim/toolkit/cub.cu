// CUB's reductions and scans, for a warp, a block and the device.

#include <cub/cub.cuh>

#include "../races/verdict.cuh"

using namespace plain;

namespace with_cub {

constexpr int threads = 64;
constexpr int undefined = -1;

struct larger_of {
  __device__ int operator()(int a, int b) const { return a < b ? b : a; }
};

/// 1 + 2 + ... + n
constexpr int triangle(int n) { return n * (n + 1) / 2; }

/// Each thread gives `Body` its rank.
template <class Body>
__global__ void collect(Body body, int* results) {
  const int rank = static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x);
  results[rank] = body(rank);
}

void check_each(int (*body)(int), int (*expected)(int), dim3 block = threads) {
  const pinned_ints results{threads};
  CHECK_OK(launch(collect<int (*)(int)>, 1, block, nullptr, body, results));
  CHECK_OK(cudaDeviceSynchronize());
  std::vector<int> wanted(threads);
  for (int rank = 0; rank < threads; ++rank) wanted[rank] = expected(rank);
  CHECK(std::vector<int>(&results[0], &results[threads]) == wanted);
}

template <class Algorithm>
__device__ Algorithm make() {
  __shared__ typename Algorithm::TempStorage storage;
  return Algorithm{storage};
}

using block_reduce = cub::BlockReduce<int, threads>;
using block_scan = cub::BlockScan<int, threads>;

TEST_CASE("CUB reduces over a block, and only its first thread has the result") {
  using flat = cub::BlockReduce<int, 16, cub::BLOCK_REDUCE_RAKING, 4>;
  check_each([](int rank) { return make<flat>().Sum(rank + 1); },
             [](int rank) { return rank == 0 ? triangle(threads) : undefined; }, {16, 4});
  check_each([](int rank) { return make<block_reduce>().Reduce(rank, larger_of{}, 40); },
             [](int rank) { return rank == 0 ? 39 : undefined; });
  check_each(
      [](int rank) {
        int items[]{rank + 1, 1};
        return make<block_reduce>().Sum(items);
      },
      [](int rank) { return rank == 0 ? triangle(threads) + threads : undefined; });
}

TEST_CASE("CUB reduces and scans over each logical warp") {
  check_each([](int rank) { return make<cub::WarpReduce<int, 8>>().Sum(rank); },
             [](int rank) { return rank % 8 == 0 ? 8 * rank + triangle(7) : undefined; });
  check_each([](int rank) { return make<cub::WarpScan<int>>().Broadcast(rank, 3); },
             [](int rank) { return rank / 32 * 32 + 3; });
  check_each(
      [](int /*rank*/) {
        int sum = 0;
        int total = 0;
        make<cub::WarpScan<int, 16>>().InclusiveSum(1, sum, total);
        return 100 * total + sum;
      },
      [](int rank) { return 1600 + rank % 16 + 1; });
}

TEST_CASE("CUB scans over a block: in place, from an initial value, and from a callback's") {
  check_each(
      [](int rank) {
        int items[]{2 * rank + 1, 2 * rank + 2};
        make<block_scan>().ExclusiveSum(items, items);
        return items[0] + items[1];
      },
      [](int rank) { return triangle(2 * rank) + triangle(2 * rank + 1); });
  check_each(
      [](int rank) {
        make<block_scan>().ExclusiveScan(rank, rank, 10, larger_of{});
        return rank;
      },
      [](int rank) { return std::max(10, rank - 1); });
  check_each(
      [](int rank) {
        auto prefix = [rank](int total) { return rank == 0 ? 10 * total : 0; };
        int sum = 0;
        make<block_scan>().InclusiveSum(1, sum, prefix);
        return sum;
      },
      [](int rank) { return 10 * threads + rank + 1; });
}

TEST_CASE("a block that has another shape than CUB was told of is named") {
  if (died_saying({"another shape than its cub::BlockReduce"})) return;
  check_each([](int rank) { return make<block_reduce>().Sum(rank); }, [](int) { return 0; }, {16, 4});
}

TEST_CASE("CUB reduces and scans over a device, in the order of a stream") {
  const stream s;
  const pinned_ints values{4}, results{4};
  int *const in = values, *const out = results;
  std::ranges::copy(std::vector{3, -1, 7, 2}, in);
  const auto first = [&](int count) {
    CHECK_OK(cudaStreamSynchronize(s));
    return std::vector<int>(out, out + count);
  };
  std::size_t bytes = 0;
  CHECK_OK(cub::DeviceReduce::Sum(nullptr, bytes, in, out, 4));
  const device_ints storage{bytes};
  std::size_t too_few = bytes - 1;
  CHECK(cub::DeviceReduce::Sum(storage, too_few, in, out, 4, s) == cudaErrorInvalidValue);

  CHECK_OK(cub::DeviceReduce::Sum(storage, bytes, in, out, 4, s));
  CHECK_OK(cub::DeviceReduce::Min(storage, bytes, in, out + 1, 4, s));
  CHECK_OK(cub::DeviceReduce::Max(storage, bytes, in, out + 2, 4, s));
  CHECK(overtakes(s, [&] { CHECK_OK(cub::DeviceReduce::Sum(storage, bytes, in, out + 3, 0, s)); }));
  CHECK(first(4) == std::vector{11, -1, 7, 0});
  CHECK_OK(cub::DeviceScan::InclusiveSum(storage, bytes, in, out, 4, s));
  CHECK(first(4) == std::vector{3, 2, 9, 11});
  CHECK_OK(cub::DeviceScan::ExclusiveSum(storage, bytes, out, 4, s));
  CHECK(first(4) == std::vector{0, 3, 5, 14});
}

TEST_CASE("two streams that share CUB's storage race") {
  const auto run = [](bool waits) {
    const stream one, other;
    const device_ints values{3}, storage{1024};
    int* const in = values;
    std::size_t bytes = 1024;
    CHECK_OK(cub::DeviceReduce::Sum(storage, bytes, in, in + 1, 1, one));
    if (waits) CHECK_OK(cudaStreamSynchronize(one));
    CHECK_OK(cub::DeviceReduce::Sum(storage, bytes, in, in + 2, 1, other));
  };
  check_scenarios({{"storage", run, {"cub_device_reduce"}}});
}

}  // namespace with_cub
