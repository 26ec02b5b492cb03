#include <catch2/generators/catch_generators.hpp>

#include "routed_batch.cuh"
#include "support/capture.hpp"

namespace ferry::test {

TEST_CASE("a batch reads its list at once, and its memory when the stream gets there") {
  need_gpus();
  for (const route_case& route : route_cases()) {
    const stream s{device{route.from.on_host() ? last_gpu() : route.from.gpu}};
    routed_batch batch{route, many_pieces};
    pinned_buffer<std::uint8_t> seen(batch.dst.size(), s.device());
    const std::vector<piece> others = scattered(batch.src, batch.all.add(route.to, KiB), 3);
    batch.copy_and_check(s);
    for (const std::size_t count : {std::size_t{2}, many_pieces}) {
      CAPTURE(route, count);
      const std::vector<piece> pieces = scattered(batch.src, batch.dst, count);
      const auto value = static_cast<std::uint8_t>(count);
      batch.src.set_in_order(0, s);  // a memset is a kernel that has to be loaded, too
      s.sync();
      gate stalled{s};
      batch.src.set_in_order(value, s);
      batch.pieces = pieces;
      ferry::copy_batch_async(batch.pieces, s, batch.via);
      // The next call must not take the memory that holds this one's list.
      batch.pieces = others;
      ferry::copy_batch_async(batch.pieces, s, batch.via);
      batch.dst.read_in_order(seen, s);
      batch.src.set_in_order(0, s);
      if (count == many_pieces) let_others_run();
      stalled.open();
      s.sync();

      batch.all.expect_filled(batch.src, value);
      batch.all.expect(pieces);
      batch.all.expect(others);
      batch.all.expect_filled(batch.src, 0);
      CHECK(first_difference(seen, batch.all.model_of(batch.dst)) == nowhere);
      CHECK(batch.all.as_expected());
    }
  }
}

TEST_CASE("a blocking batch waits for its stream, and has landed when it returns") {
  need_gpus();
  for (const route_case& route : route_cases()) {
    CAPTURE(route);
    const stream s{device{route.from.gpu}};
    routed_batch batch{route, 2, 4 * KiB};
    batch.src.set_in_order(0, s);
    batch.all.expect_filled(batch.src, 0);
    batch.copy_and_check(s);
    gate stalled{s};
    batch.src.set_in_order(7, s);
    auto copied = std::async(std::launch::async, [&] { ferry::copy_batch(batch.pieces, s, batch.via); });
    CHECK(copied.wait_for(std::chrono::milliseconds{5}) == std::future_status::timeout);
    stalled.open();
    copied.get();
    batch.all.expect_filled(batch.src, 7);
    batch.all.expect(batch.pieces);
    CHECK(batch.all.as_expected());
  }
}

TEST_CASE("a stalled batch holds up no other stream's") {
  need_gpus();
  need_independent_streams();
  skip_under_compute_sanitizer("a kernel waits for every stalled stream");
  const stream slow{device{0}};
  const stream fast{device{0}};
  routed_batch batch{{{storage::pinned}, {storage::plain}}, many_pieces};
  batch.copy_and_check(fast);
  const std::vector<piece> late = scattered(batch.src, batch.all.add({storage::plain}, 64 * KiB), many_pieces + 1);
  gate stalled{slow};
  ferry::copy_batch_async(late, slow, batch.via);
  ferry::copy_batch(batch.pieces, fast, batch.via);
  batch.all.expect(batch.pieces);
  CHECK(batch.all.as_expected());
  stalled.open();
  slow.sync();
  batch.all.expect(late);
  CHECK(batch.all.as_expected());
}

TEST_CASE("a batch with no stream follows the default stream of every GPU in it") {
  need_gpus();
  const storage kind = GENERATE(storage::plain, simulated ? storage::managed : storage::pool);
  modelled_memory all;
  const memory& dst = all.add({storage::plain, 0}, 8 * KiB);
  memory& src = all.add({kind, last_gpu()}, 4 * KiB);
  const memory& host = all.add({storage::pinned}, 4 * KiB);
  const std::vector<piece> pieces{{host.data(), dst.data() + 4 * KiB, 4 * KiB}, {src.data(), dst.data(), 4 * KiB}};
  engine via{cramped};
  ferry::copy_batch(pieces, via);
  const device_guard guard{device{last_gpu()}};
  src.set_in_order(0, cudaStreamLegacy);
  stream_ref{cudaStreamLegacy}.sync();
  gate stalled{cudaStreamLegacy};
  src.set_in_order(7, cudaStreamLegacy);
  auto copied = std::async(std::launch::async, [&] { ferry::copy_batch(pieces, via); });
  CHECK(copied.wait_for(std::chrono::milliseconds{30}) == std::future_status::timeout);
  stalled.open();
  copied.get();
  all.expect_filled(src, 7);
  all.expect(pieces);
  CHECK(all.as_expected());
}

TEST_CASE("a captured batch replays with new data, or throws with nothing queued") {
  need_gpus();
  const stream s{device{0}};
  for (const route_case& route : route_cases()) {
    CAPTURE(route);
    routed_batch batch{route, many_pieces};
    const std::vector<block_layer> layers{{batch.src.subspan(0, 4 * KiB), batch.all.add(route.to, 4 * KiB)},
                                          {batch.src.subspan(4 * KiB, 4 * KiB), batch.all.add(route.to, 4 * KiB)}};
    std::mt19937_64 random = seeded_random(0);
    const std::vector<std::size_t> from = permutation(128, random);
    const std::vector<std::size_t> to = permutation(128, random);
    // The first piece could be captured, whatever the rest are.
    batch.pieces.insert(batch.pieces.begin(),
                        {batch.all.add({storage::plain}, 8).data(), batch.all.add({storage::plain}, 8).data(), 8});

    graph_capture graph{s};
    CHECK_THROWS_AS(ferry::copy_batch(batch.pieces, s, batch.via), cuda_error);
    bool captured = true;
    try {
      ferry::copy_batch_async(std::vector{batch.pieces}, s, batch.via);
      ferry::copy_blocks_async(layers, from, to, {.block_bytes = 32}, s, batch.via);
    } catch (const cuda_error& error) {
      CHECK(error.status() == cudaErrorStreamCaptureUnsupported);
      captured = false;
    }
    graph.end();
    const route_kind kind = route_of(batch.src, batch.dst, batch.via).kind;
    CHECK(captured == (route.from.gpu == 0 && (kind == route_kind::direct || kind == route_kind::peer)));
    for (int replay = 0; replay < 2; ++replay) {
      batch.all.refill();
      graph.replay();
      if (captured) {
        batch.all.expect(batch.pieces);
        batch.all.expect(layers, from, to, {.block_bytes = 32});
      }
      CHECK(batch.all.as_expected());
    }
  }
}

TEST_CASE("threads share an engine for their batches") {
  need_gpus();
  engine via{cramped};
  modelled_memory all;
  std::vector<std::vector<piece>> batches;
  for (const route_case& route : route_cases()) {
    const memory& src = all.add(route.from, 32 * KiB);
    all.expect(batches.emplace_back(scattered(src, all.add(route.to, 32 * KiB), many_pieces / 2)));
  }
  std::vector<std::future<void>> threads;
  threads.reserve(batches.size());
  for (const std::vector<piece>& pieces : batches) {
    threads.push_back(std::async(std::launch::async, [&] {
      const stream s{device{0}};
      for (int i = 0; i < 3; ++i) ferry::copy_batch_async(pieces, s, via);
      s.sync();
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
  CHECK(all.as_expected());
}

}  // namespace ferry::test
