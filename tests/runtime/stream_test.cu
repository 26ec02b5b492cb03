#include <ferry/ferry.cuh>

#include "support/core.hpp"

namespace ferry::test {
namespace {

__global__ void write_indices(int* out, int offset) { out[threadIdx.x] = static_cast<int>(threadIdx.x) + offset; }

struct local_type {
  int value;
};

__global__ void write_value(int* out, local_type given) { *out = given.value; }

struct stream_with_value {
  [[nodiscard]] cudaStream_t value() const { return handle; }
  cudaStream_t handle;
};

}  // namespace

TEST_CASE("a stream_ref is made from any kind of stream") {
  need_gpus();
  const stream s{device{last_gpu()}};
  CHECK(stream_ref{s}.get() == s.get());
  CHECK(stream_ref{s.get()}.device() == s.device());
  CHECK(stream_ref{stream_with_value{s.get()}} == stream_ref{s});
  CHECK(stream_ref{nullptr}.get() == cudaStreamLegacy);
  CHECK(stream_ref{stream_with_value{nullptr}}.get() == cudaStreamLegacy);
  CHECK(stream_ref{cudaStreamPerThread}.device() == current_device());
  unsigned int flags = 0;
  REQUIRE(cudaStreamGetFlags(s.get(), &flags) == cudaSuccess);
  CHECK(flags == cudaStreamNonBlocking);
}

TEST_CASE("a stream that has been moved from is refused, not taken for the default stream") {
  need_gpus();
  stream first{device{0}};
  const stream second = std::move(first);
  check_throws_saying<std::invalid_argument>([&] { first.sync(); }, {"moved from"});  // NOLINT(bugprone-use-after-move)
}

TEST_CASE("a stream waits for a stream or an event of any GPU") {
  need_gpus();
  for (const bool by_event : {false, true}) {
    const stream producer{device{last_gpu()}};
    const stream consumer{device{0}};
    memory data{{storage::pinned}, bytes(64, 0)};
    pinned_buffer<std::uint8_t> seen(64);
    event written{producer.device()};

    gate late{producer};
    data.set_in_order(7, producer);
    written.record(producer);
    if (by_event) {
      consumer.wait(written);
    } else {
      consumer.wait(producer);
    }
    data.read_in_order(seen, consumer);
    let_others_run();
    CHECK_FALSE(written.ready());
    CHECK_FALSE(consumer.ready());
    late.open();
    consumer.sync();
    CHECK(written.ready());
    CHECK(seen[63] == 7);
  }
}

TEST_CASE("events time the work between them") {
  need_gpus();
  const stream s{device{0}};
  event start{s.device(), {.timing = true}};
  event stop{s.device(), {.timing = true}};
  start.record(s);
  start.sync();
  let_others_run();
  stop.record(s);
  CHECK(elapsed(start, stop).count() > 0);
}

TEST_CASE("an event is not recorded on another GPU's stream") {
  need_gpus(2);
  event mark{device{0}};
  check_throws_saying<std::invalid_argument>([&] { mark.record(stream{device{1}}); }, {"GPU 0", "GPU 1"});
}

TEST_CASE("launch uses the stream's GPU, whichever is current, and is checked") {
  need_gpus();
  const stream s{device{last_gpu()}};
  device_buffer<int> out(4, s.device());
  std::vector<int> seen(4);
  ferry::launch(write_indices, 1, 4, s, out.data(), short{10});
  ferry::launch(write_indices, 0, 4, s, out.data(), 99);
  ferry::launch(write_value, 1, 1, s, out.data(), local_type{7});
  ferry::launch(write_indices, {2, 0}, dim3{4, 1}, s, out.data(), 99);
  ferry::launch(write_indices, 0.0, uint3{4, 1, 1}, s, out.data(), 99);
  const auto refuses = [&](const auto& launch) { check_throws_saying<std::invalid_argument>(launch, {"4294967296"}); };
  refuses([&] { ferry::launch(write_indices, std::size_t{1} << 32, 4, s, out.data(), 99); });
  refuses([&] { ferry::launch(write_indices, 1, {1, std::size_t{1} << 32}, s, out.data(), 99); });
  CHECK_THROWS_AS(ferry::launch(write_indices, -(std::int64_t{1} << 32), 4, s, out.data(), 99), std::invalid_argument);
  ferry::copy(out, seen, s);
  CHECK(seen == std::vector{7, 11, 12, 13});
  CHECK(current_device() == device{0});

  check_throws_saying<cuda_error>([&] { ferry::launch(write_indices, 1, 4096, s, out.data(), 0); },
                                  {"cudaLaunchKernel", "GPU"});
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("keep_alive holds an owner until the stream has passed") {
  need_gpus();
  const stream s{device{0}};
  memory dst{{storage::plain}, staged_size};
  auto source = std::make_shared<bytes>(pattern(staged_size, 3));
  const std::weak_ptr<bytes> watch = source;

  gate late{s};
  ferry::copy_async(*source, dst, s);
  ferry::keep_alive(std::move(source), s);
  let_others_run();
  CHECK_FALSE(watch.expired());
  late.open();
  s.sync();
  CHECK(eventually([&] { return watch.expired(); }));
  CHECK(first_difference(dst.read(), pattern(staged_size, 3)) == nowhere);
}

TEST_CASE("keep_alive frees a pooled buffer only after another stream has read it") {
  need_gpus();
  const stream maker{device{0}};
  const stream reader{device{0}};
  const memory seen{{storage::plain}, KiB};
  device_buffer<std::uint8_t> made(KiB, maker);
  ferry::copy(pattern(KiB, 1), made, maker);
  gate late{reader};
  ferry::copy_async(made, seen, reader);
  ferry::keep_alive(std::move(made), reader);
  const std::jthread opener = open_soon(late);
  maker.sync();
  CHECK(seen.read() == pattern(KiB, 1));
}

TEST_CASE("owners are destroyed one at a time, and a slow one holds up no callback") {
  need_gpus();
  const stream s{device{0}};
  static std::atomic<int> begun, allowed;
  begun = allowed = 0;
  const auto destroy = [](void*) {
    for (const int turn = ++begun; allowed < turn;) std::this_thread::yield();
  };
  for (int i = 0; i < 2; ++i) ferry::keep_alive(std::shared_ptr<void>{nullptr, destroy}, s);
  REQUIRE(eventually([] { return begun == 1; }));
  std::promise<void> called;
  std::future<void> has_run = called.get_future();
  on_completion(s, [called = std::move(called)]() mutable { called.set_value(); });
  CHECK(has_run.wait_for(std::chrono::seconds{20}) == std::future_status::ready);
  let_others_run();
  CHECK(begun == 1);
  allowed = 2;
  CHECK(eventually([] { return begun == 2; }));
}

TEST_CASE("keep_alive takes owners whose destructors call CUDA") {
  need_gpus();
  const stream s{device{0}};
  auto token = std::make_shared<int>();
  const std::weak_ptr<int> watch = token;
  ferry::keep_alive(std::tuple{std::move(token), pinned_buffer<int>(10), device_buffer<int>(10, s.device())}, s);
  CHECK(eventually([&] { return watch.expired(); }));
}

#ifdef FERRY_SIMULATED

TEST_CASE("elapsed waits for a start that is reached after the stop") {
  const stream slow{device{0}};
  const stream fast{device{0}};
  event start{device{0}, {.timing = true}};
  event stop{device{0}, {.timing = true}};
  stop.record(fast);
  gate late{slow};
  start.record(slow);
  const std::jthread opener = open_soon(late);
  CHECK_NOTHROW(elapsed(start, stop));
  CHECK(start.ready());
}

TEST_CASE("keep_alive frees plain memory without the GPU, which the program may be resetting by then") {
  const stream s{device{0}};
  auto token = std::make_shared<int>();
  const std::weak_ptr<int> watch = token;
  gate late{s};
  ferry::keep_alive(std::vector<int>(10), s);
  ferry::keep_alive(std::string(100, 'x'), s);
  ferry::keep_alive(std::make_unique<int[]>(10), s);
  ferry::keep_alive(std::move(token), s);
  sim::reset_counters();
  late.open();
  REQUIRE(eventually([&] { return watch.expired(); }));
  CHECK(sim::read_counters().calls("cuCtxGetId") == 1);
}

TEST_CASE("a keep_alive that fails waits for the stream before it lets the owner go") {
  const stream s{device{0}};
  auto token = std::make_shared<int>();
  const std::weak_ptr<int> watch = token;
  gate late{s};
  const std::jthread opener = open_soon(late);
  sim::fail_call("cudaLaunchHostFunc", 1, cudaErrorUnknown);
  CHECK_THROWS_AS(ferry::keep_alive(std::move(token), s), cuda_error);
  CHECK(s.ready());
  CHECK(eventually([&] { return watch.expired(); }));
}

#endif

}  // namespace ferry::test
