// The ways in which a collective moves its copies: by kernel, through a relay, and from island to island.

#include <ferry/ferry.cuh>

#include "collective_case.hpp"
#include "support/capture.hpp"
#include "support/contexts.hpp"

namespace ferry::test {
namespace {

/// Sources that are written late and overwritten at once show a missing wait on either side.
void check_in_stream_order(collective_case& each, const group& gpus, engine& via) {
  const bool sharded = !each.has_whole_source();
  for (std::size_t round = 0; round < 2; ++round) {
    for (std::size_t i = 0; sharded && round == 1 && i < each.src.size(); i += 2) {
      each.src[i].set_in_order(static_cast<std::uint8_t>(i + 1), gpus.stream(i));
      std::ranges::fill(each.sent[i], i + 1);
    }
    each.queue(via);
  }
  for (std::size_t i = 0; sharded && i < each.src.size(); ++i) each.src[i].set_in_order(0xEE, gpus.stream(i));
  for (std::size_t i = each.dst.size(); i-- > 0;) {
    CAPTURE(i);
    gpus.stream(i).sync();
    CHECK(first_difference(each.dst[i].read(), each.expected()[i]) == nowhere);
  }
  gpus.sync();
}

}  // namespace

TEST_CASE("a broadcast that is passed on is exact at odd sizes and addresses") {
  need_gpus();
  const group gpus = all_gpus();
  gpus.warm_up();
  const bytes content = pattern(4 * MiB + 13, 1);
  const memory src{{storage::plain}, content};
  std::deque<memory> owners;
  std::vector<std::span<std::uint8_t>> shards;
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    owners.emplace_back(place{storage::plain, gpus.device(i).get()}, content.size() + i);
    shards.push_back(owners.back().subspan(i, content.size()));
  }
  broadcast(src, shards, gpus);
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    CAPTURE(i);
    CHECK(first_difference(std::span<const std::uint8_t>{owners[i].read()}.subspan(i), content) == nowhere);
  }
}

#ifdef FERRY_SIMULATED

namespace {

/// Captures the collective with an engine that is gone before the replay. `after` runs while the graph exists.
void check_replay(collective_case& each, const group& gpus, const std::function<void()>& after = [] {}) {
  graph_capture graph{gpus.stream(0)};
  for (std::size_t i = 1; i < gpus.size(); ++i) gpus.stream(i).wait(gpus.stream(0));
  std::optional<engine> via{frugal};
  each.queue(*via);
  for (std::size_t i = 1; i < gpus.size(); ++i) gpus.stream(0).wait(gpus.stream(i));
  graph.end();
  via.reset();
  for (const std::uint64_t seed : {1, 2}) {
    each.send_other_bytes(seed);
    graph.replay();
    each.check();
  }
  after();
}

}  // namespace

TEST_CASE("small copies share a kernel, which is loaded only where that cannot wait for a stream", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=nvlink8"})) return;
  const stream other{device{3}};
  gate stall{other};
  const group before{devices()};
  stall.open();
  for (const std::uint64_t launches : {7, 8}) {
    const group later{devices()};
    const group& gpus = launches == 7 ? later : before;
    collective_case each{verb::all_to_all, gpus, 160 * KiB};
    check_in_stream_order(each, gpus, default_engine());
    sim::reset_counters();
    each.run(default_engine());
    const sim::counters seen = sim::read_counters();
    CHECK(seen.calls("cudaLaunchKernelExC") == launches);
    CHECK(seen.link_bytes(0, 1) == 160 * KiB + 1);
    before.warm_up();
  }
}

TEST_CASE("on a switch one kernel makes a small collective, if all members exchange plain memory", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=nvlink8"})) return;
  const group gpus{devices()};
  for (const storage kind : {storage::plain, storage::pool}) {
    collective_case each{verb::all_gather, gpus, 3 * KiB, {}, kind};
    check_in_stream_order(each, gpus, default_engine());
    sim::reset_counters();
    each.run(default_engine());
    CHECK(sim::read_counters().calls("cudaLaunchKernelExC") == (kind == storage::plain ? 1 : 7));
    if (kind == storage::plain) check_replay(each, gpus);
  }

  // Members 1 and 2 exchange nothing, and one kernel would make each wait for the other.
  sharded_buffer<std::uint8_t> src(64, gpus), dst(64, gpus);
  std::vector<std::size_t> counts(64, 1);
  counts[1 * 8 + 2] = counts[2 * 8 + 1] = 0;
  std::vector<std::span<std::uint8_t>> from, to;
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    from.push_back(src.shard(i).first(i == 1 || i == 2 ? 7 : 8));
    to.push_back(dst.shard(i).first(from.back().size()));
  }
  sim::reset_counters();
  all_to_all(from, to, counts, gpus);
  CHECK(sim::read_counters().calls("cudaLaunchKernelExC") == 8);
}

TEST_CASE("warming an engine up is enough for a group that exists already", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=nvlink8"})) return;
  std::deque<stream> streams;
  for (const device gpu : devices()) streams.emplace_back(gpu);
  const group gpus{streams};
  engine e{frugal};
  collective_case each{verb::all_gather, gpus, 3 * KiB};
  for (const std::uint64_t launches : {0, 1}) {
    sim::reset_counters();
    each.run(e);
    each.check();
    CHECK(sim::read_counters().calls("cudaLaunchKernelExC") == launches);
    e.warm_up(devices());
  }
}

TEST_CASE("small blocks that have no link are left to the driver, except in a graph", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=dgx1"})) return;
  const group gpus{devices()};
  engine e{frugal};
  collective_case each{verb::all_gather, gpus, 3 * KiB};
  check_in_stream_order(each, gpus, e);
  CHECK(e.stats().transfers(route_kind::through_host) > 0);
  CHECK(e.stats().transfers(route_kind::through_peer) == 0);
  check_replay(each, gpus);
}

TEST_CASE("one member moves more small copies than one launch can carry", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=nvlink8"})) return;
  const group gpus{devices()};
  const bytes content = pattern(64, 1);
  bytes transposed(64), seen(64);
  for (std::size_t i = 0; i < content.size(); ++i) transposed[i % 8 * 8 + i / 8] = content[i];
  sharded_buffer<std::uint8_t> src(64, gpus), first(64, gpus), second(64, gpus);
  scatter(content, src, gpus);
  sim::reset_counters();
  shuffle(std::vector<shuffle_column>{{src, first}, {src, second}}, std::vector<int>(64, 1), gpus);
  CHECK(sim::read_counters().calls("cudaLaunchKernelExC") == 2);
  for (const auto* each : {&first, &second}) {
    gather(*each, seen, gpus);
    CHECK(seen == transposed);
  }
}

TEST_CASE("large relayed copies keep stream order, and need no further room", "[alone]") {
  if (ran_alone()) return;
  sim::use_node(sim::node{.gpus = {{}, {}, {}}}.connect(0, 1).connect(1, 2));
  const group gpus{devices()};
  engine e{{.threads = 1, .staging_bytes = 16 * MiB}};
  collective_case each{verb::all_to_all, gpus, 12 * MiB};
  REQUIRE(route_of(each.src[0].subspan(0, 1), each.dst[2].subspan(0, 1), e).relay == device{1});
  sim::cap_device_memory(1, 0);
  each.run(e);
  each.check();

  sim::cap_device_memory(1, SIZE_MAX);
  each.send_other_bytes(1);
  check_in_stream_order(each, gpus, e);

  CHECK(e.stats().bytes(route_kind::through_peer) == 3 * (24 * MiB + 3));
}

TEST_CASE("a member that only relays a large block holds up nobody", "[alone]") {
  if (ran_alone()) return;
  if (!streams_are_independent()) SKIP("this seed runs all streams as one queue");
  sim::use_node(sim::node{.gpus = {{}, {}, {}}}.connect(0, 1).connect(1, 2));
  const group gpus{devices()};
  const memory src{{storage::plain}, 12 * MiB}, dst{{storage::plain, 2}, src.size()};
  const std::array<std::span<std::uint8_t>, 3> from{src.subspan(0, src.size())},
      to{{{}, {}, dst.subspan(0, dst.size())}};
  const std::vector<std::size_t> counts{0, 0, src.size(), 0, 0, 0, 0, 0, 0};
  const gate stall{gpus.stream(1)};
  all_to_all_async(from, to, counts, gpus);
  CHECK(eventually([&] { return gpus.stream(2).ready(); }));
}

TEST_CASE("a relay stays in the context that was proven, whichever the first member is in", "[alone]") {
  if (ran_alone()) return;
  sim::use_node(sim::node{.gpus = {{}, {}, {}}}.connect(1, 0).connect(0, 2));
  const memory in_use{{storage::plain}, 1}, src{{storage::plain, 1}, KiB}, dst{{storage::plain, 2}, KiB};
  const other_context created{context_kind::created};
  const stream first = created.make_stream(), second{device{2}};
  const group gpus{first, second};
  const std::array<std::span<std::uint8_t>, 2> parts{{{}, dst.subspan(0, KiB)}};
  REQUIRE(route_of(src, dst).relay == device{0});
  sim::reset_counters();
  scatter(src, parts, gpus);
  CHECK(sim::read_counters().link_bytes(0, 2) == KiB);
  CHECK(sim::read_counters().calls("cudaMalloc") == 0);
}

TEST_CASE("a broadcast through the host leaves each GPU once", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie4"})) return;
  const group gpus{devices()};
  engine e{{.threads = 1}};
  collective_case each{verb::broadcast, gpus, 16 * MiB + 5, {storage::plain}};
  check_in_stream_order(each, gpus, e);
  sim::reset_counters();
  each.run(e);
  const sim::counters seen = sim::read_counters();
  CHECK(seen.link_bytes(0, sim::host) == 0);
  CHECK(seen.link_bytes(1, sim::host) == each.src[0].size());
}

TEST_CASE("a captured collective replays through relays, with scratch that ends with its graph", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=dgx1"})) return;
  const group gpus{devices()};
  for (const verb which : {verb::all_to_all, verb::broadcast}) {
    collective_case each{which, gpus, which == verb::broadcast ? MiB : 40 * KiB, {storage::plain}};
    each.run(default_engine());
    const std::size_t before = sim::live_allocations().device;
    check_replay(each, gpus, [&] { CHECK(sim::live_allocations().device > before); });
    CHECK(eventually([&] { return sim::live_allocations().device == before; }));
  }
}

#endif

}  // namespace ferry::test
