#include <random>

#include "support/capture.hpp"
#include "support/core.hpp"

namespace ferry::test {

TEST_CASE("a range is pinned while any guard covers it, however the guards overlap") {
  need_gpus();
  constexpr std::size_t size = 64 * KiB;
  bytes host(size);
  const memory on_gpu{{storage::plain}, size};
  std::mt19937 random{7};  // NOLINT(bugprone-random-generator-seed)
  std::array<std::span<std::uint8_t>, 4> ranges;
  std::array<std::optional<pin_guard>, 4> guards;
  for (std::uint64_t round = 0; round < 40; ++round) {
    const std::size_t replaced = random() % guards.size();
    const std::size_t begin = random() % size;
    ranges[replaced] = round < 2 ? std::span{host} : std::span{host}.subspan(begin, 1 + random() % (size - begin));
    guards[replaced] = pin_guard{ranges[replaced]};
    for (const std::span<std::uint8_t> range : ranges) {
      if (range.empty()) continue;
      CAPTURE(round, range.data() - host.data(), range.size());
      const auto there = on_gpu.subspan(0, range.size());
      const bytes sent = pattern(range.size(), round);
      REQUIRE(location_of(range).kind == memory_kind::pinned);
      CHECK(route_of(range, there).kind == route_kind::direct);
      ferry::copy(sent, there);
      ferry::copy(there, range);
      CHECK(first_difference(range, sent) == nowhere);
    }
    if (round % 5 == 4) guards = {}, ranges = {};
  }
  for (std::size_t at = 0; at < size; at += 512)
    CHECK(location_of(std::span{&host[at], 1}).kind == memory_kind::pageable);
}

TEST_CASE("a range in several guards' registrations can be captured") {
  need_gpus();
  bytes host = pattern(96 * KiB, 1);
  const memory on_gpu{{storage::plain}, host.size()};
  const stream s{device{0}};
  const pin_guard middle{std::span{host}.subspan(32 * KiB, 32 * KiB)};
  const pin_guard whole{host};
  graph_capture capture{s};
  ferry::copy_async(host, on_gpu, s);
  capture.end();
  capture.replay();
  CHECK(first_difference(on_gpu.read(), host) == nowhere);
}

TEST_CASE("guards on several threads keep their common range pinned") {
  need_gpus();
  bytes host(64 * KiB);
  std::atomic<int> unpinned{0};
  {
    std::array<std::jthread, 3> threads;
    for (std::size_t i = 0; i < threads.size(); ++i) {
      threads[i] = std::jthread{[&, range = std::span{host}.subspan(i * 8 * KiB, 32 * KiB)] {
        for (int round = 0; round < 30; ++round) {
          const pin_guard guard{range, device{0}};
          unpinned += location_of(range).kind != memory_kind::pinned;
        }
      }};
    }
  }
  CHECK(unpinned == 0);
}

TEST_CASE("a guard pins again what a reset has unpinned under an older one", "[alone]") {
  if (ran_alone()) return;
  need_gpus();
  bytes host(64 * KiB);
  std::optional<pin_guard> older{std::in_place, host};
  REQUIRE(cudaDeviceReset() == cudaSuccess);
  const pin_guard newer{host};
  older.reset();
  CHECK(location_of(host).kind == memory_kind::pinned);
}

TEST_CASE("a forked child shares the pages of a pinned buffer, so a fork copies none", "[alone]") {
  if (ran_alone()) return;
  need_gpus();
  pinned_buffer<std::uint8_t> shared(9 * MiB);
  const memory on_gpu{{storage::plain}, pattern(shared.size(), 1)};
  std::ranges::fill(shared, 0);
  int copied[2];
  REQUIRE(pipe(copied) == 0);
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    char done = 0;
    _exit(read(copied[0], &done, 1) == 1 && first_difference(shared, pattern(shared.size(), 1)) == nowhere ? 0 : 1);
  }
  ferry::copy(on_gpu, shared);
  CHECK(write(copied[1], "", 1) == 1);
  CHECK(status_of(child) == 0);
}

#ifdef FERRY_SIMULATED
TEST_CASE("a guard that is given a GPU makes no context on another", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie4"})) return;
  bytes host(KiB);
  check_throws_saying<std::invalid_argument>([&] { const pin_guard guard{host, device{4}}; }, {"GPU 4"});
  const pin_guard guard{host, device{2}};
  CHECK(location_of(host).kind == memory_kind::pinned);
  CHECK(sim::has_context(2));
  CHECK(!sim::has_context(0));
}
#endif

}  // namespace ferry::test
