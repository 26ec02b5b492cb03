// A program of its own, for two ranks, so that the other tests of MPI run with NVTX off.

#include <catch2/catch_session.hpp>

#include "interop/mpi/ranks.hpp"
#include "profiler_labels.hpp"

namespace ferry::test {
namespace {

using detail::text;

TEST_CASE("a profiler sees both ends of a message, with the route that it took and the size that was sent") {
  for (const mpi::route_kind route : plain_routes) {
    for (const storage into : {storage::plain, storage::pinned}) {
      rank_fixture f{route};
      memory data{f.at(f.rank == 0 ? storage::plain : into), f.rank == 0 ? KiB : 2 * KiB};
      take_ranges();
      const mpi::route_kind taken = f.pass(data).route.kind;
      if (into == storage::pinned) CHECK(taken == mpi::route_kind::staged);
      CHECK(take_labels() == labels{f.rank == 0
                                        ? text("MPI send, 1024 bytes, GPU 0 -> rank 1: ", taken)
                                        : text("MPI receive, 1024 bytes, rank 0 -> ", location_of(data), ": ", taken)});
    }
  }
}

TEST_CASE("the range of a message lasts until it has finished") {
  rank_fixture f;
  bytes large(8 * MiB);  // more than MPI sends before it is received
  take_ranges();
  if (f.rank == 0) {
    mpi::request sent = f.world.isend(large, 1, 0, f.s, f.via);
    const std::vector<profiled_range> under_way = take_ranges();
    CHECK((under_way.size() == 1 && !under_way[0].closed));
    MPI_Barrier(MPI_COMM_WORLD);
    sent.wait();
  } else {
    MPI_Barrier(MPI_COMM_WORLD);
    f.world.recv(large, 0, 0, f.s, f.via);
    CHECK(take_labels() == labels{"MPI receive, 8388608 bytes, rank 0 -> pageable host memory: staged"});
  }
}

TEST_CASE("a receive that is cancelled has no range, and one that fails closes its own") {
  rank_fixture f;
  memory data{f.at(storage::plain), f.rank == 0 ? 2 * KiB : KiB};
  take_ranges();
  static_cast<void>(f.world.irecv(data, f.previous, 1, f.s, f.via));
  CHECK(take_labels().empty());
  if (f.rank == 0) f.pass(data);
  if (f.rank == 1) CHECK_THROWS_AS(f.pass(data), mpi::error);
  CHECK(take_labels().size() == 1);
}

TEST_CASE("a profiler sees each collective, and within it its messages") {
  rank_fixture f;
  memory whole{f.at(storage::plain), 200};
  memory other{f.at(storage::plain), 200};
  memory part{f.at(storage::plain), 100};
  const device gpu{f.gpu};
  const auto send = [&](int size) {
    return text("MPI send, ", size, " bytes, ", gpu, " -> rank ", f.next, ": staged");
  };
  const auto receive = [&](int size) {
    return text("MPI receive, ", size, " bytes, rank ", f.next, " -> ", gpu, ": staged");
  };
  const std::string own = text("copy, 100 bytes, ", gpu, " -> ", gpu, ": direct");
  const auto check_seen = [&](const char* verb, int size, const labels& within) {
    const labels seen = take_labels();
    CAPTURE(seen);
    CHECK(std::ranges::find(seen, text(verb, ", ", size, " bytes, ", gpu, ", 2 ranks")) == seen.begin());
    CHECK((!seen.empty() && std::is_permutation(seen.begin() + 1, seen.end(), within.begin(), within.end())));
  };
  const bool root = f.rank == 0;
  take_ranges();

  f.world.broadcast(whole, 0, f.s, f.via);
  check_seen("MPI broadcast", 200, {root ? send(200) : receive(200)});
  f.world.scatter(whole, part, 0, f.s, f.via);
  check_seen("MPI scatter", root ? 200 : 100, root ? labels{send(100), own} : labels{receive(100)});
  f.world.gather(part, whole, 0, f.s, f.via);
  check_seen("MPI gather", root ? 200 : 100, root ? labels{receive(100), own} : labels{send(100)});
  f.world.all_to_all(whole, other, f.s, f.via);
  check_seen("MPI all-to-all", 200, {send(100), receive(100), own});
}

}  // namespace
}  // namespace ferry::test

int main(int argc, char** argv) {
  constexpr int all_skipped = 4;
  MPI_Init(&argc, &argv);
  int code = all_skipped;
  if (!ferry::devices().empty() && !ferry::test::another_tool_listens()) {
    Catch::Session session;
    session.configData().runOrder = Catch::TestRunOrder::Declared;
    code = session.run(argc, argv) == 0 ? 0 : 1;
  }
  MPI_Finalize();
  return code;
}
