#pragma once

#include <ferry/runtime/error.hpp>
#include <ferry/runtime/topology.hpp>

#include <algorithm>
#include <climits>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What the driver reports of the links between all GPUs. It is asked once, which creates no context.
class link_map {
 public:
  static const link_map& instance() {
    static const auto* const only = new link_map;
    return *only;
  }

  /// Whether the link is apart from the GPUs' host links, as NVLink is. Only such links have native atomics.
  [[nodiscard]] bool is_dedicated(device from, device to) const { return at(from, to).dedicated; }

  /// Whether all GPUs are linked alike. They may then be on a switch, where one copy takes all that a GPU can send.
  [[nodiscard]] bool is_uniform() const { return uniform_; }

  /// The GPUs that are linked to both, the best first.
  [[nodiscard]] const std::vector<device>& common_peers(device from, device to) const { return at(from, to).common; }

 private:
  static constexpr int no_link = INT_MAX;

  struct link {
    int rank = no_link;  // lower is faster
    bool dedicated = false;
    std::vector<device> common{};
  };

  link_map() {
    for (const device from : devices()) {
      for (const device to : devices()) links_.push_back(ask(from, to));
    }
    auto each = links_.begin();
    for (const device from : devices()) {
      for (const device to : devices()) {
        uniform_ = uniform_ && (from == to || (each->rank != no_link && each->rank == links_[1].rank));
        each++->common = find_common_peers(from, to);
      }
    }
  }

  static link ask(device from, device to) {
    const std::optional<int> rank = link_rank(from, to);
    if (!rank) return {};
    int atomics = 0;
    check(cudaDeviceGetP2PAttribute(&atomics, cudaDevP2PAttrNativeAtomicSupported, from.get(), to.get()),
          "cudaDeviceGetP2PAttribute", from.get());
    return {std::max(*rank, 0), atomics != 0};
  }

  [[nodiscard]] std::vector<device> find_common_peers(device from, device to) const {
    // Among equals, the ordinal closest to the source's bit by bit. That is dimension-order routing, which loads the
    // links of cubes and cube meshes evenly without knowing of other copies.
    const auto slower_rank = [&, this](device relay) { return std::max(at(from, relay).rank, at(relay, to).rank); };
    const auto is_better = [&](device a, device b) {
      return std::pair{slower_rank(a), a.get() ^ from.get()} < std::pair{slower_rank(b), b.get() ^ from.get()};
    };
    std::vector<device> peers;
    for (const device gpu : devices()) {
      if (slower_rank(gpu) != no_link) peers.insert(std::upper_bound(peers.begin(), peers.end(), gpu, is_better), gpu);
    }
    return peers;
  }

  [[nodiscard]] const link& at(device from, device to) const {
    return links_[static_cast<std::size_t>(from.get()) * gpus_ + static_cast<std::size_t>(to.get())];
  }

  std::size_t gpus_ = devices().size();
  std::vector<link> links_;
  bool uniform_ = true;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
