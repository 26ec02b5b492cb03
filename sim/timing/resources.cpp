#include "resources.hpp"

#include <algorithm>
#include <limits>

#include "../node/machine.hpp"

namespace ferry::sim::detail {
namespace {

// The driver's own copy between GPUs through the host ran at 37 to 38 GB/s over links of 55.4.
constexpr double driver_relay_share = 0.68;

/// From the nearest to the one at the CPU. The host has none.
std::vector<int> switches_above(const node& shape, int place) {
  std::vector<int> found;
  if (place == host) return found;
  for (int at = shape.gpus[place].pcie_switch; at != -1; at = shape.switches[at].parent) found.push_back(at);
  return found;
}

/// A number for the GPU's way into the CPU, which it shares with all under the same topmost switch.
int root_of(const node& shape, int gpu) {
  const std::vector<int> above = switches_above(shape, gpu);
  return above.empty() ? static_cast<int>(shape.switches.size()) + gpu : above.back();
}

/// How much there is of each resource: all of it, but for the uplinks that these flows make collapse.
std::vector<double> capacities(std::size_t resource_count, const std::vector<flow>& flows) {
  std::vector<risky_write> writes;
  for (const flow& each : flows) writes.insert(writes.end(), each.risky_writes.begin(), each.risky_writes.end());
  std::vector<double> shares(resource_count, 1);
  for (const risky_write& a : writes) {
    for (const risky_write& b : writes) {
      if (a.uplink == b.uplink && a.writer != b.writer && a.target_root != b.target_root)
        shares[a.uplink] = a.share_left;
    }
  }
  return shares;
}

}  // namespace

double resources::latency_of(const step& what) const {
  if (what.kind != step_kind::copy && what.kind != step_kind::kernel) return what.delay;
  double latency = shape_.host.start_latency;
  for (const crossing& way : what.crossings) {
    if (const link_description* const used = find_link(way.from, way.to)) latency = std::max(latency, used->latency);
  }
  return latency;
}

void resources::add(flow& to, key resource, double seconds) {
  const std::size_t number = numbers_.try_emplace(resource, numbers_.size()).first->second;
  loads_.resize(numbers_.size());
  loads_[number] += seconds;
  const auto known = std::ranges::find(to.demands, number, &demand::resource);
  known == to.demands.end() ? to.demands.push_back({number, seconds}) : void(known->seconds += seconds);
}

void resources::add_shared_links(flow& to, const crossing& way) {
  const auto bytes = static_cast<double>(way.bytes);
  std::vector<int> left = switches_above(shape_, way.from);
  std::vector<int> entered = switches_above(shape_, way.to);
  // The bytes turn round in the lowest switch that has both ends below it.
  while (!left.empty() && !entered.empty() && left.back() == entered.back()) {
    left.pop_back();
    entered.pop_back();
  }
  for (const int each : left) {
    const switch_description& passed = shape_.switches[each];
    const key uplink{part::uplink_out, each, 0};
    add(to, uplink, bytes / passed.uplink_speed);
    if (passed.collapsed_speed == 0 || way.is_read || way.to == host) continue;
    to.risky_writes.push_back(
        {numbers_.at(uplink), passed.collapsed_speed / passed.uplink_speed, way.from, root_of(shape_, way.to)});
  }
  for (const int each : entered) add(to, {part::uplink_in, each, 0}, bytes / shape_.switches[each].uplink_speed);

  const int from_socket = way.from == host ? way.host_numa_node : shape_.gpus[way.from].numa_node;
  const int to_socket = way.to == host ? way.host_numa_node : shape_.gpus[way.to].numa_node;
  if (from_socket != to_socket && from_socket >= 0 && to_socket >= 0) {
    add(to, {part::socket_link, from_socket, to_socket}, bytes / shape_.host.socket_link_speed);
  }
}

void resources::add_crossing(flow& to, const crossing& way, bool staged) {
  const auto bytes = static_cast<double>(way.bytes);
  if (way.from == way.to) {
    if (way.from != host) add(to, {part::gpu_memory, way.from, 0}, bytes / shape_.gpus[way.from].memory_speed);
  } else if (way.from == host || way.to == host) {
    const int gpu = std::max(way.from, way.to);
    add(to, {way.to == host ? part::host_link_down : part::host_link_up, gpu, 0},
        bytes / shape_.gpus[gpu].host_link_speed);
    if (!staged) add(to, {part::host_memory, 0, 0}, bytes / shape_.host.memory_speed);
    add_shared_links(to, way);
  } else if (const link_description* const used = find_link(way.from, way.to)) {
    const auto add_end = [&](int gpu, part port, part host_link) {
      const double port_speed = shape_.gpus[gpu].peer_port_speed;
      add(to, {port_speed > 0 ? port : host_link, gpu, 0}, bytes / (port_speed > 0 ? port_speed : used->speed));
    };
    add(to, {part::link, way.from, way.to}, bytes / used->speed);
    add_end(way.from, part::port_out, part::host_link_down);
    add_end(way.to, part::port_in, part::host_link_up);
    if (shape_.gpus[way.from].peer_port_speed == 0 && shape_.gpus[way.to].peer_port_speed == 0)
      add_shared_links(to, way);
  } else {
    add_crossing(to, {way.from, host, way.bytes}, staged);
    add_crossing(to, {host, way.to, way.bytes, shape_.gpus[way.from].numa_node}, staged);
  }
}

flow resources::flow_of(const step& what, std::size_t index) {
  flow made{.step = index, .bytes = static_cast<double>(what.bytes), .top_speed = std::numeric_limits<double>::max()};
  const bool staged = what.cpu.count != 0;
  for (const crossing& way : what.crossings) {
    add_crossing(made, way, staged);
    if (!what.relayed_by_driver) continue;
    const double link_speed = shape_.gpus[std::max(way.from, way.to)].host_link_speed;
    made.top_speed = std::min(made.top_speed, driver_relay_share * link_speed);
  }
  if (staged) {
    const int team = teams_.try_emplace(what.cpu.owner, static_cast<int>(teams_.size())).first->second;
    add(made, {part::threads, team, what.cpu.count}, made.bytes / (what.cpu.count * shape_.host.thread_speed));
    add(made, {part::host_memory, 0, 0}, made.bytes / shape_.host.staging_speed);
  }
  return made;
}

void resources::share(std::vector<flow>& flows) const {
  std::vector<double> spare = capacities(loads_.size(), flows);
  std::vector<double> wanted(loads_.size());
  std::vector<flow*> rising;
  rising.reserve(flows.size());
  for (flow& each : flows) rising.push_back(&each);
  while (!rising.empty()) {
    std::ranges::fill(wanted, 0);
    for (const flow* each : rising) {
      for (const demand& d : each->demands) wanted[d.resource] += d.seconds / each->bytes;
    }
    double level = std::numeric_limits<double>::max();
    for (flow* each : rising) {
      each->speed = each->top_speed;
      for (const demand& d : each->demands) each->speed = std::min(each->speed, spare[d.resource] / wanted[d.resource]);
      level = std::min(level, each->speed);
    }
    std::erase_if(rising, [&](const flow* each) {
      if (each->speed > level * (1 + 1e-9)) return false;
      for (const demand& d : each->demands) spare[d.resource] -= each->speed * d.seconds / each->bytes;
      return true;
    });
  }
}

std::string resources::name_of(key resource) {
  const auto [kind, a, b] = resource;
  switch (kind) {
    case part::link:
      return text("the link from GPU ", a, " to GPU ", b);
    case part::port_out:
      return text("the peer port out of GPU ", a);
    case part::port_in:
      return text("the peer port into GPU ", a);
    case part::host_link_down:
      return text("the host link out of GPU ", a);
    case part::host_link_up:
      return text("the host link into GPU ", a);
    case part::uplink_out:
      return text("the uplink out of switch ", a);
    case part::uplink_in:
      return text("the uplink into switch ", a);
    case part::socket_link:
      return text("the link from socket ", a, " to socket ", b);
    case part::gpu_memory:
      return text("the memory of GPU ", a);
    case part::host_memory:
      return "the host's memory";
    case part::threads:
      return b == 1 ? "the staging thread" : text("the ", b, " staging threads");
  }
  return {};
}

std::vector<std::pair<std::string, double>> resources::loads() const {
  std::vector<std::pair<std::string, double>> named;
  named.reserve(numbers_.size());
  for (const auto& [resource, number] : numbers_) named.emplace_back(name_of(resource), loads_[number]);
  return named;
}

}  // namespace ferry::sim::detail
