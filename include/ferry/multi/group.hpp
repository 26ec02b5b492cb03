#pragma once

#include <ferry/runtime/detail/opaque.hpp>
#include <ferry/runtime/stream.hpp>

#include <initializer_list>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE {

class group;

namespace detail {

template <class Range, class Element>
concept list_of = requires(const Range& range) {
  { *std::begin(range) } -> std::convertible_to<Element>;
  std::end(range);
};

/// An element of a braced list of streams.
struct lasting_stream {
  template <std::convertible_to<stream_ref> Stream, stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
    requires(!owning_temporary<Stream>)
  lasting_stream(Stream&& given) : ref(given) {}

  stream_ref ref;
};

struct group_state;

/// Throws for a group that has been moved from, or is used in a forked child.
FERRY_DETAIL_API group_state& state_of(const group& gpus);

}  // namespace detail

/// GPUs that work together. Each *member* is a GPU and a stream of it; a GPU may be listed more than once.
/// Move-only. Any number of threads may share one. The destructor waits for any GPU that has relayed large blocks for
/// it.
class group {
 public:
  /// Makes a stream for each of `gpus`. Throws `std::invalid_argument` if there is none, or one does not exist.
  template <detail::list_of<ferry::device> Devices>
  explicit group(const Devices& gpus) {
    for (const ferry::device gpu : gpus) require_exists(gpu);
    for (const ferry::device gpu : gpus) add(gpu);
    detail::state_of(*this);
  }

  FERRY_DETAIL_API group(std::initializer_list<ferry::device> gpus);  ///< The same for a braced list.

  /// Uses your streams, which must outlive it. A default stream is that of the GPU that is current now.
  template <detail::list_of<stream_ref> Streams, detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
  explicit group(const Streams& streams) {
    for (const stream_ref each : streams) add(each);
    detail::state_of(*this);
  }

  FERRY_DETAIL_API group(std::initializer_list<detail::lasting_stream> streams);  ///< The same for a braced list.

  /// The streams would be gone at once.
  template <detail::list_of<stream_ref> Streams>
    requires detail::owning_temporary<Streams> &&
                 detail::owning_temporary<std::remove_cvref_t<decltype(*std::begin(std::declval<Streams&>()))>>
  explicit group(Streams&&) = delete;
  /// Write `ferry::device{0}`, or `cudaStream_t{}` for the default stream.
  group(std::initializer_list<int>) = delete;

  group(group&&) noexcept = default;
  group& operator=(group&&) noexcept = default;

  [[nodiscard]] FERRY_DETAIL_API std::size_t size() const noexcept;               ///< The number of members.
  [[nodiscard]] FERRY_DETAIL_API ferry::device device(std::size_t member) const;  ///< A member's GPU.
  /// A member's stream. If that is a default stream, it is that of whichever GPU is current when it is used.
  [[nodiscard]] FERRY_DETAIL_API stream_ref stream(std::size_t member) const;

  /// Loads the kernel that speeds up small collectives, which may wait for all work on the members' GPUs. A group does
  /// that by itself for each GPU that it is the first to use, and so does `engine::warm_up`.
  FERRY_DETAIL_API void warm_up() const;

  /// Blocks until all work queued so far on the members' streams has finished, even if it throws for one of them.
  FERRY_DETAIL_API void sync() const;

 private:
  friend detail::group_state& detail::state_of(const group& gpus);

  FERRY_DETAIL_API static void require_exists(ferry::device gpu);
  FERRY_DETAIL_API void add(ferry::device gpu);
  FERRY_DETAIL_API void add(stream_ref stream);
  [[nodiscard]] FERRY_DETAIL_API const detail::bound_stream& at(std::size_t member) const;

  detail::opaque<detail::group_state> state_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/multi/detail/bodies/group.ipp>
#endif
