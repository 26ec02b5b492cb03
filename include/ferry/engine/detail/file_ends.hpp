#pragma once

#include <ferry/memory/detail/files/open_file.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The addresses from the first byte of a leg's end to just past its last.
struct footprint {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  bool dense = false;  // it has all bytes between them
};

/// The files that a leg reads and writes. Either may be null. The caller of the verb keeps them alive.
struct file_ends {
  open_file* src = nullptr;
  open_file* dst = nullptr;

  explicit operator bool() const { return src != nullptr || dst != nullptr; }
  bool operator==(const file_ends&) const = default;

  /// Throws a failure of this thread's blocking transfers, or of an async one, that nobody has been told of.
  void throw_failure() const {
    for (open_file* each : {src, dst}) {
      if (each != nullptr) each->throw_failure();
    }
  }

  /// For a call that throws after it has begun. No replacement that it wrote can be committed any more.
  void note_failed_call() const noexcept {
    if (process::forked) return;
    if (dst != nullptr) dst->note_cut_short();
    for (open_file* each : {src, dst}) {
      if (each != nullptr) each->forget_failures_of_this_thread();
    }
  }

  /// For an async transfer that `stream` ends.
  void wait_at_sync_for(const bound_stream& stream) const {
    for (open_file* each : {src, dst}) {
      if (each != nullptr) each->wait_at_sync_for(stream);
    }
  }
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
