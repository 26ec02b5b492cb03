#include "collective_case.hpp"

namespace ferry::test {
namespace {

using streams = std::vector<stream_ref>;

/// Queues the collective while `stalled` is. Before it, each source is written and each destination read on its own
/// stream; after it, the other way round.
void check_order(collective_case& each, const streams& src_streams, const streams& dst_streams, stream_ref stalled,
                 const std::function<void()>& queue) {
  queue();  // proving a link blocks
  for (const streams& list : {src_streams, dst_streams}) {
    for (const stream_ref s : list) s.sync();
  }
  const std::vector<bytes> old = each.expected();
  std::vector<pinned_buffer<std::uint8_t>> before, after;
  for (const memory& dst : each.dst) {
    before.emplace_back(dst.size());
    after.emplace_back(dst.size());
  }

  gate stall{stalled};
  for (std::size_t i = 0; i < each.src.size(); ++i) {
    each.sent[i].assign(each.src[i].size(), static_cast<std::uint8_t>(i + 1));
    each.src[i].set_in_order(static_cast<std::uint8_t>(i + 1), src_streams[i]);
  }
  for (std::size_t i = 0; i < each.dst.size(); ++i) each.dst[i].read_in_order(before[i], dst_streams[i]);
  queue();
  for (std::size_t i = 0; i < each.src.size(); ++i) each.src[i].set_in_order(0xEE, src_streams[i]);
  for (std::size_t i = 0; i < each.dst.size(); ++i) each.dst[i].read_in_order(after[i], dst_streams[i]);
  static_cast<void>(stalled.ready());
  let_others_run();
  stall.open();
  for (const streams& list : {src_streams, dst_streams}) {
    for (const stream_ref s : list) s.sync();
  }

  const std::vector<bytes> expected = each.expected();
  for (std::size_t i = 0; i < each.dst.size(); ++i) {
    CAPTURE(i);
    CHECK(first_difference(before[i], old[i]) == nowhere);
    CHECK(first_difference(after[i], expected[i]) == nowhere);
  }
}

streams members_of(const group& gpus) { return {gpus.stream(0), gpus.stream(1), gpus.stream(2)}; }

}  // namespace

TEST_CASE("a shard is read and written in the order of its member's stream") {
  need_gpus();
  const group gpus = three_gpus();
  engine e{frugal};
  for (const verb which : {verb::all_gather, verb::all_to_all}) {
    for (const std::size_t unit : {KiB, 256 * KiB}) {
      CAPTURE(which, unit);
      collective_case each{which, gpus, unit};
      check_order(each, members_of(gpus), members_of(gpus), gpus.stream(2), [&] { each.queue(e); });
    }
  }
}

TEST_CASE("the end that is not sharded follows its own stream, or else the members on its GPU") {
  need_gpus();
  const group gpus = three_gpus();
  const stream own{device{0}};
  engine e{frugal};
  for (const verb which : {verb::scatter, verb::gather, verb::broadcast}) {
    for (const bool has_stream : {false, true}) {
      const stream_ref whole = has_stream ? own : gpus.stream(0);
      collective_case each{which,
                           gpus,
                           which == verb::broadcast && has_stream ? MiB : KiB,
                           {has_stream ? storage::pinned : storage::plain}};
      const streams src = each.has_whole_source() ? streams{whole} : members_of(gpus);
      const streams dst = each.has_whole_source() ? members_of(gpus) : streams{whole};
      for (const stream_ref stalled : {whole, gpus.stream(2)}) {
        CAPTURE(which, has_stream, stalled == whole);
        each.send_other_bytes(1);
        check_order(each, src, dst, stalled, [&] { has_stream ? each.queue(own, e) : each.queue(e); });
      }
    }
  }
}

TEST_CASE("a shard that is in place is ordered as if it had been copied") {
  need_gpus();
  const group gpus{device{0}};
  const stream own{device{0}};
  const memory whole{{storage::plain}, KiB};
  const std::array shards{whole.subspan(0, KiB)};
  for (const verb which : {verb::scatter, verb::gather, verb::broadcast}) {
    CAPTURE(which);
    const bool gathers = which == verb::gather;
    gate producer{gathers ? gpus.stream(0) : own};
    if (which == verb::scatter) scatter_async(whole, shards, own, gpus);
    if (which == verb::broadcast) broadcast_async(whole, shards, own, gpus);
    if (gathers) gather_async(shards, whole, gpus, own);
    const stream_ref consumer = gathers ? own : gpus.stream(0);
    let_others_run();
    CHECK_FALSE(consumer.ready());
    producer.open();
    consumer.sync();
  }

  gate producer{gpus.stream(0)};
  std::future<void> call = std::async(std::launch::async, [&] { all_gather(shards, shards, gpus); });
  CHECK(call.wait_for(std::chrono::milliseconds{20}) == std::future_status::timeout);
  producer.open();
  call.get();
}

TEST_CASE("a broadcast from one of its shards follows that shard's member, in any memory") {
  need_gpus();
  const group gpus = three_gpus();
  const stream own{device{0}};
  engine e{frugal};
  for (const storage kind : {storage::plain, storage::pinned, simulated ? storage::managed : storage::pool}) {
    for (const bool has_stream : {false, true}) {
      CAPTURE(kind, has_stream);
      std::deque<memory> shards;
      for (std::size_t i = 0; i < 3; ++i) shards.emplace_back(place{kind, gpus.device(i).get()}, bytes(KiB));
      broadcast(shards[0], shards, gpus, e);      // proving a link blocks
      shards[0].set_in_order(0, gpus.stream(0));  // and so does loading the kernel of a memset
      gate producer{gpus.stream(0)};
      shards[0].set_in_order(7, gpus.stream(0));
      has_stream ? broadcast_async(shards[0], shards, own, gpus, e) : broadcast_async(shards[0], shards, gpus, e);
      shards[0].set_in_order(9, gpus.stream(0));
      static_cast<void>(gpus.stream(2).ready());
      let_others_run();
      producer.open();
      for (const std::size_t i : {2, 1}) {
        gpus.stream(i).sync();
        CHECK(shards[i].read() == bytes(KiB, 7));
      }
      gpus.sync();
      own.sync();
    }
  }
}

TEST_CASE("with one member stalled, the other shards of a scatter still arrive") {
  need_gpus();
  need_independent_streams();
  const group gpus = all_gpus();
  for (const storage kind : {storage::pageable, storage::pinned}) {
    engine e{{.threads = 2, .staging_bytes = MiB}};
    collective_case each{verb::scatter, gpus, 100 * KiB, {kind}};
    gate stall{gpus.stream(0)};
    each.queue(e);
    for (std::size_t i = 1; i < gpus.size(); ++i) {
      CHECK(eventually([&] { return gpus.stream(i).ready(); }));
      CHECK(first_difference(each.dst[i].read(), each.expected()[i]) == nowhere);
    }
    CHECK(each.dst[0].read() == bytes(each.dst[0].size()));
    stall.open();
    gpus.sync();
    each.check();
  }
}

#ifdef FERRY_SIMULATED
TEST_CASE("members of one GPU that share a stream for staging do not share a stall") {
  need_independent_streams();
  const group gpus{device{0}, device{0}, device{0}, device{0}};
  engine e{{.threads = 2, .staging_bytes = 4 * MiB}};
  for (const std::size_t stalled : {0, 3}) {
    CAPTURE(stalled);
    collective_case each{verb::scatter, gpus, 100 * KiB, {storage::pageable}};
    gate stall{gpus.stream(stalled)};
    sim::reset_counters();
    std::future<void> call = std::async(std::launch::async, [&] { each.run(e); });
    const std::size_t others = each.src[0].size() - each.dst[stalled].size();
    CHECK(eventually([&] { return sim::read_counters().link_bytes(sim::host, 0) == others; }));
    stall.open();
    call.get();
    each.check();
  }
}
#endif

}  // namespace ferry::test
