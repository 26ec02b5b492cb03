#include <ferry/engine/detail/staging/staged.hpp>

#include <functional>

#include "support/core.hpp"

namespace ferry::test {

#ifdef FERRY_SIMULATED
namespace {

void kill_context(const stream& s) {
  const device_guard guard{s.device()};
  sim::fault(s.get());
}

void check_dead_context_throws(bool blocking, bool uploads) {
  engine e{cramped};
  const stream s{device{0}};
  device_buffer<std::uint8_t> on_gpu(staged_size, s.device());
  auto host = std::make_unique<bytes>(staged_size);
  const std::span<std::uint8_t> src = uploads ? std::span{*host} : on_gpu.subspan(0);
  const std::span<std::uint8_t> dst = uploads ? on_gpu.subspan(0) : std::span{*host};
  gate late{s};
  kill_context(s);
  if (!blocking) ferry::copy_async(src, dst, s, e);
  const std::jthread opener{[&] { let_others_run(), let_others_run(), late.open(); }};
  try {
    if (blocking) ferry::copy(src, dst, s, e);
    s.sync();
    FAIL("nothing was thrown");
  } catch (const cuda_error& error) {
    CHECK(error.status() == cudaErrorIllegalAddress);
  }
  host.reset();

  memory elsewhere{{storage::plain, 1}, staged_size};
  ferry::copy(pattern(staged_size, 1), elsewhere, e);
  CHECK(first_difference(elsewhere.read(), pattern(staged_size, 1)) == nowhere);
}

}  // namespace

TEST_CASE("a kernel that faults before a blocking upload gives an exception", "[alone]") {
  if (!ran_alone({"FERRY_SIM_NODE=pcie2"})) check_dead_context_throws(true, true);
}

TEST_CASE("a kernel that faults before a blocking download gives an exception", "[alone]") {
  if (!ran_alone({"FERRY_SIM_NODE=pcie2"})) check_dead_context_throws(true, false);
}

TEST_CASE("a kernel that faults before an async download gives an exception", "[alone]") {
  if (!ran_alone({"FERRY_SIM_NODE=pcie2"})) check_dead_context_throws(false, false);
}

TEST_CASE("workers have let go when a kernel faults in the middle of a transfer", "[alone]") {
  if (ran_alone()) return;
  engine e{cramped};
  const stream s{device{0}};
  std::atomic<int> busy{0};
  const auto slow = [&](std::size_t offset, std::size_t, std::byte*) {
    ++busy;
    if (offset != 0) std::this_thread::sleep_for(std::chrono::milliseconds{100});
    --busy;
  };
  gate late{s};
  detail::stage(
      detail::state_of(e), {detail::flow::upload, staged_size, detail::completion::queued}, detail::bind(s),
      [&](detail::host_side& work) { work.assign(slow); },
      [&](const detail::packed_slot& slot) {
        if (slot.offset == 0) kill_context(s);
      });
  late.open();
  CHECK_THROWS_AS(check_cuda(cudaStreamSynchronize(s.get()), "cudaStreamSynchronize"), cuda_error);
  CHECK(busy == 0);
}

TEST_CASE("an engine can be destroyed although nobody noticed that its context died", "[alone]") {
  if (ran_alone()) return;
  const stream s{device{0}};
  device_buffer<std::uint8_t> on_gpu(staged_size, s.device());
  bytes host(staged_size);
  {
    engine e{cramped};
    gate late{s};
    kill_context(s);
    ferry::copy_async(on_gpu, host, s, e);
  }
  CHECK_THROWS_AS(s.sync(), cuda_error);
}

TEST_CASE("when any one call of a fill or an allocation fails there is an exception, and it can be repeated",
          "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie2"})) return;
  const stream s{device{0}};
  for (const place where : all_places()) {
    for (std::uint64_t nth = 1;; ++nth) {
      CAPTURE(where, nth);
      engine e{cramped};
      std::unique_ptr<memory> target;
      const auto attempt = [&] {
        if (!target) target = std::make_unique<memory>(where, 64);
        ferry::fill(std::span{reinterpret_cast<std::uint64_t*>(target->data()), 8}, nth, s, e);
      };
      sim::fail_call("", nth, cudaErrorUnknown);
      try {
        attempt();
      } catch (const cuda_error& error) {
        REQUIRE(error.status() == cudaErrorUnknown);
        attempt();
      }
      const bool reached = !sim::failure_pending();
      sim::clear_failures();
      REQUIRE(cudaGetLastError() == cudaSuccess);
      REQUIRE(target->read()[56] == static_cast<std::uint8_t>(nth));
      if (!reached) break;
    }
  }
}

TEST_CASE("when any one call fails there is an exception, no leak, and the engine works on", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie4"})) return;
  constexpr std::size_t size = 400 * KiB;
  const bytes sent = pattern(size, 1);
  const stream a{device{0}};
  const stream b{device{3}};
  const std::function<void(memory&, memory&, engine&)> verbs[] = {
      [&](memory& src, memory& dst, engine& e) { ferry::copy(src, dst, b, e); },
      [&](memory& src, memory& dst, engine& e) { ferry::copy_async(src, dst, a, b, e); }};
  for (const route_case& c : route_cases()) {
    memory src{c.from, sent};
    memory dst{c.to, size};
    const sim::allocations before = sim::live_allocations();
    for (const auto& verb : verbs) {
      bool reached = true;
      for (std::uint64_t nth = 1; reached;) {
        engine e{c.options};
        dst.write(bytes(size));
        sim::fail_call("", nth, cudaErrorUnknown);
        CAPTURE(c, nth, &verb - verbs);
        bool threw = false;
        try {
          verb(src, dst, e);
        } catch (const cuda_error& error) {
          threw = true;
          REQUIRE(error.status() == cudaErrorUnknown);
        }
        reached = !sim::failure_pending();
        sim::clear_failures();
        REQUIRE(cudaGetLastError() == cudaSuccess);
        if (threw) verb(src, dst, e);
        a.sync();
        b.sync();
        REQUIRE(first_difference(dst.read(), sent) == nowhere);
        nth += 1 + nth / 40 * (sim::seed() % 3);
      }
    }
    const sim::allocations after = sim::live_allocations();
    CHECK(after.pinned_bytes == before.pinned_bytes);
    CHECK(after.device_bytes == before.device_bytes);
    CHECK(after.streams == before.streams);
  }
}
#endif

}  // namespace ferry::test
