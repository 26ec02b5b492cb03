#include "routed_batch.cuh"

namespace ferry::test {
namespace {

/// Fills each destination from end to end with pieces and gaps of many sizes, from any of the sources.
std::vector<piece> random_batch(std::span<memory* const> sources, std::span<memory* const> destinations,
                                std::mt19937_64& random) {
  const std::size_t longest = std::size_t{32} << random() % 11;
  const std::size_t unit = std::size_t{1} << random() % 3 * 2;
  std::vector<piece> pieces{{}};
  for (const memory* dst : destinations) {
    const memory* src = sources[0];
    for (std::size_t at = 0, from = 0, count = 0; count < 2 * many_pieces / destinations.size(); ++count) {
      const std::size_t size = random() % (random() % 16 == 0 ? longest : longest / 8) / unit * unit;
      if (random() % 4 != 0 || from + size > src->size()) {  // otherwise a run goes on
        if (random() % 16 == 0) src = sources[random() % sources.size()];
        from = random() % (src->size() - size) / unit * unit;
        at += random() % 3 * unit;
      }
      if (at + size > dst->size()) break;
      pieces.push_back({src->data() + from, dst->data() + at, size});
      at += size;
      from += size;
    }
  }
  if (random() % 2 == 0) std::shuffle(pieces.begin(), pieces.end(), random);
  return pieces;
}

}  // namespace

TEST_CASE("random batches over all kinds of memory match a plain loop") {
  need_gpus();
  modelled_memory all;
  std::vector<memory*> sources;
  std::vector<memory*> destinations;
  for (const place where : all_places()) {
    sources.push_back(&all.add(where, 48 * KiB));
    destinations.push_back(&all.add(where, simulated ? 96 * KiB : 2 * MiB));
  }
  engine usual{cramped};
  engine staged{cramped_and_staged};
  engine background{{.threads = 2, .staging_bytes = cramped.staging_bytes, .background = true}};
  const stream near{device{0}};
  const stream far{device{last_gpu()}};
  for (int round = 0; round < (simulated ? 8 : 300); ++round) {
    CAPTURE(round);
    std::mt19937_64 random = seeded_random(round);
    const auto some = [&](std::vector<memory*> from) {
      std::shuffle(from.begin(), from.end(), random);
      from.resize(round % 4 == 0 ? from.size() : 1 + random() % 2);
      return from;
    };
    const std::vector<memory*> read = some(sources);
    const std::vector<piece> pieces = random_batch(read, some(destinations), random);
    engine& via = random() % 4 == 0 ? staged : round % 4 == 1 ? background : usual;
    const stream& s = random() % 2 == 0 ? near : far;
    const batch_options options{.max_sms = static_cast<int>(random() % 3)};
    if (round % 3 == 0) {
      ferry::copy_batch(pieces, via);
    } else if (round % 3 == 1) {
      ferry::copy_batch(pieces, options, s, via);
    } else {
      ferry::copy_batch_async(pieces, options, s, via);
      s.sync();
    }
    all.expect(pieces);
    REQUIRE(all.as_expected());
  }
}

TEST_CASE("a batch counts once for each route, with its large runs, in the background too") {
  need_gpus();
  constexpr std::size_t large = detail::large_over_link + 5;
  const bytes sent = pattern(large + 300, 1);
  const memory pinned{{storage::pinned}, sent};
  for (const bool background : {false, true}) {
    engine e{{.threads = 2, .background = background}};
    const memory dst{{storage::plain}, sent.size()};
    const std::vector<piece> pieces{{pinned.data(), dst.data(), large},
                                    {&sent[large], dst.data() + large, 100},
                                    {pinned.data() + large + 100, dst.data() + large + 100, 200}};
    ferry::copy_batch(pieces, e);
    CHECK(first_difference(dst.read(), sent) == nowhere);
    CHECK(e.stats().transfers(route_kind::direct) == 1);
    CHECK(e.stats().bytes(route_kind::direct) == large + 200);
    CHECK(e.stats().transfers(route_kind::staged) == 1);
    CHECK(e.stats().bytes(route_kind::staged) == 100);
  }
}

TEST_CASE("a batch that goes round the staging ring arrives on every route") {
  need_gpus();
  const stream s{device{last_gpu()}};
  for (const route_case& route : route_cases()) {
    CAPTURE(route);
    routed_batch batch{route, many_pieces, 640 * KiB};
    batch.copy_and_check(s);
    batch.pieces = scattered(batch.src, batch.dst, 3);
    batch.copy_and_check(s);
  }
}

TEST_CASE("every size and pair of alignments is copied exactly") {
  need_gpus();
  constexpr std::size_t cell = 128;
  constexpr std::size_t sizes[] = {1, 15, 16, 17, 31, 32, 33, 47, 48, 62, 63, 64, 79, 100};
  modelled_memory all;
  const memory& src = all.add({storage::plain}, cell * 16 * 16 * std::size(sizes));
  const memory& dst = all.add({storage::plain}, src.size());
  std::vector<piece> pieces;
  for (const std::size_t size : sizes) {
    for (std::size_t pair = 0; pair < 16 * 16; ++pair) {
      const std::size_t at = pieces.size() * cell;
      pieces.push_back({src.data() + at + pair / 16, dst.data() + at + pair % 16, size});
    }
  }
  ferry::copy_batch(pieces);
  all.expect(pieces);
  CHECK(all.as_expected());
}

TEST_CASE("huge pieces among tiny ones arrive", "[alone]") {
  need_gpus();
  const stream s{device{0}};
  for (route_case route : route_cases()) {
    CAPTURE(route);
    route.options.staging_bytes = 16 * MiB;
    routed_batch batch{route, 1, 6 * MiB};
    batch.pieces = {{batch.src.data() + 3, batch.dst.data() + MiB + 1, 4 * MiB + 5}};
    batch.copy_and_check(s);
    for (std::size_t i = 0; i < 2 * many_pieces; ++i) {
      batch.pieces.push_back({batch.src.data() + 7 * i, batch.dst.data() + 9 * i, 1 + i % 8});
    }
    std::swap(batch.pieces.front(), batch.pieces[many_pieces]);
    batch.copy_and_check(s);
  }
}

TEST_CASE("one batch packs partitions from different kinds of memory") {
  need_gpus();
  const ferry::stream s{device{0}};
  const std::vector<int> header{1, 2};
  ferry::pinned_buffer<int> rows(3, s.device());
  ferry::device_buffer<int> packed(5, s.device());
  std::iota(rows.begin(), rows.end(), 3);

  const std::vector<ferry::piece> pieces{
      {.src = header.data(), .dst = packed.data(), .bytes = header.size() * sizeof(int)},
      {.src = rows.data(), .dst = packed.data() + header.size(), .bytes = rows.size_bytes()},
  };
  ferry::copy_batch_async(pieces, s);

  std::vector<int> seen(packed.size());
  ferry::copy(packed, seen, s);
  CHECK(seen == std::vector{1, 2, 3, 4, 5});
}

TEST_CASE("an empty batch and empty pieces do nothing") {
  need_gpus();
  const stream s{device{0}};
  CHECK_NOTHROW(ferry::copy_batch({}));
  CHECK_NOTHROW(ferry::copy_batch_async(std::vector<piece>(3), s));
  CHECK_NOTHROW(ferry::copy_batch(std::vector<piece>(3)));
}

TEST_CASE("a bad piece is named, and nothing is copied") {
  need_gpus();
  const stream s{device{0}};
  routed_batch batch{{{storage::pageable}, {storage::plain}}, 20};
  std::uint8_t* const host = batch.src.data();
  std::uint8_t* const gpu = batch.dst.data();
  const auto check_refused = [&](const piece& bad, std::string_view why) {
    batch.pieces[17] = bad;
    check_throws_saying<std::invalid_argument>([&] { ferry::copy_batch_async(batch.pieces, s, batch.via); },
                                               {"ferry: piece 17: ", why});
    check_throws_saying<std::invalid_argument>([&] { ferry::copy_batch({&bad, 1}, batch.via); }, {"piece 0: ", why});
  };
  check_refused({nullptr, gpu, 8}, "the source is null");
  check_refused({host, nullptr, 8}, "the destination is null");
  check_refused({gpu, gpu + 7, 8}, "overlap");
  check_refused({host + 7, host, 8}, "overlap");
  check_refused({host, gpu, SIZE_MAX}, "overflow");
  check_refused({host, gpu + batch.dst.size() - 4, 5}, "1 bytes past the end");
  check_throws_saying<std::invalid_argument>([&] { ferry::copy_batch(batch.pieces, {.max_sms = -2}, s); }, {"-2"});
  check_throws_saying<std::invalid_argument>([&] { ferry::copy_batch(batch.pieces, {.max_sms = -3}); }, {"-3"});
  check_throws_saying<std::invalid_argument>([&] { ferry::copy_batch({reinterpret_cast<piece*>(gpu), 2}); },
                                             {"the list of pieces is on GPU 0"});
  const std::span too_many{batch.pieces.data(), batch_options::max_pieces + 1};
  check_throws_saying<std::invalid_argument>([&] { ferry::copy_batch(too_many); }, {"4294967297 pieces", "4294967296"});
  s.sync();
  CHECK(batch.all.as_expected());
}

TEST_CASE("pieces that touch are not merged across registrations, and may straddle them") {
  need_gpus();
  constexpr std::size_t part = 16 * KiB;
  modelled_memory all;
  const memory& host = all.add({storage::pageable}, 4 * part);
  const memory& gpu = all.add({storage::plain}, 3 * part);
  std::uint8_t* const base = host.data() + -reinterpret_cast<std::uintptr_t>(host.data()) % part;
  const pin_guard first{std::span{base, part}};
  const pin_guard second{std::span{base + part, part}};
  engine via{cramped};
  const stream s{device{0}};
  for (const std::size_t size : {part, 3 * part / 2, 3 * KiB, std::size_t{96}}) {
    CAPTURE(size);
    std::vector<piece> up;
    std::vector<piece> down;
    for (std::size_t at = 0; at < gpu.size(); at += size) {
      up.push_back({base + at, gpu.data() + at, size});
      down.push_back({gpu.data() + at, base + at, size});
    }
    for (const auto& pieces : {up, down}) {
      all.refill();
      ferry::copy_batch(pieces, s, via);
      all.expect(pieces);
      CHECK(all.as_expected());
    }
  }
}

// What spares a batch from asking the driver about every pageable piece.
TEST_CASE("no other mapping can share an aligned 2 MiB with a GPU's memory") {
  need_gpus();
  for (const storage kind : {storage::plain, storage::pool}) {
    const memory small{{kind}, 100};
    std::uint8_t* const block = small.data() - reinterpret_cast<std::uintptr_t>(small.data()) % (2 * MiB);
    CHECK(msync(block, 2 * MiB, MS_ASYNC) == 0);  // fails if any of it is unmapped
  }
}

TEST_CASE("a kernel takes no more multiprocessors than it is allowed") {
  const detail::table_part part{0, 64 * MiB, 0, 16384};
  const location gpu{memory_kind::device, device{0}};
  const detail::routing within{{route_kind::direct, gpu, gpu}};
  const detail::routing up{{route_kind::direct, {memory_kind::pinned}, gpu}};
  CHECK(detail::grid_for(part, within, 0).thread_blocks > 132);
  CHECK(detail::grid_for(part, within, 5).thread_blocks == 5);
  CHECK(detail::grid_for(part, up, 0).thread_blocks <= 12);
  CHECK(detail::grid_for(part, up, 20).thread_blocks == 20);
  CHECK(detail::grid_for({0, 64, 0, 2}, up, 5).thread_blocks == 1);
  for (const detail::routing& usual : {within, up}) {
    const detail::routing background{.path = usual.path, .background = true};
    CHECK(detail::grid_for(part, background, 0).thread_blocks < detail::grid_for(part, usual, 0).thread_blocks);
  }
}

TEST_CASE("offsets beyond 4 GiB reach the right bytes") {
  need_card();
  constexpr std::size_t size = 15 * MiB + 1;
  constexpr std::size_t count = 300;
  const stream s{device{0}};
  const memory src{{storage::plain}, pattern(size + count, 1)};
  device_buffer<std::uint8_t> dst(count * size, s.device());
  std::vector<piece> pieces(count);
  for (std::size_t i = 0; i < count; ++i) pieces[i] = {src.data() + i, dst.data() + i * size, size};
  ferry::copy_batch(pieces, s);
  bytes last(size);
  REQUIRE(cudaMemcpy(last.data(), pieces.back().dst, size, cudaMemcpyDefault) == cudaSuccess);
  CHECK(first_difference(last, std::span<const std::uint8_t>{src.read()}.subspan(count - 1, size)) == nowhere);
}

}  // namespace ferry::test
