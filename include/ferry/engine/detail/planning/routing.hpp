#pragma once

#include <ferry/engine/detail/executing/file_part.hpp>
#include <ferry/engine/detail/staging/staging_plan.hpp>
#include <ferry/engine/route.hpp>

#include <climits>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline constexpr route no_route{.reason = "there is nothing to copy"};

/// A route, with what the executor must know to keep to it.
struct routing {
  route path;
  device only_on{no_gpu};       // the one GPU that can do the work, if the ends do not tell
  bool spans_mappings = false;  // the driver must be given an end in parts
  bool restricted = false;      // some GPU may not touch an end
  bool cpu_may_write = true;    // the destination, if that is on the host
  bool background = false;      // it gives way to other work
  file_ends files{};
  bool in_plain_memory = false;  // as of `used_ends`
  bool pooled = false;           // an end is a pool's, which only the streams of GPUs that it is open to may copy
  bool accompanied = false;      // by other copies of its call, which use the links while it starts and ends
  bool by_driver = false;        // which stages it through the host by itself
  bool unlinked = false;         // its ends are on GPUs that the driver knows to have no link
  /// An upload whose caller waits only until the source has been read, which may be before the stream reaches it.
  bool source_only = false;

  /// Whether one GPU reaches both ends, so that its stream does it all.
  [[nodiscard]] bool is_unstaged() const { return path.kind == route_kind::direct || path.kind == route_kind::peer; }
  [[nodiscard]] bool crosses_peer_link() const { return path.kind == route_kind::peer; }
  [[nodiscard]] bool passes_through_host() const { return path.kind == route_kind::through_host; }
  [[nodiscard]] bool touches_host() const { return path.src.on_host() || path.dst.on_host(); }
  [[nodiscard]] bool within_gpu() const { return path.kind == route_kind::direct && !touches_host(); }

  /// Which way the bytes cross the host's link, for a route that touches the host.
  [[nodiscard]] flow direction() const {
    return !path.src.on_host() ? flow::download : path.dst.on_host() ? flow::on_host : flow::upload;
  }

  /// The most thread blocks for a kernel, each of which has `block_bytes` under way at a time. Over the host's link
  /// more would be no faster, and their requests would hold up those of other kernels.
  [[nodiscard]] std::size_t most_thread_blocks(std::size_t block_bytes) const {
    if (!touches_host() && !passes_through_host()) return background ? background_thread_blocks : INT_MAX;
    const std::size_t usual = path.dst.on_host() ? writes_in_flight : reads_in_flight;
    return divide_up(background ? background_in_flight : usual, block_bytes);
  }

  /// The GPU that does the work for a stream of `stream_gpu`: that one if it can. Any GPU can touch managed memory.
  [[nodiscard]] device worker_for(device stream_gpu) const {
    if (only_on.get() != no_gpu) return only_on;
    std::optional<device> holder;
    for (const location* end : {&path.dst, &path.src}) {
      if (end->kind == memory_kind::device && holder != stream_gpu) holder = end->device;
    }
    return holder.value_or(stream_gpu);
  }

  /// Whether two legs could be one. The reasons for their routes may differ.
  friend bool operator==(const routing& a, const routing& b) {
    return a.path.kind == b.path.kind && a.path.src == b.path.src && a.path.dst == b.path.dst &&
           a.path.relay == b.path.relay && a.only_on == b.only_on && a.spans_mappings == b.spans_mappings &&
           a.files == b.files;
  }
};

/// For a kernel of ferry's that `gpu` runs.
inline routing on_gpu(device gpu, std::string_view reason) {
  const location there{memory_kind::device, gpu};
  return {{route_kind::direct, there, there, reason}};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
