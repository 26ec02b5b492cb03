#include "ranks.hpp"

namespace ferry::test {
namespace {

TEST_CASE("messages arrive between any two kinds of memory") {
  std::vector<storage> kinds{storage::plain, storage::pool, storage::pageable, storage::pinned};
  if (simulated) kinds.push_back(storage::managed);
  std::uint64_t seed = 0;
  for (const mpi::route_kind route : plain_routes) {
    rank_fixture f{route};
    for (const storage from : kinds) {
      for (const storage to : kinds) {
        for (const std::size_t size : {std::size_t{0}, std::size_t{13}, 150 * KiB + 1}) {
          CAPTURE(route, f.at(from), f.at(to), size);
          bytes content = pattern(size, ++seed);
          memory data{f.at(f.rank == 0 ? from : to), f.rank == 0 ? content : bytes(size + 5, 7)};
          const mpi::status status = f.pass(data, 9);
          if (f.rank > 1) continue;
          if (f.rank == 1) content.resize(size + 5, 7);
          CHECK(first_difference(data.read(), content) == nowhere);
          CHECK(status.bytes == size);
          CHECK(status.peer == 1 - f.rank);
          CHECK(status.tag == 9);
        }
      }
    }
  }
}

TEST_CASE("a ring of sendrecv goes round the staging memory and the outbox, within the budget") {
  for (const mpi::route_kind route : plain_routes) {
    rank_fixture f{route, {.threads = 1, .staging_bytes = 4 * MiB}};
    const std::size_t size = route == mpi::route_kind::ipc ? 33 * MiB + 1 : 5 * MiB + 1;
    const memory out = f.on_gpu(pattern(size, f.rank));
    memory in{f.at(storage::plain), size};
    const mpi::status status = f.world.sendrecv(out, f.next, 1, in, f.previous, 1, f.s, f.via);
    CHECK(first_difference(in.read(), pattern(size, f.previous)) == nowhere);
    CHECK(f.via.staging_bytes(device{f.gpu}) <= 4 * MiB);
    if (status.route.kind == mpi::route_kind::staged) CHECK(f.via.staging_bytes(device{f.gpu}) > 0);
  }
}

TEST_CASE("a rank sends to itself and to nobody") {
  rank_fixture f;
  const memory out = f.on_gpu(pattern(staged_size, 1));
  memory in{f.at(storage::plain), staged_size};
  CHECK(f.world.sendrecv(out, MPI_PROC_NULL, 0, in, MPI_PROC_NULL, 0, f.s, f.via).peer == MPI_PROC_NULL);
  CHECK(f.world.sendrecv(out, f.rank, 0, in, f.rank, 0, f.s, f.via).count<std::uint16_t>() == staged_size / 2);
  CHECK(first_difference(in.read(), out.read()) == nowhere);
}

TEST_CASE("any source and any tag match each rank's messages in the order sent, and never MPI's own") {
  rank_fixture f{mpi::route_kind::ipc};
  const std::size_t sizes[] = {100 * KiB, 0, 8, 70 * KiB};
  const auto content_of = [&](int rank, int tag) { return pattern(sizes[tag], 10 * rank + tag); };
  if (f.rank != 0) {
    MPI_Send(&f.rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    for (int tag = 0; tag < 4; ++tag) {
      const memory data{f.at(tag == 3 ? storage::pageable : storage::plain), content_of(f.rank, tag)};
      f.world.send(data, 0, tag, f.s, f.via);
    }
    return;
  }
  std::vector<int> next_tag(f.size);
  memory data{f.at(storage::plain), 100 * KiB};
  for (int i = 0; i < 4 * (f.size - 1); ++i) {
    const mpi::status status = f.world.recv(data, MPI_ANY_SOURCE, MPI_ANY_TAG, f.s, f.via);
    CHECK(status.tag == next_tag[status.peer]++);
    bytes seen = data.read();
    seen.resize(status.bytes);
    CHECK(first_difference(seen, content_of(status.peer, status.tag)) == nowhere);
  }
  for (int rank = 1, said = 0; rank < f.size; ++rank) {
    MPI_Recv(&said, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(said == rank);
  }
}

TEST_CASE("more messages than the budget has room for are received in reverse, with copies in between") {
  constexpr int count = 8;
  constexpr std::size_t size = 150 * KiB;
  for (const mpi::route_kind route : plain_routes) {
    rank_fixture f{route, {.threads = 1, .staging_bytes = engine_options::min_staging_bytes}};
    std::vector<memory> sent;
    std::vector<mpi::request> sends;
    sent.reserve(count);
    memory in{f.at(storage::plain), size};
    memory copied{f.at(storage::plain), staged_size};
    for (int tag = 0; tag < count; ++tag) {
      sent.push_back(f.on_gpu(pattern(size, count * f.rank + tag)));
      sends.push_back(f.world.isend(sent.back(), f.next, tag, f.s, f.via));
    }
    drive_for_a_while();
    ferry::copy(pattern(staged_size, 99), copied, f.s, f.via);
    CHECK(first_difference(copied.read(), pattern(staged_size, 99)) == nowhere);
    for (int tag = count - 1; tag >= 0; --tag) {
      f.world.recv(in, f.previous, tag, f.s, f.via);
      CHECK(first_difference(in.read(), pattern(size, count * f.previous + tag)) == nowhere);
    }
    mpi::wait_all(sends);
    CHECK(sends.back().wait().tag == count - 1);
    CHECK(f.via.staging_bytes(device{f.gpu}) <= engine_options::min_staging_bytes);
  }
}

TEST_CASE("messages to one rank that are all under way do not mix, and one wait drives every communicator") {
  rank_fixture f{mpi::route_kind::ipc};
  const mpi::communicator second{MPI_COMM_WORLD, f.world.options()};
  const memory out[] = {f.on_gpu(pattern(90 * KiB, 1)), f.on_gpu(pattern(90 * KiB, 2))};
  memory in[] = {f.on_gpu(bytes(90 * KiB)), f.on_gpu(bytes(90 * KiB))};
  for (int round = 0; round < 3; ++round) {
    mpi::request both[] = {f.world.isendrecv(out[0], f.next, 0, in[0], f.previous, 0, f.s, f.via),
                           second.isendrecv(out[1], f.next, 0, in[1], f.previous, 0, f.s, f.via)};
    both[f.rank % 2].wait();
    while (!both[1 - f.rank % 2].test()) std::this_thread::yield();
    for (const int i : {0, 1}) CHECK(first_difference(in[i].read(), out[i].read()) == nowhere);
  }
}

TEST_CASE("making a communicator drives pending messages") {
  rank_fixture f;
  memory data = f.on_gpu(pattern(staged_size, f.rank));
  mpi::request sent;
  if (f.rank == 0) sent = f.world.isend(data, 1, 0, f.s, f.via);
  if (f.rank == 1) f.pass(data);
  const mpi::communicator second{MPI_COMM_WORLD};
  sent.wait();
  CHECK(first_difference(data.read(), pattern(staged_size, f.rank == 1 ? 0 : f.rank)) == nowhere);
}

TEST_CASE("messages are lent half of the staging memory, and never touch a lane that is in use") {
  using detail::gpu_staging;
  constexpr std::size_t window = detail::smallest_window;
  const stream s{device{gpu_of(world_rank())}};
  const detail::bound_stream on = detail::bind(s);
  const detail::context_scope scope{on};
  gpu_staging staging{9 * window};  // the flags take a part of one
  std::vector<gpu_staging::lane_entry*> lanes;
  while (gpu_staging::lane_entry* const lane = staging.try_open(window, window, on)) lanes.push_back(lane);
  CHECK(lanes.size() == 4);
  for (gpu_staging::lane_entry* lane : lanes) lane->lent = false, lane->taken = false;

  lanes.clear();
  for (std::size_t used = 0; used < 8 * window; used += lanes.back()->window_bytes)
    lanes.push_back(&staging.take(detail::flow::relay, window, on));
  for (gpu_staging::lane_entry* lane : lanes) lane->end = 3, lane->taken = false;  // queued, and not reached
  CHECK(staging.try_open(window, window, on) == nullptr);
  for (const gpu_staging::lane_entry* lane : lanes) CHECK((lane->stream_id == on.stream_id() && lane->base == 0));
}

TEST_CASE("a request that is dropped finishes its send, or cancels its receive") {
  rank_fixture f;
  memory data = f.on_gpu(pattern(200 * KiB, f.rank));
  static_cast<void>(f.world.irecv(data, 0, 0, f.s, f.via));
  MPI_Barrier(MPI_COMM_WORLD);
  if (f.rank == 0) static_cast<void>(f.world.isend(data, 1, 0, f.s, f.via));
  if (f.rank == 1) f.pass(data);
  CHECK(first_difference(data.read(), pattern(200 * KiB, f.rank == 1 ? 0 : f.rank)) == nowhere);
}

TEST_CASE("threads share a communicator and an engine under MPI_THREAD_MULTIPLE", "[.threads]") {
  for (const mpi::route_kind route : plain_routes) {
    rank_fixture f{route};
    const auto exchange = [&](int tag) {
      const stream own{f.s.device()};
      bool right = true;
      for (int round = 0; round < 8; ++round) {
        const memory out = f.on_gpu(pattern(200 * KiB, 100 * f.rank + 10 * tag + round));
        memory in{f.at(storage::pool), out.size()};
        f.world.sendrecv(out, f.next, tag, in, f.previous, tag, own, f.via);
        right = in.read() == pattern(in.size(), 100 * f.previous + 10 * tag + round) && right;
      }
      return right;
    };
    std::vector<std::future<bool>> threads(3);
    for (int tag = 0; tag < 3; ++tag) threads[tag] = std::async(std::launch::async, exchange, tag);
    for (std::future<bool>& thread : threads) CHECK(thread.get());
  }
}

TEST_CASE("messages of more than 2 GiB arrive", "[.huge]") {
  constexpr std::size_t size = 2048 * MiB + 8195;
  const std::size_t marks[] = {0, 1024 * MiB - 7, 2048 * MiB - 7, size - 4096};
  const engine_options roomy{.threads = 1, .staging_bytes = 32 * MiB};
  // A simulated GPU's memory is slow to come by, so there the sender's is the host's, mostly untouched.
  const bool on_host = simulated && world_rank() == 0;
  const auto host = std::make_unique_for_overwrite<std::uint8_t[]>(on_host ? size : 0);
  device_buffer<std::uint8_t> on_gpu(on_host ? 0 : size, device{gpu_of(world_rank())});
  const std::span data{on_host ? host.get() : on_gpu.data(), size};
  for (const mpi::route_kind route : std::span{plain_routes}.first(simulated ? 1 : 2)) {
    rank_fixture f{route, roomy};
    const auto mark = [&](std::size_t at) { return pattern(4096, at + static_cast<std::size_t>(route)); };
    if (f.rank == 0) {
      for (const std::size_t at : marks) ferry::copy(mark(at), data.subspan(at, 4096), f.s, f.via);
      CHECK(f.world.send(data, 1, 0, f.s, f.via).route.kind == route);
    } else if (f.rank == 1) {
      CHECK(f.world.recv(data, 0, 0, f.s, f.via).bytes == size);
      bytes seen(4096);
      for (const std::size_t at : marks) {
        ferry::copy(data.subspan(at, 4096), seen, f.s, f.via);
        CHECK(first_difference(seen, mark(at)) == nowhere);
      }
    }
    CHECK(f.via.staging_bytes(device{f.gpu}) <= roomy.staging_bytes);
  }
}

}  // namespace
}  // namespace ferry::test
