#pragma once

#include <ferry/engine/detail/staging/stager.hpp>

#include <array>
#include <cstddef>
#include <memory>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A wait for one of a lane's counters, or a write to the stream's.
struct counter_step {
  enum class action { await_stream, await_workers, write } what;
  std::uint32_t value;
};

/// Queues the steps by which a stream and the workers pace each other. They are the stream's own value operations where
/// the machine has those, and host functions elsewhere.
class pacing {
 public:
  pacing(stager& workers, gpu_staging& staging, gpu_staging::lane_entry& lane, const bound_stream& stream, bool staffed)
      : workers_{workers}, staging_{staging}, lane_{lane}, stream_{stream}, staffed_{staffed} {}

  /// It takes effect at the next `flush`, so that neighbours share a driver call.
  void add(counter_step::action what, std::uint32_t value) { steps_[count_++] = {what, value}; }
  void discard() { count_ = 0; }

  void flush() {
    const std::span<const counter_step> steps{steps_.data(), std::exchange(count_, 0)};
    if (lane_.device_flags != 0 && staffed_ && try_stream_values(steps)) return;
    for (const counter_step& step : steps) {
      const bool needs_workers = step.what == counter_step::action::await_workers;
      if (needs_workers || lane_.device_flags == 0 || !try_stream_values({&step, 1})) queue_on_host(step);
    }
  }

  /// After the last flush. Host functions of different streams may share a thread, so none may wait for another: the
  /// next stream in the lane waits for an event.
  void mark_end() {
    if (lane_.device_flags != 0) return;
    try {
      lane_.passed.emplace(stream_).record();
    } catch (...) {
      lane_.passed.reset();  // the next stream's caller then waits
    }
  }

  /// Blocks the calling thread until the lane's stream counter has reached `value`.
  void await_stream_on_host(std::uint32_t value) const {
    for (const backoff wait; !has_reached(lane_.flags.stream, value);) {
      if (wait.pause()) static_cast<void>(stream_.finished());  // throws if the context has died
    }
  }

 private:
  struct host_step {
    counter_step step;
    stager& workers;
    gpu_staging::lane_entry& lane;
    gpu_staging::host_step_count counted;
  };

  bool try_stream_values(std::span<const counter_step> steps) {
    if (steps.empty()) return true;
    std::array<CUstreamBatchMemOpParams, most_steps> ops;
    for (std::size_t i = 0; i < steps.size(); ++i) {
      CUstreamBatchMemOpParams& op = ops[i] = {};
      const bool on_workers = steps[i].what == counter_step::action::await_workers;
      const CUdeviceptr flag =
          lane_.device_flags + (on_workers ? offsetof(lane_flags, host) : offsetof(lane_flags, stream));
      if (steps[i].what == counter_step::action::write) {
        op.writeValue = {.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32, .address = flag, .value = steps[i].value};
      } else {
        op.waitValue = {.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32,
                        .address = flag,
                        .value = steps[i].value,
                        .flags = CU_STREAM_WAIT_VALUE_GEQ};
      }
    }
    const CUresult status =
        driver().batch_mem_op.unchecked(stream_.stream, static_cast<unsigned int>(steps.size()), ops.data(), 0);
    if (status == CUDA_SUCCESS) return true;
    if (status != CUDA_ERROR_NOT_SUPPORTED) check(status, "cuStreamBatchMemOp", stream_.gpu.get());
    staging_.do_without_stream_values();
    lane_.device_flags = 0;
    return false;
  }

  void queue_on_host(const counter_step& step) {
    if (step.what == counter_step::action::await_stream) {
      if (has_reached(lane_.flags.stream, step.value)) return;
      if (lane_.passed) return lane_.passed->hold_back(stream_);
      return await_stream_on_host(step.value);
    }
    auto queued = std::make_unique<host_step>(host_step{step, workers_, lane_, staging_.count_host_step()});
    stream_.check(cudaLaunchHostFunc(stream_.stream, run_on_host, queued.get()), "cudaLaunchHostFunc");
    [[maybe_unused]] const host_step* const freed_when_run = queued.release();
  }

  /// A wait works along, so it needs no worker to be there.
  static void run_on_host(void* pointer) {
    const std::unique_ptr<host_step> queued{static_cast<host_step*>(pointer)};
    const auto& [step, workers, lane, counted] = *queued;
    if (step.what == counter_step::action::write) return lane.flags.stream.store(step.value);
    for (backoff wait; !has_reached(lane.flags.host, step.value);) wait.pause_unless(workers.work_on(lane.work));
  }

  static constexpr std::size_t most_steps = 4;

  stager& workers_;
  gpu_staging& staging_;
  gpu_staging::lane_entry& lane_;
  const bound_stream& stream_;
  bool staffed_;
  std::array<counter_step, most_steps> steps_;
  std::size_t count_ = 0;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
