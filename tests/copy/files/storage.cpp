#include "storage.hpp"

#include <fcntl.h>
#include <sys/uio.h>

#include <atomic>
#include <cerrno>

namespace ferry::test {
namespace {

std::atomic<const storage_hook*> current_hook{nullptr};

bool is_refused(storage_call& call) {
  const storage_hook* const hook = current_hook;
  const int error = hook != nullptr ? hook->before(call) : 0;
  if (error != 0) errno = error;
  return error != 0;
}

storage_call call_on(int file, storage_call::kind_type kind, off_t offset = 0, std::size_t bytes = 0) {
  return {kind, fcntl(file, F_GETFL), static_cast<std::uint64_t>(offset), bytes};
}

}  // namespace

bool storage_call::is_direct() const { return (flags & O_DIRECT) != 0; }

storage_hook::storage_hook(std::function<int(storage_call&)> see, cache claim)
    : before{std::move(see)}, claimed{claim} {
  current_hook = this;
}
storage_hook::~storage_hook() { current_hook = nullptr; }

// NOLINTBEGIN(bugprone-reserved-identifier): these are the linker's names
extern "C" {

ssize_t __real_pread(int, void*, std::size_t, off_t);
ssize_t __real_preadv(int, const iovec*, int, off_t);
ssize_t __real_pwrite(int, const void*, std::size_t, off_t);
int __real_openat(int, const char*, int, ...);
int __real_fsync(int);
int __real_mincore(void*, std::size_t, unsigned char*);

ssize_t __wrap_pread(int file, void* data, std::size_t bytes, off_t offset) {
  storage_call call = call_on(file, storage_call::read, offset, bytes);
  return is_refused(call) ? -1 : __real_pread(file, data, call.bytes, offset);
}

ssize_t __wrap_preadv(int file, const iovec* parts, int count, off_t offset) {
  storage_call call = call_on(file, storage_call::read, offset);
  for (int i = 0; i < count; ++i) call.bytes += parts[i].iov_len;
  return is_refused(call) ? -1 : __real_preadv(file, parts, count, offset);
}

ssize_t __wrap_pwrite(int file, const void* data, std::size_t bytes, off_t offset) {
  storage_call call = call_on(file, storage_call::write, offset, bytes);
  return is_refused(call) ? -1 : __real_pwrite(file, data, call.bytes, offset);
}

int __wrap_openat(int directory, const char* path, int flags, mode_t permissions) {
  storage_call call{storage_call::open, flags};
  return is_refused(call) ? -1 : __real_openat(directory, path, flags, permissions);
}

int __wrap_fsync(int file) {
  storage_call call = call_on(file, storage_call::flush);
  return is_refused(call) ? -1 : __real_fsync(file);
}

int __wrap_mincore(void* pages, std::size_t bytes, unsigned char* resident) {
  const int result = __real_mincore(pages, bytes, resident);
  const storage_hook* const hook = current_hook;
  if (hook != nullptr && hook->claimed != storage_hook::cache::as_it_is)
    *resident = hook->claimed == storage_hook::cache::full ? 1 : 0;
  return result;
}
}
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace ferry::test
