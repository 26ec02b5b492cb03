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

}  // namespace
}  // namespace ferry::test
