#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "support/comparison.hpp"

// The targets of a case, to which both its measured and its modelled figures are held.

namespace ferry::bench {

/// 0 stands for no target.
struct goal {
  std::vector<std::string> nodes;  ///< Where it applies. Empty for everywhere.

  double least_share = 0;  ///< Of the speed that the node's links allow.
  double least_gain = 0;   ///< Over the baseline.
  double most_calls = 0;
};

/// 0 stands for unknown.
struct outcome {
  double us = 0;
  double baseline_us = 0;
  double limit_us = 0;
  double calls = 0;
};

inline void judge(row& out, const goal& aim, const std::string& node, const outcome& found) {
  if (!aim.nodes.empty() && std::count(aim.nodes.begin(), aim.nodes.end(), node) == 0) return;
  if (aim.least_share != 0 && found.limit_us != 0)
    out.verdict(found.limit_us >= aim.least_share * found.us, formatted("%g of the limit", aim.least_share));
  if (aim.least_gain != 0)
    out.verdict(found.baseline_us >= aim.least_gain * found.us, formatted("%gx", aim.least_gain));
  if (aim.most_calls != 0 && found.calls != 0)
    out.verdict(found.calls <= aim.most_calls, formatted("at most %g calls", aim.most_calls));
}

}  // namespace ferry::bench
