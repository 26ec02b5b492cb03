#pragma once

#include <ferry/runtime/detail/process.hpp>
#include <ferry/runtime/error.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <list>
#include <optional>
#include <string>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Closing any descriptor of a file releases all `fcntl` locks that the process has on it. So while the program holds
/// one, ferry's descriptor is parked: it serves again when that file is opened, and is closed once the lock has gone.
class parked_descriptors {
 public:
  FERRY_DETAIL_PER_PROCESS static parked_descriptors& instance() {
    static auto* const only = new parked_descriptors;
    return *only;
  }

  /// Returns an `errno`, or 0. A `shared` one is a duplicate of the program's, with the same flags and position.
  int close(int number, bool shared) noexcept {
    // Two for each that may be added, so that none stays for long.
    for (int turn = 0; turn < 2 && any_; ++turn) {
      if (const auto oldest = take_if([](const entry&) { return true; })) close_or_park(oldest->number, oldest->shared);
    }
    return close_or_park(number, shared);
  }

  [[nodiscard]] bool empty() const { return !any_; }

  /// One that is open to that file with those flags, or -1.
  int take(const struct stat& file, int flags, bool shared) {
    const std::optional<entry> found = take_if([&](const entry& each) {
      return each.device == file.st_dev && each.inode == file.st_ino && each.flags == (flags & telling_flags) &&
             each.shared == shared;
    });
    return found ? found->number : -1;
  }

 private:
  static constexpr int telling_flags = O_ACCMODE | O_APPEND | O_DIRECT | O_SYNC;

  struct entry {
    int number;
    int flags;
    dev_t device;
    ino_t inode;
    bool shared;
  };

  /// The kernel names only one lock, and another process's may hide this one's.
  static bool is_listed_as_locked(ino_t inode) {
    std::ifstream locks{"/proc/locks"};
    const std::string process = text(' ', getpid(), ' ');
    const std::string file = text(':', inode, ' ');
    for (std::string line; std::getline(locks, line);) {
      const auto has = [&](std::string_view part) { return line.find(part) != std::string::npos; };
      if (has("POSIX") && has(process) && has(file)) return true;
    }
    return !locks.is_open();
  }

  int close_or_park(int number, bool shared) noexcept {
    struct flock found{.l_type = F_WRLCK, .l_whence = SEEK_SET};
    struct stat file{};
    const bool locked = fcntl(number, F_OFD_GETLK, &found) == 0 && found.l_type != F_UNLCK && fstat(number, &file) == 0;
    if (!locked || (found.l_pid != getpid() && !is_listed_as_locked(file.st_ino)))
      return ::close(number) == 0 || errno == EINTR ? 0 : errno;
    const entry parked{number, fcntl(number, F_GETFL) & telling_flags, file.st_dev, file.st_ino, shared};
    const std::scoped_lock lock{mutex_};
    entries_.push_back(parked);
    any_ = true;
    return 0;
  }

  template <class Suits>
  std::optional<entry> take_if(Suits suits) {
    const std::scoped_lock lock{mutex_};
    const auto found = std::find_if(entries_.begin(), entries_.end(), suits);
    if (found == entries_.end()) return std::nullopt;
    const entry taken = *found;
    entries_.erase(found);
    any_ = !entries_.empty();
    return taken;
  }

  std::mutex& mutex_ = lock_across_forks<parked_descriptors>();
  std::list<entry> entries_;
  std::atomic<bool> any_{false};
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
