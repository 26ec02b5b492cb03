#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

namespace ferry::sim {

/// One simulated GPU.
struct gpu_description {
  int numa_node = 0;                                 ///< -1: unknown
  std::size_t memory_bytes = std::size_t{16} << 30;  ///< Costs host memory only as it is allocated
  int copy_engines = 3;
  int peer_slots = std::numeric_limits<int>::max();  ///< A peer takes one at both ends, in either or both directions
};

/// One direction of a peer link.
struct link_description {
  int from = 0;
  int to = 0;
  int rank = 0;        ///< cudaDevP2PAttrPerformanceRank: lower is faster
  bool lying = false;  ///< Access is reported and enabled, and then writes are lost
};

/// A machine to simulate: `node{.gpus = {{}, {.numa_node = 1}}}.connect(0, 1)`.
struct node {
  std::string name = "custom";
  std::vector<gpu_description> gpus{};
  std::vector<link_description> links{};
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
/// std::invalid_argument if there is no GPU or a link does not join two of them.
void use_node(node description);

const node& current_node();

}  // namespace ferry::sim
