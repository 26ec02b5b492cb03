#include <ferry/interop/mpi.cuh>

#include "ranks.hpp"

namespace ferry::test {
namespace {

constexpr std::size_t grid_rows = 200;
constexpr std::size_t grid_columns = 50;

/// `width` columns of a row-major grid, from `first` on.
auto grid_columns_of(const memory& grid, std::size_t first, std::size_t width) {
  using extents = cuda::std::dextents<std::size_t, 2>;
  const cuda::std::layout_stride::mapping<extents> strides{extents{grid_rows, width},
                                                           cuda::std::array<std::size_t, 2>{grid_columns, 1}};
  return cuda::std::mdspan<std::uint8_t, extents, cuda::std::layout_stride>{grid.data() + first, strides};
}

TEST_CASE("columns travel from one rank's grid into the next one's, and leave the rest alone") {
  for (const mpi::route_kind route : plain_routes) {
    rank_fixture f{route};
    for (const storage kind : {storage::plain, f.rank % 2 == 0 ? storage::pageable : storage::pool, storage::pinned}) {
      CAPTURE(route, f.at(kind));
      bytes expected = pattern(grid_rows * grid_columns, f.rank);
      const memory grid{f.at(kind), expected};
      f.world.sendrecv(grid_columns_of(grid, 44, 3), f.next, 0, grid_columns_of(grid, 0, 3), f.previous, 0, f.s, f.via);
      const bytes neighbour = pattern(expected.size(), f.previous);
      for (std::size_t at = 0; at < expected.size(); at += grid_columns)
        std::memcpy(&expected[at], &neighbour[at + 44], 3);
      CHECK(first_difference(grid.read(), expected) == nowhere);
    }
  }
}

TEST_CASE("an mdspan travels in row-major order, after the stream's earlier work") {
  rank_fixture f;
  using column_major = cuda::std::mdspan<std::uint8_t, cuda::std::extents<int, 2, 3>, cuda::std::layout_left>;
  const bytes content{1, 4, 2, 5, 3, 6};
  memory matrix = f.on_gpu(bytes(6));
  bytes flat(6);
  ferry::copy_async(content, matrix, f.s, f.via);
  f.world.sendrecv(column_major{matrix.data()}, f.next, 0, flat, f.previous, 0, f.s, f.via);
  CHECK(flat == bytes{1, 2, 3, 4, 5, 6});
}

#ifdef FERRY_SIMULATED
TEST_CASE("a strided send that has failed is no longer being packed") {
  rank_fixture f{mpi::route_kind::staged};
  memory grid{f.at(storage::pageable), grid_rows * grid_columns};
  if (f.rank == 1) CHECK_THROWS_AS(f.pass(grid), mpi::error);
  if (f.rank != 0) return;
  gate producer{f.s};
  const std::jthread opener{[&] { let_others_run(), let_others_run(), producer.open(); }};
  sim::fail_call("cudaEventRecord", 1, cudaErrorUnknown);
  CHECK_THROWS_AS(f.world.send(grid_columns_of(grid, 0, 3), 1, 0, f.s, f.via), cuda_error);
  CHECK(f.s.ready());
}

TEST_CASE("a strided send that has failed waits for its pack, without blocking, and for nothing later") {
  rank_fixture f{mpi::route_kind::staged};
  memory grid = f.on_gpu(bytes(grid_rows * grid_columns));
  if (f.rank == 1) CHECK_THROWS_AS(f.pass(grid), mpi::error);
  if (f.rank != 0) return;
  gate producer{f.s};
  sim::fail_call("cudaEventRecord", 2, cudaErrorUnknown);  // the first follows the pack
  mpi::request sent = f.world.isend(grid_columns_of(grid, 0, 3), 1, 0, f.s, f.via);
  const gate later{f.s};
  drive_for_a_while();
  CHECK(!sent.test());
  producer.open();
  CHECK_THROWS_AS(sent.wait(), cuda_error);
}

TEST_CASE("an end with no other rank is only checked") {
  rank_fixture f;
  const memory grid = f.on_gpu(bytes(grid_rows * grid_columns));
  const auto column = grid_columns_of(grid, 0, 1);
  {
    const gate stalled{f.s};
    sim::reset_counters();
    CHECK(f.world.sendrecv(column, MPI_PROC_NULL, 0, column, MPI_PROC_NULL, 0, f.s, f.via).bytes == 0);
    CHECK(sim::read_counters().calls("cudaMallocFromPoolAsync") == 0);
  }
  bytes seen(8);
  sim::fail_call("", 1, cudaErrorUnknown);  // while the destination is located
  mpi::request sent = f.world.isendrecv(seen, f.next, 0, column, MPI_PROC_NULL, 0, f.s, f.via);
  CHECK(!sim::failure_pending());
  bytes arrived(8, 1);
  f.world.recv(arrived, f.previous, 0, f.s, f.via);
  CHECK_NOTHROW(sent.wait());
  CHECK(arrived == seen);
}
#endif

TEST_CASE("a strided receive that fails does not wait for later work") {
  need_independent_streams();
  rank_fixture f;
  const memory grid = f.on_gpu(bytes(grid_rows * grid_columns));
  const stream free{f.s.device()};
  mpi::request received = f.world.irecv(grid_columns_of(grid, 0, 1), f.rank, 0, f.s, f.via);
  const gate later{f.s};
  f.world.send(bytes(10), f.rank, 0, free, f.via);
  CHECK_THROWS_AS(received.wait(), mpi::error);
}

TEST_CASE("a strided send that is dropped after MPI_Finalize waits for its pack") {
  rank_fixture f;
  const memory grid{f.at(storage::pageable), grid_rows * grid_columns};
  gate producer{f.s};
  CHECK(waits_when_dropped(f.world.isend(grid_columns_of(grid, 0, 3), f.rank, 0, f.s, f.via), producer));
}

TEST_CASE("the ends of a sendrecv must share no element, however they are packed") {
  rank_fixture f;
  memory grid = f.on_gpu(bytes(grid_rows * grid_columns));
  const auto refused = [&](auto src, auto dst) {
    check_throws_saying<std::invalid_argument>(
        [&] { f.world.sendrecv(src, f.next, 0, dst, f.previous, 0, f.s, f.via); }, {"overlap"});
  };
  refused(grid.subspan(0, grid_rows), grid_columns_of(grid, 7, 1));
  refused(grid_columns_of(grid, 7, 1), grid.subspan(0, grid_rows));
  refused(grid_columns_of(grid, 0, 2), grid_columns_of(grid, 1, 2));
}

TEST_CASE("a message must fill an mdspan, and that must not alias itself") {
  rank_fixture f;
  const bytes content = pattern(grid_rows * grid_columns, 1);
  const memory grid = f.on_gpu(content);
  check_throws_saying<mpi::error>(
      [&] { f.world.sendrecv(bytes(10), f.next, 0, grid_columns_of(grid, 0, 1), f.previous, 0, f.s, f.via); },
      {"10 bytes", "exactly 200"});
  CHECK(first_difference(grid.read(), content) == nowhere);
  const memory wide = f.on_gpu(bytes(2 * content.size()));
  const auto aliased = [&] {
    auto view = grid_columns_of(wide, 0, grid_columns + 1);
    f.world.recv(view, f.previous, 0, f.s, f.via);
  };
  check_throws_saying<std::invalid_argument>(aliased, {"same element"});
}

}  // namespace
}  // namespace ferry::test
