#include <ferry/ferry.cuh>
#include <ferry/interop/thrust.cuh>
#include <ferry/memory/detail/locating/extent.hpp>

#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>

#include <numeric>

#include "support/capture.hpp"
#include "support/core.hpp"

namespace ferry::test {
namespace {

constexpr std::size_t thrust_count = staged_size / sizeof(int);

std::vector<int> counting(std::size_t count, int first = 0) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

/// By Thrust's own means.
template <class Vector>
bool holds(const Vector& vector, const std::vector<int>& expected) {
  std::vector<int> found(vector.size());
  thrust::copy(vector.begin(), vector.end(), found.begin());
  return found == expected;
}

__global__ void add_one(const int* in, int* out, std::size_t count) {
  for (std::size_t i = threadIdx.x; i < count; i += blockDim.x) out[i] = in[i] + 1;
}

}  // namespace

static_assert(memory_range<thrust::device_vector<int>> && memory_range<const thrust::host_vector<int>>);
static_assert(!detail::outlives_call<thrust::device_vector<int>> && !detail::outlives_call<thrust::host_vector<int>>);
static_assert(std::same_as<detail::element_t<const thrust::device_vector<int>>, const int>);

TEST_CASE("Thrust's vectors are copied, filled, located and pinned") {
  need_gpus();
  engine via{cramped};
  const stream s{device{0}};
  const std::vector<int> values = counting(thrust_count);
  const thrust::host_vector<int> host(values);
  thrust::device_vector<int> first(thrust_count);
  thrust::device_vector<int> second(thrust_count);
  thrust::host_vector<int, pinned_allocator<int>> pinned(thrust_count);

  ferry::copy(host, first, via);
  ferry::copy_async(std::as_const(first), second, s, via);
  ferry::copy(second, pinned, s, via);
  CHECK(holds(second, values));
  CHECK(holds(pinned, values));

  ferry::fill(first, 7, via);
  CHECK(holds(first, std::vector<int>(thrust_count, 7)));
  CHECK(location_of(pinned).kind == memory_kind::pinned);
  CHECK(route_of(host, first, via).kind == route_kind::staged);
  {
    const pin_guard guard{const_cast<thrust::host_vector<int>&>(host)};
    CHECK(location_of(host).kind == memory_kind::pinned);
  }

  thrust::device_vector<int> none;
  CHECK(route_of(none, none, via).kind == route_kind::none);
  check_throws_saying<std::invalid_argument>([&] { ferry::copy(host, none, via); }, {"sizes differ"});
}

TEST_CASE("Thrust's vectors are the ends and the indices of a block copy") {
  need_gpus();
  engine via{cramped};
  const thrust::device_vector<int> src(counting(6));
  thrust::device_vector<int> dst(4);
  const thrust::host_vector<int> from(std::vector{2, 0});
  const thrust::host_vector<int> to(std::vector{0, 1});
  const block_layer layers[] = {{src, dst}};
  copy_blocks(layers, from, to, {.block_bytes = 2 * sizeof(int)}, via);
  CHECK(holds(dst, {4, 5, 0, 1}));
}

TEST_CASE("Thrust's vectors go into the collectives, whole and as shards") {
  need_gpus();
  engine via{cramped};
  const group gpus{device{0}, device{0}};
  const thrust::device_vector<int> whole(counting(4));
  std::vector<thrust::device_vector<int>> halves(2, thrust::device_vector<int>(2));
  std::vector<thrust::device_vector<int>> swapped = halves;
  std::vector<thrust::device_vector<int>> copies(2, thrust::device_vector<int>(4));
  thrust::host_vector<int> joined(4);
  check_cuda(cudaDeviceSynchronize(), "cudaDeviceSynchronize");

  scatter(whole, halves, gpus, via);
  CHECK(holds(halves[1], {2, 3}));
  all_to_all(halves, swapped, gpus, via);
  gather(swapped, joined, gpus, via);
  CHECK(holds(joined, {0, 2, 1, 3}));
  all_gather(swapped, copies, gpus, via);
  CHECK(holds(copies[0], {0, 2, 1, 3}));
  broadcast(whole, copies, gpus, via);
  CHECK(holds(copies[1], {0, 1, 2, 3}));
}

TEST_CASE("Thrust's vectors go through a pipeline") {
  need_gpus();
  engine via{cramped};
  const group gpus{device{0}};
  const thrust::host_vector<int> in(counting(thrust_count));
  thrust::device_vector<int> out(thrust_count);
  pipeline(
      gpus, inputs(in), outputs(out),
      [](chunk k, std::span<const int> a, std::span<int> b) {
        launch(add_one, 1, 64, k.stream, a.data(), b.data(), a.size());
      },
      via);
  CHECK(holds(out, counting(thrust_count, 1)));
}

TEST_CASE("Thrust's iterators span a buffer and keep its const") {
  need_gpus();
  device_buffer<int> buffer(10, device{0});
  STATIC_CHECK(std::same_as<decltype(device_begin(std::as_const(buffer))), thrust::device_ptr<const int>>);
  CHECK(device_begin(buffer).get() == buffer.data());
  CHECK(device_end(buffer).get() == buffer.data() + 10);
  CHECK(device_end(buffer.subspan(2, 3)).get() == buffer.data() + 5);
}

TEST_CASE("an algorithm runs after the earlier work of its stream, on the stream's GPU") {
  need_gpus();
  engine via{cramped};
  const stream s{device{last_gpu()}};
  const std::vector<int> ones(thrust_count, 1);
  device_buffer<int> values(thrust_count, s.device());
  ferry::copy(std::vector<int>(thrust_count), values, s, via);
  const device before = current_device();

  gate stalled{s};
  ferry::copy_async(ones, values, s, via);
  const std::jthread opener{[&] {
    let_others_run();
    stalled.open();
  }};
  const int sum = thrust::reduce(ferry::par(s), device_begin(values), device_end(values));
  CHECK(sum == static_cast<int>(thrust_count));
  CHECK(current_device() == before);
}

TEST_CASE("the uninitialised allocator leaves elements alone unless they are given a value") {
  need_gpus();
  thrust::device_vector<int, uninitialized_allocator<int>> on_gpu(3, 7);
  on_gpu.resize(1);
  on_gpu.resize(3);
  CHECK(holds(on_gpu, {7, 7, 7}));

  std::vector<int, uninitialized_allocator<int, pinned_allocator<int>>> pinned(3);
  ferry::copy(on_gpu, pinned);
  CHECK(holds(pinned, {7, 7, 7}));
}

namespace {

std::uint64_t pool_figure(cudaMemPoolAttr which) {
  std::uint64_t bytes = 0;
  check_cuda(cudaMemPoolGetAttribute(detail::pools::of(detail::context_of(device{0})), which, &bytes), "asking a pool");
  return bytes;
}

}  // namespace

TEST_CASE("an algorithm takes its temporary memory from ferry's pool, and gives it back") {
  need_gpus();
  const stream s{device{0}};
  device_buffer<int> values(thrust_count, device{0});
  ferry::fill(values, 2, s);
  check_cuda(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  const std::uint64_t before = pool_figure(cudaMemPoolAttrUsedMemCurrent);
  std::uint64_t zero = 0;
  check_cuda(cudaMemPoolSetAttribute(detail::pools::existing(device{0}), cudaMemPoolAttrUsedMemHigh, &zero), "reset");

  const int sum = thrust::reduce(ferry::par(s), device_begin(values), device_end(values));
  s.sync();
  CHECK(sum == 2 * static_cast<int>(thrust_count));
  CHECK(pool_figure(cudaMemPoolAttrUsedMemHigh) > before);
  CHECK(pool_figure(cudaMemPoolAttrUsedMemCurrent) == before);
}

TEST_CASE("an algorithm without a result does not wait for the stream under par_nosync") {
  need_gpus();
  const stream s{device{0}};
  device_buffer<int> values(4, device{0});
  const auto fill_with = [&](int value) {
    thrust::fill(ferry::par_nosync(s), device_begin(values), device_end(values), value);
  };
  fill_with(1);  // a kernel's first launch would wait for the gate
  s.sync();
  gate stalled{s};
  fill_with(2);
  CHECK_FALSE(s.ready());
  stalled.open();
  std::vector<int> found(4);
  ferry::copy(values, found, s);
  CHECK(found == std::vector{2, 2, 2, 2});
}

TEST_CASE("the pool allocator puts a vector in ferry's pool") {
  need_gpus();
  const stream s{device{0}};
  const stream other{device{0}};
  const pool_allocator<int> allocator{s};
  CHECK(allocator == pool_allocator<int>{pool_allocator<char>{s}});
  CHECK(allocator != pool_allocator<int>{other});

  thrust::device_vector<int, pool_allocator<int>> vector(2, allocator);
  CHECK(detail::allocation_of(vector.data().get(), 1).pool == detail::pools::existing(device{0}));
  {
    gate stalled{s};
    const std::jthread opener{[&] {
      let_others_run();
      stalled.open();
    }};
    ferry::fill_async(vector, 5, s);
    vector.resize(3);
  }
  CHECK(holds(vector, {5, 5, 0}));

  using bare = uninitialized_allocator<int, pool_allocator<int>>;
  thrust::device_vector<int, bare> uninitialised(3, bare{allocator});
  ferry::copy(vector, uninitialised, s);
  CHECK(holds(uninitialised, {5, 5, 0}));
  CHECK_THROWS_AS(static_cast<void>(allocator.allocate(SIZE_MAX)), std::invalid_argument);

  graph_capture capture{s};
  CHECK_THROWS_AS(static_cast<void>(allocator.allocate(1)), cuda_error);
  capture.end();
}

static_assert(!std::constructible_from<pool_allocator<int>, stream>);

TEST_CASE("the pool allocator refuses to allocate while another GPU is current") {
  need_gpus(2);
  const stream s{device{1}};
  const device_guard guard{device{0}};
  check_throws_saying<std::invalid_argument>([&] { return pool_allocator<int>{s}.allocate(1); }, {"GPU 1", "GPU 0"});
}

TEST_CASE("each GPU scans its own shard, between a scatter and a gather") {
  need_gpus(2);
  engine via{cramped};
  const group gpus{devices()};
  constexpr std::size_t each = 1000;
  const std::vector<int> ones(each * gpus.size(), 1);
  std::vector<int> sums(ones.size());
  sharded_buffer<int> shards(ones.size(), gpus);
  const device before = current_device();

  scatter_async(ones, shards, gpus, via);
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    const auto first = device_begin(shards.shard(i));
    thrust::inclusive_scan(ferry::par_nosync(gpus.stream(i)), first, device_end(shards.shard(i)), first);
  }
  gather(shards, sums, gpus, via);

  std::vector<int> expected(ones.size());
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = static_cast<int>(i % each) + 1;
  CHECK(sums == expected);
  CHECK(current_device() == before);
}

TEST_CASE("a vector lies on the GPU that was current, and is copied to one on another") {
  need_gpus(2);
  engine via{cramped};
  const device_guard on_first{device{0}};
  const thrust::device_vector<int> first(counting(1000));
  const device_guard on_last{device{last_gpu()}};
  const stream s{device{last_gpu()}};
  thrust::device_vector<int, pool_allocator<int>> last(first.size(), pool_allocator<int>{s});
  CHECK(location_of(first).device == device{0});
  CHECK(location_of(last).device == device{last_gpu()});

  ferry::copy_async(first, last, s, via);
  CHECK(thrust::reduce(ferry::par(s), last.begin(), last.end()) == 999 * 1000 / 2);
}

}  // namespace ferry::test
