// Thrust's memory is device memory, and its algorithms are work in a stream.

#include <thrust/adjacent_difference.h>
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/merge.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/set_operations.h>
#include <thrust/sort.h>

#include <list>

#include "../races/verdict.cuh"

using namespace plain;

namespace with_thrust {

using ints = std::vector<int>;
using device_vector = thrust::device_vector<int>;

ints on_host(const device_vector& vector) {
  ints values(vector.size());
  thrust::copy(vector.begin(), vector.end(), values.data());
  return values;
}

__global__ void sum_in_kernel(int* values, int count) {
  *values = thrust::reduce(thrust::device, values, values + count);
}

TEST_CASE("a device_vector is memory of the current GPU, and a reduction follows a kernel on it") {
  CHECK_OK(cudaSetDevice(1));
  device_vector values(1000, 1);
  cudaPointerAttributes found{};
  CHECK_OK(cudaPointerGetAttributes(&found, values.data().get()));
  CHECK(found.type == cudaMemoryTypeDevice);
  CHECK(found.device == 1);

  CHECK_OK(launch(increment, 1, 1000, nullptr, values.data().get()));
  CHECK(thrust::reduce(values.begin(), values.end()) == 2000);
  CHECK_OK(launch(sum_in_kernel, 1, 1, nullptr, values.data().get(), 10));
  CHECK(values[0] == 20);
  CHECK_OK(cudaSetDevice(0));
}

TEST_CASE("the host reads, writes and swaps elements through a device_ptr") {
  const device_ints memory{3};
  const thrust::device_ptr<int> values{static_cast<int*>(memory)};
  values[0] = 4;
  values[1] = short{6};
  values[2] = values[0];
  auto second = values[1];
  values[0].swap(second);
  CHECK(read_int(memory) == 6);
  CHECK(values[1] == 4);
  CHECK(values[2] == 4);
}

TEST_CASE("Thrust copies between the host and a GPU with other types and iterators") {
  const std::list<short> given{3, 1, 2};
  const device_vector values(given.begin(), given.end());
  std::list<long> found;
  thrust::copy(values.begin(), values.end(), std::back_inserter(found));
  CHECK(found == std::list<long>{3, 1, 2});
}

TEST_CASE("Thrust's algorithms give their results, and the ends of what they wrote") {
  device_vector values(ints{3, 1, 3, 2});
  device_vector out(8);
  const auto first = values.data(), last = first + 4, to = out.data();
  const auto written = [&](thrust::device_ptr<int> end) {
    ints found = on_host(out);
    found.resize(end - to);
    return found;
  };
  thrust::stable_sort(first, last, [](int a, int b) { return a < b; });
  CHECK(on_host(values) == ints{1, 2, 3, 3});
  CHECK(written(thrust::inclusive_scan(first, last, to)) == ints{1, 3, 6, 9});
  CHECK(written(thrust::exclusive_scan(first, last, to)) == ints{0, 1, 3, 6});
  CHECK(written(thrust::inclusive_scan_by_key(first, last, first, to)) == ints{1, 2, 3, 6});
  CHECK(written(thrust::exclusive_scan_by_key(first, last, first, to)) == ints{0, 0, 0, 3});
  CHECK(written(thrust::adjacent_difference(first, last, to)) == ints{1, 1, 1, 0});
  CHECK(written(thrust::merge(first, last, first, first + 1, to)) == ints{1, 1, 2, 3, 3});
  CHECK(written(thrust::set_difference(first, last, first, first + 1, to)) == ints{2, 3, 3});
  CHECK(written(thrust::reduce_by_key(first, last, first, to + 4, to).second) == ints{1, 2, 6});
  CHECK(written(thrust::copy_if(first, last, to, [](int x) { return x != 2; })) == ints{1, 3, 3});
}

TEST_CASE("an algorithm waits for its stream, unless it is par_nosync and has no result") {
  const stream s;
  const device_ints values;
  int* const first = values;
  CHECK(waits_for(s, [&] { thrust::fill_n(thrust::cuda::par.on(s), first, 1, 1); }));
  CHECK(overtakes(s, [&] { thrust::fill_n(thrust::cuda::par_nosync.on(s), first, 1, 2); }));
  CHECK(waits_for(s, [&] { CHECK(thrust::reduce(thrust::cuda::par_nosync.on(s), first, first + 1) == 2); }));
}

TEST_CASE("a race with an algorithm of Thrust is named, with the program's line") {
  const auto run = [](bool waits) {
    const stream producer, consumer;
    const device_ints values;
    int* const first = values;
    thrust::fill_n(thrust::cuda::par_nosync.on(producer), first, 1, 1);
    if (waits) CHECK_OK(cudaStreamSynchronize(producer));
    use(thrust::reduce(thrust::cuda::par.on(consumer), first, first + 1));
  };
  const auto line = [](int number) { return "thrust.cu:" + std::to_string(number) + "\n"; };
  check_scenarios({{"fill, reduce", run, {"reduce_kernel", line(__LINE__ - 5), line(__LINE__ - 3)}}});
}

TEST_CASE("an algorithm cannot reach the memory of a GPU that is no peer") {
  if (died_saying({"a kernel on GPU 1 touched", "without peer access"})) return;
  const device_vector values(4, 1);
  CHECK_OK(cudaSetDevice(1));
  use(thrust::reduce(values.begin(), values.end()));
}

}  // namespace with_thrust
