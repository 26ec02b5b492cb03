#include "verbs.cuh"

// After hardware.hpp, which nvcc needs before the first assertion.
#include "support/capture.hpp"

namespace ferry::test {
namespace {

/// The guide's table: an async verb replays if none of its copies is staged or relayed.
bool should_replay(const any_verb& verb, fixture& r) {
  if (verb.blocks()) return false;
  if (!verb.moves) return !r.src.where().on_host();
  std::vector<piece> moves = verb.moves(r);
  moves.resize(std::min<std::size_t>(moves.size(), 4));  // the rest take the same routes
  return std::ranges::all_of(moves, [&](const piece& each) {
    const std::span from{static_cast<const std::byte*>(each.src), 1};
    const route_kind kind = route_of(from, std::span{static_cast<std::byte*>(each.dst), 1}, r.via).kind;
    return kind == route_kind::direct || kind == route_kind::peer;
  });
}

void check_cold_capture(const any_verb& verb, const route_case& route) {
  fixture r{route};
  graph_capture capture{r.s()};
  r.gpus.stream(1).wait(r.s());
  bool captured = true;
  try {
    verb.call(r);
  } catch (const cuda_error& error) {
    captured = false;
    CHECK(error.status() == cudaErrorStreamCaptureUnsupported);
  }
  r.s().wait(r.gpus.stream(1));
  capture.end();
  CHECK(captured == should_replay(verb, r));
  CHECK(captured == (capture.nodes() != 0));
  r.gpus.sync();
  CHECK(r.all.as_expected());
  if (!captured) {
    CHECK(verb.works(r));
    return;
  }
  for (int round = 0; round < 2; ++round) {
    r.all.refill();
    capture.replay();
    verb.expect(r);
    CHECK(r.all.as_expected());
  }
}

__global__ void number_threads(int* values) { values[threadIdx.x] += static_cast<int>(threadIdx.x); }

}  // namespace

TEST_CASE("every verb that is captured cold replays with new data, or throws with nothing queued", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie4"})) return;
  need_gpus();
  for (const route_case& route : routes_and_files()) {
    for (const any_verb& verb : every_verb()) {
      CAPTURE(route, verb.name);
      if (verb.how != form::no_stream) check_cold_capture(verb, route);
    }
  }
}

TEST_CASE("no verb spoils another thread's capture", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie4"})) return;
  need_gpus();
  const stream captured{device{0}};
  device_buffer<std::uint8_t> marker(1, captured.device());
  for (const route_case& route : routes_and_files()) {
    CAPTURE(route);
    fixture r{route};
    graph_capture capture{captured};
    ferry::fill_async(marker, 9, captured);
    std::async(std::launch::async, [&] {
      for (const any_verb& verb : every_verb()) {
        verb.call(r);
        r.gpus.sync();
        verb.expect(r);
      }
    }).get();
    capture.end();
    CHECK(capture.nodes() == 1);
    CHECK(r.all.as_expected());
  }
}

TEST_CASE("a graph holds a buffer that lives on its stream, and a launch") {
  need_gpus();
  constexpr unsigned int size = 4;
  const stream s{device{0}};
  pinned_buffer<int> host(size);
  std::ranges::fill(host, 10);
  graph_capture capture{s};
  {
    device_buffer<int> scratch(size, s);
    ferry::copy_async(host, scratch, s);
    ferry::launch(number_threads, 1, size, s, scratch.data());
    ferry::copy_async(scratch, host, s);
  }
  capture.end();
  capture.replay();
  capture.replay();
  CHECK(std::ranges::equal(host, std::array{10, 12, 14, 16}));
}

TEST_CASE("fills, batches and strided copies take a buffer that was allocated under the capture") {
  need_gpus();
  using matrix = cuda::std::mdspan<int, cuda::std::dextents<std::size_t, 2>>;
  using columns = cuda::std::mdspan<int, cuda::std::dextents<std::size_t, 2>, cuda::std::layout_stride>;
  const stream s{device{0}};
  pinned_buffer<int> host(6);
  std::ranges::copy(std::array{1, 2, 3, 4, 5, 6}, host.data());
  std::span<int> gone;
  graph_capture capture{s};
  {
    device_buffer<int> a(4, s);
    device_buffer<int> b(6, s);
    gone = {b.data(), b.size()};
    CHECK(location_of(b.subspan(5, 1)) == location{memory_kind::device, s.device()});
    CHECK_THROWS_AS(location_of(std::span{b.data(), 7}), std::invalid_argument);
    ferry::fill_async(b, 0, s);
    ferry::copy_batch_async(std::array{piece{&host[0], a.data() + 2, 8}, piece{&host[4], a.data(), 8}}, s);
    const columns two_of_three{b.data(), {columns::extents_type{2, 2}, cuda::std::array<std::size_t, 2>{3, 1}}};
    ferry::copy_async(matrix{a.data(), 2, 2}, two_of_three, s);
    ferry::copy_async(b, host, s);
  }
  capture.end();
  CHECK(location_of(gone).kind == memory_kind::pageable);
  capture.replay();
  CHECK(std::ranges::equal(host, std::array{5, 6, 0, 1, 2, 0}));
}

TEST_CASE("a buffer that was allocated under the capture is not opened to another GPU") {
  need_gpus(2);
  const stream s{device{0}};
  device_buffer<int> far(4, device{1});
  graph_capture capture{s};
  {
    const device_buffer<int> near(4, s);
    check_throws_saying<cuda_error>([&] { ferry::copy_async(near, far, s); }, {"cannot be captured"});
  }
  capture.end();
}

}  // namespace ferry::test
