#include <ferry/engine/detail/executing/flat_leg.hpp>
#include <ferry/engine/detail/staging/through_host.hpp>
#include <ferry/ferry.cuh>

#include <atomic>
#include <deque>
#include <functional>

#include "support/core.hpp"

namespace ferry::test {
namespace {

__global__ void never_launched_before(int* out) { *out = 5; }

/// An upload and a download of its own data, on its own stream.
struct round_trip {
  explicit round_trip(std::uint64_t seed, std::size_t size = staged_size)
      : sent{pattern(size, seed)}, received(size), on_gpu(size, s.device()) {}

  void queue(engine& via) {
    ferry::copy_async(sent, on_gpu, s, via);
    ferry::copy_async(on_gpu, received, s, via);
  }
  [[nodiscard]] bool is_exact() const {
    s.sync();
    return first_difference(received, sent) == nowhere;
  }

  stream s{device{0}};
  bytes sent;
  bytes received;
  device_buffer<std::uint8_t> on_gpu;
};

}  // namespace

TEST_CASE("stalled streams hold up no other while the staging memory lasts") {
  need_gpus();
  need_independent_streams();
  engine e{{.threads = 1, .staging_bytes = 8 * MiB}};
  std::deque<round_trip> trips;
  // On an H100, four stalled streams with copies queued hold up a fifth, even in plain CUDA.
  for (std::uint64_t i = 0; i < (simulated ? 5 : 3); ++i) trips.emplace_back(i);
  std::deque<gate> gates;
  for (round_trip& trip : trips) {
    if (&trip != &trips.back()) gates.emplace_back(trip.s);
    trip.queue(e);
  }
  CHECK(trips.back().is_exact());
  CHECK_FALSE(trips.front().s.ready());
  gates.clear();
  for (const round_trip& trip : trips) CHECK(trip.is_exact());
}

TEST_CASE("with the staging memory used up, transfers queue behind one another and stay exact") {
  need_gpus();
  engine e{{.threads = 2, .staging_bytes = engine_options::min_staging_bytes}};
  std::deque<round_trip> trips;
  for (std::uint64_t i = 0; i < 6; ++i) trips.emplace_back(i, 400 * KiB + i);
  std::deque<gate> gates;
  for (round_trip& trip : trips) {
    if (gates.size() < 3) gates.emplace_back(trip.s);
    trip.queue(e);
  }
  let_others_run();
  gates.clear();
  for (const round_trip& trip : trips) CHECK(trip.is_exact());
  CHECK(e.staging_bytes(device{0}) <= engine_options::min_staging_bytes);
}

TEST_CASE("workers that are slow to fill or drain hold the stream back") {
  need_gpus();
  engine e{cramped};
  round_trip trip{1, 600 * KiB};
  const detail::bound_stream on = detail::bind(trip.s);
  auto* const gpu = reinterpret_cast<std::byte*>(trip.on_gpu.data());
  const auto request = [&](detail::flow direction) {
    return detail::staged_request{direction, trip.sent.size(), detail::completion::queued};
  };
  const auto dawdle = [] { std::this_thread::sleep_for(std::chrono::milliseconds{2}); };
  const auto fill = [&](std::size_t at, std::size_t size, std::byte* slot) {
    dawdle(), std::memcpy(slot, &trip.sent[at], size);
  };
  const auto drain = [&](std::size_t at, std::size_t size, std::byte* slot) {
    dawdle(), std::memcpy(&trip.received[at], slot, size);
  };
  const detail::flat_leg on_gpu{{gpu, gpu, trip.sent.size()}, {}};
  for (const detail::flow way : {detail::flow::upload, detail::flow::download}) {
    const auto assign = [&](detail::host_side& work) {
      way == detail::flow::upload ? work.assign(fill) : work.assign(drain);
    };
    detail::stage(detail::state_of(e), request(way), on, assign,
                  [&](const detail::packed_slot& slot) { on_gpu.move_packed(slot); });
  }
  CHECK(trip.is_exact());
}

TEST_CASE("an upload through the cache is exact, whichever CPU the host has", "[alone]") {
  need_gpus();
  engine e{{.threads = 2}};
  round_trip trip{1, detail::largest_upload_window + 9 * MiB + 4099};
  const detail::bound_stream on = detail::bind(trip.s);
  {
    detail::staged_submission through{
        detail::state_of(e).staging, detail::flow::upload, trip.sent.size(), on, {.cache_pays = true}};
    REQUIRE(through.plan().in_ring == detail::cached_share::all);
    const detail::flat_leg upload{{reinterpret_cast<const std::byte*>(trip.sent.data()),
                                   reinterpret_cast<std::byte*>(trip.on_gpu.data()), trip.sent.size()},
                                  {}};
    through.arrive();
    through.assign_workers([&](detail::host_side& work) { upload.assign_to_cpu({detail::flow::upload}, work); });
    through.wake_workers();
    detail::queue_chunks(through, on, [&](const detail::packed_slot& slot) { upload.move_packed(slot); });
    through.close();
  }
  ferry::copy(trip.on_gpu, trip.received, trip.s, e);
  CHECK(trip.is_exact());
}

TEST_CASE("staging stays within its budget, and can be queried and released") {
  need_gpus();
  engine e{{.threads = 2, .staging_bytes = 3 * MiB + 1}};
  const device gpu{0};
  CHECK(e.staging_bytes(gpu) == 0);
  for (const std::size_t size : {MiB + 1, 5 * KiB, 4 * MiB + 1}) {
    round_trip trip{size, size};
    trip.queue(e);
    CHECK(e.staging_bytes(gpu) > 2 * MiB);
    CHECK(e.staging_bytes(gpu) <= 3 * MiB + 1);
    e.release_staging();
    CHECK(e.staging_bytes(gpu) == 0);
    CHECK(first_difference(trip.received, trip.sent) == nowhere);
  }
}

TEST_CASE("releasing the staging memory holds up no other transfer while it waits") {
  need_gpus();
  need_independent_streams();
  engine e{cramped};
  round_trip stalled{1};
  round_trip other{2};
  gate late{stalled.s};
  stalled.queue(e);
  const std::jthread releaser{[&] { e.release_staging(); }};
  let_others_run();
  other.queue(e);
  CHECK(other.is_exact());
  late.open();
  CHECK(stalled.is_exact());
}

TEST_CASE("an engine that is destroyed finishes its transfers first") {
  need_gpus();
  round_trip trip{1};
  gate late{trip.s};
  std::jthread opener;
  {
    engine e{cramped};
    trip.queue(e);
    opener = std::jthread{[&] { let_others_run(), late.open(); }};
  }
  CHECK(first_difference(trip.received, trip.sent) == nowhere);
}

TEST_CASE("calls that wait for the whole GPU finish during a staged copy") {
  need_gpus();
  engine e{cramped};
  round_trip trip{1, 3 * MiB};
  const stream other{device{0}};
  std::optional<device_buffer<int>> on_gpu{std::in_place, 1, device{0}};
  std::optional<pinned_buffer<int>> pinned{std::in_place, 1};
  std::optional<pinned_buffer<int>> registered{std::in_place, MiB};
  const std::function<void()> calls[] = {[&] { ferry::launch(never_launched_before, 1, 1, other, on_gpu->data()); },
                                         [&] { on_gpu.reset(); }, [&] { pinned.reset(); }, [&] { registered.reset(); },
                                         [] { const stream created{device{0}}; }};
  for (const auto& call : calls) {
    std::ranges::fill(trip.received, 0);
    trip.queue(e);
    call();
    CHECK(trip.is_exact());
  }
}

TEST_CASE("more transfers than a stream can queue are exact", "[alone]") {
  need_gpus();
  engine e{{.threads = 2, .staging_bytes = engine_options::min_staging_bytes}};
  round_trip trip{1, 24 * MiB};
  trip.queue(e);
  CHECK(trip.is_exact());
}

TEST_CASE("threads share an engine, and even a stream") {
  need_gpus();
  engine e{cramped};
  const stream shared{device{0}};
  std::deque<round_trip> trips;
  for (std::uint64_t i = 0; i < 6; ++i) trips.emplace_back(i);
  {
    std::vector<std::jthread> threads;
    threads.reserve(trips.size());
    for (std::size_t i = 0; i < trips.size(); ++i) {
      threads.emplace_back([&, i] {
        round_trip& trip = trips[i];
        if (i % 3 == 0) return trip.queue(e);
        const stream_ref on = i % 3 == 1 ? shared : trip.s;
        ferry::copy(trip.sent, trip.on_gpu, on, e);
        ferry::copy(trip.on_gpu, trip.received, on, e);
      });
    }
  }
  for (const round_trip& trip : trips) CHECK(trip.is_exact());
}

#ifdef FERRY_SIMULATED
TEST_CASE("staging shrinks to what can be pinned", "[alone]") {
  if (ran_alone()) return;
  sim::node wsl = sim::named_node("single");
  wsl.registered_memory_has_alias = true;
  sim::use_node(wsl);
  sim::cap_pinned_memory(MiB);
  engine e{{.threads = 2, .staging_bytes = 16 * MiB}};
  round_trip trip{1, 3 * MiB};
  trip.queue(e);
  CHECK(trip.is_exact());
  CHECK(e.staging_bytes(device{0}) > 0);
  CHECK(cudaGetLastError() == cudaSuccess);

  sim::cap_pinned_memory(SIZE_MAX);
  const pinned_buffer<char> for_kernels(4 * MiB);
  CHECK(detail::device_address(for_kernels.data(), detail::any_context()) ==
        static_cast<const void*>(for_kernels.data()));
}

TEST_CASE("with nothing pinned, blocking copies work and async ones throw", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie2"})) return;
  constexpr std::size_t size = 5 * MiB + 3;
  const place places[] = {
      {storage::pageable}, {storage::plain, 0}, {storage::plain, 1}, {storage::pageable}, {storage::pageable}};
  engine e{cramped};
  const stream s{device{0}};
  sim::cap_pinned_memory(0);
  for (std::size_t i = 0; i + 1 < std::size(places); ++i) {
    CAPTURE(i);
    memory src{places[i], pattern(size, i)};
    memory dst{places[i + 1], size};
    ferry::copy(src, dst, s, e);
    CHECK(first_difference(dst.read(), pattern(size, i)) == nowhere);
    check_throws_saying<std::bad_alloc>([&] { ferry::copy_async(src, dst, s, e); }, {"pinned host memory"});
    CHECK(cudaGetLastError() == cudaSuccess);
  }

  memory src{{storage::pageable}, size};
  memory dst{{storage::plain}, size};
  check_cuda(cudaLaunchHostFunc(
                 cudaStreamLegacy, [](void*) { let_others_run(), let_others_run(); }, nullptr),
             "cudaLaunchHostFunc");
  src.set_in_order(7, cudaStreamLegacy);
  ferry::copy(src, dst, cudaStreamPerThread, e);
  CHECK(first_difference(dst.read(), bytes(size, 7)) == nowhere);

  sim::cap_pinned_memory(SIZE_MAX);
  round_trip trip{1};
  trip.queue(e);
  CHECK(trip.is_exact());
}

TEST_CASE("with nothing pinned, each part has left the buffer before the next enters it", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=single"})) return;
  const bytes sent = pattern(5 * MiB, 1);
  engine e{cramped};
  const stream s{device{0}};
  sim::cap_pinned_memory(0);
  // The driver's own pageable copies would hide a missing wait: they block, although they need not.
  const auto late_copy = [](void* dst, const void* src, std::size_t size, const detail::bound_stream& on) {
    using job = std::function<void()>;
    const auto run = [](void* pointer) { let_others_run(), (*std::unique_ptr<job>{static_cast<job*>(pointer)})(); };
    check_cuda(cudaLaunchHostFunc(on.stream, run, new job{[=] { std::memcpy(dst, src, size); }}), "cudaLaunchHostFunc");
  };
  bytes received(sent.size());
  const auto down = [&](const detail::packed_slot& slot) {
    late_copy(slot.data, &sent[slot.offset], slot.bytes, slot.on);
  };
  const auto up = [&](const detail::packed_slot& slot) {
    late_copy(&received[slot.offset], slot.data, slot.bytes, slot.on);
  };
  const auto drain = [&](std::size_t at, std::size_t size, std::byte* slot) { std::memcpy(&received[at], slot, size); };
  constexpr auto blocking = detail::completion::finished;

  detail::stage(
      detail::state_of(e), {detail::flow::download, sent.size(), blocking}, detail::bind(s),
      [&](detail::host_side& work) { work.assign(drain); }, down);
  CHECK(first_difference(received, sent) == nowhere);

  std::ranges::fill(received, 0);
  const auto down_after_up = [&](const detail::packed_slot& slot) {
    CHECK(std::memcmp(received.data(), sent.data(), slot.offset) == 0);
    down(slot);
  };
  const auto up_after_down = [&](const detail::packed_slot& slot) {
    CHECK(std::memcmp(slot.data, &sent[slot.offset], slot.bytes) == 0);
    up(slot);
  };
  struct relayed final : detail::leg {
    relayed(std::size_t size, detail::gpu_side download, detail::gpu_side upload)
        : leg{{}, size}, sides{upload, download} {}
    detail::trace_label label() const override { return {"test", bytes}; }

    void move_on_gpu(const detail::bound_stream&) const override { std::abort(); }
    void move_packed(const detail::packed_slot& slot) const override {
      sides[slot.direction == detail::flow::upload ? 0 : 1](slot);
    }
    std::array<detail::gpu_side, 2> sides;
  };
  detail::relay_through_host(detail::state_of(e), relayed{sent.size(), down_after_up, up_after_down}, detail::bind(s),
                             blocking);
  CHECK(first_difference(received, sent) == nowhere);
}

namespace {

/// Three round trips on stalled streams fill the staging memory, so the fourth must queue behind one of them.
struct full_staging {
  full_staging() {
    for (std::uint64_t i = 0; i < 4; ++i) trips.emplace_back(i, 400 * KiB);
    for (std::size_t i = 0; i < 3; ++i) gates.emplace_back(trips[i].s), trips[i].queue(e);
  }

  engine e{{.threads = 1, .staging_bytes = engine_options::min_staging_bytes, .peer = peer_policy::staged}};
  std::deque<round_trip> trips;
  memory src{{storage::plain}, pattern(400 * KiB, 9)};
  memory dst{{storage::plain}, src.size()};
  std::deque<gate> gates;
};

}  // namespace

TEST_CASE_METHOD(full_staging, "a copy through the host downloads nothing into a window that another stream has") {
  ferry::copy_async(src, dst, trips[3].s, e);
  let_others_run();
  gates.clear();
  trips[3].s.sync();
  CHECK(first_difference(dst.read(), src.read()) == nowhere);
  for (std::size_t i = 0; i < 3; ++i) CHECK(trips[i].is_exact());
}

TEST_CASE_METHOD(full_staging, "a transfer that fails in another stream's lane leaves that stream's transfer alone") {
  sim::fail_call("cuStreamBatchMemOp", 1, cudaErrorUnknown);
  CHECK_THROWS_AS(trips[3].queue(e), cuda_error);
  let_others_run();
  for (std::size_t i = 0; i < 3; ++i) std::ranges::reverse(trips[i].sent);
  gates.clear();
  trips[3].queue(e);
  for (const round_trip& trip : trips) CHECK(trip.is_exact());
}

TEST_CASE_METHOD(full_staging, "a transfer that can queue nothing at all waits for the one ahead of it in its lane") {
  for (const std::uint64_t nth : {1, 2}) sim::fail_call("cuStreamBatchMemOp", nth, cudaErrorUnknown);
  std::atomic<bool> opening = false;
  std::jthread opener{[&] {
    for (int i = 0; i < 4; ++i) let_others_run();
    opening = true;
    gates.clear();
  }};
  CHECK_THROWS_AS(trips[3].queue(e), cuda_error);
  CHECK(opening);
  opener.join();
  trips[3].queue(e);
  for (const round_trip& trip : trips) CHECK(trip.is_exact());
}

TEST_CASE("a transfer that can queue nothing more waits for its chunks before it gives up its window") {
  engine e{cramped};
  round_trip trip{1};
  gate late{trip.s};
  const std::jthread opener = open_soon(late);
  for (const std::uint64_t nth : {2, 3}) sim::fail_call("cuStreamBatchMemOp", nth, cudaErrorUnknown);
  CHECK_THROWS_AS(ferry::copy_async(trip.on_gpu, trip.received, trip.s, e), cuda_error);
  CHECK(trip.s.ready());
  trip.queue(e);
  CHECK(trip.is_exact());
}

TEST_CASE("steady state allocates nothing and never waits for a whole GPU") {
  for (const route_case& c : route_cases()) {
    CAPTURE(c);
    engine e{c.options};
    memory src{c.from, staged_size};
    memory dst{c.to, staged_size};
    const stream a{device{c.from.gpu}};
    const stream b{device{c.to.gpu}};
    for (int round = 0; round < 2; ++round) {
      sim::reset_counters();
      ferry::copy_async(src, dst, a, b, e);
      b.sync();
      ferry::copy(src, dst, a, e);
    }
    const sim::counters counted = sim::read_counters();
    for (const char* call : {"cudaMalloc", "cudaHostAlloc", "cudaHostRegister", "cudaEventCreateWithFlags",
                             "cudaStreamCreateWithFlags", "cudaDeviceSynchronize", "cudaFree", "cudaSetDevice"}) {
      CAPTURE(call);
      CHECK(counted.calls(call) == 0);
    }
  }
}
#endif

TEST_CASE("an upload that its caller paces is queued in whole chunks, once they are filled") {
  need_gpus();
  engine e{{.threads = 2, .staging_bytes = 8 * MiB}};
  for (const std::size_t size : {300 * KiB, MiB + 1, 3 * MiB - 7}) {
    CAPTURE(size);
    round_trip trip{size, size};
    const detail::bound_stream on = detail::bind(trip.s);
    const auto* const sent = reinterpret_cast<const std::byte*>(trip.sent.data());
    const detail::flat_leg upload{{sent, reinterpret_cast<std::byte*>(trip.on_gpu.data()), size}, {}};
    {
      detail::staged_submission through{
          detail::state_of(e).staging, detail::flow::upload, size, on, {.caller_waits = true}};
      through.arrive();
      through.assign_workers([&](detail::host_side& work) { upload.assign_to_cpu({detail::flow::upload}, work); });
      through.wake_workers();
      bool all_filled = true;
      detail::queue_filled_chunks(through, on, [&](const detail::packed_slot& slot) {
        all_filled &= std::memcmp(slot.data, sent + slot.offset, slot.bytes) == 0;
        all_filled &= slot.bytes >= detail::least_paced_chunk || slot.offset + slot.bytes == size;
        upload.move_packed(slot);
      });
      through.close();
      CHECK(all_filled);
    }
    ferry::copy(trip.on_gpu, trip.received, trip.s, e);
    CHECK(trip.is_exact());
  }
}

TEST_CASE("blocking uploads back to back each deliver their own bytes") {
  need_gpus();
  constexpr std::size_t part = MiB + 13;
  round_trip trip{1, (simulated ? 8 : 200) * part};
  for (std::size_t at = 0; at < trip.sent.size(); at += part)
    ferry::copy(std::span{trip.sent}.subspan(at, part), trip.on_gpu.subspan(at, part), trip.s);
  ferry::copy(trip.on_gpu, trip.received, trip.s);
  CHECK(trip.is_exact());
}

TEST_CASE("a download into new pages makes none resident but its own") {
  need_gpus();
  constexpr std::size_t size = 5 * MiB + 123, room = 12 * MiB;
  const std::size_t page = detail::page_bytes();
  engine e{{.threads = 2}};
  const bytes sent = pattern(size, 1);
  const memory on_gpu{{storage::plain}, sent};
  for (const std::size_t offset : {std::size_t{16}, MiB + 4097, 2 * MiB}) {
    CAPTURE(offset);
    void* const mapped = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mapped != MAP_FAILED);
    const detail::mapped_pages pages{static_cast<std::byte*>(mapped), {room}};
    madvise(mapped, room, MADV_NOHUGEPAGE);  // or a kernel that always gives huge pages would, around it too
    const std::span dst{static_cast<std::uint8_t*>(mapped) + offset, size};
    ferry::copy(on_gpu, dst, e);
    std::vector<unsigned char> states(room / page);
    REQUIRE(mincore(mapped, room, states.data()) == 0);
    const auto resident = std::ranges::count_if(states, [](unsigned char state) { return (state & 1) != 0; });
    CHECK(std::cmp_equal(resident, detail::divide_up(offset + size, page) - offset / page));
    CHECK(std::ranges::equal(dst, sent));
  }
}

}  // namespace ferry::test
