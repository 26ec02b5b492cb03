#pragma once

#include <ferry/runtime/detail/thread.hpp>
#include <ferry/runtime/stream_ref.hpp>

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace ferry::inline v1 {

namespace detail {

/// An owner that is freed in the order of a stream says which by `freeing_stream(owner, keep_alive_tag{})`.
struct keep_alive_tag {};

/// Whether destroying an owner surely calls no CUDA. It then needs no context, which a reset might be tearing down.
template <class Owner>
inline constexpr bool is_plain_memory = std::is_same_v<Owner, std::string>;
template <class T>
inline constexpr bool is_plain_memory<std::vector<T>> = std::is_trivially_destructible_v<T>;
template <class T>
inline constexpr bool is_plain_memory<std::unique_ptr<T>> = std::is_trivially_destructible_v<std::remove_extent_t<T>>;

/// Destroys owners once their stream has passed them. It has a thread of its own because a destructor may call CUDA,
/// which neither a host function nor a staging worker may do.
class undertaker {
 public:
  static undertaker& instance() {
    static auto* const only = new undertaker;
    return *only;
  }

  /// The stream's context is current. `context_id` is its id, if the owner is to be destroyed in it.
  void hold(std::shared_ptr<void> owner, const bound_stream& until, std::optional<unsigned long long> context_id) {
    std::unique_lock lock{mutex_};
    held& entry = waiting_.emplace_back();
    entry.owner = std::move(owner);
    entry.where = until;
    entry.context_id = context_id;
    entry.holder = this;
    entry.position = std::prev(waiting_.end());
    lock.unlock();

    const cudaError_t status = cudaLaunchHostFunc(until.stream, passed, &entry);
    if (status != cudaSuccess) {
      // Earlier work may still be using the owner.
      clean_up_quietly([&] { until.sync(); });
      passed(&entry);
    }
    until.check(status, "cudaLaunchHostFunc");
  }

 private:
  struct held {
    std::shared_ptr<void> owner;
    context where;
    std::optional<unsigned long long> context_id;
    undertaker* holder;
    std::list<held>::iterator position;
  };

  undertaker() : thread_{start_thread("ferry-release", [this] { run(); })} {
    std::atexit([] {
      if (!process::forked) instance().stop();
    });
  }

  static void passed(void* pointer) {
    const held& entry = *static_cast<held*>(pointer);
    undertaker& self = *entry.holder;
    const std::scoped_lock lock{self.mutex_};
    self.due_.splice(self.due_.end(), self.waiting_, entry.position);
    self.changed_.notify_all();
  }

  /// With no context, another library's `cudaFree` would create one on GPU 0; in the default mode it would spoil a
  /// capture.
  static void destroy_in_context(held& entry) noexcept {
    clean_up_quietly([&] {
      if (!entry.context_id || entry.where.was_reset_since(*entry.context_id)) return;
      const context_scope scope{entry.where};
      entry.owner.reset();
    });
  }

  void run() {
    std::unique_lock lock{mutex_};
    while (true) {
      changed_.wait(lock, [&] { return stopping_ || !due_.empty(); });
      if (stopping_) return;
      std::list<held> due = std::exchange(due_, {});
      busy_ = true;
      lock.unlock();
      for (held& entry : due) destroy_in_context(entry);
      due.clear();
      lock.lock();
      busy_ = false;
      changed_.notify_all();
    }
  }

  /// A destructor must not be inside CUDA while the runtime unloads; but one that is stuck must not hang the exit.
  void stop() {
    constexpr std::chrono::seconds patience{1};
    std::unique_lock lock{mutex_};
    stopping_ = true;
    changed_.notify_all();
    const bool free = changed_.wait_for(lock, patience, [&] { return !busy_; });
    lock.unlock();
    if (free) thread_.join();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<held> waiting_;
  std::list<held> due_;
  bool busy_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace detail

/// Takes `owner`, and destroys it on a thread of ferry's soon after `stream` has passed all work queued so far.
/// Moving it must leave its elements where they are, as it does for a vector, a buffer or a smart pointer.
/// Unless it is a vector, string or `unique_ptr` of plain data, it is destroyed with the stream's GPU current, so do
/// not reset that GPU meanwhile.
/// A stream-ordered `device_buffer` is freed during the call instead, in its stream's order. Pass such a buffer by
/// itself: inside another owner it would be freed at an unknown time, when its stream may be gone.
template <class Owner>
void keep_alive(Owner&& owner, stream_ref stream) {
  static_assert(!std::is_lvalue_reference_v<Owner> && !std::is_const_v<Owner>,
                "ferry: keep_alive takes the owner over: pass it with std::move");
  const detail::bound_stream until = detail::bind(stream);
  until.refuse_capture("keep_alive");
  if constexpr (requires { freeing_stream(owner, detail::keep_alive_tag{}); }) {
    if (const auto order = freeing_stream(owner, detail::keep_alive_tag{})) {
      order->refuse_capture("keep_alive");
      detail::wait_for(*order, until);
      const std::remove_cvref_t<Owner> freed{std::forward<Owner>(owner)};
      return;
    }
  }
  detail::undertaker& holder = detail::undertaker::instance();
  // These may throw, so they come while the caller still has the owner.
  const auto context_id = detail::is_plain_memory<Owner> ? std::nullopt : std::optional{until.id()};
  const detail::pushed_context pushed{until.handle};
  holder.hold(std::make_shared<std::remove_cvref_t<Owner>>(std::forward<Owner>(owner)), until, context_id);
}

}  // namespace ferry::inline v1
