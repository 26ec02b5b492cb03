// Pageable memory, in CUDA's own calls.

#include <sys/mman.h>

#include <algorithm>

#include "verdict.cuh"

using namespace plain;

namespace pageable {

constexpr std::size_t count = 1000;
constexpr std::size_t bytes = count * sizeof(int);

/// For a process that has not used CUDA yet.
void copy_in_stream_order() {
  if (is_rerun()) sim::use_node({.gpus = {{}}, .reads_pageable_memory = true});
}

constexpr int refill_line = __LINE__ + 5;
void refill(bool waits) {
  const device_ints cells{count};
  const stream s;
  std::vector<int> host(count);
  cudaMemcpyAsync(cells, host.data(), bytes, cudaMemcpyDefault, s);
  if (waits) cudaStreamSynchronize(s);
  std::fill(host.begin() + 10, host.end(), 1);
  cudaStreamSynchronize(s);
}

// The copy has long finished, but nothing has told this thread so.
void read_on_stack(bool waits) {
  const device_ints cell;
  const stream s;
  int host = 0;
  copy_int(&host, cell, s);
  const std::jthread other{cudaStreamSynchronize, s.handle};
  std::this_thread::sleep_for(20ms);
  if (waits) cudaStreamSynchronize(s);
  use(host);
  cudaStreamSynchronize(s);
}

void between_rows(bool waits) {
  const device_ints cells{count};
  const stream s;
  std::vector<int> host(count);
  cudaMemcpy2DAsync(host.data(), 40, cells, 20, 20, 100, cudaMemcpyDefault, s);
  host[waits ? 15 : 14] = 1;
  cudaStreamSynchronize(s);
}

/// Uploads from `host`, and gives that back.
void upload_and_release(bool waits, void* host, const std::function<void()>& release) {
  const device_ints cells{count};
  const stream s;
  cudaMemcpyAsync(cells, host, bytes, cudaMemcpyDefault, s);
  if (waits) cudaStreamSynchronize(s);
  release();
}

void freed(bool waits) {
  std::vector<int> host(count);
  upload_and_release(waits, host.data(), [&] { host = std::vector<int>{}; });
}

void reallocated(bool waits) {
  void* const host = std::calloc(count, sizeof(int));
  void* larger = nullptr;
  upload_and_release(waits, host, [&] { larger = std::realloc(host, 100 * bytes); });
  CHECK(larger != nullptr);
  std::free(larger);
}

void unmapped(bool waits) {
  void* const host = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  upload_and_release(waits, host, [&] { munmap(host, bytes); });
}

cudaGraphExec_t captured_copy(int* dst, const int* src, const stream& s) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal);
  copy_int(dst, src, s);
  cudaStreamEndCapture(s, &graph);
  cudaGraphInstantiate(&instance, graph, 0);
  return instance;
}

void in_graph(bool waits) {
  const device_ints cell;
  const stream s;
  std::vector<int> host(1);
  cudaGraphExec_t instance = captured_copy(cell, host.data(), s);
  for (int round = 0; round < 3; ++round) {
    host[0] = round;
    cudaGraphLaunch(instance, s);
    if (waits) cudaStreamSynchronize(s);
  }
  cudaStreamSynchronize(s);
}

// The driver reads the source during the call, ahead of the graph that fills it.
void staged_behind_graph(bool waits) {
  const device_ints cell;
  const stream s;
  std::vector<int> host(1);
  cudaGraphExec_t instance = captured_copy(host.data(), cell, s);
  cudaGraphLaunch(instance, s);
  if (waits) cudaStreamSynchronize(s);
  copy_int(cell, host.data(), s);
  cudaStreamSynchronize(s);
}

}  // namespace pageable

TEST_CASE("pageable memory is watched where CUDA copies it in stream order", "[alone]") {
  using namespace pageable;
  copy_in_stream_order();
  const auto at = [](int line) { return __FILE__ ":" + std::to_string(line); };
  check_scenarios({{"a refill",
                    refill,
                    {"bytes of pageable memory at", "read by cudaMemcpyAsync in stream",
                     "written by the main thread at " + at(refill_line + 2),
                     "between " + at(refill_line) + " and " + at(refill_line + 2)}},
                   {"a read", read_on_stack, {"bytes 0 to 3 of the 4 bytes", "read by the main thread"}},
                   {"rows", between_rows, {"bytes 56 to 59"}},
                   {"free", freed},
                   {"realloc", reallocated},
                   {"munmap", unmapped}});
}

TEST_CASE("a graph copies pageable memory in stream order on every node", "[alone]") {
  check_scenarios({{"a refill", pageable::in_graph, {"pageable memory"}},
                   {"a staged read",
                    pageable::staged_behind_graph,
                    {"written by cudaMemcpyAsync", "read by the main thread at "}}});
}

TEST_CASE("pageable memory that the driver stages is free when the call returns", "[alone]") {
  if (ran_alone()) return;
  pageable::refill(false);
  pageable::read_on_stack(false);
  pageable::freed(false);
}

TEST_CASE("memory that another thread has freed after its copy comes back with no past", "[alone]") {
  if (ran_alone()) return;
  pageable::copy_in_stream_order();
  const device_ints cell;
  const stream s;
  const auto map_at = [](void* address) {
    return static_cast<int*>(mmap(address, sizeof(int), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  };
  int* const first = map_at(nullptr);
  copy_int(cell, first, s);
  std::atomic<bool> is_unmapped{false};
  const std::jthread reaper{[&] {
    cudaStreamSynchronize(s);
    munmap(first, sizeof(int));
    is_unmapped.store(true, std::memory_order_relaxed);
  }};
  while (!is_unmapped.load(std::memory_order_relaxed)) std::this_thread::yield();  // which orders nothing
  int* const second = map_at(first);
  REQUIRE(second == first);
  *second = 1;
}

TEST_CASE("a thread that is told of a fault has nothing left to wait for", "[alone]") {
  if (ran_alone()) return;
  pageable::copy_in_stream_order();
  const device_ints cell;
  const stream s;
  std::vector<int> host(1);
  copy_int(host.data(), cell, s);
  sim::fault(s);
  while (cudaFree(nullptr) == cudaSuccess) std::this_thread::sleep_for(1ms);
  CHECK(cudaStreamSynchronize(s) == cudaErrorIllegalAddress);
  use(host[0]);
}
