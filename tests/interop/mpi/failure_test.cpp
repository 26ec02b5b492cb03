#include <future>

#include "ranks.hpp"

namespace ferry::test {
namespace {

template <class Call>
int error_class_of(Call&& call) {
  try {
    call();
  } catch (const mpi::error& error) {
    return error.error_class();
  }
  return MPI_SUCCESS;
}

#ifdef FERRY_SIMULATED
// First of all tests, so that it also meets the calls that set up IPC.
TEST_CASE("no rank hangs or takes wrong data whichever CUDA call fails") {
  constexpr std::uint64_t most_calls = 120;  // the rest are polls
  const bytes content = pattern(80 * KiB, 1);
  for (const mpi::route_kind route : plain_routes) {
    rank_fixture f{route};
    memory data = f.on_gpu(content);
    for (const int victim : {0, 1}) {
      for (std::uint64_t nth = 1; nth < most_calls; ++nth) {
        CAPTURE(route, victim, nth);
        if (f.rank == 1) data.write(bytes(content.size()));
        if (f.rank == victim) sim::fail_call("", nth, cudaErrorMemoryAllocation);
        std::string message;
        try {
          f.pass(data);
        } catch (const std::exception& error) {
          message = error.what();
        }
        const bool unreached = sim::failure_pending();
        sim::clear_failures();
        CHECK((message.empty() || message.starts_with("ferry: ")));
        CHECK(cudaGetLastError() == cudaSuccess);
        if (message.empty()) CHECK(first_difference(data.read(), content) == nowhere);
        if (on_any_rank(unreached)) break;
      }
    }
    f.pass(data);
    CHECK(first_difference(data.read(), content) == nowhere);
    f.via.release_staging();  // would wait for a window that was not given back
  }
}

TEST_CASE("a send that has failed no longer reads its source") {
  rank_fixture f{mpi::route_kind::staged};
  memory data = f.on_gpu(pattern(staged_size, 1));
  if (f.rank == 0) {
    sim::fail_call("cudaEventRecord", 1, cudaErrorUnknown);
    check_throws_saying<cuda_error>([&] { f.pass(data); }, {"cudaEventRecord"});
    CHECK(f.s.ready());
  } else if (f.rank == 1) {
    check_throws_saying<mpi::error>([&] { f.pass(data); }, {"rank 0", "failed while sending"});
  }
}

TEST_CASE("a receive that has failed no longer writes its destination") {
  rank_fixture f{mpi::route_kind::staged};
  memory data = f.on_gpu(pattern(80 * KiB, 1));
  f.pass(data);
  f.s.sync();
  MPI_Barrier(MPI_COMM_WORLD);
  if (f.rank == 0) f.pass(data);
  if (f.rank != 1) return;
  const stream_ref copier{detail::messaging::gpu_port::of(detail::state_of(f.via), detail::bind(f.s)).in.stream};
  gate late{copier};
  const std::jthread opener = open_soon(late);
  sim::fail_call("cudaEventRecord", 1, cudaErrorUnknown);
  check_throws_saying<cuda_error>([&] { f.pass(data); }, {"cudaEventRecord"});
  CHECK(copier.ready());
}

TEST_CASE("messages arrive with no pinned memory, and with no device memory for IPC") {
  rank_fixture f{mpi::route_kind::ipc};
  const bytes content = pattern(200 * KiB, 2);
  // No message has yet left this GPU, so it has no outbox.
  const int gpu = f.rank == 0 ? last_gpu() : f.gpu;
  memory data{{storage::plain, gpu}, f.rank == 0 ? content : bytes(content.size())};
  sim::cap_pinned_memory(0);
  if (f.rank == 0) sim::cap_device_memory(gpu, MiB);
  const mpi::status status = f.pass(data);
  sim::cap_pinned_memory(SIZE_MAX);
  sim::cap_device_memory(gpu, SIZE_MAX);
  if (f.rank < 2) CHECK(first_difference(data.read(), content) == nowhere);
  if (f.rank < 2 && last_gpu() > 0) CHECK(status.route.reason.find("could not allocate") != std::string_view::npos);
  CHECK(f.via.staging_bytes(device{gpu}) == 0);
}
#endif

TEST_CASE("a receive that is too small throws, writes nothing, and strands nobody") {
  for (const mpi::route_kind route : plain_routes) {
    rank_fixture f{route};
    for (const storage kind : {storage::plain, storage::pageable}) {
      for (const std::size_t size : {std::size_t{1}, 300 * KiB}) {
        CAPTURE(route, f.at(kind), size);
        const bytes content = pattern(size, f.rank);
        memory data{f.at(f.rank == 0 ? storage::plain : kind), content};
        if (f.rank == 0) f.pass(data);
        if (f.rank == 1) {
          CHECK(error_class_of([&] { f.world.recv(data.subspan(0, size - 1), 0, 0, f.s, f.via); }) == MPI_ERR_TRUNCATE);
          CHECK(first_difference(data.read(), content) == nowhere);
        }
        f.pass(data);
        if (f.rank == 1) CHECK(first_difference(data.read(), pattern(size, 0)) == nowhere);
      }
    }
  }
}

TEST_CASE("bad ranks, tags and ranges are refused at once") {
  rank_fixture f;
  memory data = f.on_gpu(bytes(64));
  const auto refused = [](auto&& call, std::initializer_list<std::string_view> words) {
    check_throws_saying<std::invalid_argument>(call, words);
  };
  refused([&] { f.world.send(data, 77, 0, f.s); }, {"destination rank is 77"});
  refused([&] { f.world.send(data, MPI_ANY_SOURCE, 0, f.s); }, {"destination rank"});
  refused([&] { f.world.send(data, 0, MPI_ANY_TAG, f.s); }, {"the tag is"});
  refused([&] { f.world.recv(data, f.size, 0, f.s); }, {"source rank"});
  refused([&] { f.world.recv(data, 0, -7, f.s); }, {"the tag is -7"});
  refused([&] { f.world.sendrecv(data, 0, 0, data.subspan(0, 8), 99, 0, f.s); }, {"source rank is 99"});
  refused([&] { f.world.sendrecv(data, 0, 0, data.subspan(0, 8), 0, 0, f.s); }, {"overlap"});
  refused([&] { f.world.send(std::span{static_cast<int*>(nullptr), 4}, 0, 0, f.s); }, {"null"});
  refused([&] { f.world.send(std::span{data.data(), 1024 * MiB}, 0, 0, f.s); }, {"past the end"});
  refused([&] { f.world.broadcast(data, -1, f.s); }, {"the root is -1"});
  refused([&] { mpi::communicator{MPI_COMM_NULL}; }, {"MPI_COMM_NULL"});
  refused([&] { mpi::communicator{MPI_COMM_WORLD, {.route = mpi::route_kind::cuda_aware}}; }, {"assume_cuda_aware"});
  refused([&] { mpi::communicator{MPI_COMM_WORLD, {.min_ipc_bytes = f.rank == 0 ? 1U : 2U}}; }, {"options differ"});
  CHECK_THROWS_AS(std::async(std::launch::async, [&] { f.world.send(data, 0, 0, f.s); }).get(), std::logic_error);

  // None of that has left a message behind.
  MPI_Barrier(MPI_COMM_WORLD);
  mpi::request stray = f.world.irecv(data, MPI_ANY_SOURCE, MPI_ANY_TAG, f.s);
  drive_for_a_while();
  CHECK(!stray.test());
}

TEST_CASE("a collective whose sizes disagree throws where that shows, and ends on every rank") {
  rank_fixture f;
  // Rank 2, if there are four, has to pass the broadcast on to rank 3.
  const int odd_one = f.size == 4 ? 2 : 1;
  memory data = f.on_gpu(bytes(f.rank == odd_one ? 8 : 16));
  const int expected = f.rank == odd_one ? MPI_ERR_TRUNCATE : f.rank == 3 ? MPI_ERR_OTHER : MPI_SUCCESS;
  CHECK(error_class_of([&] { f.world.broadcast(data, 0, f.s, f.via); }) == expected);
  memory all = f.on_gpu(bytes(16 * f.size));
  CHECK(error_class_of([&] { f.world.gather(data, all, 0, f.s, f.via); }) ==
        (f.rank == 0 ? MPI_ERR_COUNT : MPI_SUCCESS));
}

}  // namespace
}  // namespace ferry::test
