// Priorities, dynamic shared memory, timeouts and callbacks.

#include <ferry/ferry.cuh>

#include "support/core.hpp"

// After hardware.hpp, which nvcc needs before the first assertion.
#include "support/capture.hpp"

namespace ferry::test {
namespace {

using namespace std::chrono_literals;

__global__ void mirror_through_shared(int* values, std::size_t last) {
  extern __shared__ int held[];
  held[last - threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = held[last - (blockDim.x - 1 - threadIdx.x)];
}

}  // namespace

TEST_CASE("a stream has the priority that it is given, within the GPU's range") {
  need_gpus();
  const auto priority_with = [](int wanted) {
    int priority = 1;
    check_cuda(cudaStreamGetPriority(stream{device{0}, {.priority = wanted}}.get(), &priority),
               "cudaStreamGetPriority");
    return priority;
  };
  const device_guard guard{device{0}};
  int highest = 0;
  check_cuda(cudaDeviceGetStreamPriorityRange(nullptr, &highest), "cudaDeviceGetStreamPriorityRange");
  CHECK(std::array{priority_with(0), priority_with(-1), priority_with(detail::highest_priority)} ==
        std::array{0, -1, highest});
}

TEST_CASE("a launch gets its dynamic shared memory, beyond the default limit too") {
  need_gpus();
  const stream s{device{last_gpu()}};
  pinned_buffer<int> values(2, s.device());
  for (const std::size_t shared_bytes : {KiB, 60 * KiB, 8 * KiB}) {
    values[0] = 1, values[1] = 2;
    ferry::launch(mirror_through_shared, 1, 2, {.shared_bytes = shared_bytes}, s, values.data(),
                  shared_bytes / sizeof(int) - 1);
    s.sync();
    CHECK((values[0] == 2 && values[1] == 1));
  }
  check_throws_saying<cuda_error>(
      [&] { ferry::launch(mirror_through_shared, 1, 2, {.shared_bytes = MiB}, s, values.data(), 1); },
      {"shared_bytes"});
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("a wait with a timeout says whether the work has finished") {
  need_gpus();
  const stream s{device{0}};
  event sleeper{device{0}, {.sleeps = true}};
  CHECK((s.sync_for(0s) && sleeper.sync_for(0s)));
  gate late{s};
  sleeper.record(s);
  CHECK((!s.sync_for(2ms) && !sleeper.sync_for(2ms) && !stream_ref{s}.sync_for(-1s)));
  const std::jthread opener = open_soon(late);
  CHECK(s.sync_for(std::chrono::hours::max()));
  sleeper.sync();
}

TEST_CASE("a callback runs after its stream's work, may call CUDA, and holds up nobody") {
  need_gpus();
  const stream s{device{last_gpu()}};
  std::atomic<int> begun{0};
  std::atomic<int> ended{0};
  std::atomic<bool> released{false};
  std::promise<device> current;
  gate late{s};
  for (int i = 0; i < 2; ++i) {
    on_completion(s, [&] {
      ++begun;
      eventually([&] { return released.load(); });
      ++ended;
    });
  }
  on_completion(s, [&, owned = std::make_unique<int>()](cudaError_t status) {
    if (status == cudaSuccess) current.set_value(current_device());
  });
  let_others_run();
  CHECK(begun == 0);
  late.open();
  CHECK(current.get_future().get() == s.device());
  CHECK(eventually([&] { return begun == 2; }));
  s.sync();
  CHECK(ended == 0);
  released = true;
  CHECK(eventually([&] { return ended == 2; }));

  graph_capture capture{s};
  check_throws_saying<cuda_error>([&] { on_completion(s, [] {}); }, {"cannot be captured"});
  capture.end();
}

TEST_CASE("callbacks that block take no more threads than the limit, and hold up no owner") {
  need_gpus();
  const stream s{device{0}};
  constexpr int count = 200;
  std::atomic<int> begun{0};
  std::atomic<int> ended{0};
  std::atomic<bool> released{false};
  for (int i = 0; i < count; ++i) {
    on_completion(s, [&] {
      ++begun;
      released.wait(false);
      ++ended;
    });
  }
  CHECK(eventually([&] { return begun >= 64; }));
  let_others_run();
  auto owner = std::make_shared<int>();
  const std::weak_ptr<int> watched = owner;
  keep_alive(std::move(owner), s);
  CHECK(eventually([&] { return watched.expired(); }));
  CHECK(begun == 64);
  released = true;
  released.notify_all();
  REQUIRE(eventually([&] { return ended == count; }));
}

TEST_CASE("after a reset, a callback whose work had finished is told that it has succeeded", "[alone]") {
  if (ran_alone()) return;
  need_gpus();
  const stream s{device{0}};
  // With all threads taken, nobody looks at the stream before the reset.
  static std::atomic<int> begun{0};
  static std::atomic<bool> released{false};
  for (int i = 0; i < 64; ++i) {
    on_completion(s, [] {
      ++begun;
      released.wait(false);
    });
  }
  REQUIRE(eventually([&] { return begun == 64; }));
  std::promise<cudaError_t> told;
  on_completion(s, [&](cudaError_t status) { told.set_value(status); });
  CHECK(cudaStreamSynchronize(s.get()) == cudaSuccess);
  CHECK(cudaDeviceReset() == cudaSuccess);
  released = true;
  released.notify_all();
  CHECK(told.get_future().get() == cudaSuccess);
}

TEST_CASE("threads order streams of their own while one of them captures") {
  need_gpus();
  const auto order = [](bool captures) {
    const device_guard guard{device{0}};
    const stream first{device{0}};
    const stream second{device{0}};
    for (int round = 0; round < (simulated ? 100 : 20'000); ++round) {
      if (captures) check_cuda(cudaStreamBeginCapture(first.get(), cudaStreamCaptureModeThreadLocal), "begin");
      second.wait(first);
      std::this_thread::yield();
      first.wait(second);
      if (!captures) continue;
      cudaGraph_t graph = nullptr;
      check_cuda(cudaStreamEndCapture(first.get(), &graph), "end");
      check_cuda(cudaGraphDestroy(graph), "destroy");
    }
    first.sync();
  };
  std::vector<std::future<void>> threads(8);
  for (std::size_t i = 0; i < threads.size(); ++i) threads[i] = std::async(std::launch::async, order, i == 0);
  for (std::future<void>& each : threads) CHECK_NOTHROW(each.get());
}

#ifdef FERRY_SIMULATED
TEST_CASE("a callback learns that its GPU has failed", "[alone]") {
  if (ran_alone()) return;
  const stream s{device{0}};
  std::promise<cudaError_t> told;
  std::promise<void> never;
  std::future<void> dropped = never.get_future();
  gate late{s};
  sim::fault(s.get());
  on_completion(s, [&](cudaError_t status) { told.set_value(status); });
  on_completion(s, [done = std::move(never)]() mutable { done.set_value(); });
  late.open();
  CHECK(told.get_future().get() == cudaErrorIllegalAddress);
  CHECK_THROWS_AS(dropped.get(), std::future_error);
}
#endif

}  // namespace ferry::test
