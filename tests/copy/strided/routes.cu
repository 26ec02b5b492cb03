#include "support/gate.hpp"
#include "support/process.hpp"
#include "trials.hpp"

namespace ferry::test {
namespace {

using face_case = copy_case<double, 2>;

/// The driver has no call for it.
shape<2> reversed(shape<2> rows) {
  rows.first += (rows.extents[0] - 1) * rows.strides[0];
  rows.strides[0] *= -1;
  return rows;
}

TEST_CASE("a strided copy waits for both its streams, and both wait for it") {
  need_gpus();
  engine via{small_engine()};
  for (const auto& [src, dst] : each_route()) {
    for (const std::ptrdiff_t columns : {1, 600}) {
      CAPTURE(src, dst, columns);
      face_case job{src, rows_of(9, columns, columns + 2), dst, rows_of(9, columns, columns + 1)};
      const stream producer{device{src.gpu}};
      const stream consumer{device{dst.gpu}};
      pinned_buffer<std::uint8_t> seen(job.dst_block.size());
      ferry::copy(job.src(), job.dst(), via);  // the first launch of a kernel would wait for the gate

      gate late{columns == 1 ? producer : consumer};
      job.src_block.set_in_order(1, producer);
      job.dst_block.set_in_order(2, consumer);
      ferry::copy_async(job.src(), job.dst(), producer, consumer, via);
      job.src_block.set_in_order(3, producer);
      job.dst_block.read_in_order(seen, consumer);
      let_others_run();
      late.open();
      consumer.sync();
      producer.sync();
      std::ranges::fill(job.content, 1);
      std::ranges::fill(job.before, 2);
      CHECK(first_difference(seen, job.expected()) == nowhere);
    }
  }
}

TEST_CASE("a captured strided copy replays with new data, or is refused with nothing queued") {
  need_gpus();
  engine via{small_engine()};
  const group on{device{0}};
  for (const auto& [src, dst] : each_route()) {
    for (const std::ptrdiff_t columns : {1, 600}) {
      CAPTURE(src, dst, columns);
      face_case job{src, rows_of(9, columns, columns + 2), dst, rows_of(9, columns, columns + 1)};
      CHECK(group_graph{on, [&] { ferry::copy(job.src(), job.dst(), on.stream(0), via); }}.refused);
      const stream outside{device{0}};
      CHECK(group_graph{on, [&] { ferry::copy_async(job.src(), job.dst(), outside, on.stream(0), via); }}.refused);
      const group_graph graph{on, [&] { ferry::copy_async(job.src(), job.dst(), on.stream(0), via); }};
      const route_kind way = route_of(job.src(), job.dst(), via).kind;
      const bool over_links = way == route_kind::peer || way == route_kind::through_peer;
      CHECK(graph.refused != (over_links || (way == route_kind::direct && src.gpu + dst.gpu == 0)));
      CHECK(job.untouched());
      job.src_block.write(job.content = pattern(job.content.size(), 9));
      graph.replay();
      CHECK((graph.refused ? job.untouched() : job.first_wrong() == nowhere));
    }
  }
}

TEST_CASE("many narrow rows are written to pinned memory by the workers") {
  need_gpus();
  const stream on{device{0}};
  const shape<2> face = rows_of(detail::rows_for_workers, 1, 2);
  for (const auto& [src, dst] :
       {std::pair{storage::plain, storage::pinned}, std::pair{storage::pool, storage::registered}}) {
    engine via{{.threads = 4, .staging_bytes = 256 * KiB}};
    const copy_case<std::uint8_t, 2> job{{src}, reversed(face), {dst}, face};
    ferry::copy_async(job.src(), job.dst(), on, via);
    on.sync();
    CHECK(job.first_wrong() == nowhere);
    CHECK(via.staging_bytes(device{0}) != 0);
  }
}

TEST_CASE("the workers and the GPU share a long pinned column, in the order of the stream", "[alone]") {
  need_gpus();
  const stream on{device{0}};
  engine via{{.threads = 4, .staging_bytes = MiB}};
  constexpr std::ptrdiff_t rows = detail::rows_to_share + 1;
  copy_case<std::uint8_t, 2> job{{storage::pinned}, rows_of(rows, 1, 64), {storage::plain}, rows_of(rows, 1, 1)};
  pinned_buffer<std::uint8_t> seen(job.dst_block.size());
  ferry::copy(job.src(), job.dst(), on, via);
  CHECK(job.first_wrong() == nowhere);
  CHECK(via.staging_bytes(device{0}) != 0);

  gate late{on};
  job.src_block.set_in_order(1, on);
  ferry::copy_async(job.src(), job.dst(), on, via);
  job.dst_block.read_in_order(seen, on);
  let_others_run();
  late.open();
  on.sync();
  std::ranges::fill(job.content, 1);
  CHECK(first_difference(seen, job.expected()) == nowhere);
}

#ifdef FERRY_SIMULATED

TEST_CASE("the calls of a strided copy do not grow with its rows, and allocate nothing") {
  engine via{small_engine()};
  const stream on{device{0}};
  for (const auto& [src, dst] : each_route()) {
    CAPTURE(src, dst);
    const face_case job{src, rows_of(2000, 1, 3), dst, rows_of(2000, 1, 2)};
    const auto copy = [&] {
      ferry::copy_async(job.src(), job.dst(), on, via);
      on.sync();
    };
    copy();
    const sim::allocations before = sim::live_allocations();
    sim::reset_counters();
    copy();
    CHECK(sim::read_counters().total_calls() < 200);
    CHECK(sim::read_counters().calls("cudaMallocFromPoolAsync") == 0);
    CHECK(sim::live_allocations() == before);
  }
}

TEST_CASE("whichever call of a strided copy fails, the next copy works", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie2"})) return;
  engine via{small_engine()};
  const stream on{device{0}};
  for (const auto& [src, dst] : each_route()) {
    CAPTURE(src, dst);
    face_case job{src, rows_of(3, 1, 3), dst, rows_of(3, 1, 2)};
    const auto copy = [&] { ferry::copy_async(job.src(), job.dst(), on, via); };
    copy();
    with_each_call_failing(copy, [&] {
      on.sync();
      job.dst_block.write(job.before);
      copy();
      on.sync();
      REQUIRE(job.first_wrong() == nowhere);
    });
  }
}

TEST_CASE("with nothing to pin, blocking strided copies work and queued ones say why not", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie2"})) return;
  engine via{{.threads = 4}};
  const stream on{device{0}};
  const shape<2> face = rows_of(detail::rows_for_workers, 1, 2);
  for (const auto& [src, dst] : each_route()) {
    CAPTURE(src, dst);
    const copy_case<std::uint8_t, 2> job{src, reversed(face), dst, face};
    sim::cap_pinned_memory(0);
    if (route_of(job.src(), job.dst(), via).kind == route_kind::direct) {
      ferry::copy_async(job.src(), job.dst(), on, via);
      on.sync();
    } else {
      CHECK_THROWS_AS(ferry::copy_async(job.src(), job.dst(), on, via), out_of_memory);
      ferry::copy(job.src(), job.dst(), on, via);
    }
    CHECK(job.first_wrong() == nowhere);
    sim::cap_pinned_memory(SIZE_MAX);
  }
}

TEST_CASE("with nothing to pin and a full GPU, pageable rows still reach a packed array", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=single"})) return;
  engine via{{.threads = 4}};
  const std::ptrdiff_t rows = detail::rows_for_workers;
  const copy_case<std::uint8_t, 2> job{{storage::pageable}, rows_of(rows, 1, 2), {storage::plain}, rows_of(rows, 1, 1)};
  sim::cap_pinned_memory(0);
  sim::cap_device_memory(0, 0);
  ferry::copy(job.src(), job.dst(), via);
  CHECK(job.first_wrong() == nowhere);
}

TEST_CASE("a strided copy over a link is captured if either of its streams is on one of the two GPUs", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=nvlink8"})) return;
  const group on{device{2}, device{1}};
  const face_case job{{storage::plain, 0}, rows_of(9, 1, 3), {storage::plain, 1}, rows_of(9, 1, 2)};
  REQUIRE(route_of(job.src(), job.dst()).kind == route_kind::peer);
  const group_graph graph{on, [&] { ferry::copy_async(job.src(), job.dst(), on.stream(0), on.stream(1)); }};
  REQUIRE_FALSE(graph.refused);
  graph.replay();
  CHECK(job.first_wrong() == nowhere);
}

TEST_CASE("a kernel finds registered memory at its device address, and no other GPU gets a context", "[alone]") {
  if (ran_alone()) return;
  sim::use_node({.gpus = {{}, {}}, .registered_memory_has_alias = true});
  engine via{small_engine()};
  const stream on{device{1}};
  for (const storage host : {storage::registered, storage::pageable}) {
    for (const auto& [src, dst] : {std::pair{host, storage::plain}, {storage::plain, host}}) {
      const face_case job{{src, 1}, rows_of(9000, 1, 3), {dst, 1}, reversed(rows_of(9000, 1, 2))};
      ferry::copy_async(job.src(), job.dst(), on, via);
      on.sync();
      CHECK(job.first_wrong() == nowhere);
    }
  }
  CHECK_FALSE(sim::has_context(0));
}

#endif

TEST_CASE("rows that are only partly registered are staged") {
  need_gpus();
  const face_case job{{storage::pageable}, rows_of(64, 600, 700), {storage::plain}, rows_of(64, 600, 601)};
  const std::span first_rows = job.src_block.subspan(0, 64 * KiB);
  const pin_guard pinned{first_rows};
  CHECK(route_of(job.src(), job.dst()).kind == route_kind::staged);
  engine via{small_engine()};
  ferry::copy(job.src(), job.dst(), stream{device{0}}, via);
  CHECK(job.first_wrong() == nowhere);
}

}  // namespace
}  // namespace ferry::test
