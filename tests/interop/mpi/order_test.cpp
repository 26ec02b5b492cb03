#include "ranks.hpp"

namespace ferry::test {
namespace {

constexpr std::size_t ordered_size = 100 * KiB;

/// Calls `body(fixture, kind)` for each route from each kind of memory that takes it differently.
template <class Body>
void on_each_route(Body body) {
  using enum mpi::route_kind;
  const std::pair<mpi::route_kind, storage> cases[] = {
      {staged, storage::plain}, {staged, storage::pageable}, {ipc, storage::plain}, {cuda_aware, storage::plain}};
  for (const auto& [route, kind] : cases) {
    pretend = {.cuda_aware = route == cuda_aware};
    rank_fixture f{route};
    const place where = f.at(kind);
    const mpi::route_kind by = route;
    CAPTURE(by, where);
    memory data{where, bytes(ordered_size, 1)};
    f.pass(data);  // whatever is set up once is set up
    body(f, data);
  }
  pretend = {};
}

TEST_CASE("a send waits for the stream's earlier work") {
  for (const bool blocks : {false, true}) {
    on_each_route([&](rank_fixture& f, memory& data) {
      if (f.rank == 1) {
        f.pass(data);
        CHECK(first_difference(data.read(), bytes(ordered_size, 2)) == nowhere);
      }
      if (f.rank != 0) return;
      gate producer{f.s};
      data.set_in_order(2, f.s);
      if (blocks) {
        const std::jthread opener{[&] { let_others_run(), producer.open(); }};
        f.pass(data);
        return;
      }
      mpi::request sent = f.world.isend(data, 1, 0, f.s, f.via);
      drive_for_a_while();
      CHECK(!sent.test());
      producer.open();
    });
  }
}

TEST_CASE("a receive waits for earlier readers") {
  on_each_route([](rank_fixture& f, memory& data) {
    if (f.rank == 0) data.write(bytes(ordered_size, 2)), f.pass(data);
    if (f.rank != 1) return;
    pinned_buffer<std::uint8_t> seen(ordered_size);
    gate reader{f.s};
    data.read_in_order(seen, f.s);
    mpi::request received = f.world.irecv(data, 0, 0, f.s, f.via);
    drive_for_a_while();
    CHECK(!received.test());
    reader.open();
    received.wait();
    f.s.sync();
    CHECK(first_difference(seen, bytes(ordered_size, 1)) == nowhere);
    CHECK(first_difference(data.read(), bytes(ordered_size, 2)) == nowhere);
  });
}

TEST_CASE("work that is queued after a request does not hold it up") {
  need_independent_streams();
  on_each_route([](rank_fixture& f, memory& data) {
    if (f.rank > 1) return;
    mpi::request message = f.rank == 0 ? f.world.isend(data, 1, 0, f.s, f.via) : f.world.irecv(data, 0, 0, f.s, f.via);
    const gate later{f.s};
    CHECK(message.wait().bytes == ordered_size);
  });
}

TEST_CASE("a send behind a stalled stream keeps its place in the order, and holds up no other") {
  need_independent_streams();
  on_each_route([](rank_fixture& f, memory& data) {
    memory second = f.on_gpu(bytes(ordered_size, f.rank == 0 ? 3 : 0));
    const stream free{f.s.device()};
    if (f.rank == 0) {
      gate producer{f.s};
      data.set_in_order(2, f.s);
      const mpi::request first = f.world.isend(data, 1, 0, f.s, f.via);
      f.world.send(second, 1, 0, free, f.via);
      producer.open();
    } else if (f.rank == 1) {
      mpi::request first = f.world.irecv(data, 0, 0, f.s, f.via);
      f.world.recv(second, 0, 0, free, f.via);
      first.wait();
      CHECK(first_difference(data.read(), bytes(ordered_size, 2)) == nowhere);
      CHECK(first_difference(second.read(), bytes(ordered_size, 3)) == nowhere);
    }
  });
}

TEST_CASE("a message follows a default stream, and a stream of another GPU") {
  rank_fixture f;
  memory data = f.on_gpu(bytes(ordered_size, 0));
  const stream elsewhere{device{(f.gpu + 1) % (last_gpu() + 1)}};
  const device_guard guard{f.s.device()};
  std::uint8_t value = 0;
  for (const stream_ref on : {stream_ref{cudaStream_t{}}, stream_ref{cudaStreamPerThread}, stream_ref{elsewhere}}) {
    ++value;
    if (f.rank == 0) {
      data.set_in_order(value, f.s);
      on.wait(f.s);
      f.world.send(data, 1, 0, on, f.via);
    } else if (f.rank == 1) {
      f.world.recv(data, 0, 0, on, f.via);
      CHECK(first_difference(data.read(), bytes(ordered_size, value)) == nowhere);
    }
  }
  CHECK(current_device() == f.s.device());
}

TEST_CASE("a blocking send follows its own thread's default stream, whichever thread drives it", "[.threads]") {
  namespace messaging = detail::messaging;
  rank_fixture f;
  const device_guard guard{f.s.device()};
  memory data = f.on_gpu(bytes(ordered_size, 1));
  bytes seen(ordered_size);
  // The two halves of `send`, so that another thread is sure to drive it in between.
  const auto channel = std::make_shared<messaging::channel>(MPI_COMM_SELF, mpi::communicator_options{});
  const messaging::address self{channel, channel->envelopes.get(), 0, 0};
  messaging::progress_loop& loop = messaging::progress_loop::instance();
  const stream_ref own{cudaStreamPerThread};
  f.world.sendrecv(data, f.rank, 0, seen, f.rank, 0, f.s, f.via);  // pins
  gate producer{own};
  data.set_in_order(2, own);
  const auto sent =
      loop.start<messaging::outgoing>(messaging::end_of<messaging::role::source>(data, own, f.via), self, true);
  const auto received =
      loop.start<messaging::incoming>(messaging::end_of<messaging::role::destination>(seen, f.s, f.via), self);
  std::async(std::launch::async, drive_for_a_while).get();
  producer.open();
  loop.wait(received.get());
  CHECK(first_difference(seen, bytes(ordered_size, 2)) == nowhere);
}

#ifdef FERRY_SIMULATED
TEST_CASE("a blocking send behind a stalled stream blocks no other thread, even if it lacks memory or fails",
          "[.threads]") {
  for (const bool fails : {false, true}) {
    rank_fixture f{mpi::route_kind::staged};
    memory data = f.on_gpu(bytes(ordered_size));
    if (f.rank == 1 && fails) CHECK_THROWS_AS(f.pass(data), mpi::error);
    if (f.rank == 1 && !fails) f.pass(data);
    if (f.rank != 0) continue;
    gate producer{f.s};
    fails ? sim::fail_call("cudaEventRecord", 1, cudaErrorUnknown) : sim::cap_pinned_memory(0);
    const std::jthread opener{[&] { drive_for_a_while(), drive_for_a_while(), producer.open(); }};
    if (fails) CHECK_THROWS_AS(f.pass(data), cuda_error);
    if (!fails) CHECK(f.pass(data).bytes == ordered_size);
    CHECK(f.s.ready());
    sim::cap_pinned_memory(SIZE_MAX);
  }
}
#endif

TEST_CASE("a send that is dropped after MPI_Finalize waits for its downloads") {
  rank_fixture f;
  const memory data = f.on_gpu(bytes(64));
  bytes seen(64);
  f.world.sendrecv(data, f.rank, 0, seen, f.rank, 0, f.s, f.via);  // pins
  gate copier{detail::messaging::gpu_port::of(detail::state_of(f.via), detail::bind(f.s)).out.stream};
  mpi::request sent = f.world.isend(data, f.rank, 0, f.s, f.via);
  drive_for_a_while();
  const bool waited = waits_when_dropped(std::move(sent), copier);
  CHECK(waited);
}

}  // namespace
}  // namespace ferry::test
