// The list of the cases, with their sizes and targets.

#include "node_cases.hpp"

#include <cstdlib>

#include "collective_cases.cuh"
#include "copy_cases.cuh"
#include "halo_case.cuh"

namespace ferry::bench {
namespace {

using case_body = void(const group& gpus, std::size_t size, const runner& run);

const group& group_for(case_kind kind) {
  if (kind == case_kind::whole_node) {
    static const auto* const all = new group{devices()};
    return *all;
  }
  static const auto* const one_card = new group{std::vector(8, device{0})};
  return *one_card;
}

node_case make_case(std::string name, case_kind kind, std::function<case_body> body, std::size_t size, goal aim = {}) {
  auto bound = [=, body = std::move(body)](const runner& run) { body(group_for(kind), size, run); };
  return {.name = std::move(name), .kind = kind, .body = std::move(bound), .aim = std::move(aim)};
}

constexpr std::pair<const char*, case_body*> among_all[] = {
    {"all_to_all", all_to_all_case}, {"all_gather", all_gather_case}, {"broadcast", broadcast_case}};
constexpr std::size_t halo_side = 64;

void add_whole_node(std::vector<node_case>& cases) {
  const auto add = [&](const std::string& prefix, case_body* body, std::size_t size, const goal& aim = {}) {
    cases.push_back(make_case(prefix + size_name(size), case_kind::whole_node, body, size, aim));
  };
  const auto split = [](const group& gpus, std::size_t total, const runner& run) {
    all_to_all_case(gpus, total / gpus.size(), run);
  };
  add("all_to_all/total/", split, 32 * GiB);
  for (const auto& [verb, body] : among_all)
    add(verb + std::string{"/each/"}, body, 256 * MiB, {.nodes = {"nvlink8", "pcie4"}, .least_share = 0.85});
  for (const auto& [verb, body] : among_all)
    add(verb + std::string{"/each/"}, body, MiB, {.nodes = {"nvlink8", "pcie4"}, .least_gain = 3});

  for (const std::size_t size : {64 * KiB, 4 * MiB, 16 * MiB, 64 * MiB}) {
    for (const auto& [verb, body] : among_all) add(verb + std::string{"/each/"}, body, size);
  }
  add("scatter/pinned/", pinned_case<sharding::scatter>, 8 * GiB, {.nodes = {"nvlink8"}, .least_share = 0.9});
  cases.back().pinned_bytes = 8 * GiB;
  add("gather/pinned/", pinned_case<sharding::gather>, 8 * GiB, {.nodes = {"nvlink8"}, .least_share = 0.9});
  cases.back().pinned_bytes = 8 * GiB;

  for (const std::size_t side : {halo_side / 4, halo_side, 2 * halo_side})
    cases.push_back(make_case(formatted("halo/node/8x%zu^3", side), case_kind::whole_node, halo_case, side,
                              {.nodes = {"nvlink8"}, .most_calls = 250}));
  for (const std::size_t size : {MiB, 256 * MiB}) add("shuffle/each/5x", shuffle_case, size, {.most_calls = 500});

  add("paths/up/", host_paths_case<true>, GiB, {.nodes = {"nvlink8"}, .least_gain = 4});
  add("paths/down/", host_paths_case<false>, GiB, {.nodes = {"nvlink8"}, .least_gain = 4});

  for (const std::size_t size : {MiB, 256 * MiB}) {
    add("peer/near/", peer_case<false>, size);
    add("peer/far/", peer_case<true>, size);
    add("scatter/node/", first_gpu_case<sharding::scatter>, size);
    add("gather/node/", first_gpu_case<sharding::gather>, size);
  }
}

void add_submit(std::vector<node_case>& cases) {
  const auto add = [&](const std::string& name, case_body* body, std::size_t size) {
    cases.push_back(make_case("submit/" + name, case_kind::submit, body, size));
  };
  for (const auto& [verb, body] : among_all) add(verb + std::string{"/1MiB"}, body, MiB);
  add("scatter/1MiB", first_gpu_case<sharding::scatter>, MiB);
  add("gather/1MiB", first_gpu_case<sharding::gather>, MiB);
  add(formatted("halo/8x%zu^3", halo_side), halo_case, halo_side);
  add("shuffle/5x1MiB", shuffle_case, MiB);
}

void add_plain_cuda(std::vector<node_case>& cases) {
  const auto add = [&](const char* name, const std::vector<cudaMemcpyKind>& ways, std::size_t count,
                       std::size_t chunk) {
    cases.push_back({.name = formatted("plain/%s/%zux", name, count) + size_name(chunk),
                     .kind = case_kind::plain_cuda,
                     .body = [=](const runner& run) { plain_cuda_case(ways, count, chunk, run); }});
  };
  for (const std::size_t chunk : {64 * KiB, MiB, 16 * MiB})
    add("up", {cudaMemcpyHostToDevice}, 256 * MiB / chunk, chunk);
  add("both_ways", {cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost}, 1, 256 * MiB);
  add("up", {cudaMemcpyHostToDevice}, 1000, KiB);
  add("down", {cudaMemcpyDeviceToHost}, 1000, KiB);
  add("within", {cudaMemcpyDeviceToDevice}, 1000, KiB);
}

}  // namespace

std::vector<node_case> node_cases() {
  std::vector<node_case> cases;
  add_whole_node(cases);
  add_submit(cases);
  add_plain_cuda(cases);
  return cases;
}

std::string chosen_node() {
  const char* const name = std::getenv("FERRY_SIM_NODE");
  return name != nullptr ? name : "";
}

std::string peer_pattern() {
  std::string pattern;
  for (const device gpu : devices()) {
    pattern += formatted(pattern.empty() ? "%d" : " %d", gpu.get());
    char separator = ':';
    for (const device peer : peers_of(gpu)) pattern += formatted("%c%d", std::exchange(separator, ','), peer.get());
  }
  return pattern;
}

bool has_gpus_for(const node_case& what, row& out) {
  const bool enough = what.kind != case_kind::whole_node || devices().size() > 1;
  if (!enough) out.skip("needs several GPUs");
  return enough;
}

}  // namespace ferry::bench
