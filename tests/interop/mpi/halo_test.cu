// A halo plan over ranks. Every rank makes all blocks of the grid, to have the model, and binds only its own.

#include "multi/halo/halo_grid.hpp"
#include "ranks.hpp"

namespace ferry::test {
namespace {

template <class Field>
auto own_views(const Field& field, std::size_t first, std::size_t count) {
  return std::span{field.views}.subspan(first, count);
}

template <class Field>
bool own_blocks_are_right(const Field& field, std::size_t first, std::size_t count) {
  bool right = true;
  for (std::size_t i = first; i < first + count; ++i) right = right && field.blocks[i].read() == field.expected(i);
  return right;
}

group part_of(const group& all, std::size_t first, std::size_t count) {
  std::vector<stream_ref> streams;
  streams.reserve(count);
  for (std::size_t i = first; i < first + count; ++i) streams.push_back(all.stream(i));
  return group{streams};
}

}  // namespace

TEST_CASE("a halo step over ranks fills faces and corners of an uneven split as the CPU does") {
  need_gpus();
  for (const mpi::route_kind route : plain_routes) {
    for (const std::size_t own : {1, 2}) {
      CAPTURE(route, own);
      rank_fixture r{route};
      const std::size_t blocks = own * r.size;
      const std::size_t first = own * r.rank;
      const std::size_t rows = blocks % 2 == 0 ? 2 : 1;
      const halo_shape<2> shape{.parts = {rows, blocks / rows}, .width = {1, 3}, .periodic = {own == 1, true}};
      split_field<float, 2>::cuts starts{{{0}, {0}}};
      for (const std::size_t along : {0, 1}) {  // some blocks are narrower than the halo
        for (std::size_t i = 0; i < shape.parts[along]; ++i)
          starts[along].push_back(starts[along].back() + 2 + 5 * (i % 3));
      }
      const group all = group_of(blocks);
      const auto padded = [](const auto& extents) { return rows_of(extents[0], extents[1], extents[1] + 1); };
      const split_field<float, 2> u{all, shape, starts, 1, padded};
      const split_field<float, 2> next{all, shape, starts, 2, padded};
      split_field<std::uint8_t, 2> flags{all, shape, starts, 3, padded};
      const group gpus = part_of(all, first, own);

      halo_plan halo{r.world, gpus, shape, {own_views(u, first, own), own_views(flags, first, own)}, r.via};
      halo.start();
      halo.rebind({own_views(next, first, own), own_views(flags, first, own)});
      halo.join();
      gpus.sync();
      CHECK((own_blocks_are_right(u, first, own) && own_blocks_are_right(flags, first, own)));
      CHECK(!own_blocks_are_right(next, first, own));
      flags.refill(4);
      step_and_sync(halo, gpus);
      CHECK((own_blocks_are_right(next, first, own) && own_blocks_are_right(flags, first, own)));
    }
  }
}

TEST_CASE("a halo step over ranks follows earlier work, meets no message of the program's, and is not captured") {
  need_gpus();
  rank_fixture r;
  const group all = group_of(r.size);
  ring_field u{all};
  const group gpus = part_of(all, r.rank, 1);
  halo_plan halo{r.world, gpus, ring_field::grid_for(all), {u.views[r.rank]}, r.via};
  bytes stray(KiB);
  mpi::request any = r.world.irecv(stray, MPI_ANY_SOURCE, MPI_ANY_TAG, r.s, r.via);
  {
    gate late{gpus.stream(0)};
    for (int rank = 0; rank < r.size; ++rank) std::ranges::fill(u.contents[rank], rank + 1);
    u.blocks[r.rank].set_in_order(r.rank + 1, gpus.stream(0));
    halo.start();
    drive_for_a_while();
  }
  halo.join();
  gpus.sync();
  CHECK(own_blocks_are_right(u, r.rank, 1));
  CHECK(!any.test());

  graph_capture capture{gpus.stream(0)};
  check_throws_saying<cuda_error>([&] { halo.start(); }, {"between ranks"});
  capture.end();
}

TEST_CASE("what one rank gets wrong of a halo plan makes all throw") {
  need_gpus();
  rank_fixture r;
  const group all = group_of(r.size);
  const ring_field u{all};
  const group gpus = part_of(all, r.rank, 1);
  const auto refuses = [&](const halo_shape<2>& shape, const std::vector<halo_field>& fields, std::string_view word) {
    check_throws_saying<std::invalid_argument>([&] { const halo_plan plan{r.world, gpus, shape, fields, r.via}; },
                                               {word});
  };
  halo_shape<2> shape = ring_field::grid_for(all);
  const halo_field own{u.views[r.rank]};
  refuses(shape, std::vector(r.rank == 0 ? 2 : 1, own), r.rank == 0 ? "overlap" : "rank 0 could not");
  shape.periodic[0] = r.rank == 0;
  refuses(shape, {own}, "another halo_shape");
  shape = {{all.size() + 1, 1}};
  refuses(shape, {own}, "do not match");
}

#ifdef FERRY_SIMULATED
TEST_CASE("a halo step that fails on one rank fails on its neighbours, and the next one works") {
  rank_fixture r;
  const group all = group_of(r.size);
  ring_field u{all};
  const group gpus = part_of(all, r.rank, 1);
  halo_plan halo{r.world, gpus, ring_field::grid_for(all), {u.views[r.rank]}, r.via};
  if (r.rank == 0) {
    sim::fail_call("cudaLaunchKernelExC", 1, cudaErrorUnknown);
    CHECK_THROWS_AS(halo.start(), cuda_error);
  } else {
    halo.start();
    r.next == 0 || r.previous == 0 ? check_throws_saying<mpi::error>([&] { halo.join(); }, {"on rank 0"}) : halo.join();
  }
  gpus.sync();
  u.refill(2);
  step_and_sync(halo, gpus);
  CHECK(own_blocks_are_right(u, r.rank, 1));
}
#endif

}  // namespace ferry::test
