#pragma once

#include <ferry/runtime/error.hpp>

#include <cstdint>
#include <memory>
#include <system_error>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// A file could not be opened, read, written or committed. `code()` has the `errno`.
class io_error : public std::system_error {
 public:
  /// `error` is an `errno`.
  FERRY_DETAIL_API io_error(int error, const std::string& message, const std::string& path, std::uint64_t offset = 0);

  [[nodiscard]] const std::string& path() const noexcept { return *path_; }  ///< Of the file.
  /// Of the first byte that could not be read or written. 0 for other failures.
  [[nodiscard]] std::uint64_t offset() const noexcept { return offset_; }

 private:
  std::shared_ptr<const std::string> path_;  // unlike a string, it is copied without throwing
  std::uint64_t offset_;
};

namespace detail {

/// `action` completes "cannot".
[[noreturn, gnu::cold]] FERRY_DETAIL_API void fail_on_file(int error, const char* action, const std::string& path);

}  // namespace detail
}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/memory/detail/bodies/io_error.ipp>
#endif
