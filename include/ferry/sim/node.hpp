#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

// Speeds are in bytes a second, each way, and times in seconds. They matter only to `modelled_time`, and their defaults
// are those of PCIe 4.

namespace ferry::sim {

/// One simulated GPU.
struct gpu_description {
  int numa_node = 0;                                 ///< -1: unknown
  std::size_t memory_bytes = std::size_t{16} << 30;  ///< Costs host memory only as it is allocated
  int copy_engines = 3;                              ///< A copy over a link holds one
  int peer_slots = std::numeric_limits<int>::max();  ///< A peer takes one at both ends, in either or both directions
  double host_link_speed = 26e9;                     ///< To or from pinned memory
  double peer_port_speed = 0;   ///< Of all its peer links together. 0: they go over its host link, as on PCIe
  double memory_speed = 700e9;  ///< Of a copy within it
  int pcie_switch = -1;         ///< Where its host link ends, in the node's `switches`. -1: at the CPU
};

/// A PCIe switch, or a root that several share. All that enters or leaves it shares its uplink.
struct switch_description {
  double uplink_speed = 26e9;  ///< Each way
  int parent = -1;  ///< Where the uplink ends: at an earlier one of the node's `switches`, or with -1 at the CPU
  /// Unless 0, the uplink's speed while two GPUs write through it to peers under different roots.
  double collapsed_speed = 0;
};

/// One direction of a peer link.
struct link_description {
  int from = 0;           ///< The GPU that it leaves
  int to = 0;             ///< The GPU that it reaches
  int rank = 0;           ///< cudaDevP2PAttrPerformanceRank: lower is faster
  bool lying = false;     ///< Access is reported and enabled, and then writes are lost
  double speed = 26.3e9;  ///< Of this link alone
  double latency = 0;     ///< Of a copy or a kernel that crosses it, if that is more than the host's `start_latency`
};

/// The CPUs, their memory, and the driver. The times for events and queries, and the cores, are estimates.
struct host_description {
  int cores = 16;                    ///< An engine that names no `threads` stages with all but one
  double thread_speed = 9.6e9;       ///< Of one thread that stages pageable memory
  double staging_speed = 125e9;      ///< Of all together: a staged byte crosses the memory bus three times
  double memory_speed = 750e9;       ///< Of all GPUs' reads and writes of pinned memory together
  double launch_time = 2.5e-6;       ///< For a thread to queue a copy or a kernel
  double event_time = 1e-6;          ///< To queue anything else
  double query_time = 0.1e-6;        ///< For every call, whether or not it queues anything
  double start_latency = 5e-6;       ///< From a stream's reaching a copy or a kernel to its first byte
  double socket_link_speed = 128e9;  ///< From one NUMA node to another
};

/// A machine to simulate: `node{.gpus = {{}, {.numa_node = 1}}}.connect(0, 1)`.
struct node {
  std::string name = "custom";               ///< For reports
  std::vector<gpu_description> gpus{};       ///< In the order of their ordinals
  std::vector<link_description> links{};     ///< GPUs with none are no peers
  bool registered_memory_has_alias = false;  ///< GPUs see registered memory at another address, as under WSL 2
  bool pool_peer_copies_vanish = false;      ///< After cudaMemPoolSetAccess, peer copies into that pool write nothing
  bool has_driver = true;                    ///< If not, calls fail with cudaErrorInsufficientDriver
  bool can_register_memory = true;           ///< cudaHostRegister, which confidential computing lacks
  bool has_memory_pools = true;              ///< cudaMallocAsync and the pool calls, which some vGPUs lack
  bool knows_numa_nodes = true;              ///< cudaDevAttrHostNumaId, which drivers before 12.2 refuse
  bool has_stream_values = true;             ///< cuStreamWaitValue32, cuStreamWriteValue32 and their kin
  bool has_managed_memory = true;            ///< cudaMallocManaged
  bool reads_pageable_memory = false;        ///< Kernels may touch it, and async copies reach it in stream order
  bool allocations_touch = false;            ///< Allocations of whole pages lie end to end, with no guard page between
  host_description host{};                   ///< The CPUs and their memory
  bool refuses_green_streams = false;        ///< cuStreamGetCtx does, as in CUDA 12.6 and 12.8
  std::vector<switch_description> switches{};  ///< Of PCIe. Only the model of time sees them

  /// Makes two GPUs peers, in both directions.
  node& connect(int a, int b, int rank = 0, bool lying = false) {
    links.push_back({.from = a, .to = b, .rank = rank, .lying = lying});
    links.push_back({.from = b, .to = a, .rank = rank, .lying = lying});
    return *this;
  }
};

/// One of the nodes that FERRY_SIM_NODE can name. Throws std::invalid_argument, listing them, for any other name.
node named_node(std::string_view name);

/// Simulates `description`, whatever FERRY_SIM_NODE says. Throws std::logic_error after the first CUDA call, and
/// std::invalid_argument if there is no GPU, a link does not join two of them, a switch that is named is not there, or
/// a speed or a time is impossible.
void use_node(node description);

const node& current_node();  ///< The node that is being simulated.

}  // namespace ferry::sim
