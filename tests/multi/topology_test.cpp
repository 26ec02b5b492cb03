#include <ferry/engine/detail/staging/staged.hpp>

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>

#include "collective_case.hpp"

namespace ferry::test {

TEST_CASE("the topology agrees with itself, and refuses GPUs that do not exist") {
  need_gpus();
  for (const device gpu : devices()) {
    CHECK(copy_engines_of(gpu) >= 1);
    CHECK(numa_node_of(gpu).value_or(0) >= 0);
    CHECK_FALSE(link_rank(gpu, gpu));
    for (const device peer : peers_of(gpu)) CHECK(link_rank(peer, gpu));
  }
  CHECK_THROWS_AS(peers_of(device{99}), std::invalid_argument);
  CHECK_THROWS_AS(link_rank(device{0}, device{99}), std::invalid_argument);
  CHECK_THROWS_AS(numa_node_of(device{-1}), std::invalid_argument);
  CHECK_THROWS_AS(copy_engines_of(device{99}), std::invalid_argument);
}

#ifdef FERRY_SIMULATED

TEST_CASE("the topology is the node's, and asking creates no context", "[alone]") {
  if (ran_alone()) return;
  sim::node shape{.gpus = {{.numa_node = 1, .copy_engines = 5}, {.numa_node = -1}, {}, {}}};
  shape.connect(0, 1, 2).connect(0, 3).links.push_back({.from = 0, .to = 2});
  sim::use_node(shape);
  CHECK(peers_of(device{0}) == std::vector{device{1}, device{3}});
  CHECK(link_rank(device{0}, device{1}) == 2);
  CHECK(link_rank(device{0}, device{2}) == 0);
  CHECK_FALSE(link_rank(device{2}, device{0}));
  CHECK(numa_node_of(device{0}) == 1);
  CHECK_FALSE(numa_node_of(device{1}));
  CHECK(copy_engines_of(device{0}) == 5);
  for (int gpu = 0; gpu < 4; ++gpu) CHECK_FALSE(sim::has_context(gpu));
}

TEST_CASE("staging prefers its GPU's NUMA node, does without one, and leaves the caller alone", "[alone]") {
  if (ran_alone()) return;
  // Node 0 is the only one that every host has. The kernel refuses 63, and 4096 fits no mask.
  sim::use_node({.gpus = {{.numa_node = 0}, {.numa_node = -1}, {.numa_node = 63}, {.numa_node = 4096}}});
  const auto policy_of = [](const void* address) {
    int policy = -1;
    syscall(SYS_get_mempolicy, &policy, nullptr, 0, address, address != nullptr ? MPOL_F_ADDR : 0);
    return policy;
  };
  cpu_set_t before, after;
  REQUIRE(sched_getaffinity(0, sizeof before, &before) == 0);
  const int own_policy = policy_of(nullptr);

  const group gpus{devices()};
  engine e{frugal};
  for (const verb which : {verb::scatter, verb::gather}) {
    collective_case each{which, gpus, 400 * KiB};
    each.run(e);
    each.check();
  }
  REQUIRE(sched_getaffinity(0, sizeof after, &after) == 0);
  CHECK(CPU_EQUAL(&before, &after));
  CHECK(policy_of(nullptr) == own_policy);

  if (own_policy == -1) return;  // containers may forbid the NUMA calls, which is the refusal that was just tested
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    const std::byte* window = nullptr;
    detail::stage(
        detail::state_of(e), {detail::flow::upload, KiB, detail::completion::finished}, detail::bind(gpus.stream(i)),
        [](detail::host_side& work) { work.assign([](std::size_t, std::size_t, std::byte*) {}); },
        [&](const detail::packed_slot& slot) { window = slot.data; });
    CHECK(policy_of(window) == (i == 0 ? MPOL_PREFERRED : MPOL_DEFAULT));
  }
}

TEST_CASE("a group touches no GPU but its own", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=mesh8"})) return;
  const group gpus{device{3}, device{4}, device{5}};
  std::vector<int> values(3 * MiB / 2, 7);
  sharded_buffer<int> a(values.size(), gpus), b(3 * values.size(), gpus);
  engine e{frugal};
  scatter(values, a, gpus, e);
  all_gather(a, b, gpus, e);
  pipeline(gpus, inputs(values), outputs(), [](chunk, std::span<const int>) {}, e);
  for (int gpu = 0; gpu < 8; ++gpu) CHECK(sim::has_context(gpu) == (gpu >= 3 && gpu <= 5));
}

#endif

}  // namespace ferry::test
