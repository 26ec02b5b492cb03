#pragma once

#include <ferry/memory/detail/files/file_address.hpp>
#include <ferry/memory/detail/files/file_failures.hpp>
#include <ferry/memory/detail/files/file_io.hpp>
#include <ferry/memory/detail/files/replacement.hpp>
#include <ferry/memory/detail/rights.hpp>
#include <ferry/runtime/detail/pending_work.hpp>

#include <array>
#include <map>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What a `file`, its ranges and its pending transfers share. Thread-safe.
class open_file : public std::enable_shared_from_this<open_file> {
 public:
  /// `opened` is not for `O_DIRECT` or `O_APPEND`. It takes the place of `path` through `replacing`, unless that is
  /// null.
  open_file(descriptor opened, std::string path, std::unique_ptr<replacement> replacing = nullptr)
      : path_{std::move(path)},
        size_{size_of(opened, path_)},
        io_{std::move(opened), size_, replacing != nullptr},
        replacing_{std::move(replacing)} {
    if (io_.handle().get() >= most_descriptors) fail_on_file(EMFILE, "open", path_);
    const int mode = fcntl(io_.handle().get(), F_GETFL) & O_ACCMODE;
    readable_ = mode != O_WRONLY;
    writable_ = mode != O_RDONLY;
  }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::uintptr_t address_of(std::uint64_t offset) const {
    return file_address(io_.handle().get(), offset);
  }
  [[nodiscard]] bool is_writable() const { return writable_; }
  [[nodiscard]] bool is_cached(std::uintptr_t address) const { return io_.is_cached(offset_at(address)); }

  /// The most that it has been seen to have, or will have after the writes that are queued. So a file that has shrunk
  /// fails when it is read, whenever that happened.
  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// The same after a look at the file.
  std::uint64_t present_size() { return grow_to(size_of(io_.handle(), path_)); }
  /// Nobody else can make a replacement grow before it is committed.
  bool holds(std::uint64_t end) { return end <= size() || (!(replacing_ && writable_) && end <= present_size()); }

  /// Throws `std::invalid_argument` unless a transfer may use it in this way.
  void require_usable(access use, bool past_end) const {
    const bool reads = use == access::read;
    const char* const why = closed_                ? "has been closed"
                            : reads && !readable_  ? "is write-only"
                            : !reads && !writable_ ? "is read-only"
                                                   : nullptr;
    if (why != nullptr) reject(reads ? "the source" : "the destination", " is in ", path_, ", which ", why);
    if (reads && past_end) reject("the source runs past the end of ", path_, ", which has ", size(), " bytes");
  }

  // For the thread that queues a transfer.

  void begin_transfer(access use) { ++unfinished_[static_cast<std::size_t>(use)]; }
  void expect_end_at(std::uintptr_t address) { grow_to(address - address_of(0)); }
  /// A call that writes it has thrown, so what it holds is unknown.
  void note_cut_short() noexcept { failures_.note_reported({cut_short, ECANCELED}); }
  void forget_failures_of_this_thread() noexcept { failures_.forget_own(); }
  void wait_at_sync_for(const bound_stream& stream) { pending_.add(stream); }
  void throw_failure() {
    if (const std::optional<io_failure> failure = failures_.take()) failure->raise(path_);
  }

  // For workers. `transfer` is as in an `io_failure`.

  /// Sets what cannot be read to 0xff, and returns whether there was none.
  bool read(std::uintptr_t address, std::byte* dst, std::size_t bytes, const void* transfer) noexcept {
    const io_result got = io_.read(offset_at(address), dst, bytes);
    if (got.error == 0) return true;
    std::memset(dst + got.bytes, 0xff, bytes - got.bytes);
    failures_.note({"read", got.error, offset_at(address) + got.bytes, transfer});
    return false;
  }

  void write(std::uintptr_t address, const std::byte* src, std::size_t bytes, bool disposable,
             const void* transfer) noexcept {
    const io_result put = io_.write(offset_at(address), src, bytes, disposable);
    if (put.error != 0) failures_.note({"write", put.error, offset_at(address) + put.bytes, transfer});
  }

  void reserve(std::uintptr_t address, std::size_t bytes) const { io_.reserve(offset_at(address), bytes); }
  /// Unless it is `whole`, it has been given up.
  void end_transfer(access use, const void* transfer, std::thread::id waiter, bool whole) noexcept {
    failures_.end(transfer, waiter);
    if (whole) --unfinished_[static_cast<std::size_t>(use)];
  }
  void note_unread_source(std::uintptr_t address) {
    failures_.note_reported({"read the source of", EIO, offset_at(address)});
  }

  // For the `file`.

  void sync() {
    if (process::forked) driver();  // turns a forked child away from the locks
    const bool contexts_live = pending_.wait();
    throw_failure();
    // Only a reset and the exit give a transfer up with no error from its stream.
    if ((!contexts_live || process::exiting) && (is_unfinished(access::read) || is_unfinished(access::write)))
      fail_on_file(ECANCELED, "finish a transfer of", path_);
  }

  void commit() {
    sync();
    const std::scoped_lock lock{committing_};
    if (!writable_ && !replacing_) reject("there is nothing to commit in ", path_, ", which is read-only");
    if (replacing_ && writable_) return replace();
    if (replacing_) return replacing_->flush();
    if (const int error = io_.handle().flush()) fail_on_file(error, "flush", path_);
  }

  void close() noexcept {
    closed_ = true;
    if (replacing_) replacing_->abandon();
  }

 private:
  static constexpr const char* cut_short = "commit an unfinished transfer to";

  [[nodiscard]] bool is_unfinished(access use) const { return unfinished_[static_cast<std::size_t>(use)] != 0; }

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

  void replace() {
    if (const std::optional<io_failure> failure = failures_.ever()) failure->raise(path_);
    if (is_unfinished(access::write)) fail_on_file(ECANCELED, cut_short, path_);
    if (const int error = io_.handle().flush()) {
      failures_.note_reported({"flush", error, 0});  // a second flush would succeed, without the lost bytes
      fail_on_file(error, "flush", path_);
    }
    replacing_->install(io_.handle());
    writable_ = false;
    replacing_->flush();
  }

  std::string path_;
  std::atomic<std::uint64_t> size_;
  file_io io_;
  std::unique_ptr<replacement> replacing_;
  bool readable_ = true;
  std::atomic<bool> writable_{false};
  std::atomic<bool> closed_{false};
  std::array<std::atomic<std::size_t>, 2> unfinished_{};  // stays above 0 after a transfer that was given up
  file_failures failures_;
  pending_work pending_;
  std::mutex committing_;
};

/// Finds a file by an address in it.
class open_files {
 public:
  FERRY_DETAIL_PER_PROCESS static open_files& instance() {
    static auto* const files = new open_files;
    return *files;
  }

  void remember(const std::shared_ptr<open_file>& file) {
    const std::scoped_lock lock{mutex_};
    by_descriptor_[descriptor_at(file->address_of(0))] = file;
  }

  /// Null if there is none. Whoever has passed the address keeps the file alive.
  open_file* at(std::uintptr_t address) {
    const std::scoped_lock lock{mutex_};
    const auto found = by_descriptor_.find(descriptor_at(address));
    return found == by_descriptor_.end() ? nullptr : found->second.lock().get();
  }

 private:
  std::mutex mutex_;
  std::map<int, std::weak_ptr<open_file>> by_descriptor_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
