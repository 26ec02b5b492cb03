#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

// Storage that misbehaves on request. The linker sends the program's own calls for files through storage.cpp.

namespace ferry::test {

struct storage_call {
  enum kind_type { open, read, write, flush } kind;
  int flags;  // of the descriptor, or those that it is being opened with
  std::uint64_t offset = 0;
  std::size_t bytes = 0;  // may be lowered, for a call that is not direct

  [[nodiscard]] bool is_direct() const;
};

/// While it lives, `before` sees each call first, on any thread, and returns an `errno` to fail it with, or 0.
class storage_hook {
 public:
  enum class cache { as_it_is, empty, full };

  /// `claimed` is what the kernel is to say of the page cache.
  explicit storage_hook(std::function<int(storage_call&)> before, cache claimed = cache::as_it_is);
  storage_hook(const storage_hook&) = delete;
  storage_hook& operator=(const storage_hook&) = delete;
  ~storage_hook();

  const std::function<int(storage_call&)> before;
  const cache claimed;
};

}  // namespace ferry::test
