// The transfers that do not go through a flat, batched or strided copy on a stream.

#include <ferry/ferry.cuh>

#include "profiler_labels.hpp"
#include "support/core.hpp"

namespace ferry::test {

#ifdef FERRY_TEST_HAS_NVTX

namespace {

using strip = cuda::std::mdspan<float, cuda::std::dextents<std::size_t, 1>>;

/// The ranges of one step of a ring, in which each member has 4 ghost cells on either side.
labels halo_step_on(const group& gpus, const engine_options& options) {
  engine via{options};
  std::vector<device_buffer<float>> blocks;
  std::vector<strip> strips(gpus.size());
  for (std::size_t i = 0; i < gpus.size(); ++i) strips[i] = strip{blocks.emplace_back(16, gpus.device(i)).data(), 16};
  halo_plan plan{gpus, halo_shape<1>{{gpus.size()}, {4}, {true}}, {strips}, via};
  take_ranges();
  plan.start();
  plan.join();
  gpus.sync();
  return take_labels();
}

}  // namespace

TEST_CASE("a profiler sees a halo step, and within it what takes each route") {
  need_gpus();
  need_test_profiler();
  const group gpus{device{0}, device{0}};
  CHECK(halo_step_on(gpus, cramped) ==
        labels{"halo step, 64 bytes, group of 2", "halo, 64 bytes, GPU 0 -> GPU 0: direct"});
  CHECK(halo_step_on(gpus, cramped_and_staged) == labels{"halo step, 64 bytes, group of 2",
                                                         "packing, 64 bytes, GPU 0 -> GPU 0: direct",
                                                         "copy, 64 bytes, GPU 0 -> GPU 0: staged through the host",
                                                         "unpacking, 64 bytes, GPU 0 -> GPU 0: direct"});
}

TEST_CASE("a profiler sees a halo step's message in each direction between two GPUs") {
  need_gpus(2);
  need_test_profiler();
  labels seen = halo_step_on(group{device{0}, device{1}}, cramped_and_staged);
  CHECK(std::erase_if(seen, [](const std::string& each) { return each.find("packing, 32 bytes") != each.npos; }) == 4);
  std::ranges::sort(seen);
  CHECK(seen == labels{"copy, 32 bytes, GPU 0 -> GPU 1: staged through the host",
                       "copy, 32 bytes, GPU 1 -> GPU 0: staged through the host", "halo step, 64 bytes, group of 2"});
}

TEST_CASE("a profiler sees the copies that a scatter and a gather are made of") {
  need_gpus();
  need_test_profiler();
  engine via{cramped};
  const group gpus{device{0}, device{0}};
  bytes host(2 * MiB);
  sharded_buffer<std::uint8_t> shards(host.size(), gpus);
  gpus.sync();
  take_ranges();
  scatter(host, shards, gpus, via);
  gather(shards, host, gpus, via);
  const std::string up = "copy, 1048576 bytes, pageable host memory -> GPU 0: staged";
  const std::string down = "copy, 1048576 bytes, GPU 0 -> pageable host memory: staged";
  CHECK(take_labels() == labels{up, up, down, down});
}

TEST_CASE("a profiler sees copies within the host before any GPU has a context", "[alone]") {
  need_gpus();
  need_test_profiler();
  if (ran_alone()) return;
  const bytes src(32);
  bytes dst(32);
  using extents = cuda::std::dextents<std::size_t, 2>;
  const piece pieces[] = {{src.data(), dst.data(), 4}, {src.data() + 8, dst.data() + 16, 4}};
  ferry::copy(src, dst);
  ferry::copy(cuda::std::mdspan<const std::uint8_t, extents>{src.data(), 4, 8},
              cuda::std::mdspan<std::uint8_t, extents, cuda::std::layout_left>{dst.data(), 4, 8});
  copy_batch(pieces);
  const std::string route = " bytes, pageable host memory -> pageable host memory: host";
  CHECK(take_labels() == labels{"copy, 32" + route, "strided copy, 32" + route, "batch, 8" + route});
}

#ifdef FERRY_SIMULATED
TEST_CASE("a profiler sees which GPU relays a copy", "[alone]") {
  if (ran_alone()) return;
  sim::use_node(sim::node{.gpus = {{}, {}, {}}}.connect(0, 1).connect(1, 2));
  const stream gives_the_relay_a_context{device{1}};
  const device_buffer<std::uint8_t> src(KiB, device{0});
  device_buffer<std::uint8_t> dst(KiB, device{2});
  ferry::copy(src, dst);
  CHECK(take_labels() == labels{"copy, 1024 bytes, GPU 0 -> GPU 2: relayed by GPU 1"});
}
#endif

#else

TEST_CASE("a profiler sees halo steps and collectives") { SKIP("the toolkit has no NVTX headers"); }

#endif

}  // namespace ferry::test
