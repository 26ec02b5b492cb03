#include <sstream>

#include "collective_case.hpp"
#include "support/capture.hpp"

#ifdef FERRY_SIMULATED

namespace ferry::test {
namespace {

std::uint64_t host_link_bytes(const sim::counters& seen) {
  std::uint64_t sum = 0;
  for (const device gpu : devices())
    sum += seen.link_bytes(sim::host, gpu.get()) + seen.link_bytes(gpu.get(), sim::host);
  return sum;
}

/// What `work` moves once its links have been proven, which takes data too.
sim::counters traffic_of(const std::function<void()>& work) {
  work();
  sim::reset_counters();
  work();
  return sim::read_counters();
}

/// GPUs 0 and 1 have no link, but both have one to 2 and a slower one to 3.
sim::node diamond() {
  return sim::node{.gpus = {{}, {}, {}, {}}}.connect(0, 2).connect(2, 1).connect(0, 3, 1).connect(3, 1, 1);
}

}  // namespace

TEST_CASE("a large broadcast sends each byte over a host link once, spread over all eight", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=nvlink8"})) return;
  const group gpus{devices()};
  engine e{frugal};
  for (const storage kind : {storage::pageable, storage::pinned}) {
    collective_case each{verb::broadcast, gpus, 2 * MiB, {kind}};
    const sim::counters seen = traffic_of([&] { each.run(e); });
    CHECK(host_link_bytes(seen) == 2 * MiB);
    for (int gpu = 0; gpu < 8; ++gpu) CHECK(seen.link_bytes(sim::host, gpu) == 2 * MiB / 8);
    each.check();
  }
}

TEST_CASE("an even all-to-all on a mesh avoids the host, and loads no link more than the narrowest cut", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=mesh8"})) return;
  constexpr std::size_t block = 520 * KiB;  // a smaller one is left to the driver
  const group gpus{devices()};
  engine e{frugal};
  sharded_buffer<std::uint8_t> src(64 * block, gpus), dst(64 * block, gpus);
  const sim::counters seen = traffic_of([&] { all_to_all(src, dst, gpus, e); });
  CHECK(host_link_bytes(seen) == 0);
  std::uint64_t busiest = 0;
  for (int pair = 0; pair < 64; ++pair) busiest = std::max(busiest, seen.link_bytes(pair / 8, pair % 8));
  CHECK(busiest == 16 * block / 4);  // sixteen blocks cross each way between the halves, over four links
}

TEST_CASE("a relay is the best common peer that the program uses already, or else the host", "[alone]") {
  if (ran_alone()) return;
  sim::use_node(diamond());
  const bytes content = pattern(100 * KiB + 1, 1);
  memory src{{storage::plain, 0}, content}, dst{{storage::pool, 1}, content.size()};
  engine e{frugal};
  const auto check_route = [&](route_kind kind, std::optional<device> relay, engine& via) {
    CHECK(route_of(src, dst, via).kind == kind);
    CHECK(route_of(src, dst, via).relay == relay);
    dst.write(bytes(content.size()));
    const sim::counters seen = traffic_of([&] { ferry::copy(src, dst, via); });
    CHECK(seen.link_bytes(relay ? relay->get() : sim::host, 1) == content.size());
    CHECK(first_difference(dst.read(), content) == nowhere);
  };

  check_route(route_kind::through_host, std::nullopt, e);
  CHECK_FALSE((sim::has_context(2) || sim::has_context(3)));
  const stream on_slower{device{3}};
  check_route(route_kind::through_peer, device{3}, e);
  const stream on_faster{device{2}};
  check_route(route_kind::through_peer, device{2}, e);
  CHECK((std::ostringstream{} << route_of(src, dst, e)).str() ==
        "GPU 0 -> GPU 1: relayed by GPU 2 (the GPUs have no peer access)");

  engine staged{{.threads = 1, .staging_bytes = MiB, .peer = peer_policy::staged}};
  check_route(route_kind::through_host, std::nullopt, staged);
  engine late{frugal};
  sim::cap_device_memory(2, 0);
  check_route(route_kind::through_peer, device{3}, late);

  const stream s{device{0}};
  graph_capture graph{s};
  CHECK_THROWS_AS(copy_async(src, dst, s, e), out_of_memory);  // for the graph's own scratch
  graph.end();
  CHECK(graph.nodes() == 0);
}

TEST_CASE("a peer whose link loses data does not relay", "[alone]") {
  if (ran_alone()) return;
  sim::use_node(sim::node{.gpus = {{}, {}, {}}}.connect(0, 2).connect(2, 1, 0, true));
  const group gpus{devices()};
  engine e{frugal};
  collective_case each{verb::all_to_all, gpus, 10 * KiB};
  each.run(e);
  each.check();
  CHECK(route_of(each.src[0].subspan(0, 1), each.dst[1].subspan(0, 1), e).kind == route_kind::through_host);
}

TEST_CASE("relays keep their streams' order within bounded scratch, and pass a stalled stream", "[alone]") {
  if (ran_alone()) return;
  sim::use_node(diamond());
  constexpr std::size_t size = 100 * KiB;
  const group many{std::vector(12, device{0})};
  const stream on_relay{device{2}};
  std::deque<memory> src, dst;
  std::vector<pinned_buffer<std::uint8_t>> seen;
  for (std::size_t i = 0; i < many.size(); ++i) {
    src.emplace_back(place{storage::plain, 0}, size);
    dst.emplace_back(place{storage::plain, 1}, size);
    seen.emplace_back(size);
  }
  engine e{frugal};
  ferry::copy(src[0], dst[0], e);
  const std::size_t bytes_before = sim::live_allocations().device_bytes;

  std::deque<gate> stalls;
  for (std::size_t i = 0; i < many.size(); ++i) {
    // The second stream is not stalled, and the last few find no lane of their own.
    if (i != 1) stalls.emplace_back(many.stream(i));
    const std::size_t count = i % 3 == 2 ? KiB : size;
    src[i].set_in_order(static_cast<std::uint8_t>(i + 1), many.stream(i));
    copy_async(src[i].subspan(size - count, count), dst[i].subspan(size - count, count), many.stream(i), e);
    src[i].set_in_order(0xEE, many.stream(i));
    dst[i].read_in_order(seen[i], many.stream(i));
    if (i == 1 && streams_are_independent()) CHECK(eventually([&] { return many.stream(1).ready(); }));
  }
  CHECK(sim::live_allocations().device_bytes - bytes_before < frugal.staging_bytes);
  let_others_run();
  stalls.clear();
  many.sync();
  for (std::size_t i = 0; i < many.size(); ++i) {
    const auto count = static_cast<std::ptrdiff_t>(i % 3 == 2 ? KiB : size);
    CHECK(std::count(seen[i].end() - count, seen[i].end(), i + 1) == count);
  }
}

}  // namespace ferry::test

#endif
