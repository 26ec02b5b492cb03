// Measures each case beside its baseline and NCCL, and adds the model's figures as a second line.

#include <unistd.h>

#include "model_process.hpp"

#ifdef FERRY_BENCH_HAS_NCCL
#include "nccl_group.hpp"
#endif

namespace ferry::bench {
namespace {

/// Adds nothing and returns false if NCCL is not installed.
bool add_nccl([[maybe_unused]] std::vector<contender>& contenders, [[maybe_unused]] const workload& work) {
#ifdef FERRY_BENCH_HAS_NCCL
  if (nccl_group::installed()) {
    // Made once, since that takes seconds.
    static const auto* const gpus = new group{devices()};
    static const auto* const ranks = new nccl_group{*gpus};
    const auto run = [&work] {
      ranks->queue(work);
      gpus->sync();
    };
    contenders.push_back({"NCCL", run});
    return true;
  }
#endif
  return false;
}

void measure(row& out, case_kind kind, const workload& work) {
  const bool to_completion = kind != case_kind::submit;
  const auto verify = [&] {
    work.wait();
    return work.verify();
  };
  comparison what{
      .bytes = to_completion ? work.bytes : 0, .spoil = work.spoil, .verify = verify, .before_each = work.wait};
  for (const program& who : work.programs) {
    const auto run = [&, to_completion] {
      who.queue();
      if (to_completion) work.wait();
    };
    what.contenders.push_back({who.name, run});
  }
  const bool wants_nccl = kind == case_kind::whole_node && work.nccl != nccl_call::none;
  const bool lacks_nccl = wants_nccl && !add_nccl(what.contenders, work);
  if (work.write_sources) work.write_sources();
  // The first run proves links and connects ranks, and `compare` would take its time for the usual one.
  for (const contender& who : what.contenders) {
    who.run();
    work.wait();
  }
  out.compare(what);
  if (lacks_nccl) out.skip("NCCL, which is not installed");
}

void add_model(row& out, const node_case& what, const workload& work) {
  const std::string node = node_for(what.kind);
  const std::string first = work.programs.front().name + "_us";
  outcome found{.us = out.counters.at(first), .baseline_us = out.counters.at(work.programs.back().name + "_us")};
  if (node.empty()) {
    judge(out, what.aim, node, found);
    return out.skip("the model, which has no node that is wired like this machine");
  }
  row modelled = modelled_row(node, what.name);
  modelled.missed = 0;  // the table's total is of measured figures
  if (const auto limit = modelled.counters.find("modelled_limit_us"); limit != modelled.counters.end()) {
    found.limit_us = limit->second;
    out.counters["share_of_modelled_limit"] = found.limit_us / found.us;
    out.text += formatted("  %.3f of %s's limit", found.limit_us / found.us, node.c_str());
  }
  judge(out, what.aim, node, found);
  if (const auto time = modelled.counters.find("modelled_" + first); time != modelled.counters.end()) {
    out.counters["measured_over_modelled"] = found.us / time->second;
    out.text += formatted("  %.2f of the modelled time", found.us / time->second);
  }
  out.append(node, modelled);
}

void run_case(row& out, const node_case& what) {
  if (!has_gpus_for(what, out)) return;
  // Pinning most of the host's memory would not fail, but get the process killed.
  const std::size_t host_bytes = 2 * what.pinned_bytes;
  if (static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) < host_bytes)
    return out.skip("needs " + size_name(host_bytes) + " of host memory");
  what.body([&](const workload& work) {
    measure(out, what.kind, work);
    add_model(out, what, work);
  });
}

[[maybe_unused]] const bool added = [] {
  for (const node_case& what : node_cases()) add_case(what.name, [what](row& out) { run_case(out, what); });
  return true;
}();

}  // namespace
}  // namespace ferry::bench
