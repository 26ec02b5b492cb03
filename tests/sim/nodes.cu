// The nodes, and what is peculiar to each.

#include <stdexcept>

#include "scenario.cuh"

using namespace plain;

namespace {

__global__ void increment(int* value) { ++*value; }

int peers_of(const sim::node& shape, int gpu) {
  int count = 0;
  for (const sim::link_description& link : shape.links) count += link.from == gpu ? 1 : 0;
  return count;
}

// Returns what arrives of the value 7.
int send(int* from, int* to) {
  const int value = 7;
  CHECK_OK(cudaMemcpy(from, &value, sizeof value, cudaMemcpyDefault));
  CHECK_OK(cudaMemcpy(to, from, sizeof value, cudaMemcpyDefault));
  return read_int(to);
}

}  // namespace

TEST_CASE("the named nodes have their shapes") {
  struct shape {
    const char* name;
    std::size_t gpus;
    int peers;
  };
  for (const auto [name, gpus, peers] : {shape{"single", 1, 0},
                                         {"bare2", 2, 1},
                                         {"pcie2", 2, 0},
                                         {"pcie4", 4, 1},
                                         {"pcie8", 8, 7},
                                         {"collapsing4", 4, 3},
                                         {"nvlink8", 8, 7},
                                         {"mesh8", 8, 4},
                                         {"lying2", 2, 1},
                                         {"crowded10", 10, 9}}) {
    const sim::node node = sim::named_node(name);
    CHECK(node.gpus.size() == gpus);
    for (std::size_t gpu = 0; gpu < gpus; ++gpu) CHECK(peers_of(node, static_cast<int>(gpu)) == peers);
  }
  CHECK_THROWS_AS(sim::named_node("nvlink9"), std::invalid_argument);
}

TEST_CASE("a node described in code is what CUDA reports", "[alone]") {
  if (ran_alone()) return;
  CHECK_THROWS_AS(sim::use_node({}), std::invalid_argument);
  CHECK_THROWS_AS(sim::use_node(sim::node{.gpus = {{}}}.connect(0, 1)), std::invalid_argument);
  sim::node shape{.gpus = {{.numa_node = 0}, {.numa_node = 1, .copy_engines = 1}, {.numa_node = -1}}};
  sim::use_node(shape.connect(0, 1, /*rank=*/2));

  int value = 0;
  CHECK_OK(cudaGetDeviceCount(&value));
  CHECK(value == 3);
  CHECK_OK(cudaDeviceGetAttribute(&value, cudaDevAttrHostNumaId, 2));
  CHECK(value == -1);
  CHECK_OK(cudaDeviceGetAttribute(&value, cudaDevAttrAsyncEngineCount, 1));
  CHECK(value == 1);
  CHECK_OK(cudaDeviceGetP2PAttribute(&value, cudaDevP2PAttrPerformanceRank, 1, 0));
  CHECK(value == 2);
  CHECK_OK(cudaDeviceCanAccessPeer(&value, 0, 2));
  CHECK(value == 0);
  char bus_id[32];
  CHECK_OK(cudaDeviceGetPCIBusId(bus_id, sizeof bus_id, 1));
  CHECK_OK(cudaDeviceGetByPCIBusId(&value, bus_id));
  CHECK(value == 1);
  CHECK_THROWS_AS(sim::use_node(shape), std::logic_error);
}

TEST_CASE("a copy between GPUs uses the peer link only once access is on", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie4"})) return;
  int* const to = ints_on(1);
  int* const from = ints_on(0);
  CHECK(send(from, to) == 7);
  CHECK(sim::read_counters().link_bytes(0, sim::host) == 4);
  CHECK(sim::read_counters().link_bytes(sim::host, 1) == 4);
  CHECK(sim::read_counters().link_bytes(0, 1) == 0);

  CHECK_STATUS(cudaDeviceEnablePeerAccess(2, 0), cudaErrorPeerAccessUnsupported);
  CHECK_OK(cudaDeviceEnablePeerAccess(1, 0));
  CHECK_STATUS(cudaDeviceEnablePeerAccess(1, 0), cudaErrorPeerAccessAlreadyEnabled);
  CHECK(sim::peer_enabled(0, 1));
  CHECK_FALSE(sim::peer_enabled(1, 0));
  sim::reset_counters();
  CHECK(send(from, to) == 7);
  CHECK(sim::read_counters().link_bytes(0, 1) == 4);
  CHECK(sim::read_counters().link_bytes(0, sim::host) == 0);
  set_and_wait(to, 8);
  CHECK(read_int(to) == 8);

  CHECK_OK(cudaSetDevice(1));
  CHECK_OK(cudaDeviceReset());
  CHECK_FALSE(sim::peer_enabled(0, 1));
}

TEST_CASE("a lying link loses the writes of copies and kernels while access is on", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=lying2"})) return;
  int* const to = ints_on(1);
  set_and_wait(to, 1);
  int* const from = ints_on(0);
  CHECK_OK(cudaDeviceEnablePeerAccess(1, 0));
  CHECK(send(from, to) == 1);
  set_and_wait(to, 2);
  CHECK(read_int(to) == 1);
  CHECK_OK(cudaDeviceDisablePeerAccess(1));
  CHECK(send(from, to) == 7);
}

TEST_CASE("peer slots run out, at either end", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=crowded10"})) return;
  for (int peer = 1; peer <= 8; ++peer) CHECK_OK(cudaDeviceEnablePeerAccess(peer, 0));
  CHECK_STATUS(cudaDeviceEnablePeerAccess(9, 0), cudaErrorTooManyPeers);
  CHECK_OK(cudaSetDevice(1));
  CHECK_OK(cudaDeviceEnablePeerAccess(0, 0));
  CHECK_OK(cudaSetDevice(9));
  CHECK_STATUS(cudaDeviceEnablePeerAccess(0, 0), cudaErrorTooManyPeers);
}

TEST_CASE("launches and records stay on their GPU, and waits and peer copies cross", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie2"})) return;
  const stream on_0;
  int* const from = ints_on(0);
  int* pooled = nullptr;
  CHECK_OK(cudaMallocAsync(&pooled, sizeof(int), on_0));
  int* const to = ints_on(1);
  const event of_1;
  CHECK_STATUS(launch(set, 1, 1, on_0, from, 1), cudaErrorInvalidResourceHandle);
  CHECK_STATUS(cudaEventRecord(of_1, on_0), cudaErrorInvalidResourceHandle);
  CHECK_STATUS(copy_int(to, pooled, on_0), cudaErrorInvalidValue);
  CHECK_OK(cudaStreamWaitEvent(on_0, of_1));
  CHECK_OK(cudaMemsetAsync(from, 1, sizeof(int), on_0));
  CHECK_OK(cudaMemcpyPeer(to, 1, from, 0, sizeof(int)));
  CHECK(read_int(to) == 0x01010101);
}

TEST_CASE("a pool has access rights of its own, and can be made to lose peer copies", "[alone]") {
  if (ran_alone()) return;
  sim::node shape = sim::named_node("nvlink8");
  shape.pool_peer_copies_vanish = true;
  sim::use_node(shape);
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, 1};
  cudaMemPool_t pool = nullptr;
  int* to = nullptr;
  int* const from = ints_on(0);
  CHECK_OK(cudaMemPoolCreate(&pool, &properties));
  CHECK_OK(cudaMallocFromPoolAsync(&to, sizeof(int), pool, nullptr));
  CHECK(send(from, to) == 7);
  const cudaMemAccessDesc grant{{cudaMemLocationTypeDevice, 0}, cudaMemAccessFlagsProtReadWrite};
  CHECK_OK(cudaMemPoolSetAccess(pool, &grant, 1));
  set_and_wait(to, 1);
  CHECK(send(from, to) == 1);
}

TEST_CASE("registered memory can have another address on the GPU", "[alone]") {
  if (ran_alone()) return;
  sim::use_node({.gpus = {{}}, .registered_memory_has_alias = true});
  std::vector<int> host{1, 2, 3};
  int* alias = nullptr;
  CHECK_OK(cudaHostRegister(host.data(), 3 * sizeof(int), 0));
  CHECK_OK(cudaHostGetDevicePointer(&alias, host.data(), 0));
  CHECK(alias != host.data());
  CHECK_STATUS(DRIVER(cuStreamWriteValue32)(nullptr, address(host.data()), 5, 0), cudaErrorInvalidValue);
  CHECK_OK(DRIVER(cuStreamWriteValue32)(nullptr, address(alias), 5, 0));
  CHECK_OK(launch(increment, 1, 2, nullptr, alias + 1));
  CHECK_OK(cudaHostUnregister(host.data()));
  CHECK(host == std::vector{5, 4, 3});
}
