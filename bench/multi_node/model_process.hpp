#pragma once

#include <filesystem>

#include "node_cases.hpp"
#include "support/processes.hpp"

// How ferry_bench asks ferry_model, which lies beside it. One process cannot have both runtimes.

namespace ferry::bench {

/// A row with no counters, marked as skipped, if the model gives none.
inline row modelled_row(const std::string& node, const std::string& name) {
  row out;
  const auto model = std::filesystem::read_symlink("/proc/self/exe").replace_filename("ferry_model");
  try {
    run_in_children(out, node + "/" + name, {.variable = "FERRY_SIM_NODE=" + node, .program = model});
  } catch (const std::runtime_error&) {
    out.skip(model.string() + " gave no result");
  }
  return out;
}

/// The node that stands for this machine, or an empty string. Only the wiring is compared, so its speeds may differ.
inline std::string node_for(case_kind kind) {
  if (!chosen_node().empty()) return chosen_node();
  if (kind != case_kind::whole_node) return modelled_nodes[0];
  static const std::string matching = [] {
    for (const char* const node : modelled_nodes) {
      if (modelled_row(node, "peers").text == peer_pattern()) return node;
    }
    return "";
  }();
  return matching;
}

}  // namespace ferry::bench
