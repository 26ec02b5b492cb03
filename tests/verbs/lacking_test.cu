// Every verb on machines that lack something that most have.

#include <ferry/engine/detail/engine_state.hpp>

#include <pthread.h>

#include "support/capture.hpp"
#include "verbs.cuh"

namespace ferry::test {
namespace {

/// No thread can start while it lives, because none can have its stack.
class thread_shortage {
 public:
  thread_shortage() {
    // CUDA starts the thread for host functions when it first needs it.
    for (const device gpu : devices()) {
      const stream s{gpu};
      check_cuda(cudaLaunchHostFunc(s.get(), [](void*) {}, nullptr), "cudaLaunchHostFunc");
      s.sync();
    }
    pthread_getattr_default_np(&usual_);
    pthread_attr_t huge;
    pthread_attr_init(&huge);
    pthread_attr_setstacksize(&huge, std::size_t{1} << 60);
    pthread_setattr_default_np(&huge);
    pthread_attr_destroy(&huge);
  }
  ~thread_shortage() {
    pthread_setattr_default_np(&usual_);
    pthread_attr_destroy(&usual_);
  }

 private:
  pthread_attr_t usual_;
};

/// Stalls a stream without value operations. The same thread runs every host function of a GPU, so only for a moment.
struct host_gate {
  explicit host_gate(stream_ref s) {
    const auto wait = [](void* self) {
      auto& [opened, in_time] = *static_cast<host_gate*>(self);
      in_time = eventually([&flag = opened] { return flag.load(); });
    };
    check_cuda(cudaLaunchHostFunc(s.get(), wait, this), "cudaLaunchHostFunc");
  }
  std::atomic<bool> opened{false};
  std::atomic<bool> in_time{false};
};

/// Each verb works, and an async one neither blocks behind a stalled stream nor reads its source before its turn.
void check_every_verb_in_order(fixture& r) {
  check_every_verb(r);
  for (const any_verb& verb : every_verb()) {
    if (verb.blocks() || !r.src.where().on_host()) continue;
    CAPTURE(verb.name);
    host_gate stalled{r.s()};
    r.gpus.stream(1).wait(r.s());
    verb.call(r);
    r.src.write(pattern(r.size, 0));
    r.all.expect_written(r.src, pattern(r.size, 0));
    stalled.opened = true;
    r.gpus.sync();
    verb.expect(r);
    CHECK(stalled.in_time);
    CHECK(r.all.as_expected());
  }
}

/// More streams than there are windows, each going round its ring, so that they have to share lanes.
void check_crowd_of_streams(engine& via) {
  constexpr std::size_t size = 700 * KiB;
  std::deque<stream> streams;
  modelled_memory all;
  std::vector<piece> moved;
  for (int i = 0; i < 12; ++i) {
    streams.emplace_back(device{0});
    moved.push_back({all.add({storage::pageable}, size).data(), all.add({storage::plain}, size).data(), size});
    moved.push_back({moved.back().dst, all.add({storage::pageable}, size).data(), size});
  }
  for (std::size_t i = 0; i < moved.size(); ++i) {
    ferry::copy_async(std::span{static_cast<const std::byte*>(moved[i].src), size},
                      std::span{static_cast<std::byte*>(moved[i].dst), size}, streams[i / 2], via);
  }
  for (const stream& each : streams) each.sync();
  all.expect(moved);
  CHECK(all.as_expected());
}

void check_machine(const std::function<void(engine&)>& prepare = [](engine&) {}) {
  for (const route_case& route : route_cases()) {
    CAPTURE(route);
    fixture r{route};
    prepare(r.via);
    check_every_verb_in_order(r);
  }
  engine via{cramped};
  prepare(via);
  check_crowd_of_streams(via);
  CHECK(via.staging_bytes(device{0}) > cramped.staging_bytes / 2);
  CHECK(cudaGetLastError() == cudaSuccess);
}

}  // namespace

TEST_CASE("every verb works when no thread can start, and workers come once they can", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie2"})) return;
  need_gpus();
  const stream s{device{0}};
  const bytes sent = pattern(staged_size, 1);
  const memory dst{{storage::plain}, staged_size};
  engine via{cramped};
  {
    const thread_shortage shortage;
    REQUIRE_THROWS_AS(std::thread{[] {}}.join(), std::system_error);
    check_machine();
    ferry::copy(sent, dst, s, via);
    CHECK(pinned_buffer<std::byte>(64 * MiB).size() == 64 * MiB);
    auto owner = std::make_shared<int>();
    const std::weak_ptr<int> watched = owner;
    ferry::keep_alive(std::move(owner), s);
    CHECK(watched.expired());
  }
  const std::ptrdiff_t before = thread_count();
  CHECK(eventually([&] { return ferry::copy(sent, dst, s, via), thread_count() == before + cramped.threads; }));
}

TEST_CASE("host functions can pace every verb in place of value operations", "[alone]") {
  need_gpus();
  check_machine(
      [](engine& via) { detail::state_of(via).staging.of(detail::context_of(device{0})).do_without_stream_values(); });
}

#ifdef FERRY_SIMULATED
TEST_CASE("with no thread to destroy its owner, keep_alive waits for the stream", "[alone]") {
  if (ran_alone()) return;
  const stream s{device{0}};
  gate late{s};
  const std::jthread opener = open_soon(late);
  const thread_shortage shortage;
  ferry::keep_alive(bytes(1), s);
  CHECK(s.ready());
}

TEST_CASE("every verb works on a machine with no registration, pools, NUMA nodes or value operations", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=bare2"})) return;
  check_machine();
  CHECK(!numa_node_of(device{0}));
  CHECK(location_of(pinned_buffer<int>(4 * MiB, device{0})).kind == memory_kind::pinned);
  trim_pool(device{0});

  bytes host(KiB);
  const stream s{device{0}};
  check_throws_saying<cuda_error>([&] { const pin_guard guard{host}; }, {"GPU 0 cannot pin memory in place"});
  check_throws_saying<cuda_error>([&] { const managed_buffer<int> made(1); }, {"GPU 0 cannot allocate managed memory"});
  graph_capture capture{s};
  check_throws_saying<cuda_error>([&] { const device_buffer<int> made(1, s); }, {"no memory pools"});
  capture.end();
}

TEST_CASE("every verb works on a driver that refuses value operations without saying so beforehand", "[alone]") {
  if (ran_alone()) return;
  sim::use_node({.gpus = {{}}, .has_stream_values = false});
  check_machine();
  sim::reset_counters();
  engine via{cramped};
  check_crowd_of_streams(via);
  CHECK(sim::read_counters().calls("cuStreamBatchMemOp") == 1);
}

TEST_CASE("no verb counts on the driver having read pageable memory when its call returns", "[alone]") {
  if (ran_alone()) return;
  sim::use_node({.gpus = {{}}, .reads_pageable_memory = true});
  check_machine();
  // Each batch has a table, in memory that the next one uses again.
  constexpr std::size_t count = 2 * detail::most_carried;
  constexpr std::size_t batches = 20;
  std::deque<stream> streams;
  modelled_memory all;
  const memory& src = all.add({storage::plain}, batches * count * 2);
  const memory& dst = all.add({storage::plain}, src.size());
  for (std::size_t batch = 0; batch < batches; ++batch) streams.emplace_back(device{0});
  for (std::size_t batch = 0; batch < batches; ++batch) {
    std::vector<piece> pieces;
    for (std::size_t at = batch * count * 2; pieces.size() < count; at += 2)
      pieces.push_back({src.data() + at, dst.data() + at, 1});
    ferry::copy_batch_async(pieces, streams[batch]);
    all.expect(pieces);
  }
  for (const stream& each : streams) each.sync();
  CHECK(all.as_expected());

  engine via{cramped};
  const bytes small(KiB);
  ferry::copy_async(small, dst.subspan(0, KiB), streams[0], via);
  streams[0].sync();
  CHECK(via.staging_bytes(device{0}) != 0);
}

TEST_CASE("staging grows back after a shortage, without waiting for the GPU", "[alone]") {
  if (ran_alone()) return;
  constexpr std::size_t budget = 8 * MiB;
  const stream s{device{0}};
  const memory dst{{storage::plain}, 3 * budget};
  for (const std::size_t cap : {budget / 64, budget / 2}) {
    engine via{{.threads = 2, .staging_bytes = budget}};
    std::uint64_t round = 0;
    const auto upload = [&] {
      const bytes sent = pattern(dst.size(), ++round);
      ferry::copy(sent, dst, s, via);
      CHECK(first_difference(dst.read(), sent) == nowhere);
      return via.staging_bytes(s.device());
    };
    sim::cap_pinned_memory(cap);
    CHECK(upload() <= cap);
    sim::cap_pinned_memory(SIZE_MAX);
    sim::reset_counters();
    CHECK(eventually([&] { return upload() > budget - 128 * KiB; }));
    CHECK(upload() <= budget);
    CHECK(sim::read_counters().calls("cudaHostUnregister") == 0);
    check_crowd_of_streams(via);
  }
}
#endif

TEST_CASE("work on the host alone needs no GPU or driver", "[alone]") {
  if (ran_alone({"CUDA_VISIBLE_DEVICES="})) return;
#ifdef FERRY_SIMULATED
  sim::use_node({.gpus = {{}}, .has_driver = false});
#endif
  REQUIRE(devices().empty());
  const stream_ref none{nullptr};
  const bytes sent = pattern(4 * MiB, 1);
  bytes seen(sent.size());
  using line = cuda::std::mdspan<std::uint8_t, cuda::std::dextents<std::size_t, 2>, cuda::std::layout_left>;
  const line by_columns{const_cast<std::uint8_t*>(sent.data()), 2, sent.size() / 2};
  bytes turned(sent.size());
  const cuda::std::mdspan by_rows{turned.data(), 2, sent.size() / 2};
  const std::array halves{piece{sent.data(), seen.data(), MiB}, piece{&sent[2 * MiB], &seen[2 * MiB], 2 * MiB},
                          piece{&sent[MiB], &seen[MiB], MiB}};
  const std::array layers{block_layer{sent, seen}};
  const std::array both{1, 0};
  const std::function<void()> copies[] = {
      [&] { ferry::copy(sent, seen); },
      [&] { ferry::copy(sent, seen, none); },
      [&] { ferry::copy_async(sent, seen, none); },
      [&] { ferry::copy_async(sent, seen, none, none); },
      [&] { ferry::copy_batch(halves); },
      [&] { ferry::copy_batch_async(halves, none); },
      [&] { ferry::copy_blocks(layers, both, both, {.block_bytes = 2 * MiB}, none); },
      [&] {
        ferry::copy(by_columns, by_rows), ferry::copy_async(by_rows, line{seen.data(), by_columns.extents()}, none);
      }};
  for (const auto& copy : copies) {
    ferry::fill(seen, 7);
    CHECK(seen == bytes(seen.size(), 7));
    copy();
    none.sync();
    CHECK(first_difference(seen, sent) == nowhere);
  }
  ferry::fill_async(seen, 9, none);
  CHECK(seen == bytes(seen.size(), 9));
  CHECK(location_of(sent).kind == memory_kind::pageable);
  CHECK(route_of(sent, seen).kind == route_kind::host);
  ferry::keep_alive(std::move(seen), none);
  CHECK_THROWS_AS(device_buffer<int>(1, none), cuda_error);
  CHECK_THROWS_AS(pinned_buffer<int>(1), cuda_error);
}

}  // namespace ferry::test
