#pragma once

#include <ferry/memory/detail/files/descriptor.hpp>

#include <array>
#include <atomic>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A descriptor of a file for each thread that reads many short runs of it. Threads that share one contend for its
/// reference count, and twelve of them read rows of 2 KiB half as fast.
class own_readers {
 public:
  /// The calling thread's, or else `shared`.
  int for_short_read(const descriptor& shared) noexcept try {
    if (short_reads_ < reads_before_opening) {
      ++short_reads_;
      return shared.get();
    }
    static constinit std::atomic<std::size_t> threads{0};
    static thread_local const std::size_t thread = threads++;
    reader& own = readers_[thread % readers_.size()];
    if (!own.is_tried && !own.is_tried.exchange(true) && open_in_process() < most_in_process) {
      own.opened = descriptor::open(shared.link(), O_RDONLY);
      own.is_open = static_cast<bool>(own.opened);
      if (own.is_open) ++open_in_process();
    }
    return own.is_open ? own.opened.get() : shared.get();
  } catch (const std::bad_alloc&) {
    return shared.get();
  }

  /// For when no thread reads.
  void close() noexcept {
    if (short_reads_.exchange(0) < reads_before_opening) return;
    for (reader& each : readers_) {
      if (each.is_open.exchange(false)) --open_in_process();
      each.is_tried = false;
      each.opened.close();
    }
  }

 private:
  /// They take as long as opening and closing all descriptors does.
  static constexpr int reads_before_opening = 256;
  /// The program needs descriptors too.
  static constexpr int most_in_process = 64;

  static std::atomic<int>& open_in_process() {
    static constinit std::atomic<int> count{0};
    return count;
  }

  struct reader {
    descriptor opened;
    std::atomic<bool> is_tried{false};
    std::atomic<bool> is_open{false};
  };

  std::atomic<int> short_reads_{0};
  std::array<reader, 16> readers_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
