// ferry_model: what the model of time says of each case. A row has a process of its own, as a process has one node.

#include <ferry/sim/sim.hpp>

#include <iostream>

#include "link_limit.hpp"
#include "node_cases.hpp"
#include "support/processes.hpp"

namespace ferry::bench {
namespace {

struct modelled_run {
  double seconds = 0;
  double calls = 0;  ///< To queue the work; the wait for it is left out.
  std::string limit;
};

modelled_run model(const workload& work, const program& who, case_kind kind) {
  modelled_run found;
  const auto once = [&] {
    sim::reset_counters();
    who.queue();
    found.calls = static_cast<double>(sim::read_counters().total_calls());
    if (kind != case_kind::submit) work.wait();
  };
  // The first run proves links and fills pools. It is modelled too, since only then do copies leave memory unwritten.
  sim::modelled_time(once);
  work.wait();
  const sim::timeline timeline = sim::modelled_timeline(once);
  work.wait();
  if (kind == case_kind::submit) {
    for (const sim::timed_step& step : timeline.steps) {
      if (step.track == "thread 1") found.seconds = std::max(found.seconds, step.end.count());
    }
  } else {
    found.seconds = timeline.time.count();
    found.limit = formatted("%s (%.0f%% busy)", timeline.limit.c_str(), 100 * timeline.limit_busy / timeline.time);
  }
  return found;
}

// `ferry_seconds` stays 0, or the JSON would show a modelled time as `real_time`.
void report(row& out, const node_case& what, const workload& work) {
  const auto model_and_count = [&](const program& who) {
    modelled_run run = model(work, who, what.kind);
    out.counters["modelled_" + who.name + "_us"] = run.seconds * microseconds_per_second;
    out.counters["modelled_" + who.name + "_calls"] = run.calls;
    return run;
  };
  const modelled_run first = model_and_count(work.programs.front());
  outcome found{.us = first.seconds * microseconds_per_second, .calls = first.calls};
  out.text += time_and_speed(first.seconds, what.kind == case_kind::submit ? 0 : work.bytes);
  out.text += formatted(" modelled %5.0f calls", first.calls);
  if (work.programs.size() > 1) {
    const program& who = work.programs.back();
    const modelled_run baseline = model_and_count(who);
    found.baseline_us = baseline.seconds * microseconds_per_second;
    out.text += formatted("  %5.2fx %s (%.0f calls)", found.baseline_us / found.us, who.name.c_str(), baseline.calls);
  }
  // A single copy is not meant to use the whole node.
  if (what.kind == case_kind::whole_node && work.transfers.size() > 1) {
    found.limit_us = link_limit(sim::current_node(), work.transfers) * microseconds_per_second;
    out.counters["modelled_limit_us"] = found.limit_us;
    out.text += formatted("  %.3f of the limit", found.limit_us / found.us);
  }
  if (what.kind == case_kind::whole_node && work.programs.back().name == "loop")
    judge(out, {.least_gain = 1}, {}, found);
  judge(out, what.aim, sim::current_node().name, found);
  if (!first.limit.empty()) out.text += "  limited by " + first.limit;
}

void add_rows(const std::string& node, bool with_one_gpu) {
  const isolation how{.variable = "FERRY_SIM_NODE=" + node};
  add_isolated_case(node + "/peers", how, [](row& out) { out.text = peer_pattern(); });
  for (const node_case& what : node_cases()) {
    if (what.kind != case_kind::whole_node && !with_one_gpu) continue;
    add_isolated_case(node + "/" + what.name, how, [what](row& out) {
      if (has_gpus_for(what, out)) what.body([&](const workload& work) { report(out, what, work); });
    });
  }
}

}  // namespace
}  // namespace ferry::bench

int main(int argc, char** argv) try {
  using namespace ferry::bench;
  if (chosen_node().empty()) {
    for (const std::string node : modelled_nodes) add_rows(node, node == modelled_nodes[0]);
  } else {
    add_rows(ferry::sim::current_node().name, true);
  }
  if (serve_parent(argc, argv)) return 0;
  return run_cases(
      argc, argv,
      "Modelled, not measured: the time and speed, the CUDA calls, how many times as fast as the baseline, "
      "and the share of the speed that the links allow");
} catch (const std::exception& error) {
  std::cerr << "ferry_model: " << error.what() << '\n';
  return 1;
}
