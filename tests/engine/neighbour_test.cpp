// What transfers leave to the rest of the program: cores, other transfers, the link and the GPU's queues.

#include <sys/resource.h>
#include <ferry/engine/detail/executing/flat_leg.hpp>

#include <latch>

#include "support/capture.hpp"
#include "support/core.hpp"

namespace ferry::test {
namespace {

using namespace std::chrono_literals;

/// Runs `task` on the workers for each part of a transfer that has no GPU at either end.
template <class Task>
void queue_host_work(engine& e, std::size_t bytes, const stream& s, Task task) {
  const auto assign = [&](detail::host_side& work) {
    work.assign([task](std::size_t, std::size_t, std::byte*) { task(); });
  };
  detail::stage(detail::state_of(e), {detail::flow::on_host, bytes, detail::completion::queued}, detail::bind(s),
                assign, [](const detail::packed_slot&) {});
}

void crowd(detail::rhythm& pace, detail::rhythm::clock::time_point now) {
  for (int i = 0; i < detail::losses_when_crowded; ++i) pace.lose_core(now);
}

}  // namespace

TEST_CASE("workers linger only in a series of transfers that they speed up, and not on crowded cores") {
  detail::rhythm pace;
  detail::rhythm::clock::time_point now{1h};
  const auto lingers_in = [&](std::size_t bytes, auto pause, bool allowed = true) {
    now += pause;
    const bool expected = pace.expect(bytes, allowed, now);
    pace.begin(bytes, allowed, now);
    CHECK(pace.lingers() == expected);
    pace.end(now += 50us);
    return expected;
  };
  for (int i = 0; i < 5; ++i) CHECK_FALSE(lingers_in(2 * MiB, 200us));
  CHECK_FALSE(lingers_in(2 * MiB, 50us));
  CHECK(lingers_in(2 * MiB, 50us));
  CHECK(lingers_in(16 * MiB, 300us));
  CHECK(pace.linger_time() < 1ms);
  CHECK_FALSE(lingers_in(2 * MiB, 50us, false));
  CHECK_FALSE(lingers_in(4 * KiB, 10us));
  CHECK_FALSE(lingers_in(1024 * MiB, 10us));
  CHECK(lingers_in(2 * MiB, 50us));
  crowd(pace, now);
  CHECK_FALSE(pace.lingers());
  CHECK_FALSE(lingers_in(2 * MiB, 50us));
}

TEST_CASE("one lost core is no crowd, a short crowd is soon forgotten, and a lasting one is not") {
  detail::rhythm pace;
  detail::rhythm::clock::time_point now{1h};
  for (int i = 0; i < 10; ++i) {
    pace.lose_core(now += 20ms);
    CHECK_FALSE(pace.crowded(now));
  }
  crowd(pace, now);
  CHECK(pace.crowded(now + 5ms));
  CHECK_FALSE(pace.crowded(now + 20ms));
  int tries = 0;
  for (const auto end = now + 5s; now < end; now += 1ms) {
    if (!pace.crowded(now)) crowd(pace, now), ++tries;
  }
  CHECK(tries < 15);
  CHECK_FALSE(pace.crowded(now += 2s));
  crowd(pace, now);
  CHECK_FALSE(pace.crowded(now + 20ms));
}

TEST_CASE("a lone blocking download below 2 MiB is left to the driver, unless the program has asked for workers") {
  need_gpus();
  const bytes sent = pattern(staged_size, 6);
  const memory src{{storage::plain}, sent};
  const stream s{device{0}};
  for (const int threads : {0, 2}) {
    engine e{{.threads = threads}};
    bytes received(staged_size);
    ferry::copy(src, received, s, e);
    CHECK(first_difference(received, sent) == nowhere);
    CHECK((e.staging_bytes(s.device()) != 0) == (threads != 0));
  }
}

TEST_CASE("a transfer wakes as many workers as its size can keep busy") {
  need_gpus();
  const stream s{device{0}};
  const auto most_at_once = [&](std::size_t bytes) {
    engine e{{.threads = 12}};
    e.warm_up(s.device());
    std::this_thread::sleep_for(50ms);
    std::atomic<int> working{0};
    std::atomic<int> most{0};
    queue_host_work(e, bytes, s, [&] {
      const int now = ++working;
      for (int seen = most; seen < now && !most.compare_exchange_weak(seen, now);) {
      }
      std::this_thread::sleep_for(2ms);
      --working;
    });
    s.sync();
    return most.load();
  };
  CHECK(most_at_once(MiB) <= 4);
  CHECK(most_at_once(32 * MiB) >= 10);
}

TEST_CASE("a transfer goes on while another holds all the workers that may be awake") {
  need_gpus();
  need_independent_streams();
  if (detail::cpu_set::of_process().usable() < 2) SKIP("needs two CPUs");
  engine e;
  const memory dst{{storage::plain}, staged_size};
  const bytes sent = pattern(staged_size, 1);
  const stream slow{device{0}};
  const stream other{device{0}};
  e.warm_up(other.device());
  std::latch faulted{1};
  std::atomic<int> stuck{0};
  std::atomic<int> begun{0};
  // The first tasks are only slow, since the spare thread rightly takes one while no other has woken.
  queue_host_work(e, 256 * MiB, slow, [&] {
    if (++begun < 50) return std::this_thread::sleep_for(1ms);
    ++stuck;
    faulted.wait();
  });
  const int regular = std::min(detail::workers_per_link, detail::state_of(e).staging.team().wanted());
  CHECK(eventually([&] { return stuck >= regular; }));
  ferry::copy_async(sent, dst, other, e);
  CHECK(eventually([&] { return other.ready(); }));
  faulted.count_down();
  slow.sync();
  other.sync();
  CHECK(first_difference(dst.read(), sent) == nowhere);
}

TEST_CASE("the workers of a background engine give way on the CPU, and others do not") {
  need_gpus();
  const stream s{device{0}};
  const int own = getpriority(PRIO_PROCESS, 0);
  for (const bool background : {false, true}) {
    engine e{{.threads = 2, .background = background}};
    std::atomic<int> nicest{own};
    queue_host_work(e, 4 * MiB, s, [&] {
      if (const int nice = getpriority(PRIO_PROCESS, 0); nice > own) nicest = nice;
      std::this_thread::sleep_for(100us);
    });
    s.sync();
    CHECK(nicest == (background ? std::min(own + 10, 19) : own));
  }
  CHECK(getpriority(PRIO_PROCESS, 0) == own);
}

TEST_CASE("background copies are exact and in order on every route") {
  need_gpus();
  const stream s{device{0}};
  for (route_case each : route_cases()) {
    CAPTURE(each);
    each.options.background = true;
    engine e{each.options};
    memory src{each.from, staged_size};
    const memory dst{each.to, staged_size};
    const bytes sent = pattern(staged_size, 2);
    src.write(sent);
    ferry::copy_async(src, dst, s, e);
    s.sync();
    CHECK(first_difference(dst.read(), sent) == nowhere);
  }
}

TEST_CASE("a large background copy changes streams after each chunk, except in a graph") {
  need_gpus();
  constexpr std::size_t size = 3 * detail::background_chunk + 4099;
  engine e{{.background = true}};
  const stream s{device{0}};
  const memory src{{storage::pinned}, size};
  const memory on_gpu{{storage::plain}, size};
  const memory dst{{storage::pinned}, size};
  const auto round_trip = [&] {
    ferry::copy_async(src, on_gpu, s, e);
    ferry::copy_async(on_gpu, dst, s, e);
  };
  const bytes sent = pattern(size, 3);
  {
    const gate stalled{s};
#ifdef FERRY_SIMULATED
    sim::reset_counters();
#endif
    round_trip();
#ifdef FERRY_SIMULATED
    CHECK(sim::read_counters().calls("cudaMemcpyAsync") == 8);
    CHECK(sim::read_counters().calls("cudaStreamWaitEvent") == 8);
#endif
    let_others_run();
    std::ranges::copy(sent, src.data());
  }
  s.sync();
  CHECK(first_difference(dst.read(), sent) == nowhere);

  graph_capture capture{s};
  round_trip();
  std::fill_n(dst.data(), size, 0);
  capture.end();
  capture.replay();
  CHECK(first_difference(dst.read(), sent) == nowhere);
}

#ifdef FERRY_SIMULATED
TEST_CASE("small background copies change streams once they add up to a chunk, on one stream or on several") {
  need_gpus();
  constexpr std::size_t calls = 16;
  constexpr std::size_t size = detail::background_chunk / 8;
  engine e{{.background = true}};
  const stream streams[] = {stream{device{0}}, stream{device{0}}};
  const bytes sent = pattern(size, 3);
  const memory on_gpu{{storage::plain}, sent};
  const memory dst{{storage::pinned}, 2 * size};
  for (const std::size_t used : {1, 2}) {
    sim::reset_counters();
    for (std::size_t i = 0; i < calls; ++i)
      ferry::copy_async(on_gpu, dst.subspan(i % used * size, size), streams[i % used], e);
    const std::size_t changes = sim::read_counters().calls("cudaMemcpyAsync") - calls;
    CHECK((used == 1 ? changes == 2 : changes == calls));
    for (const stream& each : streams) each.sync();
    CHECK(std::ranges::equal(dst.subspan((used - 1) * size, size), sent));
  }
}

TEST_CASE("a busy stream enters an upload by a copy, which is not counted as data") {
  engine e{cramped};
  const stream s{device{0}};
  const memory dst{{storage::plain}, staged_size};
  const bytes sent = pattern(staged_size, 4);
  for (const bool busy : {false, true}) {
    std::optional<gate> stalled;
    if (busy) stalled.emplace(s);
    sim::reset_counters();
    ferry::copy_async(sent, dst, s, e);
    stalled.reset();
    s.sync();
    CHECK(sim::read_counters().calls("cudaMemcpy2DAsync") == (busy ? 1 : 0));
    CHECK(sim::read_counters().link_bytes(sim::host, 0) == staged_size);
    CHECK(first_difference(dst.read(), sent) == nowhere);
  }
}
#endif

TEST_CASE("a lead-in writes nothing beyond the smallest uploads") {
  need_gpus();
  engine e{cramped};
  const stream s{device{0}};
  const bytes sent{7, 8, 9};
  for (std::size_t size = 1; size <= sent.size(); ++size) {
    bytes expected(8, 1);
    const memory dst{{storage::plain}, expected};
    {
      const gate stalled{s};
      ferry::copy_async(std::span{sent}.first(size), dst.subspan(1, size), s, e);
    }
    s.sync();
    std::copy_n(sent.begin(), size, expected.begin() + 1);
    CHECK(dst.read() == expected);
  }
}

}  // namespace ferry::test
