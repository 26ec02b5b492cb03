#pragma once

// nvcc compiles a file twice, and defines __CUDA_ARCH__ for the device. Here one program serves both: the host's pass,
// with the device's version of each kernel and __device__ function. A function for both asks at run time who calls it.

#include <set>
#include <stdexcept>

#include "launches.hpp"
#include "pass.hpp"

namespace ferry::sim::rewriter {

class pass_merger {
 public:
  pass_merger(std::string_view host, std::string_view device) : host_{host}, device_{device} {}

  /// Throws if the passes differ in a way that one program cannot.
  std::string run() {
    merge_scope({1, host_.size()}, {1, device_.size()}, defines::scope);
    return host_.edited() + at_end_;
  }

 private:
  using definitions = std::vector<definition>;

  /// What only one pass has, between two definitions that both have.
  struct gap {
    definitions of_host, of_device;
  };

  [[noreturn]] static void refuse(const pass& in, const definition& what) {
    throw std::runtime_error{in.where(what.begin) +
                             ": this declaration depends on __CUDA_ARCH__. On the simulated node, the host and the "
                             "device can differ only in the bodies of functions"};
  }

  /// By the line on which they end, and their order there.
  static std::map<std::string, const definition*> by_line(const pass& in, const definitions& all) {
    std::map<std::string, const definition*> found;
    for (const definition& each : all) {
      std::string key = in.where(each.end - 1);
      while (!found.try_emplace(key, &each).second) key += '+';
    }
    return found;
  }

  /// Each of the device's that the host has too, with the host's.
  [[nodiscard]] std::map<const definition*, const definition*> pair_up(const definitions& of_host,
                                                                       const definitions& of_device) const {
    std::map<const definition*, const definition*> pairs;
    const auto hosts = by_line(host_, of_host);
    for (const auto& [key, each] : by_line(device_, of_device)) {
      if (hosts.contains(key)) pairs[each] = hosts.at(key);
    }
    return pairs;
  }

  static bool is_only_for_device(const pass& in, const definition& what) {
    return in.has(what.head(), {"__global__", "__device__", "__constant__"}) && !in.has(what.head(), {"__host__"});
  }

  /// Without the words that say where and how a function is to be compiled.
  static std::vector<std::string_view> meaning(const pass& in, token_range range) {
    std::vector<std::string_view> words;
    for (position at = range.begin; at < range.end; ++at) {
      if (in[at] == "__attribute__" && in.is(at + 3, {"always_inline", "noinline"})) {
        at = in.partner(at + 1);
      } else if (!in.is(at, {"__host__", "__device__", "inline", "__inline__", "__noinline__"})) {
        words.push_back(in[at]);
      }
    }
    return words;
  }

  [[nodiscard]] bool alike(token_range of_host, token_range of_device) const {
    return meaning(host_, of_host) == meaning(device_, of_device);
  }

  void erase(const definition& of_host) {
    for (position at = of_host.begin; at < of_host.end; ++at) host_.erase(at);
  }

  void insert(const definition& of_device, position before) {
    const std::string text = device_.spell_with_lines({of_device.begin, of_device.end});
    if (before == host_.size()) {
      at_end_ += text + "\n";
    } else {
      host_.insert_before(before, text + host_.line_marker(before));
    }
  }

  void merge_scope(token_range in_host, token_range in_device, defines kind) {
    const definitions of_host = host_.definitions_in(in_host), of_device = device_.definitions_in(in_device);
    const auto pairs = pair_up(of_host, of_device);

    // Gaps go by the host's next definition that both have. A library's header may come at another place in each pass.
    std::map<position, gap> gaps;
    std::set<const definition*> paired;
    position next = in_host.end;
    for (auto each = of_device.rbegin(); each != of_device.rend(); ++each) {
      if (const auto pair = pairs.find(&*each); pair == pairs.end()) {
        gaps[next].of_device.insert(gaps[next].of_device.begin(), *each);
      } else {
        paired.insert(pair->second);
        if (!device_.in_system_header(each->end - 1)) next = pair->second->begin;
      }
    }
    next = in_host.end;
    for (auto each = of_host.rbegin(); each != of_host.rend(); ++each) {
      if (host_.in_system_header(each->end - 1)) continue;
      if (paired.contains(&*each)) {
        next = each->begin;
      } else {
        gaps[next].of_host.push_back(*each);
      }
    }

    for (auto& [before, each] : gaps) merge_gap(each, before, kind);
    for (const auto& [devices, hosts] : pairs) merge(*hosts, *devices);
  }

  void merge_gap(gap& found, position before, defines scope) {
    const auto check = [scope](const pass& in, const definition& what) {
      const bool is_member = scope == defines::type && in.kind_of(what) != defines::function;
      if (is_member || in.has(what.head(), {"__global__", "virtual"})) refuse(in, what);
    };
    bool host_keeps_some = false;
    for (const definition& each : found.of_host) {
      const auto other = std::ranges::find_if(
          found.of_device, [&](const definition& candidate) { return alike(each.head(), candidate.head()); });
      if (other != found.of_device.end()) {
        merge(each, *other);
        found.of_device.erase(other);
        continue;
      }
      check(host_, each);
      if (is_only_for_device(host_, each)) {
        erase(each);
      } else {
        host_keeps_some = true;
      }
    }
    for (const definition& each : found.of_device) {
      check(device_, each);
      if (host_keeps_some && !device_.in_system_header(each.end - 1)) refuse(device_, each);
      insert(each, before);
    }
  }

  void merge(const definition& of_host, const definition& of_device) {
    if (alike({of_host.begin, of_host.end}, {of_device.begin, of_device.end})) return;
    if (is_only_for_device(host_, of_host)) {
      erase(of_host);
      insert(of_device, of_host.begin);
      return;
    }
    const defines kind = host_.kind_of(of_host);
    if (of_host.body == 0 || of_device.body == 0 || !alike(of_host.head(), of_device.head())) refuse(host_, of_host);
    const token_range in_host = host_.inside(of_host), in_device = device_.inside(of_device);
    if (kind == defines::scope || kind == defines::type) {
      merge_scope(in_host, in_device, kind);
    } else if (kind != defines::function) {
      refuse(host_, of_host);
    } else if (device_.has(of_device.head(), {"__device__", "constexpr"})) {
      host_.insert_after(of_host.body, "if (" + shim + "in_device_code()) {" + device_.spell_with_lines(in_device) +
                                           host_.line_marker(of_host.body) + "} else {");
      host_.insert_before(in_host.end, "}");
    } else {
      const definitions hosts = host_.device_code_in(in_host), devices = device_.device_code_in(in_device);
      const auto pairs = pair_up(hosts, devices);
      if (pairs.size() != hosts.size()) refuse(host_, of_host);
      for (const auto& [devices_lambda, hosts_lambda] : pairs) merge(*hosts_lambda, *devices_lambda);
    }
  }

  pass host_, device_;
  std::string at_end_;
};

}  // namespace ferry::sim::rewriter
