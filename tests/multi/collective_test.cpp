#include <numeric>

#include "collective_case.hpp"
#include "support/capture.hpp"

namespace ferry::test {

TEST_CASE("every collective is exact on all GPUs, with uneven and empty shards") {
  need_gpus();
  const group gpus = all_gpus();
  engine e{frugal};
  for (const verb which : all_verbs) {
    CAPTURE(which);
    collective_case each{which, gpus, 1000};
    each.run(e);
    each.check();
    each.send_other_bytes(1);
    each.queue(e);
    gpus.sync();
    each.check();
  }
  CHECK(current_device() == device{0});
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("collectives are exact over several rounds") {
  need_gpus();
  const group gpus{device{0}, device{last_gpu()}};
  engine e{frugal};
  for (const verb which : {verb::scatter, verb::broadcast, verb::all_gather}) {
    CAPTURE(which);
    collective_case each{which, gpus, which == verb::broadcast ? 1040 * KiB : 520 * KiB};
    each.run(e);
    each.check();
  }
}

TEST_CASE("a large scatter or gather on one GPU is exact across shard ends, and follows a busy member") {
  need_gpus();
  const group gpus{std::vector(6, device{0})};
  engine e{frugal};
  for (const verb which : {verb::scatter, verb::gather}) {
    CAPTURE(which);
    collective_case each{which, gpus, 420 * KiB};
    each.run(e);
    each.check();
    if (which == verb::scatter) continue;

    gate stall{gpus.stream(5)};
    each.sent[5].assign(each.src[5].size(), 9);
    each.src[5].set_in_order(9, gpus.stream(5));
    std::future<void> call = std::async(std::launch::async, [&] { each.run(e); });
    let_others_run();
    stall.open();
    call.get();
    each.check();
  }
}

TEST_CASE("collectives are exact on pool memory, also when all is staged") {
  need_gpus();
  const group gpus = three_gpus();
  for (const peer_policy peer : {peer_policy::automatic, peer_policy::staged}) {
    engine e{{.threads = 2, .staging_bytes = frugal.staging_bytes, .peer = peer}};
    for (const verb which : all_verbs) {
      CAPTURE(which, peer);
      collective_case each{which, gpus, 20 * KiB, {storage::pool}, storage::pool};
      each.run(e);
      each.check();
    }
  }
}

TEST_CASE("the end that is not sharded may be anywhere") {
  need_gpus();
  const group gpus = three_gpus();
  engine e{frugal};
  for (const place whole : all_places()) {
    for (const verb which : {verb::scatter, verb::gather, verb::broadcast}) {
      CAPTURE(which, whole);
      collective_case each{which, gpus, which == verb::broadcast && whole.kind == storage::plain ? MiB : 5000, whole};
      each.run(e);
      each.check();
    }
  }
}

TEST_CASE("sharded buffers go out, round and back") {
  need_gpus();
  const group gpus = all_gpus();
  engine e{frugal};
  for (const std::size_t n : {std::size_t{0}, std::size_t{2}, std::size_t{777}}) {
    std::vector<float> values(n), back(n * gpus.size());
    std::iota(values.begin(), values.end(), 1.0F);

    sharded_buffer<float> parts(n, gpus);
    sharded_buffer<float> copies(n * gpus.size(), gpus);
    ferry::scatter_async(values, parts, gpus, e);
    ferry::all_gather_async(parts, copies, gpus, e);
    ferry::gather(copies, back, gpus, e);

    for (std::size_t i = 0; i < gpus.size(); ++i) CHECK(std::equal(values.begin(), values.end(), back.data() + i * n));
  }
}

TEST_CASE("an even all-to-all transposes the blocks") {
  need_gpus();
  const group gpus = three_gpus();
  std::vector<int> values{0, 1, 2, 3, 4, 5, 6, 7, 8};
  sharded_buffer<int> rows(9, gpus), columns(9, gpus);
  engine e{frugal};
  scatter(values, rows, gpus, e);
  all_to_all(rows, columns, gpus, e);
  gather(columns, values, gpus, e);
  CHECK(values == std::vector{0, 3, 6, 1, 4, 7, 2, 5, 8});
}

TEST_CASE("a source may be in its place already") {
  need_gpus();
  const group gpus = three_gpus();
  engine e{frugal};
  const bytes content = pattern(3 * (MiB / 2), 1);
  sharded_buffer<std::uint8_t> copies(3 * content.size(), gpus);
  const auto part = [&](std::size_t member) { return copies.shard(member).subspan(member * (MiB / 2), MiB / 2); };
  const auto check_copies = [&] {
    for (std::size_t i = 0; i < gpus.size(); ++i) {
      bytes back(content.size());
      ferry::copy(copies.shard(i), back, e);
      CHECK(first_difference(back, content) == nowhere);
    }
  };
  SECTION("broadcast") {
    ferry::copy(content, copies.shard(1), e);
    broadcast(copies.shard(1), copies, gpus, e);
    check_copies();
  }
  SECTION("all_gather") {
    scatter(content, std::array{part(0), part(1), part(2)}, gpus, e);
    all_gather_async(std::vector{part(0), part(1), part(2)}, copies, gpus, e);
    gpus.sync();
    check_copies();
  }
  SECTION("gather") {
    scatter(content, std::array{part(0), part(1), part(2)}, gpus, e);
    for (std::size_t i = 0; i < gpus.size(); ++i)
      gather(std::array{part(0), part(1), part(2)}, copies.shard(i), gpus, e);
    check_copies();
  }
}

TEST_CASE("collectives refuse wrong sizes, counts and places before they queue anything") {
  need_gpus();
  const group gpus = three_gpus();
  const group pair{device{0}, device{0}};
  std::vector<int> host(10);
  sharded_buffer<int> nine(9, gpus), other(9, gpus), ten(10, gpus), two_shards(10, pair);
  const std::vector<std::size_t> ones(9, 1);
  std::vector<std::size_t> huge = ones;
  huge[1] = SIZE_MAX;
  const auto refused = [](const std::function<void()>& call, std::initializer_list<std::string_view> words) {
    check_throws_saying<std::invalid_argument>(call, words);
  };
#ifdef FERRY_SIMULATED
  sim::reset_counters();
#endif
  refused([&] { scatter(host, nine, gpus); }, {"source has 10", "together 9"});
  refused([&] { gather(nine, host, gpus); }, {"destination has 10", "together 9"});
  refused([&] { scatter(host, two_shards, gpus); }, {"2 shards", "3 members"});
  refused([&] { scatter(std::span<int>{static_cast<int*>(nullptr), 9}, nine, gpus); }, {"null"});
  refused([&] { broadcast(host, nine, gpus); }, {"shard 0", "has 3", "10"});
  refused([&] { all_gather(nine, ten, gpus); }, {"shard 0", "has 4", "9"});
  refused([&] { all_to_all(ten, nine, gpus); }, {"4 elements", "3 equal"});
  refused([&] { all_to_all(nine, ten, ones, gpus); }, {"destination has 4", "3 are sent"});
  refused([&] { all_to_all(ten, nine, ones, gpus); }, {"source has 4", "3 are to be sent"});
  refused([&] { all_to_all(nine, other, std::span{ones}.first(8), gpus); }, {"8 counts", "needs 9"});
  refused([&] { all_to_all(nine, other, huge, gpus); }, {"overflow"});
  refused([&] { all_to_all(nine, nine, gpus); }, {"overlap"});
  const std::span<int> shard = ten.shard(0);
  refused([&] { scatter(std::span{host}.first(6), std::array{shard.first(3), shard.last(3)}, pair); },
          {"shards 0", "and 1", "overlap"});
  refused([&] { gather(std::array{shard.last(2), shard.first(2)}, shard, pair); }, {"overlap"});
  if (last_gpu() > 0) {
    refused([&] { scatter(std::span{host}.first(6), std::array{nine.shard(0), nine.shard(1)}, pair); },
            {"shard 1", "on GPU 1", "is GPU 0"});
  }
#ifdef FERRY_SIMULATED
  CHECK(sim::read_counters().calls("cudaMemcpyAsync") + sim::read_counters().calls("cuMemcpyAsync") +
            sim::read_counters().calls("cudaEventRecord") ==
        0);
#endif
}

TEST_CASE("a collective of direct and peer copies is captured cold, and replays with new data") {
  need_gpus();
  const stream first{device{0}};
  const std::vector<device> peers = peers_of(device{0});
  const memory here{{storage::plain, 0}, 1}, there{{storage::plain, peers.empty() ? 0 : peers[0].get()}, 1};
  const stream second{route_of(here, there).kind == route_kind::peer ? peers[0] : device{0}};
  const group gpus{first, second};
  for (const verb which : all_verbs) {
    CAPTURE(which);
    engine e{frugal};
    collective_case each{which, gpus, which == verb::broadcast ? MiB : 260 * KiB, {storage::pinned}};
    graph_capture graph{first};
    second.wait(first);
    each.queue(e);
    first.wait(second);
    graph.end();
    each.send_other_bytes(1);
    graph.replay();
    each.check();
  }
}

TEST_CASE("a collective that would not replay throws, and leaves the capture intact and empty") {
  need_gpus();
  const stream first{device{0}}, second{device{0}};
  const group gpus{first, second};
  collective_case pinned{verb::scatter, gpus, 100, {storage::pinned}};
  // Only the second shard has to be staged.
  const memory on_gpu{{storage::plain}, bytes(100)}, source{{storage::plain}, pattern(200, 1)};
  bytes on_host(100);
  const std::array<std::span<std::uint8_t>, 2> mixed{on_gpu.subspan(0, 100), on_host};

  graph_capture graph{first};
  check_throws_saying<cuda_error>([&] { pinned.queue(default_engine()); }, {"outside the capture"});
  {
    graph_capture another{second};
    check_throws_saying<cuda_error>([&] { pinned.queue(default_engine()); }, {"outside the capture"});
    another.end();
  }
  second.wait(first);
  check_throws_saying<cuda_error>([&] { pinned.run(default_engine()); }, {"blocking"});
  check_throws_saying<cuda_error>([&] { scatter_async(source, mixed, gpus); }, {"staged"});
  first.wait(second);
  graph.end();
  graph.replay();
  CHECK(on_gpu.read() == bytes(100));
  CHECK(pinned.dst[0].read() == bytes(100));
}

TEST_CASE("threads may share a group") {
  need_gpus();
  const group gpus = three_gpus();
  engine e{frugal};
  std::deque<collective_case> cases;
  for (const verb which : all_verbs) cases.emplace_back(which, gpus, 20 * KiB);
  std::vector<std::future<void>> threads;
  threads.reserve(cases.size());
  for (collective_case& each : cases) {
    threads.push_back(std::async(std::launch::async, [&] {
      for (int i = 0; i < 3; ++i) each.run(e);
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
  for (const collective_case& each : cases) each.check();
}

}  // namespace ferry::test
