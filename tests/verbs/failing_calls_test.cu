// Each CUDA call fails in turn.

#include <ferry/interop/ipc.hpp>

#include "verbs.cuh"

#ifdef FERRY_SIMULATED
namespace ferry::test {
namespace {

/// Three seeds in a row share the calls between them. A sanitized build has time for fewer.
#ifdef __SANITIZE_ADDRESS__
constexpr std::uint64_t calls_per_failure = 17;
#else
constexpr std::uint64_t calls_per_failure = 3;
#endif

/// Runs `attempt` with its `nth` call failing, which it must report or get over. Returns whether it threw.
bool throws_with_failing_call(std::uint64_t nth, const std::function<void()>& attempt, bool& reached) {
  const CUcontext current = detail::current_context();
  std::optional<cuda_error> thrown;
  sim::fail_call("", nth, cudaErrorUnknown);
  try {
    attempt();
  } catch (const cuda_error& error) {
    thrown = error;
  }
  reached = !sim::failure_pending();
  sim::clear_failures();
  REQUIRE(cudaGetLastError() == cudaSuccess);
  REQUIRE(detail::current_context() == current);
  if (!thrown) return false;
  CAPTURE(thrown->what());
  REQUIRE(thrown->status() == cudaErrorUnknown);
  REQUIRE(std::string_view{thrown->what()}.starts_with("ferry: "));
  return true;
}

/// Events are left out, because the process keeps spare ones.
auto held_resources() {
  const sim::allocations live = sim::live_allocations();
  return std::array{live.device, live.pinned, live.registered, live.managed, live.pool, live.streams};
}

void sync_all(const fixture& r) {
  r.gpus.sync();
  for (const std::size_t member : {0, 1}) {
    const device_guard guard{r.gpus.device(member)};
    stream_ref{nullptr}.sync();
  }
}

/// A caller that unwinds frees its vectors at once. Only an async collective keeps them until its streams have passed.
void check_lets_go_of_pageable_memory(const any_verb& verb, fixture& r) {
  memory& written = verb.moves ? r.dst : r.src;
  if (written.where().kind != storage::pageable || (verb.on_group && !verb.blocks())) return;
  const bytes freed(r.size, 0xDD);
  written.write(freed);
  sync_all(r);
  REQUIRE(first_difference(written.read(), freed) == nowhere);
}

void fail_each_call_of(const any_verb& verb, fixture& r) {
  REQUIRE(verb.works(r));
  const std::size_t pooled = sim::live_allocations().pool;
  bool reached = true;
  for (std::uint64_t nth = 1 + sim::seed() % calls_per_failure; reached; nth += calls_per_failure) {
    CAPTURE(nth);
    // A group creates streams and events at its first use.
    if (verb.on_group) r.regroup(group{r.gpus.device(0), r.gpus.device(1)});
    r.all.refill();
    const bool threw = throws_with_failing_call(nth, [&] { verb.call(r); }, reached);
    if (threw) check_lets_go_of_pageable_memory(verb, r);
    sync_all(r);
    if (threw) {
      REQUIRE(verb.works(r));
    } else {
      verb.expect(r);
      REQUIRE(r.all.as_expected());
    }
    REQUIRE(sim::live_allocations().pool == pooled);
  }
}

__global__ void do_nothing() {}

}  // namespace

TEST_CASE("whichever call of any verb fails, there is an exception, no leak, and the engine works on", "[alone]") {
  if (ran_alone()) return;
  sim::use_node(sim::node{.gpus = {{}, {}, {}, {}}}.connect(0, 1).connect(1, 2));
  std::vector<route_case> routes = routes_on(0);
  routes.push_back({{storage::plain, 0}, {storage::pool, 1}});      // peers
  routes.push_back({{storage::plain, 0}, {storage::plain, 2}});     // with a common peer
  routes.push_back({{storage::plain, 0}, {storage::plain, 3}});     // with none
  routes.push_back({{storage::pageable, 1}, {storage::plain, 0}});  // on another GPU's stream
  for (const route_case& route : routes) {
    CAPTURE(route);
    const auto before = held_resources();
    {
      fixture r{route};
      for (const any_verb& verb : every_verb()) {
        CAPTURE(verb.name);
        fail_each_call_of(verb, r);
      }
    }
    CHECK(held_resources() == before);
  }
}

TEST_CASE("whichever call fails while a link is tested, nothing leaks and a later test judges it", "[alone]") {
  if (ran_alone()) return;
  // A verdict lasts as long as the process, so each attempt needs a pair of its own.
  constexpr int gpus = 40;
  sim::node all{.gpus = std::vector<sim::gpu_description>(gpus)};
  for (int a = 0; a < gpus; ++a) {
    for (int b = 0; b < a; ++b) all.connect(a, b);
  }
  sim::use_node(all);
  bool reached = true;
  for (const sim::link_description& link : all.links) {
    if (link.from > link.to || !reached) continue;
    static std::uint64_t nth = sim::seed() % calls_per_failure + 1;
    CAPTURE(nth);
    const memory here{{storage::plain, link.from}, KiB};
    const memory there{{storage::pool, link.to}, KiB};
    const auto before = held_resources();
    {
      engine cold;
      throws_with_failing_call(
          std::exchange(nth, nth + calls_per_failure), [&] { route_of(here, there, cold); }, reached);
      const route found = route_of(here, there, cold);
      CHECK((found.kind == route_kind::peer || found.reason == "the driver refused peer access"));
    }
    REQUIRE(held_resources() == before);
  }
  CHECK(!reached);
}

TEST_CASE("whichever call fails while something is made, used or destroyed, nothing leaks", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie4"})) return;
  const device gpu{1};
  const stream s{gpu};
  const group gpus{device{0}, gpu};
  bytes host(KiB);
  const memory here{{storage::plain, 0}, KiB};
  const memory there{{storage::pool, 1}, KiB};
  const std::pair<const char*, std::function<void()>> lives[] = {
      {"stream", [&] { stream{gpu}.wait(s); }},
      {"event", [&] { event{gpu}.record(s); }},
      {"plain buffer", [&] { const device_buffer<int> made(8, gpu); }},
      {"pooled buffer", [&] { const device_buffer<int> made(8, s); }},
      {"trim_pool", [&] { trim_pool(gpu); }},
      {"small pinned buffer", [&] { const pinned_buffer<int> made(8, gpu); }},
      {"large pinned buffer", [&] { const pinned_buffer<int> made(MiB, gpu); }},
      {"managed buffer", [&] { const managed_buffer<int> made(8, gpu); }},
      {"pinned vector", [&] { const std::vector<int, pinned_allocator<int>> made(8); }},
      {"pin_guard", [&] { const pin_guard made{host}; }},
      {"group", [&] { group{device{0}, gpu}.sync(); }},
      {"sharded_buffer", [&] { const sharded_buffer<int> made(8, gpus); }},
      {"sharded_array", [&] { const sharded_array<int, 2> made({2, 4}, 1, gpus); }},
      {"export_memory", [&] { const ipc::imported_buffer<std::uint8_t> own{ipc::export_memory(here)}; }},
      {"ipc::event", [&] { ipc::event{gpu}.record(s); }},
      {"launch", [&] { ferry::launch(do_nothing, 1, 1, s); }},
      {"keep_alive of a plain buffer", [&] { ferry::keep_alive(device_buffer<int>(8, gpu), s); }},
      {"keep_alive of a pooled buffer", [&] { ferry::keep_alive(device_buffer<int>(8, s), gpus.stream(0)); }},

      {"release_staging",
       [&] {
         engine cold{cramped};
         ferry::copy_async(there, host, s, cold);
         cold.release_staging();
       }},
  };
  for (const auto& [name, life] : lives) {
    const auto before = held_resources();
    bool reached = true;
    for (std::uint64_t nth = 1; reached; ++nth) {
      CAPTURE(name, nth);
      if (throws_with_failing_call(nth, life, reached)) life();
      s.sync();
      gpus.sync();
      REQUIRE(eventually([&] { return held_resources() == before; }));  // keep_alive frees on another thread
    }
  }
}

}  // namespace ferry::test
#endif
