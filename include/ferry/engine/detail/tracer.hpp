#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <streambuf>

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
    ((out << verb << ", " << bytes << " bytes, ") << ... << where);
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

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
