#pragma once

#include <memory>

namespace ferry::inline FERRY_DETAIL_RELEASE {

FERRY_DETAIL_API io_error::io_error(int error, const std::string& message, const std::string& path,
                                    std::uint64_t offset)
    : std::system_error{error, std::generic_category(), message},
      path_{std::make_shared<const std::string>(path)},
      offset_{offset} {}

FERRY_DETAIL_API void detail::fail_on_file(int error, const char* action, const std::string& path) {
  throw io_error{error, text("ferry: cannot ", action, ' ', path), path};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
