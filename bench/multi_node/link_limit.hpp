#pragma once

#include <ferry/sim/node.hpp>

#include <algorithm>
#include <map>

#include "workload.hpp"

// The least time that a node's links allow for some transfers. It follows from the node's description alone: however
// the GPUs are cut in two, the bytes that one side needs from the other must cross the cut.

namespace ferry::bench {

/// Bit `i` stands for GPU `i`.
using gpu_set = unsigned int;

inline bool contains(gpu_set set, int gpu) { return gpu != transfer::host && (set >> gpu & 1U) != 0; }

/// In bytes a second. Host links count only where there are no peer links, or those go over them.
inline double speed_out_of(const sim::node& node, gpu_set senders) {
  double sending = 0, receiving = 0;
  const auto crosses = [&](const sim::link_description& l) {
    return contains(senders, l.from) && !contains(senders, l.to);
  };
  const bool is_linked = std::ranges::any_of(node.links, crosses);
  for (int gpu = 0; gpu < std::ssize(node.gpus); ++gpu) {
    const sim::gpu_description& ports = node.gpus[gpu];
    double together = 0, fastest = ports.host_link_speed;
    for (const sim::link_description& link : node.links) {
      if (!crosses(link) || (link.from != gpu && link.to != gpu)) continue;
      together += link.speed;
      fastest = std::max(fastest, link.speed);
    }
    (contains(senders, gpu) ? sending : receiving) +=
        is_linked && ports.peer_port_speed > 0 ? std::min(together, ports.peer_port_speed) : fastest;
  }
  return std::min(sending, receiving);
}

/// A source that several GPUs need has to cross only once.
inline double bytes_out_of(const std::vector<transfer>& transfers, gpu_set senders) {
  std::map<const std::uint8_t*, std::size_t> sources;
  for (const transfer& each : transfers) {
    if (contains(senders, each.from) && each.to != transfer::host && !contains(senders, each.to))
      sources[each.src.data()] = each.src.size();
  }
  double bytes = 0;
  for (const auto& [address, size] : sources) bytes += static_cast<double>(size);
  return bytes;
}

/// The bytes between the host and `gpus`, in the direction that has more.
inline double host_bytes_of(const std::vector<transfer>& transfers, gpu_set gpus) {
  double up = 0, down = 0;
  for (const transfer& each : transfers) {
    if (each.from == transfer::host && contains(gpus, each.to)) up += static_cast<double>(each.src.size());
    if (each.to == transfer::host && contains(gpus, each.from)) down += static_cast<double>(each.src.size());
  }
  return std::max(up, down);
}

/// In seconds, for the switches' uplinks and the link between sockets. The host's buffer lies beside GPU 0.
inline double shared_link_limit(const sim::node& node, const std::vector<transfer>& transfers) {
  gpu_set on_other_socket = 0;
  std::vector<gpu_set> below(node.switches.size());
  for (int gpu = 0; gpu < std::ssize(node.gpus); ++gpu) {
    if (node.gpus[gpu].numa_node != node.gpus[0].numa_node) on_other_socket |= 1U << gpu;
    for (int at = node.gpus[gpu].pcie_switch; at != -1; at = node.switches[at].parent) below[at] |= 1U << gpu;
  }
  double seconds = host_bytes_of(transfers, on_other_socket) / node.host.socket_link_speed;
  for (std::size_t i = 0; i < below.size(); ++i) {
    double bytes = host_bytes_of(transfers, below[i]);
    if (node.gpus[0].peer_port_speed == 0) bytes = std::max(bytes, bytes_out_of(transfers, below[i]));
    seconds = std::max(seconds, bytes / node.switches[i].uplink_speed);
  }
  return seconds;
}

/// In seconds, for a group of all the node's GPUs in order.
inline double link_limit(const sim::node& node, const std::vector<transfer>& transfers) {
  double up = 0, down = 0, host_links = 0;
  for (const transfer& each : transfers) {
    if (each.from == transfer::host) up += static_cast<double>(each.src.size());
    if (each.to == transfer::host) down += static_cast<double>(each.src.size());
  }
  for (const sim::gpu_description& gpu : node.gpus) host_links += gpu.host_link_speed;
  double seconds = std::max(std::max(up, down) / host_links, (up + down) / node.host.memory_speed);
  seconds = std::max(seconds, shared_link_limit(node, transfers));

  const gpu_set all = (1U << node.gpus.size()) - 1;
  for (gpu_set senders = 1; senders < all; ++senders)
    seconds = std::max(seconds, bytes_out_of(transfers, senders) / speed_out_of(node, senders));
  return seconds;
}

}  // namespace ferry::bench
