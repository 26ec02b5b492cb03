// Copies that borrow other GPUs' links.

#include <catch2/matchers/catch_matchers_string.hpp>
#include <sstream>

#include "collective_case.hpp"
#include "support/capture.hpp"

namespace ferry::test {
namespace {

constexpr std::size_t three_paths = 24 * MiB + 3;

}  // namespace

TEST_CASE("max_paths has limits") {
  for (const int paths : {0, engine_options::most_paths + 1})
    check_throws_saying<std::invalid_argument>([&] { const engine e{{.max_paths = paths}}; }, {"max_paths"});
}

TEST_CASE("a copy over several paths is exact, and in stream order") {
  need_gpus();
  const group gpus{devices()};
  ferry::engine wide{{.max_paths = 8}};
  const bytes content = pattern(three_paths, 1);
  memory host{{storage::pinned}, content}, near{{storage::plain}, three_paths};
  memory far{{storage::pool, last_gpu()}, three_paths}, next{{storage::plain, std::min(1, last_gpu())}, three_paths};
  const stream_ref on = gpus.stream(0);
  copy_async(host, near, on, wide);
  copy_async(near, far, on, wide);
  copy_async(near, next, on, wide);
  near.set_in_order(0, on);
  host.set_in_order(0, on);
  copy_async(next, host, on, wide);
  on.sync();
  CHECK(first_difference(host.read(), content) == nowhere);
  CHECK(first_difference(far.read(), content) == nowhere);
}

#ifdef FERRY_SIMULATED

TEST_CASE("a copy borrows only GPUs that are in use, and only links that add something", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=nvlink8"})) return;
  const memory host{{storage::pinned}, three_paths}, first{{storage::plain}, three_paths};
  const bytes pageable(three_paths);
  engine e{{.max_paths = 8}};
  CHECK(route_of(host, first, e).paths() == 1);
  CHECK_FALSE(sim::has_context(1));

  const memory other{{storage::plain, 5}, three_paths};
  const group in_use{device{2}, device{7}};
  CHECK_THAT((std::ostringstream{} << route_of(host, first, e)).str(),
             Catch::Matchers::ContainsSubstring("direct, on 3 paths, borrowing GPU 2, GPU 5"));
  CHECK(route_of(first, host, e).borrowed == 0b100100);
  engine two{{.max_paths = 2}}, giving_way{{.background = true, .max_paths = 8}};
  CHECK(route_of(host, first, two).paths() == 2);
  CHECK(route_of(host, first, giving_way).paths() == 1);
  CHECK(route_of(host, first).paths() == 1);
  CHECK(route_of(host.subspan(0, 15 * MiB), first.subspan(0, 15 * MiB), e).paths() == 1);
  CHECK(route_of(pageable, first, e).paths() == 1);
  CHECK(route_of(first, other, e).paths() == 1);  // through a switch

  sim::reset_counters();
  ferry::copy(host, first, e);
  const sim::counters seen = sim::read_counters();
  CHECK(seen.link_bytes(sim::host, 0) + seen.link_bytes(2, 0) + seen.link_bytes(5, 0) == three_paths);
  CHECK(seen.link_bytes(sim::host, 5) > three_paths / 4);
  CHECK(e.stats().transfers(route_kind::direct) == 1);

  sim::fail_call("cudaMemcpyAsync", 3, cudaErrorUnknown);
  const stream on{device{0}};
  CHECK_THROWS_AS(ferry::copy(first, host, on, e), cuda_error);
  CHECK(on.ready());

  graph_capture graph{on};
  copy_async(host, first, on, e);
  graph.end();
  CHECK(graph.nodes() == 1);
}

TEST_CASE("a copy does without a GPU that lies, is full or has failed", "[alone]") {
  if (ran_alone()) return;
  sim::node shape{.gpus = std::vector<sim::gpu_description>(5, {.peer_port_speed = 100e9})};
  sim::use_node(shape.connect(0, 1, 0, true).connect(0, 2).connect(0, 3).connect(0, 4));
  const group gpus{devices()};
  const bytes content = pattern(three_paths, 1);
  memory host{{storage::pinned}, content}, on_gpu{{storage::plain}, three_paths};
  engine e{{.max_paths = 8}};
  sim::cap_device_memory(2, 0);
  CHECK(route_of(host, on_gpu, e).borrowed == 0b11000);
  sim::fault(gpus.stream(3).get());
  CHECK_THROWS_AS(gpus.stream(3).sync(), cuda_error);
  ferry::copy(host, on_gpu, e);
  CHECK(first_difference(on_gpu.read(), content) == nowhere);
}

TEST_CASE("stalled copies over several paths block nobody, and keep to bounded scratch", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=nvlink8"})) return;
  if (!streams_are_independent()) SKIP("this seed runs all streams as one queue");
  constexpr std::size_t size = 16 * MiB;
  const group stalled{std::vector(9, device{0})};
  const stream free{device{0}}, lender{device{1}};
  const bytes content = pattern(size, 1);
  memory host{{storage::pinned}, content}, on_gpu{{storage::plain}, content}, other{{storage::plain}, size};
  std::deque<memory> copies;
  for (std::size_t i = 0; i < stalled.size(); ++i) copies.emplace_back(place{storage::plain}, size);
  engine e{{.max_paths = 8}};
  REQUIRE(route_of(host, on_gpu, e).paths() == 2);
  const std::size_t before = sim::live_allocations().device_bytes;

  std::deque<gate> stalls;
  stalls.emplace_back(lender);
  for (std::size_t i = 0; i < stalled.size(); ++i) {
    stalls.emplace_back(stalled.stream(i));
    copy_async(host, copies[i], stalled.stream(i), e);
  }
  ferry::copy(host, other, free, e);
  CHECK(sim::live_allocations().device_bytes - before <= 64 * MiB);
  stalls.clear();
  stalled.sync();
  CHECK(first_difference(other.read(), content) == nowhere);
  CHECK(first_difference(copies.back().read(), content) == nowhere);
}

#endif

}  // namespace ferry::test
