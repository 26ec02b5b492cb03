#pragma once

#include <ferry/runtime/detail/completion/marker.hpp>

#include <algorithm>
#include <cstdio>
#include <deque>
#include <functional>
#include <list>
#include <memory>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Why a transfer has failed.
struct failure {
  cudaError_t status;           // for a callback
  std::function<void()> raise;  // throws the exception that names the cause
  std::uint64_t position = 0;   // workers meet a cause in any order, so the lowest counts as first
  bool given_up = false;        // by a dead context, a reset or the exit, of which the program knows anyway

  void print() const noexcept try { raise(); } catch (const std::exception& error) {
    std::fprintf(stderr, "%s; the program was never told\n", error.what());
  }

  [[noreturn]] void end_process() const noexcept {
    static constinit std::atomic<bool> ending{false};
    while (ending.exchange(true)) pause();  // so that there is one line
    print();
    std::abort();
  }
};

/// A failure that a kernel finds, and leaves in memory.
class alarm {
 public:
  /// What it has found since the last call.
  virtual std::optional<failure> take() = 0;
  /// No kernel will use it any more.
  virtual void release() noexcept = 0;

 protected:
  ~alarm() = default;
};

/// Something that a program can ask whether bytes have arrived.
struct witness {
  enum class kind : std::uint8_t { stream, event, gpu, file, written_file } what;
  int gpu = no_gpu;
  std::uint64_t id = 0;

  /// For a stream that is not being captured.
  static witness of(const bound_stream& stream) {
    return {kind::stream, stream.gpu.get(), stream.absent() ? 0 : stream.stream_id()};
  }
  static witness of(cudaEvent_t event) { return at(kind::event, event); }
  static witness at(kind what, const void* object) { return {what, no_gpu, reinterpret_cast<std::uintptr_t>(object)}; }

  [[nodiscard]] bool is_file() const { return what == kind::file || what == kind::written_file; }
  auto operator<=>(const witness&) const = default;
};

/// Names a thread, and expires when that ends.
using caller = std::weak_ptr<void>;

FERRY_DETAIL_PER_PROCESS inline caller this_caller() {
  struct token {
    std::shared_ptr<void> alive = std::make_shared<char>();
  };
  const token* const own = own_of_thread<token>();
  return own != nullptr ? own->alive : caller{};
}

inline bool is_same(const caller& a, const caller& b) { return !a.owner_before(b) && !b.owner_before(a); }

/// What becomes of one transfer that can fail after it has been queued. The `ledger` keeps it, and a `watch` tells of
/// it. The public members are for workers: they call no CUDA, and take no lock that is held while anybody does.
class outcome {
 public:
  /// What the exit must do about a part that has not finished.
  enum class at_exit : std::uint8_t { nothing, report, await };

  /// A part keeps the outcome from being used again.
  void begin_part(at_exit duty) noexcept {
    ++parts_;
    if (duty != at_exit::nothing) ++unsaved_;
    if (duty == at_exit::await) ++*awaited_;
  }

  /// Call it before the stream can go on, so that a program that cannot be told of a failure does not run on.
  void end_part(at_exit duty, bool whole) noexcept {
    end_process_if_lost();
    if (duty != at_exit::nothing && whole) --unsaved_;
    if (duty == at_exit::await) --*awaited_;
    --parts_;
  }

  void fail(const failure& why) noexcept {
    const std::scoped_lock lock{mutex_};
    if (!failure_ || std::pair{why.given_up, why.position} < std::pair{failure_->given_up, failure_->position})
      failure_ = why;
    failed_ = true;
  }

 private:
  friend class ledger;
  friend class watch;

  /// Where the transfer ends in one of its streams.
  struct stream_end {
    explicit stream_end(const bound_stream& in) : stream{witness::of(in)}, owner{owning_context::of(in)}, point{in} {
      point.record(in, false);
    }

    witness stream;
    owning_context owner;
    marker point;
  };

  /// Only once it has failed.
  [[nodiscard]] failure first_failure() {
    const std::scoped_lock lock{mutex_};
    return *failure_;  // NOLINT(bugprone-unchecked-optional-access)
  }

  /// This and the ledger each write before they read what the other writes, so at least one of them sees both.
  void end_process_if_lost() noexcept {
    if (!failed_ || !forsaken_ || heard_) return;
    if (const failure first = first_failure(); !first.given_up) first.end_process();
  }

  /// Asks the GPU. For the holder of a watch.
  bool reaches_end() {
    for (std::size_t i = 0; i < end_count_ && !over_; ++i) {
      const std::optional<stream_end>& end = ends_[i];
      if (end && !end->owner.has_ended() && !end->point.reached()) return false;
    }
    return over_ = true;
  }

  /// Needs the ledger's lock. A stream is not enough for a transfer with files, since it may be waited for with CUDA's
  /// own calls for as long as the program runs.
  [[nodiscard]] bool can_be_asked() const { return (has_files_ ? file_witnesses_ : witnesses_) != 0; }

  std::mutex mutex_;
  std::optional<failure> failure_;
  std::atomic<bool> failed_{false};
  std::atomic<bool> heard_{false};     // somebody has been told
  std::atomic<bool> forsaken_{false};  // nobody can be
  std::atomic<bool> over_{false};      // its streams have passed it
  std::atomic<int> parts_{0};
  std::atomic<int> unsaved_{0};
  std::atomic<int>* awaited_ = nullptr;  // the ledger's count

  // Set by the call, before anybody else can find it.
  std::deque<std::optional<stream_end>> ends_;
  std::size_t end_count_ = 0;

  // Under the ledger's lock.
  std::list<outcome>::iterator position_;
  std::uint64_t serial_ = 0;  // 0 once it has been retired
  int witnesses_ = 0;
  int file_witnesses_ = 0;
  std::uint64_t fingerprint_ = 0;  // of the witnesses that its call has named
  caller caller_;
  alarm* alarm_ = nullptr;
  int watches_ = 0;
  bool caller_told_ = false;
  bool has_files_ = false;
  bool listed_ = false;   // its call has queued all that it will
  bool replays_ = false;  // it stands for all graphs of a GPU, and can fail again
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
