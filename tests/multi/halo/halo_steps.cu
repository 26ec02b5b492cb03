#include <ferry/multi/sharded_array.cuh>

#include "copy/strided/trials.hpp"
#include "halo_grid.hpp"
#include "support/gate.hpp"
#include "support/process.hpp"

namespace ferry::test {
namespace {

/// Overwrites a member's block when its stream gets there, and the model at once.
void produce(ring_field& field, const group& gpus, std::size_t member, std::uint8_t value) {
  field.blocks[member].set_in_order(value, gpus.stream(member));
  std::ranges::fill(field.contents[member], value);
}

TEST_CASE("a halo step waits for a late producer and a late reader, and its join holds back their successors") {
  need_gpus();
  const group gpus = group_of(3);
  for (const peer_policy policy : {peer_policy::automatic, peer_policy::staged}) {
    engine via{small_engine(policy)};
    ring_field field{gpus};
    halo_plan plan{gpus, ring_field::grid_for(gpus), {field.views}, via};
    pinned_buffer<std::uint8_t> before(field.blocks[1].size());
    pinned_buffer<std::uint8_t> after(before.size());
    const bytes old_content = field.contents[1];
    field.blocks[0].set_in_order(0, gpus.stream(0));  // a card loads the kernel of a memset, too

    gate late{gpus.stream(1)};
    field.blocks[1].read_in_order(before, gpus.stream(1));
    for (std::size_t member = 0; member < 3; ++member) produce(field, gpus, member, 1 + member);
    plan.start();
    plan.join();
    field.blocks[2].read_in_order(after, gpus.stream(2));
    const bytes expected = field.expected(2);
    for (std::size_t member = 0; member < 3; ++member) produce(field, gpus, member, 9);
    let_others_run();
    late.open();
    gpus.sync();
    CHECK(first_difference(before, old_content) == nowhere);
    CHECK(first_difference(after, expected) == nowhere);
  }
}

TEST_CASE("a member that runs a step ahead does not overwrite a message that is still to be fetched") {
  need_gpus();
  const group gpus = group_of(5);
  engine via{small_engine()};
  ring_field field{gpus};
  halo_plan plan{gpus, ring_field::grid_for(gpus), {field.views}, via};
  pinned_buffer<std::uint8_t> seen(field.blocks[1].size());
  const bytes expected = field.expected(1);

  gate late{gpus.stream(0)};
  plan.start();
  plan.join();
  field.blocks[1].read_in_order(seen, gpus.stream(1));
  produce(field, gpus, 2, 9);
  plan.start();
  plan.join();
  for (int i = 0; i < 4; ++i) let_others_run();
  late.open();
  gpus.sync();
  CHECK(first_difference(seen, expected) == nowhere);
}

TEST_CASE("the interior computes while a step waits for a neighbour") {
  need_gpus();
  need_independent_streams();
  const group gpus = group_of(2);
  ring_field field{gpus};
  engine via{small_engine()};
  halo_plan plan{gpus, ring_field::grid_for(gpus), {field.views}, via};
  gate late{gpus.stream(1)};
  plan.start();
  gpus.stream(0).sync();
  plan.join();
  CHECK_FALSE(gpus.stream(0).ready());
  late.open();
  gpus.sync();
  CHECK(field.first_wrong() == nowhere);
}

TEST_CASE("each step uses the arrays that were bound when it started, also in a graph") {
  need_gpus();
  const group gpus = group_of(2);
  for (const peer_policy policy : {peer_policy::automatic, peer_policy::staged}) {
    engine via{small_engine(policy)};
    ring_field even{gpus, 1};
    ring_field odd{gpus, 2};
    halo_plan plan{gpus, ring_field::grid_for(gpus), {even.views}, via};
    const auto two_steps = [&] {
      for (const ring_field* next : {&odd, &even}) {
        plan.start();
        plan.rebind({next->views});
        plan.join();
      }
    };
    const auto check_both = [&](std::uint64_t next_seed) {
      CHECK(even.first_wrong() == nowhere);
      CHECK(odd.first_wrong() == nowhere);
      even.refill(next_seed);
      odd.refill(next_seed + 1);
    };
    const group_graph graph{gpus, two_steps};
    graph.replay();
    const route_kind way = route_of(even.blocks[0], even.blocks[1], via).kind;
    CHECK(graph.refused == (way == route_kind::through_host));
    if (graph.refused) {
      CHECK(even.blocks[0].read() == even.contents[0]);
    } else {
      check_both(3);
    }
    CHECK(group_graph{group{gpus.stream(1)}, two_steps}.refused);
    two_steps();
    gpus.sync();
    check_both(5);
  }
}

TEST_CASE("a captured halo step on all GPUs replays, also where some relay") {
  need_gpus();
  const group gpus = group_of(devices().size());
  engine via{small_engine()};
  ring_field field{gpus};
  halo_plan plan{gpus, ring_field::grid_for(gpus), {field.views}, via};
  bool staged = false;
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    const auto first_byte = [&](std::size_t member) { return field.blocks[member % gpus.size()].subspan(0, 1); };
    staged =
        staged || (gpus.size() > 1 && route_of(first_byte(i), first_byte(i + 1), via).kind == route_kind::through_host);
  }
  const group_graph graph{gpus, [&] { plan.start(), plan.join(); }};
  REQUIRE(graph.refused == staged);
  for (std::uint64_t seed = 2; seed < 4 && !staged; ++seed) {
    field.refill(seed);
    graph.replay();
    CHECK(field.first_wrong() == nowhere);
  }
}

TEST_CASE("a halo step that was started outside a capture is not joined inside it") {
  need_gpus();
  const group gpus = group_of(1);
  const ring_field field{gpus};
  auto view = field.views[0];
  const halo_field single = view;
  view = field.shapes[0].view<float>(nullptr);  // the field has a copy
  halo_plan plan{gpus, ring_field::grid_for(gpus), {single}};
  plan.start();
  CHECK(group_graph{gpus, [&] { plan.join(); }}.refused);
  plan.join();
  gpus.sync();
  CHECK(field.first_wrong() == nowhere);
}

TEST_CASE("streams in two different captures are refused, and both captures stay intact") {
  need_gpus();
  const stream a{device{0}};
  const stream b{device{0}};
  const group gpus{a, b};
  const ring_field field{gpus};
  halo_plan plan{gpus, ring_field::grid_for(gpus), {field.views}};
  sharded_array<float, 2> parts({10, 10}, 0, gpus);
  for (const stream* each : {&a, &b}) {
    REQUIRE(cudaStreamBeginCapture(each->get(), cudaStreamCaptureModeRelaxed) == cudaSuccess);
  }
  CHECK_THROWS_AS(plan.start(), cuda_error);
  CHECK_THROWS_AS(ferry::scatter_async(field.views[0], parts, gpus), cuda_error);
  CHECK_THROWS_AS(ferry::copy_async(field.views[0], field.views[1], a, b), cuda_error);
  for (const stream* each : {&a, &b}) {
    cudaGraph_t graph = nullptr;
    REQUIRE(cudaStreamEndCapture(each->get(), &graph) == cudaSuccess);
    cudaGraphDestroy(graph);
  }
}

TEST_CASE("a halo plan rejects arrays that do not fit, and steps out of turn") {
  need_gpus();
  const group gpus = group_of(2);
  const ring_field field{gpus};
  const halo_shape<2> grid = ring_field::grid_for(gpus);
  const auto with_second = [&](const shape<2>& array, std::uint8_t* block = nullptr) {
    return std::array{field.views[0], array.view<float>(block != nullptr ? block : field.blocks[1].data())};
  };
  const auto build = [&](const halo_shape<2>& with, std::initializer_list<halo_field> fields) {
    return halo_plan{gpus, with, fields};
  };
  bytes on_host(1024);
  CHECK_REJECTED(build({{2, 2}}, {field.views}), "group of 2");
  CHECK_REJECTED(build({{2, 1}, {6, 0}}, {field.views}), "width 6");
  CHECK_REJECTED(build({{2, 1}, {5, 0}}, {field.views}), "only ghost cells");
  CHECK_REJECTED(build({{2, 1}, {}, {}, halo_reach{7}}, {field.views}), "reach is 7");
  CHECK_REJECTED(build(grid, {}), "at least 1 field");
  CHECK_REJECTED(build(grid, {field.views[0]}), "1 arrays for a group of 2");
  CHECK_REJECTED(build(grid, {field.views, field.views}), "overlap");
  CHECK_REJECTED(build(grid, {with_second(rows_of(10, 9, 11))}), "blocks beside it have 10");
  CHECK_REJECTED(build(grid, {with_second(rows_of(10, 10, 9))}), "two indices");
  CHECK_REJECTED(build(grid, {with_second(field.shapes[1], on_host.data())}), "is in pageable host memory");
  CHECK_REJECTED(build(grid, {with_second(field.shapes[1], field.blocks[1].data() + 1)}), "not aligned");
  CHECK_REJECTED(halo_plan(gpus, halo_shape<1>{{2}}, {field.views}), "rank 2");

  engine via{small_engine()};
  halo_plan plan{gpus, grid, {field.views}, via};
  CHECK_REJECTED(plan.rebind({with_second(rows_of(10, 10, 10))}), "field 0 of member 1");
  CHECK_REJECTED(plan.rebind({field.views, field.views}), "2 fields");
  CHECK_THROWS_AS(plan.join(), std::logic_error);
  plan.start();
  CHECK_THROWS_AS(plan.start(), std::logic_error);
  plan.join();
  gpus.sync();
  CHECK(field.first_wrong() == nowhere);
}

#ifdef FERRY_SIMULATED

TEST_CASE("a halo step allocates nothing and waits for nothing, from the first on") {
  const group gpus = group_of(4);
  ring_field field{gpus};
  engine via{small_engine()};
  halo_plan plan{gpus, ring_field::grid_for(gpus), {field.views}, via};
  sim::allocations before = sim::live_allocations();
  sim::reset_counters();
  plan.start();
  plan.join();
  plan.rebind({field.views});
  for (const char* call : {"cudaStreamSynchronize", "cuStreamSynchronize", "cudaEventSynchronize", "cudaMalloc",
                           "cudaMallocFromPoolAsync"}) {
    CHECK(sim::read_counters().calls(call) == 0);
  }
  // Between GPUs that have no link, the engine may find the side streams that it has busy.
  if (sim::current_node().name == "nvlink8" || devices().size() == 1) CHECK(sim::live_allocations() == before);
  CHECK(sim::live_allocations().device_bytes == before.device_bytes);
  CHECK(sim::live_allocations().pinned_bytes == before.pinned_bytes);
  gpus.sync();
}

TEST_CASE("neither building a halo plan nor a failed step leaves work that the group does not wait for") {
  const group gpus = group_of(1);
  engine via{small_engine(peer_policy::staged)};
  ring_field field{gpus};
  sim::reset_counters();
  halo_plan plan{gpus, ring_field::grid_for(gpus), {field.views}, via};
  CHECK(sim::read_counters().link_bytes(0, sim::host) != 0);
  sim::reset_counters();
  sim::fail_call("cudaLaunchKernelExC", 2, cudaErrorUnknown);
  CHECK_THROWS_AS(plan.start(), cuda_error);
  gpus.sync();
  CHECK(sim::read_counters().link_bytes(sim::host, 0) != 0);
}

TEST_CASE("the tables of a halo plan are on the GPU once it is built") {
  // A captured step runs on the graph's stream, and so would not wait for them.
  const group gpus = group_of(1);
  engine via{small_engine()};
  ring_field field{gpus};
  sim::reset_counters();
  halo_plan plan{gpus, ring_field::grid_for(gpus), {field.views}, via};
  const auto uploaded = sim::read_counters().link_bytes(sim::host, 0);
  step_and_sync(plan, gpus);
  CHECK(uploaded != 0);
  CHECK(sim::read_counters().link_bytes(sim::host, 0) == uploaded);
}

TEST_CASE("whichever call of a halo plan fails, nothing leaks and the next step works", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie4"})) return;
  const group gpus{device{0}, device{1}};
  engine via{small_engine()};
  ring_field field{gpus};
  const auto build = [&] { return halo_plan{gpus, ring_field::grid_for(gpus), {field.views}, via}; };
  halo_plan plan = build();
  const std::size_t buffers = sim::live_allocations().device;
  std::optional<halo_plan> another;
  with_each_call_failing([&] { another = build(); },
                         [&] {
                           another.reset();
                           REQUIRE(sim::live_allocations().device == buffers);
                         });
  bool started = false;
  const auto step = [&] {
    plan.start();
    started = true;
    plan.join();
    started = false;
  };
  with_each_call_failing(step, [&] {
    if (std::exchange(started, false)) plan.join();
    gpus.sync();
    field.refill(2);
    step_and_sync(plan, gpus);
    REQUIRE(field.first_wrong() == nowhere);
  });
}

#endif

}  // namespace
}  // namespace ferry::test
