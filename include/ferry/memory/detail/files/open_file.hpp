#pragma once

#include <ferry/memory/detail/files/file_address.hpp>
#include <ferry/memory/detail/files/file_io.hpp>
#include <ferry/memory/detail/files/replacement.hpp>
#include <ferry/memory/detail/locating/rights.hpp>
#include <ferry/runtime/detail/failures/watch.hpp>
#include <ferry/runtime/detail/first_failure.hpp>

#include <array>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The addresses from the first byte of a leg's end to just past its last. In a file they may be offsets.
struct footprint {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  bool dense = false;  // it has all bytes between them
};

/// What a `file` and its pending transfers share. Thread-safe.
class open_file : public std::enable_shared_from_this<open_file> {
 public:
  /// `opened` is not for `O_DIRECT`, and does not append. It takes the place of `path` through `replacing`, unless that
  /// is null.
  open_file(descriptor opened, std::string path, cache_policy cache, std::unique_ptr<replacement> replacing = nullptr)
      : path_{std::move(path)},
        size_{size_of(opened, path_)},
        io_{std::move(opened), replacing != nullptr, cache},
        replacing_{std::move(replacing)},
        mode_{fcntl(io_.handle().get(), F_GETFL) & O_ACCMODE} {
    ledger::instance();  // so that a static file is destroyed before the ledger's last report
  }

  /// A network file system may tell of a lost write only now.
  ~open_file() {
    const int error = io_.handle().close();
    if (error != 0 && unflushed_ && !replacing_ && !excused_ && !process::forked)
      failure_to("finish writing", error).end_process();
  }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool is_closed() const { return closed_; }
  [[nodiscard]] file_io& io() { return io_; }
  [[nodiscard]] bool is_writable() const { return mode_ != O_RDONLY && !(replacing_ && replacing_->installed()); }
  /// Whether a write counts even if the file is never committed.
  [[nodiscard]] bool writes_in_place() const { return !replacing_; }

  /// Its windows of each size, or 0. A library that hides its symbols has windows and a ledger of its own.
  using windows = std::array<std::atomic<std::uintptr_t>, window_sizes>;
  windows& windows_beside(ledger& book) {
    return windows_.get(&book, [] { return windows{}; });
  }

  /// The most that it has been seen to have, or will have after the writes that are queued. So a file that has shrunk
  /// fails when it is read, whenever that happened.
  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// The same after a look at the file.
  std::uint64_t present_size() { return grow_to(size_of(io_.handle(), path_)); }
  /// Nobody else can make a replacement grow before it is committed.
  bool holds(std::uint64_t end) { return end <= size() || (!(replacing_ && is_writable()) && end <= present_size()); }

  /// Throws `std::invalid_argument` unless a transfer may use it in this way.
  void require_usable(access use, bool past_end) const {
    const bool reads = use == access::read;
    if (reads && mode_ == O_WRONLY) reject("the source is in ", path_, ", which is write-only");
    if (!reads && !is_writable()) reject("the destination is in ", path_, ", which is read-only");
    if (reads && past_end) reject("the source runs past the end of ", path_, ", which has ", size(), " bytes");
  }

  /// `action` completes "cannot".
  [[nodiscard]] failure failure_to(const char* action, int error, std::optional<std::uint64_t> offset = {}) const {
    const auto raise = [action, error, offset, path = path_] {
      if (!offset) fail_on_file(error, action, path);
      const char* const cause = error == ENODATA ? ", since the file has shrunk" : "";
      throw io_error{error, text("ferry: cannot ", action, ' ', path, " at offset ", *offset, cause), path, *offset};
    };
    return {cudaErrorOperatingSystem, raise, offset.value_or(UINT64_MAX)};
  }

  [[nodiscard]] failure unfinished() const {
    failure why = failure_to("finish a transfer of", ECANCELED);
    why.given_up = true;
    return why;
  }

  // For the thread that queues a transfer.

  /// `sync` and `commit` answer for the async transfer of `call` from now on.
  void answer_for(watch& call, access use) {
    call.entrust(witness::at(witness::kind::file, this));
    if (use == access::write) call.entrust(witness::at(witness::kind::written_file, this));
    const caller asker = this_caller();
    if (has_queued(asker)) return;
    const std::scoped_lock lock{mutex_};
    std::erase_if(callers_, [](const caller& each) { return each.expired(); });
    callers_.push_back(asker);
  }

  /// A call that writes it has thrown, so what a replacement holds is unknown.
  void note_cut_short() noexcept {
    if (replacing_ && !process::forked) note_lost(failure_to(cut_short, ECANCELED), {});
  }

  // For workers. The footprints are in offsets.

  void begin_write(const footprint& written) {
    ++writes_;
    unflushed_ = true;
    grow_to(written.end);
  }

  /// Some of `written` has not got the right bytes.
  void note_lost(const failure& why, const footprint& written) noexcept {
    const std::scoped_lock lock{mutex_};
    unflushed_ = false;  // the program learns of this loss, so `close` need not tell of it
    if (!lost_) lost_ = {why, written};
    if (why.position < lost_->why.position) lost_->why = why;
    lost_->where = {std::min(lost_->where.begin, written.begin), std::max(lost_->where.end, written.end)};
  }

  /// A `sound` write in place makes up for the lost ones that it covers.
  void end_write(const footprint& written, bool sound) noexcept {
    const std::scoped_lock lock{mutex_};
    const bool covers =
        lost_ && written.dense && written.begin <= lost_->where.begin && written.end >= lost_->where.end;
    if (sound && covers && !replacing_) lost_.reset();
    --writes_;
  }

  // For the `file`.

  void sync(bool commits = false) {
    if (process::forked) driver();  // turns a forked child away from the locks
    const bool own_only = has_queued(this_caller());
    windows_.for_each([&, this](ledger* book, const windows&) {
      watch pending{*book};
      pending.add(witness::at(witness::kind::file, this), own_only);
      if (commits) pending.add(witness::at(witness::kind::written_file, this));
      bool whole = true;
      pending.vouch([&] {
        whole = pending.await_ends();
        return true;
      });
      if (whole) return;
      pending.excuse();
      unfinished().raise();
    });
  }

  void commit() {
    if (process::forked) driver();
    if (mode_ == O_RDONLY) reject("there is nothing to commit in ", path_, ", which is read-only");
    first_failure earlier;
    earlier.attempt([&, this] { sync(true); });
    const std::scoped_lock lock{committing_};
    const std::optional<failure> lost = take_lost();
    earlier.rethrow();
    if (lost) lost->raise();
    if (!replacing_) return flush(io_.handle());
    if (replacing_->installed()) return flush(descriptor{});
    if (writes_ != 0) fail_on_file(ECANCELED, cut_short, path_);
    replacing_->install(io_.handle(), [&, this](const descriptor& each) { flush(each); });
  }

  void close() noexcept {
    closed_ = true;
    excused_ = std::uncaught_exceptions() != 0;
    if (replacing_) replacing_->abandon();
    if (process::forked) return;
    windows_.for_each([&, this](ledger* book, const windows&) {
      book->forget(witness::at(witness::kind::written_file, this));
      book->forget(witness::at(witness::kind::file, this));
    });
  }

 private:
  static constexpr const char* cut_short = "commit an unfinished transfer to";

  struct lost_write {
    failure why;
    footprint where;
  };

  static std::uint64_t size_of(const descriptor& opened, const std::string& path) {
    struct stat status{};
    if (fstat(opened.get(), &status) != 0) fail_on_file(errno, "open", path);
    if (S_ISDIR(status.st_mode)) fail_on_file(EISDIR, "open", path);
    if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) fail_on_file(ESPIPE, "open", path);
    if (!S_ISBLK(status.st_mode)) return static_cast<std::uint64_t>(status.st_size);
    const off_t end =
        lseek(descriptor::open(opened.link(), O_RDONLY).get(), 0, SEEK_END);  // with a position of its own
    return static_cast<std::uint64_t>(std::max<off_t>(end, 0));
  }

  std::uint64_t grow_to(std::uint64_t end) {
    std::uint64_t known = size_;
    while (known < end && !size_.compare_exchange_weak(known, end)) {
    }
    return std::max(known, end);
  }

  bool has_queued(const caller& asker) {
    const std::scoped_lock lock{mutex_};
    return std::any_of(callers_.begin(), callers_.end(), [&](const caller& each) { return is_same(each, asker); });
  }

  /// A replacement keeps it for good.
  std::optional<failure> take_lost() {
    const std::scoped_lock lock{mutex_};
    if (!lost_) return std::nullopt;
    failure why = lost_->why;
    if (!replacing_) lost_.reset();
    return why;
  }

  /// Linux tells of lost writeback only once, so a flush that has failed stays failed. Needs `committing_`.
  void flush(const descriptor& flushed) {
    unflushed_ = writes_ != 0;
    if (flush_error_ == 0 && flushed) flush_error_ = flushed.flush();
    if (flush_error_ != 0) fail_on_file(flush_error_, "flush", path_);
  }

  std::string path_;
  std::atomic<std::uint64_t> size_;
  file_io io_;
  std::unique_ptr<replacement> replacing_;
  int mode_;
  memo<ledger*, windows> windows_;
  std::atomic<bool> closed_{false};
  std::atomic<bool> excused_{false};  // an exception was under way when it was closed
  std::atomic<bool> unflushed_{false};
  std::atomic<std::size_t> writes_{0};  // that have not ended

  std::mutex mutex_;
  std::vector<caller> callers_;  // that have queued async transfers
  std::optional<lost_write> lost_;

  std::mutex committing_;
  int flush_error_ = 0;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
