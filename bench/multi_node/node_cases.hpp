#pragma once

#include "goal.hpp"
#include "workload.hpp"

// The cases that ferry_bench measures and ferry_model models.

namespace ferry::bench {

enum class case_kind {
  whole_node,  ///< On all GPUs, to completion.
  submit,      ///< On one GPU that is listed eight times, until the call returns.
  plain_cuda,  ///< On one GPU and without ferry, to completion. It checks the model.
};

struct node_case {
  std::string name;
  case_kind kind = case_kind::whole_node;
  std::function<void(const runner&)> body;
  goal aim;
  std::size_t pinned_bytes = 0;  ///< If it is so much that a host may lack it.
};

std::vector<node_case> node_cases();

/// The nodes of ferry_model's table. The first serves for the cases of one GPU.
inline constexpr const char* modelled_nodes[] = {"nvlink8", "dgx1", "pcie4"};

/// What FERRY_SIM_NODE says, or an empty string.
std::string chosen_node();

/// The peers of each GPU, such as "0:1 1:0 2:3 3:2". It is the text of ferry_model's row NODE/peers.
std::string peer_pattern();

/// Marks the row as skipped unless there are enough GPUs.
bool has_gpus_for(const node_case& what, row& out);

}  // namespace ferry::bench
