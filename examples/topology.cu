// The first thing to run on a new machine: lists the GPUs, proves every route with data, and measures it, alone and
// with all peer links at work.

#include <ferry/ferry.hpp>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <sstream>
#include <vector>

#include "example.hpp"

using words = std::span<std::uint32_t>;

/// A source and a destination in one place.
struct place {
  std::string name;
  words src;
  words dst;
};

struct measurement {
  ferry::route route;
  double gigabytes_per_second = 0;  // 0 on a simulated node
  bool right = false;
};

/// Two GPUs with a peer link that has carried data. Either can make the copy: `from` writes, and `to` reads.
struct peer_pair {
  peer_pair(ferry::device from, ferry::device to) : src(bytes, from), dst(bytes, to), writer{from}, reader{to} {}

  static constexpr std::size_t bytes = example::simulated ? 2 << 20 : 32 << 20;

  ferry::device_buffer<std::byte> src;
  ferry::device_buffer<std::byte> dst;
  ferry::stream writer;
  ferry::stream reader;
};

/// What all pairs of peers move together, in GB/s.
struct pair_speeds {
  std::string kind;
  double in_turn = 0;
  double at_once = 0;

  /// Each link carries both directions at once, so even a lone pair should gain nearly twice.
  [[nodiscard]] bool collapses() const { return at_once < 1.5 * in_turn; }
};

template <class Value>
std::string text_of(const Value& value) {
  return (std::ostringstream{} << std::fixed << std::setprecision(1) << value).str();
}

/// Sends bytes that no earlier copy has sent, and looks at what arrived.
measurement measure(const place& from, const place& to, std::uint32_t serial) {
  std::vector<std::uint32_t> sent(from.src.size()), received(sent.size());
  std::iota(sent.begin(), sent.end(), serial * 0x9E3779B9U);
  ferry::copy(sent, from.src);
  measurement result{ferry::route_of(from.src, to.dst)};
  ferry::copy(from.src, to.dst);
  for (int run = 0; run < 3 && !example::simulated; ++run) {
    const auto start = std::chrono::steady_clock::now();
    ferry::copy(from.src, to.dst);
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    result.gigabytes_per_second = std::max(result.gigabytes_per_second, from.src.size_bytes() / time.count());
  }
  ferry::copy(to.dst, received);
  result.right = received == sent;
  return result;
}

/// The best of four runs, or on a simulated node the model's time.
template <class Work>
std::chrono::duration<double, std::nano> time_of(const Work& work) {
#ifdef FERRY_SIMULATED
  return ferry::sim::modelled_time(work);
#else
  auto best = std::chrono::steady_clock::duration::max();
  for (int run = 0; run < 4; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min(best, std::chrono::steady_clock::now() - start);
  }
  return best;
#endif
}

/// With CUDA's own call, which leaves the copy to the GPU of the stream.
pair_speeds measure_pairs(const std::string& kind, std::deque<peer_pair>& pairs, ferry::stream peer_pair::* mover) {
  const auto queue = [&](peer_pair& pair) {
    const ferry::stream& stream = pair.*mover;
    const ferry::device_guard current{stream.device()};
    ferry::check_cuda(cudaMemcpyPeerAsync(pair.dst.data(), pair.dst.device().get(), pair.src.data(),
                                          pair.src.device().get(), peer_pair::bytes, stream.get()),
                      "cudaMemcpyPeerAsync");
  };
  const auto in_turn = [&] {
    for (peer_pair& pair : pairs) {
      queue(pair);
      (pair.*mover).sync();
    }
  };
  const auto at_once = [&] {
    for (peer_pair& pair : pairs) queue(pair);
    for (const peer_pair& pair : pairs) (pair.*mover).sync();
  };
  const auto bytes = static_cast<double>(pairs.size() * peer_pair::bytes);
  return {kind, bytes / time_of(in_turn).count(), bytes / time_of(at_once).count()};
}

/// Writes and reads, or nothing if there are no peers.
std::vector<pair_speeds> measure_all_pairs(const std::vector<measurement>& results) {
  std::deque<peer_pair> pairs;
  for (const measurement& result : results) {
    const ferry::route& route = result.route;
    if (result.right && route.kind == ferry::route_kind::peer && route.src.device && route.dst.device) {
      pairs.emplace_back(*route.src.device, *route.dst.device);
    }
  }
  if (pairs.empty()) return {};
  return {measure_pairs("writes", pairs, &peer_pair::writer), measure_pairs("reads", pairs, &peer_pair::reader)};
}

cudaDeviceProp properties_of(ferry::device gpu) {
  cudaDeviceProp properties{};
  ferry::check_cuda(cudaGetDeviceProperties(&properties, gpu.get()), "cudaGetDeviceProperties");
  return properties;
}

std::string short_name(const ferry::route& route) {
  if (route.relay) return "via " + text_of(route.relay->get());
  return route.kind == ferry::route_kind::through_host ? "via host" : text_of(route.kind);
}

void print_matrix(const std::vector<place>& places, const std::vector<measurement>& results) {
  for (const ferry::device gpu : ferry::devices()) {
    const cudaDeviceProp properties = properties_of(gpu);
    const std::optional<int> node = ferry::numa_node_of(gpu);
    std::cout << gpu << ": " << properties.name << ", " << (properties.totalGlobalMem >> 20) << " MiB, NUMA node "
              << (node ? text_of(*node) : "unknown") << ", " << ferry::copy_engines_of(gpu) << " copy engines, peers:";
    const std::vector<ferry::device> peers = ferry::peers_of(gpu);
    for (const ferry::device peer : peers) std::cout << ' ' << peer.get();
    std::cout << (peers.empty() ? " none\n" : "\n");
  }

  const int width = example::simulated ? 10 : 15;
  std::cout << "\nThe route" << (example::simulated ? "" : " and GB/s") << " from each row to each column:\n"
            << std::setw(8) << "";
  for (const place& to : places) std::cout << std::setw(width) << to.name;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (i % places.size() == 0) std::cout << '\n' << std::setw(8) << places[i / places.size()].name;
    const std::string speed = example::simulated ? "" : ' ' + text_of(results[i].gigabytes_per_second);
    std::cout << std::setw(width) << (results[i].right ? short_name(results[i].route) + speed : "WRONG");
  }
  std::cout << "\n\n";

  // Links that the driver reports, and that are not used.
  for (const measurement& result : results) {
    const ferry::route& route = result.route;
    const bool reported =
        route.src.device && route.dst.device && ferry::link_rank(*route.src.device, *route.dst.device);
    if (reported && route.kind != ferry::route_kind::peer) std::cout << route << '\n';
  }
}

void print_all_pairs(const std::vector<pair_speeds>& speeds) {
  if (speeds.empty()) {
    std::cout << "No two GPUs have a peer link that works, so there are no pairs to run at once.\n";
    return;
  }
  std::cout << (example::simulated ? "Modelled GB/s" : "GB/s") << " of all pairs of peers together:\n"
            << std::setw(23) << "one at a time" << std::setw(15) << "all at once" << '\n';
  for (const pair_speeds& each : speeds) {
    std::cout << std::setw(8) << each.kind << std::setw(15) << text_of(each.in_turn) << std::setw(15)
              << text_of(each.at_once) << '\n';
  }
  for (const pair_speeds& each : speeds) {
    if (!each.collapses()) continue;
    std::cout << "COLLAPSE: all " << each.kind << " at once run at " << text_of(each.at_once / each.in_turn)
              << " times the speed of one at a time, where sound links give about 2 or more.\n";
  }
  std::cout << '\n';
}

void print_json(const std::vector<place>& places, const std::vector<measurement>& results,
                const std::vector<pair_speeds>& all_pairs) {
  const auto number = [](std::optional<int> value) { return value ? text_of(*value) : "null"; };
  std::cout << std::boolalpha << "{\"simulated\": " << example::simulated
            << ", \"bytes\": " << places[0].src.size_bytes() << ",\n \"gpus\": [";
  for (const ferry::device gpu : ferry::devices()) {
    const cudaDeviceProp properties = properties_of(gpu);
    std::cout << (gpu.get() == 0 ? "" : ",") << "\n  {\"ordinal\": " << gpu.get()
              << ", \"name\": " << std::quoted(properties.name) << ", \"memory_bytes\": " << properties.totalGlobalMem
              << ", \"numa_node\": " << number(ferry::numa_node_of(gpu))
              << ", \"copy_engines\": " << ferry::copy_engines_of(gpu) << ", \"link_ranks\": [";
    for (const ferry::device to : ferry::devices()) {
      std::cout << (to.get() == 0 ? "" : ", ") << number(ferry::link_rank(gpu, to));
    }
    std::cout << "]}";
  }
  std::cout << "],\n \"copies\": [";
  for (std::size_t i = 0; i < results.size(); ++i) {
    const auto& [route, speed, right] = results[i];
    std::cout << (i == 0 ? "" : ",") << "\n  {\"from\": " << std::quoted(places[i / places.size()].name)
              << ", \"to\": " << std::quoted(places[i % places.size()].name)
              << ", \"route\": " << std::quoted(text_of(route.kind))
              << ", \"relay\": " << (route.relay ? text_of(route.relay->get()) : "null")
              << ", \"reason\": " << std::quoted(route.reason)
              << ", \"gb_per_s\": " << (example::simulated ? "null" : text_of(speed)) << ", \"right\": " << right
              << '}';
  }
  std::cout << "],\n \"all_pairs\": [";
  for (const pair_speeds& each : all_pairs) {
    std::cout << (&each == all_pairs.data() ? "" : ",") << "\n  {\"kind\": " << std::quoted(each.kind)
              << ", \"modelled\": " << example::simulated << ", \"in_turn_gb_per_s\": " << text_of(each.in_turn)
              << ", \"at_once_gb_per_s\": " << text_of(each.at_once) << ", \"collapses\": " << each.collapses() << '}';
  }
  std::cout << "]}\n";
}

bool topology(std::size_t bytes, bool json) {
  const std::size_t n = bytes / sizeof(std::uint32_t) + (bytes % sizeof(std::uint32_t) != 0 ? 1 : 0);
  const ferry::group gpus{ferry::devices()};
  ferry::sharded_buffer<std::uint32_t> on_gpus(std::vector(gpus.size(), 2 * n), gpus);
  ferry::pinned_buffer<std::uint32_t> pinned(2 * n);
  std::vector<std::uint32_t> pageable(2 * n);
  std::vector<place> places;
  const auto add = [&](const std::string& name, words both) { places.push_back({name, both.first(n), both.last(n)}); };
  for (std::size_t i = 0; i < gpus.size(); ++i) add(text_of(gpus.device(i)), on_gpus.shard(i));
  add("pinned", pinned);
  add("pageable", pageable);

  std::vector<measurement> results;
  for (const place& from : places) {
    std::cerr << "testing from " << from.name << ' ';
    for (const place& to : places) {
      results.push_back(measure(from, to, static_cast<std::uint32_t>(results.size() + 1)));
      std::cerr << (results.back().right ? '.' : '!');
    }
    std::cerr << ' ' << 100 * results.size() / places.size() / places.size() << "%\n";
  }
  const std::vector<pair_speeds> all_pairs = measure_all_pairs(results);
  if (json) {
    print_json(places, results, all_pairs);
  } else {
    print_matrix(places, results);
    print_all_pairs(all_pairs);
  }
  return std::all_of(results.begin(), results.end(), [](const measurement& result) { return result.right; });
}

int main(int argc, char** argv) try {
  std::optional<std::size_t> bytes;
  bool json = false;
  for (const std::string_view argument : std::span{argv + 1, argv + argc}) {
    if (argument == "--help" || argument == "-h") {
      std::cout
          << "usage: " << argv[0] << " [--json] [size]\nCopies `size` bytes between every two places of the node, "
          << "and prints the route and speed of each.\nThen times all pairs of peers at once, as writes and as reads, "
          << "and says if either collapses.\nExits with 1 if data arrives wrong. Progress goes to "
          << "standard error.\n";
      return 0;
    }
    if (argument == "--json") {
      json = true;
    } else if (bytes) {
      throw std::invalid_argument{"too many arguments; see --help"};
    } else {
      bytes = example::parse_size(argument);
    }
  }
  example::introduce_node(json ? stderr : stdout);
  const bool right = topology(bytes.value_or(example::simulated ? 64 << 10 : 64 << 20), json);
  (json ? std::cerr : std::cout) << (right ? "All data arrived intact.\n" : "WRONG: some data did not arrive.\n");
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << argv[0] << ": " << error.what() << '\n';
  return 2;
}
