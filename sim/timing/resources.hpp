#pragma once

// The parts of a node that bytes compete for, and how they are shared.

#include <map>

#include "steps.hpp"

namespace ferry::sim::detail {

/// A step needs all of a resource for this long, or a part of it for longer.
struct demand {
  std::size_t resource;
  double seconds;
};

/// A GPU's write to a peer, out of a switch that can collapse.
struct risky_write {
  std::size_t uplink;  ///< The resource
  double share_left;   ///< Of the uplink, once it has collapsed
  int writer;
  int target_root;
};

/// The bytes of a step, on their way.
struct flow {
  std::size_t step = 0;
  double bytes = 0;
  std::vector<demand> demands{};
  std::vector<risky_write> risky_writes{};
  double top_speed = 0;
  double left = bytes;
  double speed = 0;
};

class resources {
 public:
  explicit resources(const node& shape) : shape_{shape} {}

  /// The time before the first byte of a step arrives.
  [[nodiscard]] double latency_of(const step& what) const;
  [[nodiscard]] flow flow_of(const step& what, std::size_t index);

  /// Sets the speeds: all rise together, and each stops when something that it needs is full.
  void share(std::vector<flow>& flows) const;

  /// For each resource, by name, how long it would take for all flows so far if it never idled.
  [[nodiscard]] std::vector<std::pair<std::string, double>> loads() const;

 private:
  enum class part {
    link,
    port_out,
    port_in,
    host_link_down,
    host_link_up,
    uplink_out,
    uplink_in,
    socket_link,
    gpu_memory,
    host_memory,
    threads
  };
  using key = std::tuple<part, int, int>;

  void add(flow& to, key resource, double seconds);
  void add_crossing(flow& to, const crossing& way, bool staged);
  /// The switches and the link between sockets, for a crossing that goes over PCIe.
  void add_shared_links(flow& to, const crossing& way);
  [[nodiscard]] static std::string name_of(key resource);

  const node& shape_;
  std::map<key, std::size_t> numbers_;
  std::map<const void*, int> teams_;
  std::vector<double> loads_;
};

}  // namespace ferry::sim::detail
