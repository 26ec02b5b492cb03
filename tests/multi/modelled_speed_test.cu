// What the model of time says of ferry's schedules. No memory is filled, so large sizes take little.

#include <ferry/ferry.cuh>

#include <iostream>

#include "../../bench/multi_node/halo_case.cuh"
#include "collective_case.hpp"

#ifdef FERRY_SIMULATED

namespace ferry::test {
namespace {

using shards = sharded_buffer<std::uint8_t>;

constexpr std::size_t GiB = 1024 * MiB;

/// In seconds, once its links have been proven.
template <class Program>
double warm_time(Program program) {
  sim::modelled_time(program);
  sim::reset_counters();
  return sim::modelled_time(program).count();
}

/// Unlike a `pinned_buffer`, it has no pages until it is written.
std::span<std::uint8_t> untouched_pinned(std::size_t bytes) {
  std::uint8_t* data = nullptr;
  check_cuda(cudaMallocHost(&data, bytes), "cudaMallocHost");
  return {data, bytes};
}

/// Runs the rest of a test case on each node.
bool ran_on(std::initializer_list<std::string> nodes) {
  if (is_rerun()) return false;
  for (const std::string& node : nodes) ran_alone({"FERRY_SIM_NODE=" + node});
  return true;
}

/// How many times as fast as the default engine `via` copies.
template <class Src, class Dst>
double gain_of(engine& via, Src&& src, Dst&& dst) {
  return warm_time([&] { ferry::copy(src, dst); }) / warm_time([&] { ferry::copy(src, dst, via); });
}

}  // namespace

TEST_CASE("modelled: an all-to-all of 32 GiB keeps the ports of a switch busy", "[alone]") {
  if (ran_on({"nvlink8"})) return;
  const group gpus{devices()};
  shards src(32 * GiB, gpus), dst(32 * GiB, gpus);
  const auto exchange = [&] { all_to_all(src, dst, gpus); };
  sim::modelled_time(exchange);  // the first call also tests the links
  const sim::timeline found = sim::modelled_timeline(exchange);
  std::cout << found << '\n';
  CHECK(found.limit_busy / found.time > 0.98);
}

TEST_CASE("modelled: large collectives come close to what a GPU can send", "[alone]") {
  if (ran_on({"nvlink8", "pcie4"})) return;
  constexpr std::size_t size = 256 * MiB;
  const group gpus{devices()};
  const std::size_t n = gpus.size();
  const double one_shard = static_cast<double>(size) / sim::current_node().links[0].speed;
  const auto others = static_cast<double>(n - 1);
  shards src(n * size, gpus), dst(n * size, gpus), parts(size, gpus);
  CHECK(one_shard * others / (others + 1) / warm_time([&] { all_to_all(src, dst, gpus); }) > 0.85);
  CHECK(one_shard * others / (others + 1) / warm_time([&] { all_gather(parts, dst, gpus); }) > 0.85);
  CHECK(one_shard / warm_time([&] { broadcast(dst.shard(0), dst, gpus); }) > 0.85);
}

TEST_CASE("modelled: a scatter and a gather keep the link between the sockets busy", "[alone]") {
  if (ran_on({"nvlink8"})) return;
  const group gpus{devices()};
  const std::span host = untouched_pinned(2 * GiB);
  shards parts(host.size(), gpus);
  const double limit = static_cast<double>(host.size()) / 2 / sim::current_node().host.socket_link_speed;
  CHECK(limit / warm_time([&] { scatter(host, parts, gpus); }) > 0.9);
  CHECK(limit / warm_time([&] { gather(parts, host, gpus); }) > 0.9);
}

TEST_CASE("modelled: several paths gain where there are links to borrow, and never lose", "[alone]") {
  if (ran_on({"nvlink8", "dgx1", "pcie4"})) return;
  const group gpus{devices()};
  engine wide{{.max_paths = 8}};
  const std::span host = untouched_pinned(GiB);  // on GPU 0's socket
  shards all(gpus.size() * GiB, gpus);
  if (sim::current_node().name == "nvlink8") {
    // Eight H20s gained 4.62 times (arXiv 2512.16056).
    const double upload_gain = gain_of(wide, host, all.shard(0));
    CHECK(upload_gain > 4);
    CHECK(upload_gain < 4.62 * 1.25);
    CHECK(gain_of(wide, all.shard(0), host) > 4);
  }

  for (const std::size_t size : {16 * MiB, 25 * MiB, 64 * MiB}) {
    CAPTURE(size);
    const auto part = [&](std::size_t member) { return all.shard(member).subspan(64 * MiB, size); };
    CHECK(gain_of(wide, host.first(size), part(0)) > 0.95);
    CHECK(gain_of(wide, part(0), host.first(size)) > 0.95);
  }
}

TEST_CASE("modelled: staging is bounded by the workers, the link and the host's memory", "[alone]") {
  if (ran_on({"nvlink8"})) return;
  const group gpus{devices()};
  const sim::host_description& host = sim::current_node().host;
  bytes pageable(256 * MiB);
  device_buffer<std::uint8_t> one(pageable.size(), device{0});
  shards parts(pageable.size(), gpus);
  engine two{{.threads = 2}};
  const auto share_of = [&](double speed, auto program) {
    return static_cast<double>(pageable.size()) / speed / warm_time(program);
  };
  for (const double share : {share_of(2 * host.thread_speed, [&] { ferry::copy(pageable, one, two); }),
                             share_of(2 * host.thread_speed, [&] { ferry::copy(one, pageable, two); }),
                             share_of(55.4e9, [&] { ferry::copy(pageable, one); }),
                             share_of(host.staging_speed, [&] { scatter_async(pageable, parts, gpus); })}) {
    CHECK(share > 0.8);
    CHECK(share < 1);
  }
}

TEST_CASE("modelled: the time is the same under every seed, even the first time", "[alone]") {
  if (is_rerun()) {
    const group gpus{devices()};
    shards src(64 * MiB, gpus), dst(64 * MiB, gpus);
    bytes pageable(8 * MiB);
    const auto program = [&] {
      all_to_all_async(src, dst, gpus);
      copy_async(dst.shard(1).first(pageable.size()), pageable, gpus.stream(1));
      broadcast(dst.shard(0), dst, gpus);
    };
    const double cold = sim::modelled_time(program).count();
    std::printf("<%.9f %.9f>\n", cold, sim::modelled_time(program).count());
    CHECK(cold > 0);
    return;
  }
  for (const std::string node : {"dgx1", "pcie4"}) {
    const auto times_under = [&](int seed) {
      const std::string output = rerun({"FERRY_SIM_NODE=" + node, "FERRY_SIM_SEED=" + std::to_string(seed)}).output;
      return output.substr(output.find('<'), output.find('>') - output.find('<'));
    };
    const std::string first = times_under(0);
    for (const int seed : {1, 2, 3}) CHECK(times_under(seed) == first);
  }
}

TEST_CASE("modelled: a halo step through the host is no slower than packing, copying and unpacking by hand",
          "[alone]") {
  if (ran_on({"pcie4"})) return;
  bench::halo_case(group{devices()}, 24, [](const bench::workload& work) {
    std::vector<double> times;
    for (const bench::program& each : work.programs) {
      work.spoil();
      times.push_back(warm_time(each.queue));
      CHECK(work.verify());
    }
    CHECK(times.front() <= times.back());
  });
}

TEST_CASE("a halo step and a shuffle on eight GPUs make few calls", "[alone]") {
  if (ran_on({"nvlink8"})) return;
  const group gpus{devices()};
  constexpr std::size_t side = 8, cells = side * side * side, fields = 8;
  sharded_buffer<float> grid(gpus.size() * fields * cells, gpus);
  using view = cuda::std::mdspan<float, cuda::std::extents<int, side, side, side>>;
  std::vector<std::vector<view>> views(fields);
  for (std::size_t i = 0; i < fields * 8; ++i) views[i / 8].emplace_back(grid.shard(i % 8).data() + i / 8 * cells);
  halo_plan plan{gpus, halo_shape<3>{{2, 2, 2}, {1, 1, 1}, {true, true, true}, halo_reach::corners},
                 std::vector<halo_field>(views.begin(), views.end())};
  warm_time([&] { plan.start(), plan.join(); });
  CHECK(sim::read_counters().total_calls() <= 250);

  for (const std::size_t block : {KiB, 9 * MiB}) {
    constexpr std::size_t column_count = 5;
    shards memory(2 * column_count * 64 * block, gpus);
    std::vector<std::vector<std::span<std::uint8_t>>> parts(2 * column_count);
    for (std::size_t i = 0; i < parts.size() * 8; ++i)
      parts[i / 8].push_back(memory.shard(i % 8).subspan(i / 8 * 8 * block, 8 * block));
    std::vector<shuffle_column> columns;
    columns.reserve(column_count);
    for (std::size_t i = 0; i < column_count; ++i) columns.emplace_back(parts[i], parts[column_count + i]);
    warm_time([&] { shuffle(columns, std::vector<std::size_t>(64, block), gpus); });
    CHECK(sim::read_counters().total_calls() <= 500);
  }
}

}  // namespace ferry::test

#endif
