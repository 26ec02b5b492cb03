#pragma once

#include <ferry/memory/detail/locating/allocation.hpp>
#include <ferry/runtime/stream_ref.hpp>

#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <chrono>
#include <future>
#include <thread>

namespace ferry::test {

/// Stalls a stream until `open`, as a long kernel would. If the test has not opened it in time, because a call that
/// should return at once is stuck behind it, it opens by itself and fails the test.
/// Declare it after the buffers, whose destructors wait for the GPU.
class gate {
 public:
  explicit gate(stream_ref stream) : flag_{new_flag(detail::bind(stream))} {
    const detail::bound_stream stalled = detail::bind(stream);
    const detail::context_scope scope{stalled};
    CUstreamBatchMemOpParams wait{};
    wait.waitValue.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32;
    wait.waitValue.address = reinterpret_cast<CUdeviceptr>(detail::device_address(flag_, stalled));
    wait.waitValue.value = 1;
    detail::driver().batch_mem_op(stalled.gpu.get(), stalled.stream, 1U, &wait, 0U);
    in_time_ = std::async(std::launch::async, [flag = flag_, asked = asked_.get_future()] {
      const bool in_time = asked.wait_for(std::chrono::seconds{8}) == std::future_status::ready;
      *flag = 1;
      return in_time;
    });
  }
  gate(const gate&) = delete;
  gate& operator=(const gate&) = delete;
  ~gate() { open(); }

  void open() {
    if (!in_time_.valid()) return;
    asked_.set_value();
    if (!in_time_.get()) FAIL_CHECK("the test was stuck behind a stalled stream");
  }

 private:
  /// Flags are never freed, since that would wait for every other gate.
  static std::atomic<std::uint32_t>* new_flag(const detail::context& where) {
    constexpr std::size_t per_block = 1024;
    static std::atomic<std::uint32_t>* block = nullptr;
    static std::size_t used = per_block;
    if (used == per_block) {
      const detail::context_scope scope{where};
      check_cuda(cudaHostAlloc(&block, per_block * sizeof *block, cudaHostAllocPortable | cudaHostAllocMapped),
                 "cudaHostAlloc");
      used = 0;
    }
    return new (block + used++) std::atomic<std::uint32_t>{0};
  }

  std::atomic<std::uint32_t>* flag_;
  std::promise<void> asked_;
  std::future<bool> in_time_;
};

/// Gives work that ought to be waiting behind a gate the chance to run too early.
inline void let_others_run() { std::this_thread::sleep_for(std::chrono::milliseconds{5}); }

/// Opens a gate from another thread, late enough that a call which ought to block on it could have returned.
[[nodiscard]] inline std::jthread open_soon(gate& stalled) {
  return std::jthread{[&stalled] {
    for (int i = 0; i < 4; ++i) let_others_run();
    stalled.open();
  }};
}

/// Polls until `done()`, and says whether that came within a generous time.
template <class Done>
bool eventually(Done&& done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{6};
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds{200});
  }
  return true;
}

}  // namespace ferry::test
