#pragma once

#include <ferry/runtime/detail/failures/ledger.hpp>
#include <ferry/runtime/detail/function_ref.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The outcomes that one wait, callback or call answers for. While it lives, somebody can still be told of them.
/// A failure is told to whoever asks first, and also to the thread that queued its transfer.
class watch {
 public:
  explicit watch(ledger& book = ledger::instance()) : book_{&book}, held_{&book.lists_} {}
  watch(const watch&) = delete;
  watch& operator=(const watch&) = delete;
  ~watch() { release(); }

  // For those who ask. Each takes what has been queued so far.

  /// With `own_only`, it waits for other threads' transfers but leaves their failures to them.
  void add(const witness& by, bool own_only = false) {
    if (book_->empty()) return;
    asker_ = this_caller();
    const ledger::guard lock{*book_};
    for (const ledger::duty& each : book_->duties_of(by)) {
      if (each.is_open()) hold(*each.what, answers_for(*each.what, own_only));
    }
  }

  void add(const bound_stream& stream) {
    if (book_->empty() || stream.capturing()) return;
    const witness by = witness::of(stream);
    add(by);
    add_graphs_of(stream.gpu);
    stream_ = by;
  }

  /// ferry cannot know which stream a graph is launched on.
  void add_graphs_of(device gpu) { add({witness::kind::gpu, gpu.get()}); }

  /// A callback answers for the transfers since the one before it. With none, it shares those of any that is pending.
  void claim(const bound_stream& stream) {
    if (book_->empty()) return;
    const witness by = witness::of(stream);
    asker_ = this_caller();
    const ledger::guard lock{*book_};
    const std::span<ledger::duty> duties = book_->duties_of(by);
    for (ledger::duty& each : duties) {
      if (each.is_open() && !std::exchange(each.claimed, true)) hold(*each.what, answers_for(*each.what, false));
    }
    if (held_.empty() && !duties.empty() && duties.back().is_open() && duties.back().what->watches_ != 0)
      hold(*duties.back().what, answers_for(*duties.back().what, false));
  }

  /// Runs `wait`, and throws the first failure if that says that all has finished.
  bool vouch(function_ref<bool()> wait) {
    try {
      if (!wait()) return false;
    } catch (const cuda_error& error) {
      if (is_fatal(error.status())) excuse();
      throw;
    }
    if (held_.empty()) return true;
    for (const held& each : held_) note_end(*each.what);
    throw_failure();
    return true;
  }

  /// Sleeps until the streams have passed them all. Returns false if a reset has cut one short that it answers for.
  bool await_ends() {
    bool whole = true;
    for (const held& each : held_) {
      deadline{}.wait_for([&] { return each.what->reaches_end(); });
      if (each.answers && each.what->parts_ != 0) whole = false;
    }
    return whole;
  }

  /// The first failure so far. If the asker `hears` of it, it and all others count as told.
  std::optional<failure> take_failure(bool hears = true) {
    if (held_.empty()) return std::nullopt;
    const ledger::guard lock{*book_};
    outcome* first = nullptr;
    for (const held& each : held_) {
      ledger::look_at_alarm(*each.what);
      const bool answers = each.what->replays_ ? answers_for(*each.what, false) : each.answers;
      if (!answers || !each.what->failed_) continue;
      if (first == nullptr || each.what->serial_ < first->serial_) first = each.what;
      if (hears) mark_told(*each.what);
    }
    return first != nullptr ? std::optional{first->first_failure()} : std::nullopt;
  }

  void throw_failure() {
    if (const std::optional<failure> first = take_failure()) first->raise();
  }

  /// The asker is being told of a larger failure, which stands for any of these.
  void excuse() noexcept {
    if (held_.empty() || process::forked) return;
    const ledger::guard lock{*book_};
    for (const held& each : held_) {
      if (each.answers) mark_told(*each.what);
    }
  }

  // For the call that makes a transfer.

  /// Its outcome, which is opened on first use.
  outcome& own() {
    if (held_.empty()) {
      sweep();
      const ledger::guard lock{*book_};
      held_.reserve(1);
      asker_ = this_caller();
      hold(book_->open(), true);
    }
    return *held_.front().what;
  }

  [[nodiscard]] bool empty() const { return held_.empty(); }

  [[nodiscard]] bool is_handed_over() const { return !empty() && held_.front().what->listed_; }

  /// `raised` is released when the outcome is retired.
  void listen_to(alarm& raised) { own().alarm_ = &raised; }

  /// The transfer ends where `stream` does now.
  void end_in(const bound_stream& stream) {
    outcome& mine = own();
    if (mine.end_count_ == mine.ends_.size()) mine.ends_.emplace_back();
    if (!stream.absent()) mine.ends_[mine.end_count_].emplace(stream);
    ++mine.end_count_;
  }

  /// From now on `by` answers for it. Call it after `end_in`, since others may then wait for those ends.
  void entrust(const witness& by) {
    outcome& mine = own();
    const ledger::guard lock{*book_};
    book_->assign(by, mine);
    mine.fingerprint_ = 31 * mine.fingerprint_ + by.id;
    mine.has_files_ = mine.has_files_ || by.what == witness::kind::file;
    mine.listed_ = true;
  }

  /// For a blocking call that has finished.
  void end_here() {
    if (empty()) return;
    outcome& mine = own();
    const ledger::guard lock{*book_};
    mine.listed_ = true;
    mine.over_ = true;
  }

  /// The outcome is that of all graphs on `gpu`, for ever.
  void stand_for_graphs(device gpu) {
    own().begin_part(outcome::at_exit::nothing);
    own().replays_ = true;
    entrust({witness::kind::gpu, gpu.get()});
  }

 private:
  struct held {
    outcome* what;
    bool answers;
  };

  void hold(outcome& each, bool answers) {
    held_.push_back({&each, answers});
    ++each.watches_;
    each.forsaken_ = false;
  }

  [[nodiscard]] bool answers_for(const outcome& each, bool own_only) const {
    if (!each.caller_.expired() && is_same(each.caller_, asker_)) return !each.caller_told_;
    return !each.heard_ && (!own_only || each.caller_.expired());
  }

  void mark_told(outcome& each) const {
    each.heard_ = true;
    if (is_same(each.caller_, asker_)) each.caller_told_ = true;
  }

  /// The GPU need not be asked about a transfer of the stream that has just been waited for.
  void note_end(outcome& each) const noexcept {
    if (each.replays_) return;
    const std::optional<outcome::stream_end>* const only = each.end_count_ == 1 ? &each.ends_.front() : nullptr;
    if (only != nullptr && *only && (*only)->stream == stream_) each.over_ = true;
    clean_up_quietly([&] { each.reaches_end(); });
  }

  /// A program that waits with CUDA's own calls tells ferry nothing, so each new outcome has two old ones looked at.
  void sweep() const {
    if (book_->empty()) return;
    watch oldest{*book_};
    {
      const ledger::guard lock{*book_};
      std::list<outcome>& open = book_->open_;
      for (std::size_t left = std::min<std::size_t>(2, open.size()); left > 0; --left) {
        if (open.front().listed_ && open.front().parts_ == 0) oldest.hold(open.front(), false);
        open.splice(open.end(), open, open.begin());
      }
    }
    for (const held& each : oldest.held_) oldest.note_end(*each.what);
  }

  void release() noexcept {
    if (held_.capacity() == 0) return;
    if (process::forked) {  // the ledger has been made anew
      std::construct_at(&held_);
      return;
    }
    const ledger::guard lock{*book_};
    for (const held& each : held_) {
      --each.what->watches_;
      book_->review(*each.what);
    }
    std::pmr::vector<held>{&book_->lists_}.swap(held_);
  }

  ledger* book_;
  std::pmr::vector<held> held_;  // it grows and goes only under the ledger's lock
  caller asker_;
  std::optional<witness> stream_;
};

/// Runs `wait`, which says whether `stream` has passed all its work so far, and throws if any of that has failed.
inline bool vouch_for(const bound_stream& stream, function_ref<bool()> wait) {
  watch earlier;
  earlier.add(stream);
  return earlier.vouch(wait);
}

inline void sync_stream(const bound_stream& stream) {
  vouch_for(stream, [&] {
    stream.sync();
    return true;
  });
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
