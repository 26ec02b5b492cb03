#include "ranks.hpp"

namespace ferry::test {
namespace {

/// The route of a message from rank 0 to rank 1, on those two, and whether it arrived.
mpi::route route_taken(rank_fixture& f, std::size_t size, storage from = storage::plain, storage to = storage::plain) {
  const bytes content = pattern(size, size);
  memory data{f.at(f.rank == 0 ? from : to), f.rank == 1 ? bytes(size) : content};
  const mpi::route taken = f.pass(data).route;
  CHECK(first_difference(data.read(), content) == nowhere);
  return taken;
}

void check_route(const rank_fixture& f, const mpi::route& taken, mpi::route_kind kind, std::string_view words) {
  if (f.rank > 1) return;
  CAPTURE(taken);
  CHECK(taken.kind == kind);
  CHECK(taken.reason.find(words) != std::string_view::npos);
}

TEST_CASE("IPC is taken within a node only over a link that carries data") {
  rank_fixture f;
  const memory large{f.at(storage::pool), MiB};
  CHECK(f.world.route_to(large, f.next).kind == mpi::route_kind::ipc);
  CHECK(f.world.route_to(large.subspan(0, 8), f.next).kind == mpi::route_kind::staged);

  int linked = 1;
  bool lying = false;
  if (gpu_of(0) != gpu_of(1)) check_cuda(cudaDeviceCanAccessPeer(&linked, gpu_of(1), gpu_of(0)), "can access");
#ifdef FERRY_SIMULATED
  lying = sim::current_node().name == "lying2";
#endif
  for (const storage kind : {storage::plain, storage::pool}) {
    const mpi::route taken = route_taken(f, MiB, kind, kind);
    if (linked != 0 && !lying) check_route(f, taken, mpi::route_kind::ipc, "one node");
    if (linked == 0 || lying) check_route(f, taken, mpi::route_kind::staged, lying ? "lost data" : "cannot open");
  }
  check_route(f, route_taken(f, KiB), mpi::route_kind::staged, "too small");
  check_route(f, route_taken(f, MiB, storage::plain, storage::pinned), mpi::route_kind::staged, "not in the memory");
}

TEST_CASE("each rank's engine counts its own end of a message") {
  for (const mpi::route_kind wanted : plain_routes) {
    rank_fixture f{wanted};
    const bool by_ipc = route_taken(f, MiB).kind == mpi::route_kind::ipc;
    const engine_stats seen = f.via.stats();
    CHECK(seen.bytes(by_ipc ? route_kind::peer : route_kind::through_host) == (f.rank < 2 ? MiB : 0));
    route_taken(f, KiB, storage::pageable, storage::pinned);
    CHECK(f.via.stats().transfers(route_kind::host) == (f.rank < 2 ? 1 : 0));
  }
}

TEST_CASE("either rank's engine can insist on staging") {
  for (const int insists : {0, 1}) {
    rank_fixture f{mpi::route_kind::ipc, world_rank() == insists ? cramped_and_staged : cramped};
    check_route(f, route_taken(f, 100 * KiB), mpi::route_kind::staged, "peer policy");
  }
}

TEST_CASE("ranks with different budgets understand each other") {
  for (const int poor : {0, 1}) {
    const std::size_t budget = world_rank() == poor ? engine_options::min_staging_bytes : 16 * MiB;
    rank_fixture f{mpi::route_kind::staged, {.threads = 1, .staging_bytes = budget}};
    check_route(f, route_taken(f, 2 * MiB + 1), mpi::route_kind::staged, "force");
    CHECK(f.via.staging_bytes(device{f.gpu}) <= budget);
  }
}

TEST_CASE("between nodes, MPI is given GPU pointers only if every rank's takes them") {
  for (const int aware_ranks : {0, 1, 99}) {
    CAPTURE(aware_ranks);
    pretend = {.cuda_aware = world_rank() < aware_ranks, .separate_nodes = true};
    rank_fixture f;
    const bool all = aware_ranks >= f.size;
    CHECK(f.world.cuda_aware() == all);
    const auto expected = all ? mpi::route_kind::cuda_aware : mpi::route_kind::staged;
    check_route(f, route_taken(f, MiB), expected, "different nodes");
    check_route(f, route_taken(f, KiB, storage::pageable), expected, "different nodes");
    CHECK((pretend.gpu_pointers_taken != 0) == (all && f.rank < 2));
    if (all) CHECK(f.via.staging_bytes(device{f.gpu}) == 0);
  }
  pretend = {};
  CHECK(mpi::communicator{MPI_COMM_WORLD, {.assume_cuda_aware = true}}.cuda_aware());
}

TEST_CASE("Open MPI 4 is not taken at its word that it takes GPU pointers") {
  for (const mpi::route_kind asked : {mpi::route_kind::automatic, mpi::route_kind::cuda_aware}) {
    pretend = {.cuda_aware = true, .separate_nodes = true, .version = "Open MPI v4.1.6, package: a stand-in"};
    rank_fixture f{asked};
    CHECK(!f.world.cuda_aware());
    const bool forced = asked == mpi::route_kind::cuda_aware;
    check_route(f, route_taken(f, MiB), mpi::route_kind::staged, forced ? "assume_cuda_aware" : "different nodes");
    CHECK(pretend.gpu_pointers_taken == 0);
  }
  pretend = {.cuda_aware = true, .version = "MPICH Version: 4.2.0"};
  CHECK(mpi::communicator{MPI_COMM_WORLD}.cuda_aware());
  pretend = {};
}

#ifdef FERRY_SIMULATED
TEST_CASE("a mapping stays open only if its link has passed the test") {
  rank_fixture f{mpi::route_kind::ipc};
  if (f.rank > 1 || last_gpu() == 0) return;
  memory data{{storage::plain, 1 - f.rank}, pattern(KiB, 1)};  // no message has gone this way yet
  const std::size_t before = sim::live_allocations().device;
  const bool passed = f.pass(data).route.kind == mpi::route_kind::ipc;
  if (f.rank == 1) CHECK(sim::live_allocations().device == before + (passed ? 1 : 0));
}

TEST_CASE("in steady state a message allocates nothing, and IPC keeps off the host") {
  for (const mpi::route_kind route : plain_routes) {
    rank_fixture f{route};
    memory data = f.on_gpu(bytes(16 * KiB));
    for (int i = 0; i < 3; ++i) f.pass(data);
    const sim::allocations before = sim::live_allocations();
    sim::reset_counters();
    const mpi::route_kind taken = f.pass(data).route.kind;
    const sim::counters counted = sim::read_counters();
    CHECK(sim::live_allocations() == before);
    for (const char* call : {"cudaMalloc", "cudaFree", "cudaHostRegister", "cudaIpcOpenMemHandle",
                             "cudaStreamSynchronize", "cuStreamSynchronize"}) {
      CHECK(counted.calls(call) == 0);
    }
    const bool staged = taken == mpi::route_kind::staged && f.rank < 2;
    CHECK(counted.link_bytes(f.gpu, sim::host) + counted.link_bytes(sim::host, f.gpu) == (staged ? data.size() : 0));
  }
}
#endif

}  // namespace
}  // namespace ferry::test
