#pragma once

#include <ferry/runtime/detail/text.hpp>

#include <cstdint>
#include <memory>
#include <string>
#include <system_error>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// A file could not be opened, read, written or committed. `code()` has the `errno`.
class io_error : public std::system_error {
 public:
  io_error(int error, const std::string& message, const std::string& path, std::uint64_t offset = 0)
      : std::system_error{error, std::generic_category(), message},
        path_{std::make_shared<const std::string>(path)},
        offset_{offset} {}

  [[nodiscard]] const std::string& path() const noexcept { return *path_; }
  /// Of the first byte that could not be read or written. 0 for other failures.
  [[nodiscard]] std::uint64_t offset() const noexcept { return offset_; }

 private:
  std::shared_ptr<const std::string> path_;  // unlike a string, it is copied without throwing
  std::uint64_t offset_;
};

namespace detail {

/// `action` completes "cannot".
[[noreturn, gnu::cold]] inline void fail_on_file(int error, const char* action, const std::string& path) {
  throw io_error{error, text("ferry: cannot ", action, ' ', path), path};
}

}  // namespace detail
}  // namespace ferry::inline FERRY_DETAIL_RELEASE
