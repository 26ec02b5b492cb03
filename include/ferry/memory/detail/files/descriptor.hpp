#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <utility>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Repeats a system call for as long as signals interrupt it.
template <class Call>
auto uninterrupted(Call&& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

/// Owns a file descriptor, or none.
class descriptor {
 public:
  explicit descriptor(int number = -1) : number_{number} {}
  descriptor(descriptor&& other) noexcept : number_{std::exchange(other.number_, -1)} {}
  descriptor& operator=(descriptor&& other) noexcept { return std::swap(number_, other.number_), *this; }
  ~descriptor() {
    if (number_ >= 0) close(number_);
  }

  /// If it fails, the result is empty and `errno` says why.
  static descriptor open(const std::string& path, int flags, int directory = AT_FDCWD, mode_t permissions = 0666) {
    return descriptor{uninterrupted([&] { return openat(directory, path.c_str(), flags | O_CLOEXEC, permissions); })};
  }

  explicit operator bool() const { return number_ >= 0; }
  [[nodiscard]] int get() const { return number_; }

  /// Leads to the same file, even if that has been renamed or has no name.
  [[nodiscard]] std::string link() const { return "/proc/self/fd/" + std::to_string(number_); }

  /// Returns an `errno`, or 0 once the storage has the file. What cannot be flushed, such as a device, counts as
  /// flushed.
  [[nodiscard]] int flush() const {
    return uninterrupted([&, this] { return fsync(number_); }) == 0 || errno == EINVAL ? 0 : errno;
  }

 private:
  int number_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
