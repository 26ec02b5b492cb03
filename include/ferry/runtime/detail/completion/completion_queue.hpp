#pragma once

#include <ferry/runtime/detail/completion/callback.hpp>
#include <ferry/runtime/detail/first_failure.hpp>
#include <ferry/runtime/detail/threads/thread.hpp>

#include <condition_variable>
#include <list>
#include <map>
#include <memory>
#include <mutex>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Runs the program's code once a stream or a graph is done: callbacks, and the destructors of owners. They may call
/// CUDA, which neither a host function nor a staging worker may do.
///
/// A host function would hold up its stream, a hardware queue, and all other host functions. So for callbacks one
/// thread, the watcher, polls events, and hands that job on before it runs one. An owner may outlive a reset, beside
/// which nothing may be polled, so the driver makes it due. Owners are destroyed one at a time, in that order.
class completion_queue {
 public:
  /// Enough that a few functions may block, and few enough that a backlog does not flood the machine. There may be
  /// one more thread, since they might all be waiting for what an owner holds.
  static constexpr int most_callbacks = 64;

  static completion_queue& instance() {
    static auto* const only = new completion_queue;
    return *only;
  }

  void add(const bound_stream& stream, opaque<> function, callback::invoker call, bool hears) {
    std::list<callback> added;
    added.emplace_back(stream, std::move(function), call, hears);
    std::unique_lock lock{mutex_};
    if (stopping_) return;
    recruit();
    if (threads_ != 0) {
      added_.splice(added_.end(), added);
      ++waiting_;
      return;
    }
    lock.unlock();
    deadline{}.wait_for([&] { return added.front().is_due(); });
    added.front().call();
  }

  /// Destroys `owner` in `where` once `until`, whose context is current, has reached its present end. With no thread
  /// to do that, it waits.
  void after_stream(opaque<> owner, const bound_stream& until, const owning_context& where) {
    callback& held = hold(std::move(owner), where);
    const bool is_served = has_threads();
    const cudaError_t status = is_served ? cudaLaunchHostFunc(until.stream, make_due, &held) : cudaSuccess;
    if (is_served && status == cudaSuccess) return;
    first_failure failure;
    failure.attempt([&] { until.check(status, "cudaLaunchHostFunc"); });
    failure.attempt([&] { until.sync(); });  // earlier work may still be using the owner
    std::list<callback> taken = take_back(held);
    taken.front().call();
    failure.rethrow();
  }

  /// Destroys `owner` once the graph that `captured` is being captured into is gone, with its clones, executables and
  /// launches. If this throws, it is never destroyed.
  void after_graph(std::shared_ptr<void> owner, const bound_stream& captured, const owning_context& where) {
    callback& held = hold(opaque<>{new std::shared_ptr<void>{std::move(owner)}}, where);
    const context_scope scope{captured};
    cudaStreamCaptureStatus status{};
    cudaGraph_t graph = nullptr;
    captured.check(cudaStreamGetCaptureInfo(captured.stream, &status, nullptr, &graph), "cudaStreamGetCaptureInfo");
    cudaUserObject_t object = nullptr;
    captured.check(cudaUserObjectCreate(&object, &held, make_due, 1, cudaUserObjectNoDestructorSync),
                   "cudaUserObjectCreate");
    if (status == cudaStreamCaptureStatusActive) {
      captured.check(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove), "cudaGraphRetainUserObject");
    } else {  // the capture has been spoilt, and will give no graph
      captured.check(cudaUserObjectRelease(object, 1), "cudaUserObjectRelease");
    }
  }

 private:
  using clock = callback::clock;

  /// A thread ends after so long without a job.
  static constexpr std::chrono::seconds idle_time{1};

  /// The callbacks of one stream, in the order in which they were made.
  struct queue {
    std::list<callback> waiting;
    backoff last_news;
    clock::time_point next_look;
  };

  completion_queue() {
    std::atexit([] {
      if (!process::forked) instance().stop();
    });
  }

  callback& hold(opaque<> owner, const owning_context& where) {
    const std::scoped_lock lock{mutex_};
    callback& held = held_.emplace_back(std::move(owner), where);
    held.position = std::prev(held_.end());
    if (threads_ == 0) recruit();
    return held;
  }

  bool has_threads() {
    const std::scoped_lock lock{mutex_};
    return threads_ != 0;
  }

  std::list<callback> take_back(callback& held) {
    std::list<callback> taken;
    const std::scoped_lock lock{mutex_};
    taken.splice(taken.end(), held_, held.position);
    return taken;
  }

  static void make_due(void* pointer) {
    const callback& held = *static_cast<callback*>(pointer);
    completion_queue& self = instance();
    const std::scoped_lock lock{self.mutex_};
    self.due_owners_.splice(self.due_owners_.end(), self.held_, held.position);
    if (self.can_destroy()) self.recruit();
  }

  [[nodiscard]] bool can_destroy() const { return !due_owners_.empty() && !destroying_; }
  [[nodiscard]] int calling() const { return threads_ - free_threads_ - (destroying_ ? 1 : 0); }
  [[nodiscard]] bool can_run() const { return (!due_.empty() && calling() < most_callbacks) || can_destroy(); }
  [[nodiscard]] bool has_job() const { return !stopping_ && (can_run() || (waiting_ != 0 && !watched_)); }

  /// Returns false if the thread is to end. The last stays while owners are held, since no other may be had later.
  bool await_job(std::unique_lock<std::mutex>& lock) {
    const auto is_needed = [&, this] { return has_job(); };
    if (job_.wait_for(lock, idle_time, is_needed)) return true;
    if (threads_ > 1 || held_.empty()) return false;
    job_.wait(lock, is_needed);
    return true;
  }

  /// Sees to it that a thread is free for what there is to do, and looks now. Needs the lock.
  void recruit() {
    if (watched_) return news_.notify_one();
    if (free_threads_ != 0) return job_.notify_one();
    if (threads_ > most_callbacks || stopping_) return;
    std::thread started = try_start_thread("ferry-callback", [this] { serve(); });
    if (!started.joinable()) return;
    started.detach();
    ++threads_;
    ++free_threads_;
  }

  void serve() {
    cpu_set::of_process().bind(pthread_self());
    std::unique_lock lock{mutex_};
    while (await_job(lock)) {
      if (!can_run()) watch_streams(lock);
      if (stopping_ || !can_run()) continue;
      const bool destroys = can_destroy();
      std::list<callback>& source = destroys ? due_owners_ : due_;
      std::list<callback> next;
      next.splice(next.end(), source, source.begin());
      if (destroys) destroying_ = true;
      --free_threads_;
      if (has_job()) recruit();
      lock.unlock();
      next.front().call();
      next.clear();
      lock.lock();
      if (destroys) destroying_ = false;
      ++free_threads_;
    }
    --free_threads_;
    --threads_;
  }

  /// Returns when one can run, none waits, or at exit. It polls without the lock, so that adding takes constant time.
  void watch_streams(std::unique_lock<std::mutex>& lock) {
    watched_ = true;
    while (!stopping_ && !can_run() && waiting_ != 0) {
      std::list<callback> added = std::exchange(added_, {});
      std::list<callback> due;
      lock.unlock();
      sort_in(added);
      const clock::time_point next_look = collect(due);
      lock.lock();
      waiting_ -= due.size();
      due_.splice(due_.end(), due);
      if (!can_run() && added_.empty() && !stopping_) news_.wait_until(lock, next_look);
    }
    watched_ = false;
  }

  void sort_in(std::list<callback>& added) {
    while (!added.empty()) {
      queue& own = queues_[added.front().stream_id()];
      auto place = own.waiting.end();
      while (place != own.waiting.begin() && std::prev(place)->made() > added.front().made()) --place;
      own.waiting.splice(place, added, added.begin());
      own.last_news = {};
      own.next_look = {};
    }
  }

  /// Moves those that are due to `due`, and says when to look again.
  clock::time_point collect(std::list<callback>& due) {
    const clock::time_point now = clock::now();
    clock::time_point next_look = now + idle_time;
    for (auto each = queues_.begin(); each != queues_.end();) {
      queue& own = each->second;
      if (own.next_look <= now) look_at(own, due);
      next_look = std::min(next_look, own.next_look);
      each = own.waiting.empty() ? queues_.erase(each) : std::next(each);
    }
    return next_look;
  }

  /// Those that follow an unfinished one need not be asked.
  static void look_at(queue& own, std::list<callback>& due) {
    const callback* unfinished = nullptr;
    for (auto next = own.waiting.begin(); next != own.waiting.end() && !(unfinished && next->follows(*unfinished));) {
      const auto each = next++;
      if (each->is_due()) {
        due.splice(due.end(), own.waiting, each);
        own.last_news = {};
      } else if (unfinished == nullptr) {
        unfinished = &*each;
      }
    }
    own.next_look = clock::now() + own.last_news.nap();
  }

  /// No thread may be inside CUDA while the runtime unloads. But a function that is stuck must not hang the exit.
  void stop() {
    deadline{std::chrono::seconds{1}}.wait_for([&, this] {
      const std::unique_lock lock{mutex_, std::try_to_lock};
      if (!lock) return false;
      stopping_ = true;
      news_.notify_one();
      return free_threads_ == threads_ && !watched_;
    });
  }

  std::mutex mutex_;
  std::condition_variable job_;
  std::condition_variable news_;
  std::list<callback> added_;
  std::list<callback> due_;
  std::list<callback> held_;  // owners
  std::list<callback> due_owners_;
  std::map<unsigned long long, queue> queues_;  // the watcher's own
  std::size_t waiting_ = 0;                     // in `added_` and `queues_`
  int threads_ = 0;
  int free_threads_ = 0;  // that run no function
  bool watched_ = false;
  bool destroying_ = false;
  bool stopping_ = false;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
