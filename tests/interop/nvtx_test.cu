// This file is built without NVTX: with_nvtx.cpp switches it on for the whole program.

#include <ferry/ferry.cuh>

#include <cuda/std/mdspan>

#include "profiler_labels.hpp"
#include "support/capture.hpp"
#include "support/core.hpp"

namespace ferry::test {

#ifdef FERRY_TEST_HAS_NVTX

namespace {

void check_only_range(const std::string& message, std::uint64_t size) {
  const std::vector<profiled_range> ranges = take_ranges();
  REQUIRE(ranges.size() == 1);
  CHECK(ranges[0].message == message);
  CHECK(ranges[0].payload == size);
  CHECK(ranges[0].closed);
}

}  // namespace

TEST_CASE("a profiler sees each transfer with its route and size") {
  need_gpus();
  need_test_profiler();
  engine via{cramped_and_staged};
  const stream s{device{0}};
  bytes host(MiB);
  pinned_buffer<std::uint8_t> pinned(MiB);
  device_buffer<std::uint8_t> a(MiB, device{0});
  device_buffer<std::uint8_t> b(MiB, device{0});
  take_ranges();

  ferry::copy(host, a, s, via);
  check_only_range("copy, 1048576 bytes, pageable host memory -> GPU 0: staged", MiB);
  ferry::copy_async(a, pinned, s, via);
  check_only_range("copy, 1048576 bytes, GPU 0 -> pinned host memory: direct", MiB);
  ferry::copy(a, b, s, via);
  check_only_range("copy, 1048576 bytes, GPU 0 -> GPU 0: staged through the host", MiB);
  ferry::fill(a, 1, s, via);
  check_only_range("fill, 1048576 bytes, GPU 0", MiB);

  const piece pieces[] = {{pinned.data(), a.data(), 100}, {pinned.data() + 500, a.data() + 900, 200}};
  copy_batch(pieces, s, via);
  check_only_range("batch, 300 bytes, pinned host memory -> GPU 0: direct", 300);

  using extents = cuda::std::dextents<std::size_t, 2>;
  ferry::copy(cuda::std::mdspan<std::uint8_t, extents>{a.data(), 4, 8},
              cuda::std::mdspan<std::uint8_t, extents, cuda::std::layout_left>{host.data(), 4, 8}, s, via);
  check_only_range("strided copy, 32 bytes, GPU 0 -> pageable host memory: staged", 32);
}

TEST_CASE("a transfer that is refused has no range, and one that fails closes its own") {
  need_gpus();
  need_test_profiler();
  engine via{cramped};
  const stream s{device{0}};
  const bytes host(MiB);
  device_buffer<std::uint8_t> on_gpu(MiB, device{0});
  take_ranges();
  graph_capture capture{s};
  CHECK_THROWS_AS(ferry::copy_async(host, on_gpu, s, via), cuda_error);
  capture.end();
  CHECK(take_ranges().empty());
#ifdef FERRY_SIMULATED
  sim::fail_call("cudaMemcpyAsync", 1, cudaErrorUnknown);
  CHECK_THROWS_AS(ferry::copy(host, on_gpu, s, via), cuda_error);
  check_only_range("copy, 1048576 bytes, pageable host memory -> GPU 0: staged", MiB);
#endif
}

#else

TEST_CASE("a profiler sees each transfer") { SKIP("the toolkit has no NVTX headers"); }

#endif

}  // namespace ferry::test
