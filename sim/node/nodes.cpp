// The named nodes, and the settings that the environment gives.

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <stdexcept>

#include "machine.hpp"

namespace ferry::sim {
namespace {

// `count` GPUs, split evenly over the NUMA nodes.
node unconnected(std::string_view name, int count, int numa_nodes) {
  node result{.name = std::string{name}};
  for (int gpu = 0; gpu < count; ++gpu) result.gpus.push_back({.numa_node = gpu * numa_nodes / count});
  return result;
}

void connect_all(node& shape, int first, int end) {
  for (int a = first; a < end; ++a) {
    for (int b = a + 1; b < end; ++b) shape.connect(a, b);
  }
}

node hgx_h100(std::string_view name) {
  constexpr double switch_speed = 384e9;
  node shape = unconnected(name, 8, 2);
  connect_all(shape, 0, 8);
  for (link_description& link : shape.links) link.speed = switch_speed;
  for (gpu_description& gpu : shape.gpus) {
    gpu.host_link_speed = 55.4e9;
    gpu.peer_port_speed = switch_speed;
    gpu.memory_speed = 1400e9;
  }
  shape.host.cores = 96;
  return shape;
}

constexpr double v100_link_speed = 24.26e9;

node cube_mesh(std::string_view name) {
  node shape = unconnected(name, 8, 2);
  connect_all(shape, 0, 4);
  connect_all(shape, 4, 8);
  for (int gpu = 0; gpu < 4; ++gpu) shape.connect(gpu, gpu + 4);
  for (link_description& link : shape.links) {
    link.speed = v100_link_speed;
    link.latency = 9e-6;  // 12 µs with the host's part
  }
  for (gpu_description& gpu : shape.gpus) {
    gpu.host_link_speed = 13e9;
    gpu.peer_port_speed = 6 * v100_link_speed;
    gpu.memory_speed = 390e9;
  }
  shape.host.cores = 40;
  return shape;
}

node dgx1(std::string_view name) {
  constexpr std::pair<int, int> doubled[] = {{0, 3}, {0, 4}, {1, 2}, {1, 5}, {2, 3}, {4, 7}, {5, 6}, {6, 7}};
  node shape = cube_mesh(name);
  for (link_description& link : shape.links) {
    const bool is_double = std::ranges::count(doubled, std::pair<int, int>{std::minmax(link.from, link.to)}) != 0;
    link.rank = is_double ? 0 : 1;
    link.speed *= is_double ? 2 : 1;
  }
  for (gpu_description& gpu : shape.gpus) gpu.copy_engines = 6;
  return shape;
}

constexpr double pcie5_speed = 56.3e9;

node all_peers_on_pcie5(std::string_view name, int count) {
  node shape = unconnected(name, count, 1);
  connect_all(shape, 0, count);
  for (link_description& link : shape.links) link.speed = pcie5_speed;
  for (gpu_description& gpu : shape.gpus) gpu.host_link_speed = pcie5_speed;
  return shape;
}

node two_switches(std::string_view name) {
  node shape = all_peers_on_pcie5(name, 8);
  shape.switches.assign(2, {.uplink_speed = pcie5_speed});
  for (int gpu = 0; gpu < 8; ++gpu) shape.gpus[gpu].pcie_switch = gpu / 4;
  return shape;
}

node collapsing_switch(std::string_view name) {
  node shape = all_peers_on_pcie5(name, 4);
  shape.switches = {{.uplink_speed = pcie5_speed, .collapsed_speed = 2.7e9}};
  shape.gpus[0].pcie_switch = 0;
  shape.gpus[1].pcie_switch = 0;
  return shape;
}

void require_possible_figures(const node& shape) {
  const auto require = [](bool holds, const char* what) {
    if (!holds) throw std::invalid_argument{detail::text("use_node: ", what)};
  };
  for (const gpu_description& gpu : shape.gpus) {
    require(gpu.host_link_speed > 0 && gpu.memory_speed > 0,
            "a GPU's host_link_speed and memory_speed must be positive");
    require(gpu.peer_port_speed >= 0, "a GPU's peer_port_speed must not be negative");
    require(gpu.pcie_switch >= -1 && gpu.pcie_switch < std::ssize(shape.switches),
            "a GPU's pcie_switch must be -1 or one of the node's switches");
  }
  for (int i = 0; i < std::ssize(shape.switches); ++i) {
    const switch_description& each = shape.switches[i];
    require(each.uplink_speed > 0, "a switch's uplink_speed must be positive");
    require(each.collapsed_speed >= 0, "a switch's collapsed_speed must not be negative");
    require(each.parent >= -1 && each.parent < i, "a switch's parent must be -1 or an earlier switch");
  }
  for (const link_description& link : shape.links) {
    require(link.speed > 0 && link.latency >= 0, "a link's speed must be positive, and its latency not negative");
  }
  const host_description& h = shape.host;
  require(h.cores > 0 && h.thread_speed > 0 && h.staging_speed > 0 && h.memory_speed > 0 && h.socket_link_speed > 0,
          "the host's cores and speeds must be positive");
  require(h.launch_time >= 0 && h.event_time >= 0 && h.query_time >= 0 && h.start_latency >= 0,
          "the host's times must not be negative");
}

[[noreturn]] void reject_setting(const std::string& message) {
  std::fprintf(stderr, "ferry-sim: %s\n", message.c_str());
  std::_Exit(2);
}

std::uint64_t number_setting(const char* variable, std::uint64_t otherwise, std::uint64_t least, std::uint64_t most) {
  const char* const set = std::getenv(variable);
  if (set == nullptr || *set == '\0') return otherwise;
  const char* const last = set + std::string_view{set}.size();
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(set, last, value);
  if (error != std::errc{} || end != last || value < least || value > most) {
    reject_setting(detail::text(variable, " is '", set, "'; choose a whole number from ", least, " to ", most));
  }
  return value;
}

detail::settings read_settings() {
  constexpr std::uint64_t laziest_seed = 2;
  constexpr std::uint64_t day = 86400;
  const char* const name = std::getenv("FERRY_SIM_NODE");
  try {
    return {.shape = named_node(name != nullptr && *name != '\0' ? name : "nvlink8"),
            .seed = number_setting("FERRY_SIM_SEED", laziest_seed, 0, UINT64_MAX),
            .deadlock_after = std::chrono::seconds{number_setting("FERRY_SIM_DEADLOCK_SECONDS", 60, 1, day)}};
  } catch (const std::invalid_argument& error) {
    reject_setting(detail::text("FERRY_SIM_NODE: ", error.what()));
  }
}

}  // namespace

node named_node(std::string_view name) {
  if (name == "single") return unconnected(name, 1, 1);
  if (name == "pcie2") return unconnected(name, 2, 1);
  if (name == "pcie4") return unconnected(name, 4, 2).connect(0, 1).connect(2, 3);
  if (name == "pcie8") return two_switches(name);
  if (name == "collapsing4") return collapsing_switch(name);
  if (name == "lying2") return unconnected(name, 2, 1).connect(0, 1, 0, true);
  if (name == "nvlink8") return hgx_h100(name);
  if (name == "mesh8") return cube_mesh(name);
  if (name == "dgx1") return dgx1(name);
  if (name == "crowded10") {
    node shape = unconnected(name, 10, 1);
    connect_all(shape, 0, 10);
    for (gpu_description& gpu : shape.gpus) gpu.peer_slots = 8;
    return shape;
  }
  if (name == "bare2") {
    node shape = unconnected(name, 2, 1).connect(0, 1);
    shape.can_register_memory = shape.has_memory_pools = shape.knows_numa_nodes = false;
    shape.has_stream_values = shape.has_managed_memory = false;
    return shape;
  }
  throw std::invalid_argument{detail::text(
      "there is no node '", name,
      "'; choose single, bare2, pcie2, pcie4, pcie8, collapsing4, nvlink8, dgx1, mesh8, lying2 or crowded10")};
}

void use_node(node description) {
  const int count = static_cast<int>(description.gpus.size());
  if (count == 0) throw std::invalid_argument{"use_node: the node has no GPU"};
  for (const link_description& link : description.links) {
    if (link.from < 0 || link.from >= count || link.to < 0 || link.to >= count || link.from == link.to) {
      throw std::invalid_argument{detail::text("use_node: the link from ", link.from, " to ", link.to,
                                               " does not join two of ", count, " GPUs")};
    }
  }
  require_possible_figures(description);
  detail::machine& m = detail::the_machine();
  const std::lock_guard lock{m.mutex};
  if (detail::current_phase != detail::phase::unused) throw std::logic_error{"use_node: CUDA is already in use"};
  detail::chosen().shape = std::move(description);
  m.contexts.clear();
}

const node& current_node() { return detail::chosen().shape; }

detail::settings& detail::chosen() {
  static settings* const instance = new settings{read_settings()};
  return *instance;
}

const link_description* detail::find_link(int from, int to) {
  for (const link_description& link : chosen().shape.links) {
    if (link.from == from && link.to == to) return &link;
  }
  return nullptr;
}

}  // namespace ferry::sim
