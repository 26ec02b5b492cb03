// How often a missing wait shows, and that a right program never fails.

#include <ctime>

#include "scenario.cuh"

using namespace plain;

namespace {

__global__ void forward(int* to, const int* from) { *to = *from; }

enum class ending { consumer, device };

// A producer on one stream and a consumer on another. Returns whether the consumer saw the value.
bool hand_over(bool with_wait, ending wait_on, int earlier_operations) {
  const stream producer, consumer;
  const event produced;
  const device_ints middle, other;
  const pinned_ints result;
  for (int i = 0; i < earlier_operations; ++i) CHECK_OK(cudaMemsetAsync(other, 0, sizeof(int), consumer));
  CHECK_OK(launch(set, 1, 1, producer, middle, 42));
  CHECK_OK(cudaEventRecord(produced, producer));
  if (with_wait) CHECK_OK(cudaStreamWaitEvent(consumer, produced));
  CHECK_OK(launch(forward, 1, 1, consumer, result, middle));
  CHECK_OK(wait_on == ending::device ? cudaDeviceSynchronize() : cudaStreamSynchronize(consumer));
  return result[0] == 42;
}

// A writer that does not wait for the last reader.
bool overwrite(bool with_wait) {
  const stream reader, writer;
  const event read;
  const device_ints shared;
  const pinned_ints result;
  set_and_wait(shared, 1);
  CHECK_OK(copy_int(result, shared, reader));
  CHECK_OK(cudaEventRecord(read, reader));
  if (with_wait) CHECK_OK(cudaStreamWaitEvent(writer, read));
  CHECK_OK(launch(set, 1, 1, writer, shared, 2));
  CHECK_OK(cudaDeviceSynchronize());
  return result[0] == 1;
}

// A blocking upload of pageable memory, read at once on a non-blocking stream.
bool upload(bool with_wait) {
  const stream s;
  const device_ints device;
  const pinned_ints result;
  const int value = 42;
  CHECK_OK(cudaMemcpy(device, &value, sizeof value, cudaMemcpyDefault));
  if (with_wait) CHECK_OK(cudaStreamSynchronize(nullptr));
  CHECK_OK(copy_int(result, device, s));
  CHECK_OK(cudaStreamSynchronize(s));
  return result[0] == 42;
}

struct program {
  std::string name;
  bool (*is_right)(bool with_wait);
};

const std::vector<program> programs{
    {"<consumer awaited>", [](bool wait) { return hand_over(wait, ending::consumer, 0); }},
    {"<device awaited>", [](bool wait) { return hand_over(wait, ending::device, 0); }},
    {"<consumer is behind>", [](bool wait) { return hand_over(wait, ending::device, 10); }},
    {"<early writer>", overwrite},
    {"<blocking upload>", upload},
};

}  // namespace

TEST_CASE("a missing wait gives a wrong result under at least a quarter of seeds", "[alone]") {
  if (is_rerun()) {
    for (const program& p : programs) {
      CHECK(p.is_right(true));
      if (!p.is_right(false)) std::puts(p.name.c_str());
    }
    return;
  }
  constexpr int seeds = 64;
  std::vector<int> wrong(programs.size());
  for (int seed = 0; seed < seeds; ++seed) {
    const auto result = rerun({"FERRY_SIM_SEED=" + std::to_string(seed)});
    INFO(result.output);
    REQUIRE(result.exit_code == 0);
    for (std::size_t i = 0; i < programs.size(); ++i) {
      wrong[i] += result.output.find(programs[i].name) != std::string::npos ? 1 : 0;
    }
  }
  for (std::size_t i = 0; i < programs.size(); ++i) {
    std::printf("%s is wrong under %d of %d seeds\n", programs[i].name.c_str(), wrong[i], seeds);
    CHECK(wrong[i] >= seeds / 4);
  }
}

TEST_CASE("threads that pass values from GPU to GPU with every wait always get them") {
  int gpus = 0;
  CHECK_OK(cudaGetDeviceCount(&gpus));
  // No Catch2 assertions here: they are for one thread only.
  const auto relay = [gpus](int first) {
    constexpr int hops = 3;
    cudaStream_t streams[hops];
    cudaEvent_t events[hops];
    int* stops[hops];
    for (int i = 0; i < hops; ++i) {
      cudaSetDevice((first + i) % gpus);
      cudaStreamCreateWithFlags(&streams[i], i % 2);
      cudaEventCreate(&events[i]);
      cudaMalloc(&stops[i], sizeof(int));
    }
    int wrong = 0;
    for (int round = 0; round < 100; ++round) {
      int result = -1;
      for (int i = 0; i < hops; ++i) {
        if (i > 0) cudaStreamWaitEvent(streams[i], events[i - 1]);
        copy_int(stops[i], i > 0 ? stops[i - 1] : &round, streams[i]);
        cudaEventRecord(events[i], streams[i]);
      }
      copy_int(&result, stops[hops - 1], streams[hops - 1]);
      wrong += result != round ? 1 : 0;
    }
    for (int i = 0; i < hops; ++i) {
      cudaFree(stops[i]);
      cudaEventDestroy(events[i]);
      cudaStreamDestroy(streams[i]);
    }
    return wrong + cudaGetLastError();
  };
  std::vector<std::future<int>> threads(4);
  for (int i = 0; i < 4; ++i) threads[i] = std::async(std::launch::async, relay, i);
  for (auto& thread : threads) CHECK(thread.get() == 0);
}

TEST_CASE("a blocked host function holds up only its own stream") {
  ferry::test::need_independent_streams();
  const stream stalled, other;
  const device_ints device;
  std::promise<void> go;
  std::future<void> gone = go.get_future();
  CHECK_OK(cudaLaunchHostFunc(stalled, [](void* f) { static_cast<std::future<void>*>(f)->wait(); }, &gone));
  CHECK_OK(cudaMemsetAsync(device, 0, sizeof(int), other));
  CHECK_OK(cudaStreamSynchronize(other));
  CHECK_STATUS(cudaStreamQuery(stalled), cudaErrorNotReady);
  go.set_value();
  CHECK_OK(cudaStreamSynchronize(stalled));
}

TEST_CASE("a host function may not call CUDA") {
  cudaError_t status = cudaSuccess;
  CHECK_OK(cudaLaunchHostFunc(nullptr, [](void* s) { *static_cast<cudaError_t*>(s) = cudaFree(nullptr); }, &status));
  CHECK_OK(cudaDeviceSynchronize());
  CHECK(status == cudaErrorNotPermitted);
}

TEST_CASE("a stalled stream costs next to no CPU time") {
  const stream s;
  const gate stall{s};
  std::this_thread::sleep_for(50ms);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(300ms);
  CHECK(std::clock() - before < CLOCKS_PER_SEC * 3 / 100);
}
