#include "routed_batch.cuh"

namespace ferry::test {

TEST_CASE("random block copies match a plain loop") {
  need_gpus();
  engine usual{cramped};
  engine staged{cramped_and_staged};
  const stream s{device{0}};
  constexpr std::size_t size = simulated ? 96 * KiB : 2 * MiB;
  modelled_memory all;
  std::vector<memory*> sources;
  std::vector<memory*> destinations;
  for (const place where : all_places()) {
    sources.push_back(&all.add(where, size));
    destinations.push_back(&all.add(where, size));
  }
  for (int round = 0; round < (simulated ? 10 : 300); ++round) {
    CAPTURE(round);
    std::mt19937_64 random = seeded_random(round);
    const std::size_t layer_count = 1 + random() % 12;
    const std::size_t capacity = 2 + random() % 90;
    const std::size_t room = size / layer_count / capacity;
    const std::size_t block = random() % 2 == 0 ? std::bit_floor(room) : 1 + random() % room;

    // An end holds its layers one after another, with or without padding, or the blocks of all layers in turn.
    const auto stride = [&] { return std::array{block, room, room * layer_count}[random() % 3]; };
    const block_options options{block, stride(), stride(), static_cast<int>(random() % 3)};
    const auto layer_in = [&](const memory& end, std::size_t step, std::size_t layer) {
      return end.subspan(layer * room * (step > room ? 1 : capacity), (capacity - 1) * step + block);
    };
    std::vector<block_layer> layers;
    for (std::size_t i = 0, from = 0, to = 0; i < layer_count; ++i) {
      if (i == 0 || round % 4 == 0) {
        from = random() % sources.size();
        to = random() % destinations.size();
      }
      layers.emplace_back(layer_in(*sources[from], options.src_stride, i),
                          layer_in(*destinations[to], options.dst_stride, i));
    }

    std::vector<std::size_t> to = permutation(capacity, random);
    to.resize(capacity - random() % (capacity / 2));
    if (round % 2 == 0) std::sort(to.begin(), to.end());
    std::vector<std::size_t> from = to;
    if (round % 4 != 2) std::generate(from.begin(), from.end(), [&] { return random() % capacity; });

    engine& via = random() % 4 == 0 ? staged : usual;
    if (round % 5 == 4) {
      const block_plan plan{layers, options, via};
      plan.copy(std::span{from}.first(1), std::span{to}.first(1));
      plan.copy_async(std::span{from}.subspan(1), std::span{to}.subspan(1), s);
      s.sync();
    } else if (round % 3 == 0) {
      ferry::copy_blocks(layers, from, to, options, via);
    } else if (round % 3 == 1) {
      ferry::copy_blocks(layers, std::vector<int>(from.begin(), from.end()), to, options, s, via);
    } else {
      ferry::copy_blocks_async(layers, from, std::vector<std::int16_t>(to.begin(), to.end()), options, s, via);
      s.sync();
    }
    all.expect(layers, from, to, options);
    REQUIRE(all.as_expected());
  }
}

TEST_CASE("blocks are copied within their own layers, and one source may be named twice") {
  need_gpus();
  modelled_memory all;
  std::vector<block_layer> layers;
  for (const storage kind : {storage::plain, storage::plain, storage::pageable}) {
    memory& cache = all.add({kind}, 8 * KiB);
    layers.emplace_back(cache, cache);
  }
  const std::size_t from[] = {0, 0, 5};
  const std::size_t to[] = {7, 2, 4};
  engine via{cramped};
  ferry::copy_blocks(layers, from, to, {.block_bytes = KiB}, via);
  all.expect(layers, from, to, {.block_bytes = KiB});
  CHECK(all.as_expected());
}

TEST_CASE("a bad block copy is refused with its values, and nothing is copied") {
  need_gpus();
  modelled_memory all;
  memory& src = all.add({storage::plain}, 1000);
  memory& dst = all.add({storage::pinned}, 1000);
  const stream s{device{0}};
  const std::vector<block_layer> two{{src.subspan(0, 500), dst.subspan(0, 500)},
                                     {src.subspan(500, 500), dst.subspan(500, 499)}};
  using indices = std::vector<long>;
  const auto check_refused = [&](const std::vector<block_layer>& layers, std::span<const long> from, const indices& to,
                                 const block_options& options, std::initializer_list<std::string_view> words) {
    check_throws_saying<std::invalid_argument>([&] { ferry::copy_blocks_async(layers, from, to, options, s); }, words);
  };
  check_refused(two, indices{0, 1}, {0}, {100}, {"differ in length", "has 2", "destination 1"});
  check_refused(two, indices{0, 5}, {0, 1}, {100}, {"source index 5 at position 1", "layer 0 has 5 blocks"});
  check_refused(two, indices{0, 1}, {4, 1}, {100}, {"destination index 4 at position 0", "layer 1 has 4 blocks"});
  check_refused(two, indices{0, LONG_MAX}, {0, 1}, {100}, {"out of range"});
  check_refused(two, indices{0, 1}, {0, -3}, {100}, {"destination index -3 at position 1 is negative"});
  check_refused(two, indices{0, 1, 2}, {2, 0, 2}, {100}, {"destination index 2", "positions 0 and 2"});
  check_refused(two, indices{0}, {0}, {}, {"block_bytes is 0"});
  check_refused(two, indices{0}, {0}, {.block_bytes = 100, .dst_stride = 99}, {"dst_stride is 99"});
  check_refused(two, indices{0}, {0}, {.block_bytes = 100, .max_sms = -1}, {"max_sms is -1"});
  const indices too_many(65537);
  check_refused(std::vector(65536, two[0]), too_many, too_many, {100}, {"65536 layers of 65537 blocks", "4294967296"});
  check_refused({{src, src}}, indices{0, 1}, {1, 2}, {100}, {"destination block 1 of layer 0 overlaps source block 1"});
  check_refused({{src, dst}, {src, dst.subspan(150, 850)}}, indices{0, 1}, {0, 2}, {100},
                {"overlaps destination block"});
  check_refused({{src, dst}, {std::span{src.data() + 900, 200}, dst.subspan(500, 200)}}, indices{1}, {1}, {60},
                {"layer 1: ", "past the end"});
  CHECK_NOTHROW(ferry::copy_blocks(two, indices{}, indices{}, {100}));
  CHECK_NOTHROW(ferry::copy_blocks({}, indices{9}, indices{9}, {100}));
  s.sync();
  CHECK(all.as_expected());
}

TEST_CASE("a plan refuses bad layers when it is made, and bad indices at each copy") {
  need_gpus();
  modelled_memory all;
  memory& src = all.add({storage::plain}, 1000);
  memory& dst = all.add({storage::pinned}, 1000);
  const stream s{device{0}};
  const auto refuses = [&](const std::function<void()>& call, std::initializer_list<std::string_view> words) {
    check_throws_saying<std::invalid_argument>(call, words);
  };
  refuses([&] { block_plan{{{src, dst}}, {}}; }, {"block_bytes is 0"});
  refuses([&] { block_plan{{{src, dst}, {src, dst.subspan(0, 99)}}, {100}}; }, {"layer 1 has no block", "99 bytes"});
  refuses([&] { block_plan{{{std::span{src.data() + 900, 200}, dst}}, {60}}; }, {"layer 0: ", "past the end"});

  block_plan apart{{{src.subspan(0, 500), dst.subspan(0, 500)}, {src.subspan(500, 500), dst.subspan(500, 499)}}, {100}};
  refuses([&] { apart.copy_async({0, 5}, {0, 1}, s); }, {"source index 5 at position 1", "layer 0 has 5 blocks"});
  refuses([&] { apart.copy_async({0, 1}, {4, 1}, s); }, {"destination index 4 at position 0", "layer 1 has 4 blocks"});
  refuses([&] { apart.copy_async({0, 1, 2}, {2, 0, 2}, s); }, {"destination index 2", "positions 0 and 2"});
  refuses([&] { apart.copy({0, 1}, {0}); }, {"differ in length"});
  const std::array one{event{device{0}}};
  refuses([&] { apart.copy_async({0}, {0}, s, one); }, {"1 events for 2 layers"});
  const block_plan moved = std::move(apart);
  refuses([&] { apart.copy({0}, {0}); }, {"moved from"});  // NOLINT(bugprone-use-after-move)

  const std::vector<block_layer> within{{src, src}};
  const block_plan overlapping{within, {100}};
  refuses([&] { overlapping.copy({0, 1}, {1, 2}); }, {"destination block 1 of layer 0 overlaps source block 1"});
  overlapping.copy({0, 1}, {3, 2}, s);
  all.expect(within, std::array<std::size_t, 2>{0, 1}, std::array<std::size_t, 2>{3, 2}, {100});
  CHECK(all.as_expected());
}

TEST_CASE("a block copy is refused exactly when a written byte is touched twice") {
  need_gpus();
  std::mt19937_64 random = seeded_random(0);
  bytes space(4000);
  detail::block_indices lists;
  int refused = 0;
  constexpr int rounds = 1000;
  for (int round = 0; round < rounds; ++round) {
    const std::size_t block = 1 + random() % 3;
    // Many layers that lie among each other are checked in another way than a few.
    const bool many = round % 2 == 1;
    const std::size_t dst_stride = block + random() % 8 + (many ? 300 : 0);
    const std::size_t src_stride = random() % 2 == 0 ? dst_stride : 1 + random() % 10 + (many ? 300 : 0);
    const std::size_t room = many ? 1000 : 60;
    const std::size_t from[] = {random() % 8, random() % 8};
    const std::size_t to[] = {random() % 8, random() % 8};
    std::vector<block_layer> layers;
    std::vector<int> reads(space.size());
    std::vector<int> writes(space.size());
    for (std::size_t count = 1 + random() % 3 + (many ? 6 : 0); count > 0; --count) {
      const std::size_t src = random() % room;
      const std::size_t dst = random() % (many ? 12 : 2) == 0 ? src : random() % room;
      layers.emplace_back(std::span{space}.subspan(src), std::span{space}.subspan(dst));
      for (std::size_t i = 0; i < 2 * block; ++i) {
        reads[src + from[i % 2] * src_stride + i / 2] = 1;
        ++writes[dst + to[i % 2] * dst_stride + i / 2];
      }
    }
    bool clashes = false;
    for (std::size_t at = 0; at < space.size(); ++at) clashes |= writes[at] + reads[at] > 1;

    lists.src.assign(std::span<const std::size_t>{from}, src_stride);
    lists.dst.assign(std::span<const std::size_t>{to}, dst_stride);
    CAPTURE(round);
    if (clashes) {
      REQUIRE_THROWS_AS(lists.check(layers, block), std::invalid_argument);
    } else {
      REQUIRE_NOTHROW(lists.check(layers, block));
    }
    refused += clashes ? 1 : 0;
  }
  CHECK(refused > rounds / 10);
  CHECK(refused < rounds - rounds / 10);
}

TEST_CASE("thousands of interleaved layers are told apart, also where a block runs on into the next stride") {
  constexpr std::size_t count = 16000;
  constexpr std::size_t block = 4;
  constexpr std::size_t stride = count * block;
  bytes src(5 * stride);
  bytes dst(src.size());
  const std::size_t indices[] = {2, 0, 1};
  detail::block_indices lists;
  lists.src.assign(std::span<const std::size_t>{indices}, stride);
  lists.dst.assign(std::span<const std::size_t>{indices}, stride);
  std::vector<block_layer> layers;
  layers.reserve(count);
  for (std::size_t i = 0; i < count; ++i)
    layers.emplace_back(std::span{src}.subspan(i * block), std::span{dst}.subspan(i * block));
  CHECK_NOTHROW(lists.check(layers, block));
  for (const std::size_t shift : {1, 2, 3}) {
    layers.back() = {src, std::span{dst}.subspan(stride - block + shift)};
    check_throws_saying<std::invalid_argument>([&] { lists.check(layers, block); }, {"layer 0", "layer 15999"});
  }
}

}  // namespace ferry::test
