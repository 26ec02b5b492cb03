// Batches and block copies in memory from the virtual-memory calls.

#include "routed_batch.cuh"
#include "support/mappings.hpp"

namespace ferry::test {

TEST_CASE("pieces find their places in host mappings, wherever in one the first lies", "[alone]") {
  need_host_mappings();
  constexpr std::size_t size = 70000;
  modelled_memory all;
  const memory& host = all.add({storage::pinned}, map_granules(std::vector(4, host_mapping(may::write, may::write))));
  const memory& gpu = all.add({storage::plain}, host.size());
  std::vector<piece> down;
  std::vector<piece> up;
  for (std::size_t at = 3; at + size < host.size(); at += size + 11) {
    down.push_back({gpu.data() + at, host.data() + at, size});
    up.push_back({host.data() + at, gpu.data() + at, size});
  }
  for (const std::vector<piece>& pieces : {down, up}) {
    all.refill();
    ferry::copy_batch(pieces);
    all.expect(pieces);
    CHECK(all.as_expected());
  }
}

TEST_CASE("of a layer, only the blocks that are named need be mapped", "[alone]") {
  need_gpus();
  constexpr std::size_t per_granule = 4;
  const block_options options{.block_bytes = granule / per_granule};
  modelled_memory all;
  const memory& sparse = all.add({storage::plain}, map_granules({{}, hole, {.by_gpu = may::nothing}, {}}));
  const memory& packed = all.add({storage::pinned}, 3 * options.block_bytes);
  const std::array layers{block_layer{packed, sparse}};
  const std::array<std::size_t, 3> from{0, 1, 2};
  std::array<std::size_t, 3> to{3 * per_granule, per_granule - 1, 0};
  ferry::copy_blocks(layers, from, to, options);
  all.expect(layers, from, to, options);
  CHECK(all.as_expected());

  all.refill();
  to[1] = per_granule;
  check_throws_saying<std::invalid_argument>([&] { ferry::copy_blocks(layers, from, to, options); },
                                             {"layer 0", "no memory is mapped"});
  to[1] = 3 * per_granule - 1;
  check_throws_saying<std::invalid_argument>([&] { ferry::copy_blocks(layers, from, to, options); },
                                             {"layer 0", "neither the CPU nor any GPU"});
  CHECK(all.as_expected());
}

}  // namespace ferry::test
