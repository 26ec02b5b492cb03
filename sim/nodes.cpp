// The named nodes, and the settings that the environment gives.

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
  if (name == "lying2") return unconnected(name, 2, 1).connect(0, 1, 0, true);
  if (name == "nvlink8") {
    node shape = unconnected(name, 8, 2);
    connect_all(shape, 0, 8);
    return shape;
  }
  if (name == "mesh8") {
    node shape = unconnected(name, 8, 2);
    connect_all(shape, 0, 4);
    connect_all(shape, 4, 8);
    for (int gpu = 0; gpu < 4; ++gpu) shape.connect(gpu, gpu + 4);
    return shape;
  }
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
      "there is no node '", name, "'; choose single, bare2, pcie2, pcie4, nvlink8, mesh8, lying2 or crowded10")};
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
