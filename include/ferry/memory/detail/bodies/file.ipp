#pragma once

#include <ferry/memory/detail/files/open_files.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

FERRY_DETAIL_API file::file(const std::string& path, file_mode mode, cache_policy cache) {
  using namespace detail;
  if (path.find('\0') != std::string::npos) reject("the path ", path.c_str(), " goes on after a null character");
  if (mode == file_mode::replace) {
    auto replacing = std::make_unique<replacement>(path);
    descriptor made = replacing->create();
    state_ = std::make_shared<open_file>(std::move(made), path, cache, std::move(replacing));
    return;
  }
  if (mode != file_mode::read && mode != file_mode::update)
    reject("mode is ", static_cast<int>(mode), ", which is no file_mode");
  // Opening a pipe would otherwise wait for its writer.
  descriptor opened = descriptor::open(path, (mode == file_mode::read ? O_RDONLY : O_RDWR) | O_NONBLOCK | O_NOCTTY);
  if (!opened || fcntl(opened.get(), F_SETFL, 0) != 0) fail_on_file(errno, "open", path);
  state_ = std::make_shared<open_file>(std::move(opened), path, cache);
}

FERRY_DETAIL_API file::file(int descriptor, cache_policy cache) {
  detail::descriptor own = detail::descriptor::duplicate(descriptor);
  const int error = errno;
  std::string name = detail::text("descriptor ", descriptor);
  if (!own) detail::fail_on_file(error, "open", name);
  if (std::string path = detail::text_of_link(own.link()); !path.empty()) name.swap(path);
  const int flags = fcntl(own.get(), F_GETFL);
  if ((flags & O_APPEND) != 0 && (flags & O_ACCMODE) != O_RDONLY)
    detail::reject(name, " is open for appending, so it cannot be written at an offset");
  // The flag would refuse unaligned ends, and clearing it would change the caller's descriptor too.
  if ((flags & O_DIRECT) != 0) own = detail::descriptor::open(own.link(), flags & O_ACCMODE);
  if (!own) detail::fail_on_file(errno, "open", name);
  if ((flags & O_DIRECT) != 0 && cache == cache_policy::automatic) cache = cache_policy::bypass;
  state_ = std::make_shared<detail::open_file>(std::move(own), name, cache);
}

FERRY_DETAIL_API file::~file() {
  if (state_) state_->close();
}

FERRY_DETAIL_API std::uint64_t file::size() const { return state().present_size(); }
FERRY_DETAIL_API void file::sync() const { state().sync(); }
FERRY_DETAIL_API void file::commit() { state().commit(); }

FERRY_DETAIL_API std::uintptr_t file::address_of(std::uint64_t offset, std::size_t bytes) const {
  detail::open_file& own = state();
  if (detail::process::forked) detail::driver();  // turns a forked child away from the locks
  const bool addressable = offset < detail::most_file_bytes && bytes <= detail::most_file_bytes - offset;
  if (!own.is_writable() && (bytes > UINT64_MAX - offset || !own.holds(offset + bytes))) {
    detail::reject(bytes, " bytes at offset ", offset, " run past the end of ", own.path(), ", which has ", own.size());
  }
  if (!addressable)
    detail::reject(bytes, " bytes at offset ", offset, " of ", own.path(), " are beyond the limit of 8 TiB");
  // Here, since a library that hides its symbols has a list of its own.
  return detail::open_files::instance().window_for(state_, offset + std::max<std::size_t>(bytes, 1)) + offset;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
