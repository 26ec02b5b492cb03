#pragma once

#include <ferry/runtime/detail/marker.hpp>
#include <ferry/runtime/detail/thread.hpp>
#include <ferry/runtime/detail/waiting.hpp>

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <optional>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Calls functions once streams have reached them. A host function would hold up its stream, a hardware queue, and all
/// other host functions. So one thread, the watcher, polls events, and hands that job on before it runs a function.
class callback_threads {
 public:
  using callback = std::function<void(cudaError_t)>;

  static callback_threads& instance() {
    static auto* const only = new callback_threads;
    return *only;
  }

  void add(const bound_stream& stream, callback run) {
    std::list<entry> added;
    added.emplace_back(stream, std::move(run));
    std::unique_lock lock{mutex_};
    if (stopping_) return;
    recruit();
    if (threads_ != 0) {
      waiting_.splice(waiting_.end(), added);
      last_news_ = {};
      return;
    }
    lock.unlock();
    deadline{}.wait_for([&] { return added.front().is_due(); });
    added.front().call();
  }

 private:
  using clock = std::chrono::steady_clock;

  /// A thread ends after so long without a job.
  static constexpr std::chrono::seconds idle_time{1};

  struct entry {
    entry(const bound_stream& stream, callback function) : run{std::move(function)} {
      if (stream.absent()) return;
      owner = owning_context::of(stream);
      stream_id = stream.stream_id();
      point.emplace(stream).record();
      recorded = clock::now();
    }

    /// Threads that share a stream may list their entries in either order.
    [[nodiscard]] bool follows(const entry& other) const {
      return stream_id == other.stream_id && made > other.recorded;
    }

    bool is_due() try {
      if (point && owner.has_ended()) status = cudaErrorContextIsDestroyed;
      return !point || status != cudaSuccess || point->reached();
    } catch (const cuda_error& error) {
      status = error.status();
      return true;
    }

    /// With no context, a CUDA call of the function's would create one on GPU 0.
    void call() noexcept {
      std::optional<context_scope> scope;
      if (point && status != cudaErrorContextIsDestroyed) clean_up_quietly([&, this] { scope.emplace(owner); });
      std::exchange(run, nullptr)(status);
    }

    callback run;
    owning_context owner;
    unsigned long long stream_id = 0;
    clock::time_point made = clock::now();
    clock::time_point recorded;
    std::optional<marker> point;
    cudaError_t status = cudaSuccess;
  };

  callback_threads() {
    std::atexit([] {
      if (!process::forked) instance().stop();
    });
  }

  /// Sees to it that some thread watches, and looks now. Needs the lock.
  void recruit() {
    if (watched_) return news_.notify_one();
    if (free_threads_ != 0) return job_.notify_one();
    std::thread started = try_start_thread("ferry-callback", [this] { serve(); });
    if (!started.joinable()) return;
    started.detach();
    ++threads_;
    ++free_threads_;
  }

  void serve() {
    std::unique_lock lock{mutex_};
    while (job_.wait_for(lock, idle_time, [&, this] { return !watched_ && !waiting_.empty() && !stopping_; })) {
      std::list<entry> due = watch(lock);
      if (due.empty()) continue;
      --free_threads_;
      if (!waiting_.empty()) recruit();
      lock.unlock();
      due.front().call();
      due.clear();
      lock.lock();
      ++free_threads_;
    }
    --free_threads_;
    --threads_;
  }

  /// Returns one entry that is due, or none at exit.
  std::list<entry> watch(std::unique_lock<std::mutex>& lock) {
    std::list<entry> due;
    for (watched_ = true; !stopping_; news_.wait_for(lock, last_news_.nap())) {
      unfinished_.clear();
      const auto found = std::find_if(waiting_.begin(), waiting_.end(), [&, this](entry& each) {
        const auto hides = [&](const entry* other) { return each.follows(*other); };
        if (std::any_of(unfinished_.begin(), unfinished_.end(), hides)) return false;
        return each.is_due() || (unfinished_.push_back(&each), false);
      });
      if (found == waiting_.end()) continue;
      due.splice(due.end(), waiting_, found);
      last_news_ = {};
      break;
    }
    watched_ = false;
    return due;
  }

  /// No thread may be inside CUDA while the runtime unloads. But a function that is stuck must not hang the exit.
  void stop() {
    deadline{std::chrono::seconds{1}}.wait_for([&, this] {
      const std::unique_lock lock{mutex_, std::try_to_lock};
      if (lock) stopping_ = true;
      return lock && free_threads_ == threads_;
    });
  }

  std::mutex mutex_;
  std::condition_variable job_;
  std::condition_variable news_;
  std::list<entry> waiting_;
  std::vector<const entry*> unfinished_;  // those that follow one need not be asked
  backoff last_news_;
  int threads_ = 0;
  int free_threads_ = 0;  // that run no function
  bool watched_ = false;
  bool stopping_ = false;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
