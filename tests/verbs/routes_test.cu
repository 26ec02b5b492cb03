// Every shape on every route.

#include "support/capture.hpp"
#include "verbs.cuh"

namespace ferry::test {

TEST_CASE("a batch and a block copy tell their routes, each once, and move nothing") {
  need_gpus();
  modelled_memory all;
  const memory& host = all.add({storage::pageable}, KiB);
  const memory& a = all.add({storage::plain}, KiB);
  const memory& b = all.add({storage::plain}, KiB);
  const std::array pieces{piece{host.data(), a.data(), 8}, piece{a.data() + 100, b.data(), 8},
                          piece{host.data() + 50, a.data() + 50, 8}};
  const std::vector<route> routes = route_of(pieces);
  REQUIRE(routes.size() == 2);
  CHECK((routes[0].kind == route_kind::staged && routes[0].src.kind == memory_kind::pageable));
  CHECK((routes[1].kind == route_kind::direct && routes[1].dst.device == device{0}));
  CHECK(route_of(std::span{pieces}.first(1)).at(0).kind == route_kind::staged);
  CHECK(route_of(std::span<const piece>{}).empty());

  engine through_host{cramped_and_staged};
  const std::array layers{block_layer{a, b}};
  const std::array indices{1, 0};
  CHECK(route_of(layers, indices, indices, {.block_bytes = 8}, through_host).at(0).kind == route_kind::through_host);
  CHECK(all.as_expected());

  const stream s{device{0}};
  ferry::copy_batch_async(pieces, {0}, s);  // the braces are options, not a second stream
  s.sync();
  all.expect(pieces);
  CHECK(all.as_expected());
}

TEST_CASE("every verb takes a file beside any place") {
  need_gpus();
  std::vector<place> others = all_places();
  others.push_back({storage::file});
  for (const place& other : others) {
    for (const route_case& route : {route_case{{storage::file}, other}, route_case{other, {storage::file}}}) {
      CAPTURE(route);
      fixture r{route};
      check_every_verb(r);
    }
  }
}

TEST_CASE("a batch on two streams waits for both, and both wait for it") {
  need_gpus();
  for (const route_case& route : route_cases()) {
    for (const std::size_t late_member : {0, 1}) {
      CAPTURE(route, late_member);
      fixture r{route};
      const std::array pieces{piece{r.src.data(), r.dst.data() + 200, 100},
                              piece{r.src.data() + 300, r.dst.data(), 100}};
      pinned_buffer<std::uint8_t> seen(r.size);
      ferry::copy_batch(pieces, r.via);  // the first launch of a kernel would wait for the gate
      gate late{r.gpus.stream(late_member)};
      r.src.set_in_order(1, r.s());
      r.dst.set_in_order(2, r.gpus.stream(1));
      ferry::copy_batch_async(pieces, r.s(), r.gpus.stream(1), r.via);
      r.src.set_in_order(3, r.s());
      r.dst.read_in_order(seen, r.gpus.stream(1));
      let_others_run();
      late.open();
      r.gpus.sync();
      CHECK(std::ranges::count(seen, 1) == 200);
      CHECK(std::ranges::count(seen, 2) == static_cast<std::ptrdiff_t>(r.size) - 200);
    }
  }
}

#ifdef FERRY_SIMULATED
TEST_CASE("between GPUs with no link, every verb goes through a common peer and not the host", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=mesh8"})) return;
  const group gives_each_a_context{devices()};
  int far = 1;
  while (link_rank(device{0}, device{far})) ++far;
  // Several laps of the relay's two slots.
  fixture r{{{storage::plain, 0}, {storage::pool, far}}, 2 * fixture::usual_size};
  const std::array pieces{piece{r.src.data(), r.dst.data() + 8, 4}, piece{r.src.data() + 8, r.dst.data(), 4}};
  CHECK(route_of(pieces, r.via).at(0).kind == route_kind::through_peer);
  using columns = cuda::std::mdspan<std::uint8_t, cuda::std::dextents<int, 2>, cuda::std::layout_left>;
  CHECK(route_of(cuda::std::mdspan{r.src.data(), 4, 8}, columns{r.dst.data(), 4, 8}, r.via).kind ==
        route_kind::through_peer);
  check_every_verb(r);
  CHECK(r.via.staging_bytes(device{far}) == 0);

  const memory indices{{storage::plain}, bytes(sizeof(int))};
  const std::span<const int> list{reinterpret_cast<const int*>(indices.data()), 1};
  const std::array layers{block_layer{r.src, r.dst}};
  graph_capture graph{r.s()};
  CHECK_THROWS_AS(copy_blocks_async(layers, list, list, {.block_bytes = 4}, r.s(), r.via), cuda_error);
  graph.end();
}
#endif

}  // namespace ferry::test
