// A KV cache that is used layer by layer: events, lists in device memory, and pools that are pinned in granules.

#include <ferry/copy/convert.cuh>

#include <csignal>

#include "routed_batch.cuh"
#include "support/capture.hpp"
#include "support/waits.hpp"

namespace ferry::test {
namespace {

/// Layers that lie one after another at both ends, with an event for each.
struct layered_cache {
  layered_cache(const route_case& route, std::size_t layer_count, std::size_t capacity, std::size_t block_bytes,
                const foreign_memory& own_src = {})
      : layer_bytes{capacity * block_bytes},
        s{device{route.to.on_host() ? route.from.gpu : route.to.gpu}},
        src{own_src.range.empty() ? all.add(route.from, layer_count * layer_bytes) : all.add(route.from, own_src)},
        dst{all.add(route.to, layer_count * layer_bytes)},
        via{route.options},
        options{.block_bytes = block_bytes} {
    for (std::size_t i = 0; i < layer_count; ++i) {
      layers.emplace_back(src.subspan(i * layer_bytes, layer_bytes), dst.subspan(i * layer_bytes, layer_bytes));
      handles.push_back(events.emplace_back(s.device()).get());
    }
    for (std::size_t i = 0; i < capacity; i += 2) from.push_back(i), to.push_back(capacity - 1 - i);
  }

  void expect() { all.expect(layers, from, to, options); }

  template <class Index, class Given = std::size_t>
  [[nodiscard]] device_buffer<Index> on_gpu(const std::vector<Given>& list, device gpu) const {
    device_buffer<Index> copy(list.size(), gpu);
    ferry::convert(list, copy);
    return copy;
  }

  std::size_t layer_bytes;
  stream s;
  modelled_memory all;
  memory& src;
  memory& dst;
  engine via;
  block_options options;
  std::vector<block_layer> layers;
  std::vector<event> events;
  std::vector<cudaEvent_t> handles;
  std::vector<std::size_t> from;
  std::vector<std::size_t> to;
};

bool needs_workers(const route_case& route) {
  return route.from.kind == storage::pageable || route.to.kind == storage::pageable;
}

}  // namespace

TEST_CASE("each layer has arrived when its event has") {
  need_gpus();
  for (const route_case& route : route_cases()) {
    CAPTURE(route);
    layered_cache c{route, 6, 96, 2 * KiB};
    std::vector<pinned_buffer<std::uint8_t>> seen;
    while (seen.size() < c.layers.size()) seen.emplace_back(c.dst.size());
    const stream reader{c.s.device()};
    ferry::copy_blocks(c.layers, c.from, c.to, c.options, c.s, c.via);  // a kernel cannot be loaded behind a gate
    c.all.refill();
    c.options.layer_done = c.events;
    gate late{c.s};
    ferry::copy_blocks_async(c.layers, c.from, c.to, c.options, c.s, c.via);
    for (std::size_t i = 0; i < c.layers.size(); ++i) {
      CHECK(!c.events[i].ready());
      reader.wait(c.events[i]);
      ferry::copy_async(c.dst.subspan(i * c.layer_bytes, c.layer_bytes), seen[i].subspan(0, c.layer_bytes), reader);
    }
    late.open();
    reader.sync();
    c.s.sync();
    c.expect();
    for (std::size_t i = 0; i < c.layers.size(); ++i) {
      CHECK(first_difference(seen[i].subspan(0, c.layer_bytes),
                             std::span{c.all.model_of(c.dst)}.subspan(i * c.layer_bytes, c.layer_bytes)) == nowhere);
    }
  }
}

#ifdef FERRY_SIMULATED
TEST_CASE("an early layer's event is recorded before the last layer is queued") {
  for (const route_case& route : route_cases()) {
    if (route.from.gpu != route.to.gpu || (route.from.on_host() && route.to.on_host())) continue;
    CAPTURE(route);
    layered_cache c{route, 8, 256, KiB};
    c.options.layer_done = c.handles;
    ferry::copy_blocks(c.layers, c.from, c.to, c.options, c.s, c.via);
    const auto queue = [&] { ferry::copy_blocks_async(c.layers, c.from, c.to, c.options, c.s, c.via); };
    sim::reset_counters();
    queue();
    const std::uint64_t launches = sim::read_counters().calls("cudaLaunchKernelExC");
    c.s.sync();
    // With the last launch failing, the events that have been recorded by then wait behind the gate.
    const gate late{c.s};
    sim::fail_call("cudaLaunchKernelExC", launches, cudaErrorUnknown);
    CHECK_THROWS_AS(queue(), cuda_error);
    CHECK((!c.events[1].ready() && c.events.back().ready()));
  }
}
#endif

TEST_CASE("events are checked, and are recorded even with no block to move") {
  need_gpus();
  layered_cache c{{{storage::pinned}, {storage::plain}}, 3, 4, 8};
  c.options.layer_done = std::span{c.handles}.first(2);
  check_throws_saying<std::invalid_argument>([&] { ferry::copy_blocks(c.layers, c.from, c.to, c.options, c.s); },
                                             {"2 events for 3 layers"});
  c.options.layer_done = c.handles;
  check_throws_saying<std::invalid_argument>([&] { ferry::copy_blocks(c.layers, c.from, c.to, c.options); },
                                             {"needs a stream"});
  if (last_gpu() > 0) {
    const stream other{device{1}};
    check_throws_saying<std::invalid_argument>([&] { ferry::copy_blocks(c.layers, c.from, c.to, c.options, other); },
                                               {"does not belong to GPU 1"});
  }
  gate late{c.s};
  ferry::copy_blocks_async(c.layers, std::vector<int>{}, std::vector<int>{}, c.options, c.s);
  CHECK(!c.events.back().ready());
  late.open();
  CHECK(c.all.as_expected());
}

TEST_CASE("lists in device memory work on every route that needs no workers") {
  need_gpus();
  std::vector<route_case> routes = route_cases();
  if (last_gpu() > 1) routes.push_back({{storage::plain, 0}, {storage::plain, last_gpu()}});
  // More layers, and then more indices, than one launch carries.
  for (const auto& [layers, capacity] : {std::pair{99, 4}, std::pair{2, 1100}}) {
    for (const route_case& route : routes) {
      CAPTURE(route, layers);
      layered_cache c{route, std::size_t(layers), std::size_t(capacity), 200};
      const device holder{route.from.on_host() ? route.to.gpu : route.from.gpu};
      const auto from = c.on_gpu<short>(c.from, holder);
      const auto to = c.on_gpu<std::uint64_t>(c.to, holder);
      if (needs_workers(route)) {
        check_throws_saying<std::invalid_argument>(
            [&] { ferry::copy_blocks(c.layers, from, to, c.options, c.s, c.via); },
            {"layer 0", "pageable", "CPU threads"});
        CHECK(c.all.as_expected());
        continue;
      }
      c.options.layer_done = layers == 2 ? std::span{c.handles} : std::span<cudaEvent_t>{};
      const std::function<void()> calls[] = {[&] { ferry::copy_blocks(c.layers, from, to, c.options, c.s, c.via); },
                                             [&] { ferry::copy_blocks(c.layers, c.from, to, c.options, c.s, c.via); },
                                             [&] { ferry::copy_blocks(c.layers, from, c.to, c.options, c.s, c.via); }};
      for (const std::function<void()>& call : calls) {
        c.all.refill();
        call();
        c.expect();
        CHECK(c.all.as_expected());
      }
    }
  }
}

TEST_CASE("with no stream, lists are read after the default stream of their GPU, even if it holds neither end") {
  need_simulation();
  need_gpus(2);
  need_independent_streams();
  layered_cache c{{{storage::pinned}, {storage::managed}}, 2, 4, 8};
  device_buffer<int> from = c.on_gpu<int>({3, 3}, device{1});
  ferry::copy_blocks(c.layers, from, c.to, c.options);  // testing the link and loading the kernel would wait too
  c.from = {3, 3};
  c.expect();
  std::optional<device_guard> guard{std::in_place, device{1}};
  gate late{nullptr};
  ferry::fill_async(from, 1, nullptr);
  guard.reset();
  const std::jthread opener = open_soon(late);
  ferry::copy_blocks(c.layers, from, c.to, c.options);
  c.from = {1, 1};
  c.expect();
  CHECK(c.all.as_expected());
}

TEST_CASE("a graph replays with new indices, and skips and counts those that are out of range") {
  need_gpus();
  layered_cache c{{{storage::pinned}, {storage::plain}}, 3, 300, 64};
  const std::span<const block_layer> layers = c.layers;
  const stream& s = c.s;
  device_buffer<signed char> slots(3, device{0});
  device_buffer<int> pages(3, device{0});
  pinned_buffer<std::uint64_t> skipped(1);
  skipped[0] = 0;
  graph_capture capture{s};
  ferry::copy_blocks_async(layers, slots, pages, {.block_bytes = 64, .skipped = skipped.data()}, s);
  capture.end();
  const auto replay = [&](std::array<signed char, 3> from, std::array<int, 3> to) {
    ferry::copy(from, slots);
    ferry::copy(to, pages);
    capture.replay();
    c.expect();
    CHECK(c.all.as_expected());
  };
  c.from = {1, 2, 127}, c.to = {299, 0, 5};
  replay({1, 2, 127}, {299, 0, 5});
  CHECK(skipped[0] == 0);
  c.from = {4}, c.to = {9};
  replay({-1, 4, 5}, {7, 9, 300});
  CHECK(skipped[0] == 2);
  c.from = {}, c.to = {};
  replay({-128, 0, 0}, {-1, INT_MIN, INT_MAX});
  CHECK(skipped[0] == 5);

  std::uint64_t pageable = 0;
  check_throws_saying<std::invalid_argument>(
      [&] { ferry::copy_blocks(layers, slots, pages, {.block_bytes = 64, .skipped = &pageable}); },
      {"skipped is in pageable"});
  check_throws_saying<std::invalid_argument>([&] { ferry::copy_blocks(layers, slots, {1, 300, 2}, c.options); },
                                             {"out of range"});
  check_throws_saying<std::invalid_argument>([&] { ferry::copy_blocks(layers, slots, {1, 2, 1}, c.options); },
                                             {"both positions"});
}

TEST_CASE("with no count of skipped blocks, a negative index pads and any other bad one fails the transfer",
          "[alone]") {
  if (ran_alone()) return;  // since a graph's failure may be told to any stream of its GPU from then on
  need_gpus();
  layered_cache c{{{storage::pinned}, {storage::plain}}, 3, 8, 64};
  const device_buffer<int> padded = c.on_gpu<int, int>({-1, 2, 9}, device{0});
  const device_buffer<int> to = c.on_gpu<int, int>({0, 1, -5}, device{0});
  const device_buffer<unsigned> too_large = c.on_gpu<unsigned>({UINT_MAX, 2, 0}, device{0});
  c.from = {2};
  c.to = {1};
  c.expect();
  ferry::copy_blocks(c.layers, padded, to, c.options, c.s);
  check_throws_saying<std::out_of_range>([&] { ferry::copy_blocks(c.layers, too_large, to, c.options); },
                                         {"position 0"});
  for (std::size_t way = 0; way < ways_to_wait; ++way) {
    ferry::copy_blocks_async(c.layers, too_large, to, c.options, c.s);
    CHECK_NOTHROW(stream{device{0}}.sync());
    CHECK(wait_tells<std::out_of_range>(way, c.s));
    ferry::copy_blocks_async(c.layers, padded, to, c.options, c.s);
    CHECK(!wait_tells<std::out_of_range>(way, c.s));
  }
  graph_capture capture{c.s};
  ferry::copy_blocks_async(c.layers, too_large, to, c.options, c.s);
  capture.end();
  capture.replay();
  CHECK_THROWS_AS(c.s.sync(), std::out_of_range);
  const stream other{device{0}};
  std::optional<gate> pending;
  if (streams_are_independent()) {
    pending.emplace(other);
    on_completion(other, [](cudaError_t) {});
  }
  for (int launch = 0; launch < 3; ++launch) {
    CHECK_NOTHROW(c.s.sync());
    capture.replay();
    std::promise<void> promised;
    std::future<void> called = promised.get_future();
    on_completion(c.s, [done = std::move(promised)]() mutable { done.set_value(); });
    CHECK_NOTHROW(called.get());
    CHECK_THROWS_AS(c.s.sync(), std::out_of_range);
  }
  pending.reset();
  CHECK(c.all.as_expected());
}

TEST_CASE("a bad index that nobody has been told of when its stream goes ends the process", "[alone]") {
  need_gpus();
  if (!is_rerun()) {
    const process_result child = rerun();
    INFO(child.output);
    CHECK(child.exit_code == 128 + SIGABRT);
    CHECK(child.output.find("out of range, at position 0") != std::string::npos);
    return;
  }
  std::signal(SIGABRT, SIG_DFL);
  layered_cache c{{{storage::pinned}, {storage::plain}}, 1, 8, 64};
  const device_buffer<int> too_large = c.on_gpu<int>({8}, device{0});
  const stream s{device{0}};
  ferry::copy_blocks_async(c.layers, too_large, {0}, c.options, s);
  CHECK(cudaStreamSynchronize(s.get()) == cudaSuccess);
}

TEST_CASE("streams may share a count of skipped blocks") {
  need_gpus();
  layered_cache c{{{storage::pinned}, {storage::plain}}, 1, 8, 64};
  const device_buffer<int> padding = c.on_gpu<int, int>({-1, -1}, device{0});
  const group streams{std::vector(4, device{0})};
  device_buffer<std::uint64_t> count(1, device{0});
  ferry::fill(count, 0);
  constexpr std::size_t calls = simulated ? 8 : 2000;
  for (std::size_t i = 0; i < calls; ++i)
    ferry::copy_blocks_async(c.layers, padding, padding, {.block_bytes = 64, .skipped = count.data()},
                             streams.stream(i % 4));
  streams.sync();
  std::array<std::uint64_t, 1> seen{};
  ferry::copy(count, seen);
  CHECK(seen[0] == 2 * calls);
}

TEST_CASE("a list in managed memory is read in stream order, whoever moves the blocks") {
  need_gpus();
  need_simulation();
  for (const storage host : {storage::pinned, storage::pageable}) {
    layered_cache c{{{host}, {storage::plain}}, 2, 8, 64};
    managed_buffer<int> from(2, device{0});
    std::ranges::fill(from, 3);
    ferry::copy_blocks(c.layers, from, {0, 1}, c.options, c.s);
    c.all.refill();
    gate late{c.s};
    ferry::fill_async(from, 5, c.s);
    const std::jthread opener = open_soon(late);
    ferry::copy_blocks_async(c.layers, from, {0, 1}, c.options, c.s);
    c.s.sync();
    c.from = {5, 5};
    c.to = {0, 1};
    c.expect();
    CHECK(c.all.as_expected());
  }
}

TEST_CASE("a pool in granules moves directly behind a busy stream, with no workers and no ring, and is captured",
          "[alone]") {
  if (ran_alone()) return;
  need_gpus();
  constexpr std::size_t granule = 256 * KiB;
  const detail::mapped_pages pages = detail::map_pages(4 * granule);
  const std::span pool{reinterpret_cast<std::uint8_t*>(pages.get()), 4 * granule};
  std::vector<pin_guard> pins;
  for (std::size_t at = 0; at < pool.size(); at += granule) pins.emplace_back(pool.subspan(at, granule));
  // Blocks and layers straddle the granules.
  layered_cache c{{{storage::pageable}, {storage::plain}, {}}, 3, 1001, 336, pool.first(3 * 1001 * 336)};
  CHECK(location_of(pool).kind == memory_kind::pinned);
  CHECK(route_of(c.src, c.dst).kind == route_kind::direct);
  ferry::copy_blocks(c.layers, c.from, c.to, c.options, c.s, c.via);
  c.all.refill();
  {
    const gate late{c.s};
    for (int call = 0; call < 3; ++call) ferry::copy_blocks_async(c.layers, c.from, c.to, c.options, c.s, c.via);
  }
  c.s.sync();
  c.expect();
  CHECK(c.all.as_expected());
  CHECK(c.via.stats().transfers(route_kind::staged) == 0);
  CHECK(c.via.staging_bytes(device{0}) < 2 * MiB);
  CHECK(!detail::state_of(c.via).staging.team().has_workers());

  graph_capture capture{c.s};
  ferry::copy_blocks_async(c.layers, c.from, c.to, c.options, c.s, c.via);
  capture.end();
  c.all.refill();
  capture.replay();
  c.expect();
  CHECK(c.all.as_expected());

  const bytes content = pattern(c.dst.size(), 9);
  ferry::copy_async(content, c.dst, c.s, c.via);
  c.s.sync();
  CHECK(c.dst.read() == content);
  CHECK(c.via.staging_bytes(device{0}) > 127 * MiB);
}

#ifdef FERRY_SIMULATED
TEST_CASE(
    "with no workers, each pending list has a window of its own, so it needs no host function and waits for no other") {
  need_independent_streams();
  layered_cache c{{{storage::pinned}, {storage::plain}, {}}, 1, 20'000, 4};
  const memory others{{storage::plain}, 6 * c.layer_bytes};
  const group stalled{std::vector(6, device{0})};
  ferry::copy_blocks(c.layers, c.from, c.to, c.options, c.s, c.via);
  sim::reset_counters();
  std::deque<gate> gates;
  for (std::size_t i = 0; i < stalled.size(); ++i) {
    gates.emplace_back(stalled.stream(i));
    const block_layer layer{c.src, others.subspan(i * c.layer_bytes, c.layer_bytes)};
    for (int call = 0; call < 2; ++call)
      ferry::copy_blocks_async(layer, c.from, c.to, c.options, stalled.stream(i), c.via);
  }
  gate busy{c.s};
  ferry::copy_blocks_async(c.layers, c.from, c.to, c.options, c.s, c.via);
  busy.open();
  CHECK(c.s.sync_for(std::chrono::seconds{4}));
  CHECK(sim::read_counters().calls("cudaLaunchHostFunc") == 0);
}
#endif

TEST_CASE("pieces, layers and indices may be braced lists, and a layer may stand alone") {
  need_gpus();
  const std::array from{1, 2, 3, 4};
  std::array<int, 4> to{};
  const stream s{device{0}};
  ferry::copy_batch({{&from[0], &to[1], sizeof(int)}, {&from[1], &to[0], sizeof(int)}}, s);
  ferry::copy_blocks(block_layer{from, to}, {3}, {2}, {.block_bytes = sizeof(int)});
  ferry::copy_blocks({{from, to}}, {2}, {3}, {.block_bytes = sizeof(int)}, s);
  CHECK(to == std::array{2, 1, 4, 3});
  const piece back[] = {{&from[0], &to[0], sizeof from}};
  ferry::copy_batch({back, 1});
  ferry::copy_batch({});
  CHECK(to == from);
}

TEST_CASE("a plan takes lists in device memory and events, and need not outlive its copies") {
  need_gpus();
  for (const route_case& route : route_cases()) {
    CAPTURE(route);
    layered_cache c{route, 3, 16, KiB};
    const bool is_local = route.from.gpu == route.to.gpu && !needs_workers(route);
    const device_buffer<int> from = c.on_gpu<int>(c.from, c.s.device());
    {
      const block_plan plan{c.layers, c.options, c.via};
      if (is_local) {
        plan.copy_async(from, c.to, c.s, c.events);
      } else {
        plan.copy_async(c.from, c.to, c.s, c.handles);
      }
    }
    for (const event& each : c.events) each.sync();
    c.expect();
    CHECK(c.all.as_expected());
  }
}

#ifdef FERRY_SIMULATED
TEST_CASE("a plan's copy asks the driver no more for many layers than for one") {
  need_gpus();
  const auto queries = [](std::size_t layers) {
    modelled_memory all;
    std::vector<block_layer> list;
    while (list.size() < layers) list.emplace_back(all.add({storage::pinned}, KiB), all.add({storage::plain}, KiB));
    const block_plan plan{list, {.block_bytes = 256}};
    const stream s{device{0}};
    plan.copy({0, 2}, {3, 1}, s);
    sim::reset_counters();
    plan.copy({0, 2}, {3, 1}, s);
    return sim::read_counters().calls("cuPointerGetAttributes");
  };
  CHECK(queries(20) == queries(1));
}
#endif

}  // namespace ferry::test
