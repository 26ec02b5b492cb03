#pragma once

#include <ferry/runtime/detail/completion/waiting.hpp>
#include <ferry/runtime/detail/failures/outcome.hpp>

#include <map>
#include <memory_resource>
#include <span>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The outcomes that are still open, each with the streams, events and files that answer for it. Thread-safe. It is
/// empty unless a transfer with a file, or with indices on a GPU, is under way or has failed, and then costs nothing.
class ledger {
 public:
  FERRY_DETAIL_PER_PROCESS static ledger& instance() {
    static auto* const only = create();
    return *only;
  }

  [[nodiscard]] bool empty() const { return size_.load(std::memory_order_relaxed) == 0; }

  /// Whether the exit should wait for a write whose stream has yet to reach it.
  [[nodiscard]] bool awaits_writes() const { return awaited_ != 0; }

  /// `later` now answers for all that `earlier` does. An event answers for nothing else.
  void follow(const witness& later, const witness& earlier) {
    if (empty() || later == earlier) return;
    const guard lock{*this};
    duty_list former{&lists_};
    if (later.what == witness::kind::event) former = take_duties(later);
    for (const duty& each : duties_of(earlier)) {
      if (each.is_open()) assign(later, *each.what);
    }
    relieve(later, former, false);
  }

  // These three do nothing under capture, where no work runs.

  void follow(const bound_stream& later, const witness& earlier) {
    if (!empty() && !later.capturing()) follow(witness::of(later), earlier);
  }

  void follow(const witness& later, const bound_stream& earlier) {
    if (!empty() && !earlier.capturing()) follow(later, witness::of(earlier));
  }

  /// The streams have waited for each other.
  void join(std::span<const bound_stream> streams) {
    if (empty() || streams.size() < 2 || streams.front().capturing()) return;
    const witness first = witness::of(streams.front());
    for (const bound_stream& each : streams.subspan(1)) follow(first, witness::of(each));
    for (const bound_stream& each : streams.subspan(1)) follow(witness::of(each), first);
  }

  /// `by` is being destroyed. With an exception under way, the program has an error to handle already.
  void forget(const witness& by) noexcept {
    if (empty() || guard::held) return;
    const guard lock{*this};
    relieve(by, take_duties(by), std::uncaught_exceptions() != 0);
  }

 private:
  friend class watch;

  struct guard {
    explicit guard(ledger& of) : lock{of.mutex_} { held = true; }
    ~guard() { held = false; }

    // A signal's handler may call `exit` on the thread that has the lock.
    static inline constinit thread_local bool held = false;
    std::scoped_lock<std::mutex> lock;
  };

  /// An outcome that a witness answers for. Outcomes are reused and never freed, so a list drops a retired one later.
  struct duty {
    outcome* what;
    std::uint64_t serial;
    bool claimed = false;  // by a callback on that stream

    [[nodiscard]] bool is_open() const { return what->serial_ == serial; }
  };
  using duty_list = std::pmr::vector<duty>;  // the oldest first

  static ledger* create() {
    static constinit ledger* made = nullptr;
    made = new ledger;
    stay_loaded();
    on_exit([](int status, void*) { instance().report_at_exit(status); }, nullptr);
    // The parent's transfers are not the child's, and another thread may have had the lock.
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(made); });
    return made;
  }

  // All below need the lock, except the last.

  std::span<duty> duties_of(const witness& by) {
    const auto found = duties_.find(by);
    return found != duties_.end() ? std::span{found->second} : std::span<duty>{};
  }

  duty_list take_duties(const witness& by) {
    const auto taken = duties_.extract(by);
    return taken ? std::move(taken.mapped()) : duty_list{&lists_};
  }

  static void drop_retired(duty_list& list) {
    std::erase_if(list, [](const duty& each) { return !each.is_open(); });
  }

  void assign(const witness& by, outcome& given) {
    duty_list& list = duties_[by];
    if (list.size() == list.capacity()) drop_retired(list);
    const auto place =
        std::partition_point(list.begin(), list.end(), [&](const duty& each) { return each.serial < given.serial_; });
    if (place != list.end() && place->serial == given.serial_) return;
    list.insert(place, {&given, given.serial_});
    ++given.witnesses_;
    if (by.is_file()) ++given.file_witnesses_;
  }

  void relieve(const witness& by, const duty_list& former, bool excused) {
    for (const duty& each : former) {
      if (!each.is_open()) continue;
      outcome& left = *each.what;
      --left.witnesses_;
      if (by.is_file()) --left.file_witnesses_;
      if (excused && (left.has_files_ ? by.what == witness::kind::file : !left.can_be_asked())) left.heard_ = true;
      review(left);
    }
  }

  /// Nobody says when a stream or an event of CUDA's own has gone.
  void drop_idle_witnesses() {
    if (duties_.size() < drop_at_) return;
    for (auto& [by, list] : duties_) drop_retired(list);
    std::erase_if(duties_, [](const auto& each) { return each.second.empty(); });
    drop_at_ = 2 * duties_.size() + 64;
  }

  outcome& open() {
    drop_idle_witnesses();
    if (spare_.empty()) spare_.emplace_front();
    open_.splice(open_.end(), spare_, spare_.begin());
    outcome& added = open_.back();
    added.position_ = std::prev(open_.end());
    added.serial_ = ++last_serial_;
    added.awaited_ = &awaited_;
    added.caller_ = this_caller();
    ++size_;
    return added;
  }

  static void look_at_alarm(outcome& each) {
    if (!each.listed_ || each.alarm_ == nullptr) return;
    const std::optional<failure> found = each.alarm_->take();
    if (!found) return;
    if (each.replays_) {
      each.failure_.reset();
      each.heard_ = each.caller_told_ = false;
    }
    each.fail(*found);
  }

  /// Its caller has yet to be told, though somebody else has been.
  static bool is_owed(const outcome& each) {
    return each.failed_ && !each.caller_told_ && !each.caller_.expired() && !each.forsaken_;
  }

  /// One exception tells a caller of both.
  bool has_twin(const outcome& each) const {
    return std::any_of(open_.begin(), open_.end(), [&](const outcome& other) {
      return other.serial_ < each.serial_ && other.heard_ && is_owed(other) && is_same(other.caller_, each.caller_) &&
             other.fingerprint_ == each.fingerprint_;
    });
  }

  /// Ends the process if `each` has a failure that nobody can be told of, and retires it if nothing is left to tell.
  void review(outcome& each) noexcept {
    if (each.watches_ != 0) return;
    if (!each.listed_) each.listed_ = each.over_ = true;  // its call has returned, and has handed nothing over
    // Read first, since a failure may come until then.
    const bool settled = each.parts_ == 0 && (each.over_ || (each.alarm_ == nullptr && !each.can_be_asked()));
    look_at_alarm(each);
    each.forsaken_ = !each.can_be_asked();
    each.end_process_if_lost();

    if (!settled || (!each.heard_ && (each.unsaved_ != 0 || (each.failed_ && !each.forsaken_)))) return;
    if (!is_owed(each) || has_twin(each)) retire(each);
  }

  void retire(outcome& each) {
    if (each.alarm_ != nullptr) std::exchange(each.alarm_, nullptr)->release();
    for (; each.end_count_ != 0; --each.end_count_) each.ends_[each.end_count_ - 1].reset();
    each.failure_.reset();
    each.failed_ = each.heard_ = false;
    each.serial_ = each.fingerprint_ = 0;
    each.witnesses_ = each.file_witnesses_ = 0;
    each.caller_.reset();
    each.unsaved_ = 0;
    each.forsaken_ = each.over_ = false;
    each.caller_told_ = each.has_files_ = each.listed_ = false;
    spare_.splice(spare_.begin(), open_, each.position_);
    --size_;
  }

  /// It runs after the engines have stopped, since each makes the ledger before it registers its own handler.
  void report_at_exit(int status) {
    if (empty() || guard::held) return;
    std::unique_lock lock{mutex_, std::defer_lock};
    if (!deadline{std::chrono::milliseconds{250}}.wait_for([&] { return lock.try_lock(); })) return;
    const auto lost = std::find_if(open_.begin(), open_.end(), [](outcome& each) {
      look_at_alarm(each);
      return !each.heard_ && (each.unsaved_ != 0 || (each.failed_ && !each.first_failure().given_up));
    });
    if (lost == open_.end()) return;
    if (lost->failed_) {
      lost->first_failure().print();
    } else {
      std::fputs("ferry: the program exits before a write to a file has finished\n", stderr);
    }
    for (outcome& each : open_) each.heard_ = true;
    lock.unlock();
    if (status == 0) std::exit(EXIT_FAILURE);  // glibc goes on with the other handlers
  }

  std::mutex mutex_;
  std::list<outcome> open_;
  std::list<outcome> spare_;
  std::pmr::unsynchronized_pool_resource lists_{std::pmr::new_delete_resource()};  // for the watches too
  std::pmr::map<witness, duty_list> duties_{&lists_};
  std::size_t drop_at_ = 0;
  std::uint64_t last_serial_ = 0;
  std::atomic<std::size_t> size_{0};
  std::atomic<int> awaited_{0};
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
