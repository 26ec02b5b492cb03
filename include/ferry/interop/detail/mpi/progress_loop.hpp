#pragma once

#include <ferry/interop/detail/mpi/incoming.hpp>
#include <ferry/interop/detail/mpi/outgoing.hpp>

#include <memory_resource>
#include <mutex>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging {

/// All pending messages of the process. Whoever waits for one drives them all, whatever their communicator, as MPI
/// does with its own: the message that is waited for may depend on any of them.
class progress_loop {
 public:
  /// Finishes the message before it frees it.
  struct finish_and_free {
    void operator()(transfer* message) const noexcept { instance().finish(message); }
  };
  using handle = std::unique_ptr<transfer, finish_and_free>;

  __attribute__((visibility("default"))) static progress_loop& instance() {
    static auto* const shared = new progress_loop;
    return *shared;
  }

  /// Collective.
  std::shared_ptr<channel> open(MPI_Comm ranks, const mpi::communicator_options& options) {
    meet(ranks);
    auto made = std::make_unique<channel>(ranks, options);
    {
      const std::scoped_lock lock{mutex_};
      boxes_.add_channel(*made);
    }
    const auto close = [](const channel* gone) {
      clean_up_quietly([&] { instance().release_mailboxes(*gone); });
      delete gone;
    };
    return {made.release(), close};
  }

  /// The envelope has been posted when this returns. Null for `MPI_PROC_NULL`, which cannot fail.
  template <class Transfer, class... Rest>
  handle start(message_end end, address at, Rest... rest) {
    if (at.peer == MPI_PROC_NULL) return nullptr;
    end.pack_for(at.peer);
    const std::scoped_lock lock{mutex_};
    if (pending_.size() == pending_.capacity()) pending_.reserve(2 * pending_.size() + 1);
    transfer* const message = new (memory_.allocate(block_bytes)) Transfer{std::move(end), std::move(at), rest...};
    message->step(boxes_);
    if (!message->finished()) pending_.push_back(message);
    return handle{message};
  }

  /// One round. Returns whether `message`, if there is one, has finished.
  bool test(const transfer* message) {
    bool moved = false;
    return round(message, moved);
  }

  void wait(const transfer* message) {
    drive_until([&, this](bool& moved) { return round(message, moved); });
  }

  void wait(operation& pending) {
    drive_until([&, this](bool& moved) { return round(nullptr, moved) && pending.finished(); });
  }

  /// A barrier that drives messages, to go before MPI's blocking collectives, which do not.
  void meet(MPI_Comm ranks) {
    operation barrier;
    barrier.enter_barrier(ranks);
    wait(barrier);
  }

 private:
  // A multiple of the alignment that the pool is asked for, which libstdc++'s largest blocks have only then.
  static constexpr std::size_t block_bytes =
      (std::max(sizeof(outgoing), sizeof(incoming)) / alignof(std::max_align_t) + 1) * alignof(std::max_align_t);

  /// A rank may fork without having used CUDA.
  progress_loop() { process::watch(); }

  template <class Round>
  static void drive_until(Round is_last) {
    // Longer than a chunk takes over shared memory, where MPI copies only while both ranks are inside it.
    constexpr std::chrono::microseconds busy_time{200};
    // A chunk on a slow network, which naps would slow further.
    constexpr std::chrono::milliseconds awake_time{20};
    bool moved = false;
    for (backoff idle; !is_last(moved);) {
      if (moved) idle = {};
      const std::chrono::nanoseconds waited = idle.waited();
      if (waited < busy_time) continue;
      drive_mpi();
      if (waited < awake_time) {
        idle.spin();
      } else {
        idle.pause();
      }
    }
  }

  bool round(const transfer* awaited, bool& moved) {
    const std::scoped_lock lock{mutex_};
    moved = false;
    if (awaited != nullptr && awaited->finished()) return true;
    std::erase_if(pending_, [&, this](transfer* message) {
      moved = message->step(boxes_) || moved;
      return message->finished();
    });
    return awaited == nullptr || awaited->finished();
  }

  /// Every rank sends its notes before it waits for any, so none waits for one that waits for it.
  void release_mailboxes(const channel& gone) {
    if (!mpi_is_running()) return;
    std::unique_lock lock{mutex_};
    std::vector<inbox> inboxes = boxes_.remove_channel(gone);
    lock.unlock();
    for (inbox& each : inboxes) each.close();
    mailboxes::leftovers unused;
    drive_until([&, this](bool& moved) {
      round(nullptr, moved);
      const std::scoped_lock collecting{mutex_};
      return !boxes_.collect(unused);
    });
  }

  /// While messages wait only for streams nothing calls MPI, on which the program's own requests rely.
  static void drive_mpi() {
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
  }

  void finish(transfer* message) noexcept {
    if (process::forked) return;
    std::unique_lock lock{mutex_};
    if (!message->finished() && mpi_is_running()) {
      message->withdraw();
      lock.unlock();
      wait(message);
      lock.lock();
    }
    if (!message->finished()) {  // MPI is gone, and touches nothing any more
      std::erase(pending_, message);
      message->drop();
    }
    // Freeing a communicator may block, and so must not hold the lock.
    const std::shared_ptr<channel> last_use = message->via();
    std::destroy_at(message);
    memory_.deallocate(message, block_bytes);
    lock.unlock();
  }

  std::mutex mutex_;
  std::vector<transfer*> pending_;
  std::pmr::unsynchronized_pool_resource memory_{{.largest_required_pool_block = block_bytes}};
  mailboxes boxes_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging
