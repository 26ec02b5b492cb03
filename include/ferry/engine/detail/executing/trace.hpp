#pragma once

#include <ferry/engine/route.hpp>

#include <array>
#include <atomic>
#include <cstdint>
#include <ostream>
#include <streambuf>
#include <utility>

// Shows transfers to a profiler. The code here is the same with and without NVTX, so the linker may keep any file's
// copy of it: a file that is built with NVTX only fills in a pointer. Each `describe()` gives a `trace_label`, and is
// called only if there is a tracer.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What a profiler shows of a transfer. It is on the stack, since a transfer allocates nothing.
class trace_label : std::streambuf {
 public:
  /// `where` is printed, and says where the bytes go.
  template <class... Where>
  [[gnu::cold]] trace_label(const char* verb, std::size_t bytes, const Where&... where) noexcept : bytes_{bytes} {
    setp(text_.data(), text_.data() + text_.size() - 1);
    std::ostream out{this};
    out.imbue(std::locale::classic());
    text_part::print(out, {verb, ", ", bytes, " bytes, ", where...});
  }

  [[nodiscard]] const char* text() const { return text_.data(); }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  std::array<char, 160> text_{};
  std::size_t bytes_;
};

/// What is told of transfers.
struct FERRY_DETAIL_PER_PROCESS tracer {
  // For ranges that nest within a thread.
  void (*push)(const trace_label&) noexcept;
  void (*pop)() noexcept;
  // For those that overlap, and may end on another thread.
  std::uint64_t (*start)(const trace_label&) noexcept;
  void (*end)(std::uint64_t) noexcept;

  static inline constinit std::atomic<const tracer*> current{nullptr};
};

inline trace_label label_of(const char* verb, const route& path, std::size_t bytes) {
  if (path.borrowed.any()) return {verb, bytes, path.src, " -> ", path.dst, ": ", path.paths(), " paths"};
  if (path.relay) return {verb, bytes, path.src, " -> ", path.dst, ": ", path.kind, " by ", *path.relay};
  return {verb, bytes, path.src, " -> ", path.dst, ": ", path.kind};
}

/// The time that the calling thread spends on a transfer.
class trace_range {
 public:
  template <class Describe>
  explicit trace_range(const Describe& describe) : tracer_{tracer::current.load(std::memory_order_acquire)} {
    if (tracer_ != nullptr) [[unlikely]]
      tracer_->push(describe());
  }

  trace_range(const trace_range&) = delete;
  trace_range& operator=(const trace_range&) = delete;
  ~trace_range() {
    if (tracer_ != nullptr) [[unlikely]]
      tracer_->pop();
  }

 private:
  const tracer* tracer_;
};

/// The time for which a transfer is under way, beside others and whichever threads drive it.
class trace_interval {
 public:
  template <class Describe>
  void start(const Describe& describe) {
    tracer_ = tracer::current.load(std::memory_order_acquire);
    if (tracer_ != nullptr) [[unlikely]]
      id_ = tracer_->start(describe());
  }

  /// Does nothing unless it has been started.
  void end() noexcept {
    if (tracer_ != nullptr) [[unlikely]]
      std::exchange(tracer_, nullptr)->end(id_);
  }

 private:
  const tracer* tracer_ = nullptr;
  std::uint64_t id_ = 0;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
