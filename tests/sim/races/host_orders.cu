// The program's own threads and locks.

#include <pthread.h>

#include <condition_variable>
#include <cstring>
#include <latch>
#include <mutex>
#include <shared_mutex>

#include "verdict.cuh"

using namespace plain;

namespace host_orders {

/// Another thread writes a cell and calls `tell`; this one calls `hear`, and launches a kernel on the cell.
void hand_over(bool waits, const std::function<void()>& tell, const std::function<void()>& hear) {
  const pinned_ints cell;
  std::atomic<bool> told{false};
  const std::jthread writer{[&] {
    cell[0] = 1;
    tell();
    told.store(true, std::memory_order_relaxed);
  }};
  while (!told.load(std::memory_order_relaxed)) std::this_thread::yield();  // which orders nothing
  if (waits) hear();
  increment<<<1, 1>>>(cell);
}

template <class Mutex>
void by_lock(bool waits) {
  Mutex mutex;
  const auto pass = [&] { const std::scoped_lock lock{mutex}; };
  hand_over(waits, pass, pass);
}

void by_atomic(bool waits) {
  std::atomic<int> flag{0};
  hand_over(
      waits, [&] { flag.store(1, std::memory_order_release); }, [&] { use(flag.load(std::memory_order_acquire)); });
}

void by_fences(bool waits) {
  hand_over(
      waits, [] { std::atomic_thread_fence(std::memory_order_release); },
      [] { std::atomic_thread_fence(std::memory_order_acquire); });
}

void by_latch(bool waits) {
  std::latch done{1};
  hand_over(waits, [&] { done.count_down(); }, [&] { done.wait(); });
}

void by_once(bool waits) {
  std::once_flag once;
  const auto pass = [&] { std::call_once(once, [] {}); };
  hand_over(waits, pass, pass);
}

void by_static(bool waits) {
  const auto pass = [] { [[maybe_unused]] static const std::string made{"once"}; };
  hand_over(waits, pass, pass);
}

void by_condition(bool waits) {
  const pinned_ints cell;
  std::mutex mutex;
  std::condition_variable changed;
  bool written = false;
  std::unique_lock lock{mutex};
  const std::jthread writer{[&] {
    const std::scoped_lock own{mutex};
    cell[0] = 1;
    written = true;
    changed.notify_one();
  }};
  if (waits) changed.wait(lock, [&] { return written; });
  increment<<<1, 1>>>(cell);
  lock.unlock();
}

void by_barrier(bool waits) {
  const pinned_ints cell;
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, nullptr, 2);
  const std::jthread writer{[&] {
    std::this_thread::sleep_for(5ms);  // the last to come is the first to go on
    pthread_barrier_wait(&barrier);
    cell[0] = 1;
    pthread_barrier_wait(&barrier);
  }};
  pthread_barrier_wait(&barrier);
  if (!waits) use(cell[0]);
  pthread_barrier_wait(&barrier);
  use(cell[0]);
}

// Both threads call CUDA, which orders nothing between them.
void by_join(bool waits) {
  const device_ints cell;
  const stream first, second;
  std::jthread other{[&] {
    increment<<<1, 1, 0, first>>>(cell);
    cudaStreamSynchronize(first);
  }};
  waits ? other.join() : std::this_thread::sleep_for(20ms);
  increment<<<1, 1, 0, second>>>(cell);
}

void host_function(bool waits) {
  int* cell = nullptr;
  cudaMallocManaged(&cell, sizeof(int));
  const stream s;
  cudaLaunchHostFunc(s, [](void* to) { std::memset(to, 0, sizeof(int)); }, cell);
  if (waits) cudaStreamSynchronize(s);
  use(*cell);
  cudaStreamSynchronize(s);
}

void registered(bool waits) {
  std::vector<int> host(3000), fresh(3000);
  const device_ints cells(1000);
  cudaHostRegister(&host[1000], 1000 * sizeof(int), 0);
  cudaMemcpyAsync(cells, &host[1000], 1000 * sizeof(int), cudaMemcpyDefault);
  host[999] = host[2000] = 1;
  if (waits) cudaStreamSynchronize(nullptr);
  host = fresh;
  cudaHostUnregister(&host[1000]);
}

[[maybe_unused]] void openmp(bool waits) {
  const pinned_ints cells(5);
  cells[4] = 0;
#pragma omp parallel num_threads(4)
  {
#pragma omp for nowait
    for (int i = 0; i < 4; ++i) cells[i] = i;
    if (waits) {
#pragma omp barrier
    }
    const int sum = cells[0] + cells[3];
#pragma omp critical
    cells[4] += sum;
  }
#pragma omp parallel for schedule(dynamic) num_threads(4)
  for (int i = 0; i < 5; ++i) ++cells[i];
  cells[0] = 0;
#pragma omp parallel for schedule(runtime) num_threads(4)
  for (int i = 0; i < 5; ++i) ++cells[i];
  increment<<<1, 5>>>(cells);
}

}  // namespace host_orders

TEST_CASE("each way to order two threads is understood", "[alone]") {
  using namespace host_orders;
  check_scenarios({{"a mutex", by_lock<std::mutex>, {"as by a lock or a join"}},
                   {"a shared mutex", by_lock<std::shared_mutex>},
                   {"an atomic", by_atomic},
                   {"fences", by_fences},
                   {"a latch", by_latch},
                   {"call_once", by_once},
                   {"a static variable", by_static},
                   {"a condition variable", by_condition},
                   {"a barrier", by_barrier},
                   {"a join", by_join}});
}

TEST_CASE("the host is checked on managed and registered memory", "[alone]") {
  using namespace host_orders;
  check_scenarios({{"a host function", host_function, {"written by a host function", "managed memory"}},
                   {"a registration", registered, {"bytes 0 to 3999 of the 4000 bytes of registered memory"}}});
}

TEST_CASE("OpenMP's regions, barriers and critical sections are understood", "[alone]") {
#ifndef _OPENMP
  SKIP("needs GCC's OpenMP library");
#endif
  check_scenarios({{"a barrier", host_orders::openmp}});
}
