// The model of time, on programs of plain CUDA.

#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <cstdio>
#include <deque>
#include <fstream>
#include <sstream>

#include "scenario.cuh"

using namespace plain;

namespace {

using Catch::Matchers::WithinRel;

constexpr std::size_t mebibyte = std::size_t{1} << 20;
constexpr std::size_t large = 512 * mebibyte;  // enough to hide all latency. It is never written, and takes no memory

/// A stream and memory on one GPU, which has access to all its peers.
struct site {
  explicit site(int ordinal, std::size_t bytes = large)
      : gpu{(check_ok(cudaSetDevice(ordinal)), ordinal)}, memory{bytes / 4} {
    for (const sim::link_description& link : sim::current_node().links) {
      if (link.from == gpu && !sim::peer_enabled(gpu, link.to)) check_ok(cudaDeviceEnablePeerAccess(link.to, 0));
    }
  }

  int gpu;
  device_ints memory;
  stream first, second;
};

void queue_copy(void* to, const void* from, std::size_t bytes, cudaStream_t on) {
  check_ok(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, on));
}

/// One on each GPU. Small ones are quicker to make, since new memory is poisoned.
std::deque<site> all_sites(std::size_t bytes) {
  std::deque<site> sites;
  for (int gpu = 0; gpu < std::ssize(sim::current_node().gpus); ++gpu) sites.emplace_back(gpu, bytes);
  return sites;
}

/// Runs the rest of a test case in a process for each machine, and there returns the machine's name.
std::string machine_among(std::initializer_list<std::string> machines) {
  if (const char* const chosen = std::getenv("MACHINE"); is_rerun() && chosen != nullptr) return chosen;
  for (const std::string& machine : machines) ran_alone({"MACHINE=" + machine});
  return {};
}

template <class Program>
double gigabytes_a_second(std::size_t bytes, Program program) {
  return static_cast<double>(bytes) / sim::modelled_time(program).count() / 1e9;
}

__global__ void copy_ints(int* to, const int* from, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) to[i] = from[i];
}

__global__ void add_one(int* value) { ++*value; }

}  // namespace

TEST_CASE("a node's own speeds are shared fairly, in the order of streams and events", "[alone]") {
  if (ran_alone()) return;
  sim::node shape{.gpus = {{.host_link_speed = 10e9, .peer_port_speed = 60e9}, {}, {.copy_engines = 1}}};
  shape.connect(0, 1).connect(0, 2);
  for (sim::link_description& link : shape.links) link.speed = 40e9;
  sim::use_node(shape);
  const site c{2}, b{1}, a{0};
  const pinned_ints host{large / 4}, back{large / 4};
  const event done;
  const auto upload = [&](std::size_t bytes, cudaStream_t on) { queue_copy(a.memory, host, bytes, on); };
  const auto download = [&](cudaStream_t on) { queue_copy(back, a.memory, large, on); };
  const auto near = [](double value) { return WithinRel(value, 0.005); };

  CHECK_THAT(gigabytes_a_second(large, [&] { upload(large, a.first); }), near(10));
  CHECK_THAT(gigabytes_a_second(large, [&] { upload(large, a.first), download(a.second); }), near(10));
  CHECK_THAT(gigabytes_a_second(large, [&] { upload(large, a.first), download(a.first); }), near(5));
  CHECK_THAT(gigabytes_a_second(large, [&] { upload(large, nullptr), download(cudaStreamPerThread); }), near(5));
  const auto by_event = [&] {
    upload(large, a.first);
    check_ok(cudaEventRecord(done, a.first));
    check_ok(cudaStreamWaitEvent(a.second, done));
    download(a.second);
  };
  CHECK_THAT(gigabytes_a_second(large, by_event), near(5));
  const auto by_host = [&] {
    upload(large, a.first);
    while (cudaStreamQuery(a.first) == cudaErrorNotReady) {
    }
    download(a.second);
  };
  CHECK_THAT(gigabytes_a_second(large, by_host), near(5));
  const pinned_ints flag;
  flag[0] = 0;
  const auto by_flag = [&] {
    upload(large, a.first);
    check_ok(DRIVER(cuStreamWriteValue32)(a.first, address(flag), 1, 0));
    check_ok(DRIVER(cuStreamWaitValue32)(a.second, address(flag), 1, 0));
    download(a.second);
  };
  CHECK_THAT(gigabytes_a_second(large, by_flag), near(5));

  const sim::timeline shared = sim::modelled_timeline([&] { upload(large, a.first), upload(large / 4, a.second); });
  CHECK_THAT(shared.time.count(), near(1.25 * large / 10e9));
  CHECK_THAT(shared.steps.back().end.count(), near(0.5 * large / 10e9));
  CHECK(shared.limit == "the host link into GPU 0");

  const sim::timeline by_port = sim::modelled_timeline([&] {
    queue_copy(b.memory, a.memory, large, a.first);
    queue_copy(c.memory, a.memory, large, a.second);
  });
  CHECK_THAT(by_port.time.count(), near(2 * large / 60e9));
  CHECK(by_port.limit == "the peer port out of GPU 0");

  const sim::timeline one_engine = sim::modelled_timeline([&] {
    queue_copy(c.memory, host, large, c.first);
    queue_copy(back, c.memory, large, c.second);
  });
  CHECK_THAT(one_engine.time.count(), near(2 * large / 26e9));
  CHECK(one_engine.limit == "the copy engines of GPU 2");
}

TEST_CASE("the model agrees with published figures under contention", "[alone]") {
  const std::string machine = machine_among({"dgx1", "h800"});
  if (machine.empty()) return;
  const bool is_dgx1 = machine == "dgx1";
  sim::node shape = sim::named_node(is_dgx1 ? "dgx1" : "nvlink8");
  for (sim::link_description& link : shape.links) link.speed = is_dgx1 ? link.speed : 176e9;
  for (sim::gpu_description& gpu : shape.gpus) {
    if (!is_dgx1) gpu.host_link_speed = 55.3e9, gpu.peer_port_speed = 176e9;
  }
  sim::use_node(shape);
  const std::deque<site> gpus = all_sites(large);
  if (is_dgx1) {
    // Half of 32 GiB crosses, each way half of that, of which a double link takes a third and a single one a sixth.
    const auto across = [&] {
      for (const site& from : gpus) {
        for (int part = 0; part < (from.gpu % 4 < 2 ? 16 : 8); ++part)
          queue_copy(gpus[from.gpu ^ 4].memory, from.memory, large / 3, from.first);
      }
    };
    CHECK_THAT(sim::modelled_time(across).count(), WithinRel(59.0e-3, 0.02));
    return;
  }
  const pinned_ints on_socket_1{large / 4};
  check_ok(cudaSetDevice(0));
  const pinned_ints on_socket_0{large / 4};
  const auto into_one = [&] {
    for (int from = 1; from < 8; ++from) queue_copy(gpus[0].memory, gpus[from].memory, large, gpus[from].first);
  };
  const auto to_all = [&] {
    for (const site& each : gpus) queue_copy(each.memory, each.gpu < 4 ? on_socket_0 : on_socket_1, large, each.first);
  };
  CHECK_THAT(gigabytes_a_second(7 * large, into_one), WithinRel(177.7, 0.02));
  CHECK_THAT(gigabytes_a_second(8 * large, to_all), WithinRel(441.0, 0.02));
}

// The figures are from local-inference-lab/rtx6kpro, of eight RTX PRO 6000 under two switches.
TEST_CASE("GPUs under a switch share its uplink, as published", "[alone]") {
  const std::string machine = machine_among({"two roots", "one root"});
  if (machine.empty()) return;
  const bool share_root = machine == "one root";
  sim::node shape = sim::named_node("pcie8");
  if (share_root) {
    shape.switches = {{.uplink_speed = 73e9}, {56.3e9, /*parent=*/0}, {56.3e9, /*parent=*/0}};
    for (sim::gpu_description& gpu : shape.gpus) ++gpu.pcie_switch;
  }
  sim::use_node(shape);
  constexpr std::size_t bytes = 8 * mebibyte;
  const std::deque<site> gpus = all_sites(bytes);
  const pinned_ints host{bytes / 4};
  const auto uploads = [&] {
    for (const site& each : gpus) queue_copy(each.memory, host, bytes, each.first);
  };
  const auto downloads = [&] {
    for (const site& each : gpus) queue_copy(host, each.memory, bytes, each.first);
  };
  CHECK_THAT(gigabytes_a_second(8 * bytes, uploads), WithinRel(share_root ? 73.1 : 114.1, 0.05));
  CHECK_THAT(gigabytes_a_second(8 * bytes, downloads), WithinRel(share_root ? 72.9 : 112.8, 0.05));
  CHECK(sim::modelled_timeline(uploads).limit == "the uplink into switch 0");

  // Peers are none the worse for a shared root, and within a switch they leave its uplink alone.
  const auto speed_of = [&](std::initializer_list<std::pair<int, int>> pairs) {
    return gigabytes_a_second(pairs.size() * bytes, [&] {
      for (const auto& [from, to] : pairs) queue_copy(gpus[to].memory, gpus[from].memory, bytes, gpus[from].first);
    });
  };
  CHECK_THAT(speed_of({{0, 4}, {1, 5}, {2, 6}, {3, 7}}), WithinRel(56.4, 0.05));
  CHECK_THAT(speed_of({{0, 4}, {5, 1}}), WithinRel(109.3, 0.05));
  CHECK(speed_of({{0, 1}, {2, 3}}) > 100);

  const auto all_pairs = [&] {
    for (int distance = 1; distance < 8; ++distance) {
      for (const site& from : gpus) queue_copy(gpus[(from.gpu + distance) % 8].memory, from.memory, bytes, from.first);
    }
  };
  CHECK_THAT(gigabytes_a_second(56 * bytes, all_pairs), WithinRel(179.0, 0.1));
}

TEST_CASE("a switch collapses only when two GPUs write through it to different roots", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=collapsing4"})) return;
  constexpr std::size_t bytes = 8 * mebibyte;
  const std::deque<site> gpus = all_sites(bytes);
  const auto speed_of = [&](std::initializer_list<std::pair<int, int>> pairs, bool as_reads) {
    return gigabytes_a_second(pairs.size() * bytes, [&] {
      for (const auto& [from, to] : pairs) {
        const site& by = gpus[as_reads ? to : from];
        queue_copy(gpus[to].memory, gpus[from].memory, bytes, to == 2 ? by.first : by.second);
      }
    });
  };
  // Published in local-inference-lab/rtx6kpro.
  CHECK_THAT(speed_of({{0, 2}, {1, 3}}, false), WithinRel(2.7, 0.05));
  CHECK_THAT(speed_of({{0, 2}, {1, 3}}, true), WithinRel(51.1, 0.1));

  CHECK(speed_of({{0, 2}, {1, 2}}, false) > 50);
  CHECK(speed_of({{0, 2}, {0, 3}}, false) > 50);
}

TEST_CASE("all that goes over PCIe to the other socket shares one link", "[alone]") {
  if (ran_alone()) return;
  sim::node shape{.gpus = {{.numa_node = 0}, {.numa_node = 1}, {.numa_node = 1}}, .host = {.socket_link_speed = 5e9}};
  sim::use_node(shape.connect(0, 1));
  constexpr std::size_t bytes = 8 * mebibyte;
  const std::deque<site> gpus = all_sites(bytes);
  const pinned_ints host{bytes / 4};  // on the socket of the current GPU, which is the last
  const auto speed_of = [&](int* to, const int* from, const site& by) {
    return gigabytes_a_second(bytes, [&] { queue_copy(to, from, bytes, by.first); });
  };
  const auto about = [](double value) { return WithinRel(value, 0.05); };

  CHECK_THAT(speed_of(gpus[1].memory, host, gpus[1]), about(26));
  CHECK_THAT(speed_of(gpus[0].memory, host, gpus[0]), about(5));
  CHECK_THAT(speed_of(host, gpus[0].memory, gpus[0]), about(5));
  CHECK_THAT(speed_of(gpus[1].memory, gpus[0].memory, gpus[0]), about(5));
  CHECK_THAT(speed_of(gpus[2].memory, gpus[0].memory, gpus[0]), about(5));

  check_ok(cudaSetDevice(0));
  const sim::timeline shared = sim::modelled_timeline([&] {
    check_ok(launch(copy_ints, 1, 1, gpus[0].first, gpus[0].memory, host, bytes / 4));
    queue_copy(gpus[0].memory, gpus[1].memory, bytes, gpus[1].first);
  });
  CHECK_THAT(shared.time.count(), about(2 * bytes / 5e9));
  CHECK(shared.limit == "the link from socket 1 to socket 0");
}

TEST_CASE("a kernel shares the links that it crosses, and runs only once for the program", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie4"})) return;
  constexpr std::size_t bytes = 8 * mebibyte;
  const site far{1, bytes}, near{0, bytes};
  const pinned_ints host{bytes / 4};
  const auto by_kernel = [&](int* to, const int* from) {
    check_ok(launch(copy_ints, 1, 1, near.first, to, from, bytes / 4));
  };
  const auto about = [](double value) { return WithinRel(value, 0.05); };

  CHECK(sim::modelled_timeline([&] { by_kernel(far.memory, near.memory); }).steps.back().bytes == bytes);
  CHECK_THAT(gigabytes_a_second(bytes, [&] { by_kernel(near.memory, host); }), about(26));
  const auto beside_download = [&](int* to, const int* from) {
    return gigabytes_a_second(bytes, [&] { by_kernel(to, from), queue_copy(host, near.memory, bytes, near.second); });
  };
  CHECK_THAT(beside_download(far.memory, near.memory), about(13));
  CHECK_THAT(beside_download(near.memory, far.memory), about(26));

  std::vector<int> own(3 * 1024);
  check_ok(cudaHostRegister(own.data(), own.size() * sizeof(int), 0));
  sim::modelled_time([&] { check_ok(launch(add_one, 1, 1, near.first, &own[1500])); });
  CHECK(own[1500] == 1);
  check_ok(cudaHostUnregister(own.data()));
}

TEST_CASE("many small calls are limited by the host, and a graph of them less so", "[alone]") {
  if (ran_alone()) return;
  const site gpu{0, mebibyte};
  const pinned_ints host{1024};
  const auto program = [&] {
    for (int i = 0; i < 100; ++i) {
      queue_copy(gpu.memory, host, 4, gpu.first);
      for (int query = 0; query < 50; ++query) check_ok(cudaSetDevice(0));
    }
  };
  const sim::timeline called = sim::modelled_timeline(program);
  CHECK(called.limit == "the calls of thread 1");
  CHECK_THAT(called.time.count(), WithinRel(100 * 7.6e-6, 0.01));

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  check_ok(cudaStreamBeginCapture(gpu.first, cudaStreamCaptureModeGlobal));
  program();
  check_ok(cudaStreamEndCapture(gpu.first, &graph));
  check_ok(cudaGraphInstantiate(&runnable, graph, 0));
  const sim::timeline replayed = sim::modelled_timeline([&] { check_ok(cudaGraphLaunch(runnable, gpu.first)); });
  CHECK_THAT(replayed.limit, ContainsSubstring("latency in stream"));
  CHECK_THAT(replayed.time.count(), WithinRel(100 * 5e-6, 0.03));
  check_ok(cudaGraphExecDestroy(runnable));
  check_ok(cudaGraphDestroy(graph));
}

TEST_CASE("modelled copies deliver their bytes, zeros included") {
  constexpr std::size_t count = mebibyte;
  const device_ints first{count}, second{count};
  const pinned_ints sent{count}, received{count};
  for (std::size_t i = 0; i < count; ++i) sent[i] = i / 200'000 % 2 == 0 ? 0 : static_cast<int>(i), received[i] = 7;
  sim::modelled_time([&] {
    queue_copy(first + 1, sent, 4 * count - 4, nullptr);
    queue_copy(second, first + 1, 4 * count - 4, nullptr);
    queue_copy(received + 1, second, 4 * count - 4, nullptr);
  });
  CHECK(received[0] == 7);
  CHECK(std::equal(&sent[0], &sent[count - 1], &received[1]));
}

TEST_CASE("a timeline says that it is modelled, also in its file") {
  const device_ints memory{mebibyte};
  const pinned_ints host{mebibyte};
  const sim::timeline found = sim::modelled_timeline([&] { queue_copy(memory, host, 4 * mebibyte, nullptr); });
  CHECK_THAT((std::ostringstream{} << found).str(),
             ContainsSubstring("modelled: 0.3") && ContainsSubstring("limited by the host link into GPU"));

  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file{std::tmpfile(), std::fclose};
  const std::string path = "/proc/self/fd/" + std::to_string(fileno(file.get()));
  found.write_perfetto(path);
  CHECK_THAT((std::ostringstream{} << std::ifstream{path}.rdbuf()).str(),
             ContainsSubstring(R"({"traceEvents":[)") && ContainsSubstring(R"("name":"modelled: )") &&
                 ContainsSubstring(R"("name":"cudaMemcpyAsync","ts":2.6)") &&
                 ContainsSubstring(R"({"bytes":4194304})"));
  CHECK_THROWS_AS(found.write_perfetto(path + "/no_folder"), std::system_error);
}

TEST_CASE("the model refuses impossible speeds and nesting, and recovers from an exception") {
  CHECK_THROWS_AS(sim::use_node({.gpus = {{.host_link_speed = 0}}}), std::invalid_argument);
  CHECK_THROWS_AS(sim::use_node({.gpus = {{}}, .host = {.launch_time = -1}}), std::invalid_argument);
  CHECK_THROWS_AS(sim::use_node({.gpus = {{}}, .host = {.socket_link_speed = 0}}), std::invalid_argument);
  CHECK_THROWS_AS(sim::use_node({.gpus = {{.pcie_switch = 0}}}), std::invalid_argument);
  CHECK_THROWS_AS(sim::use_node({.gpus = {{}}, .switches = {{.uplink_speed = 0}}}), std::invalid_argument);
  CHECK_THROWS_AS(sim::use_node({.gpus = {{}}, .switches = {{.parent = 0}}}), std::invalid_argument);
  CHECK_THROWS_AS(sim::use_node({.gpus = {{}}, .switches = {{.collapsed_speed = -1}}}), std::invalid_argument);
  CHECK_THROWS_AS(sim::modelled_time([] { sim::modelled_time([] {}); }), std::logic_error);
  CHECK(sim::modelled_time([] {}).count() == 0);
}
