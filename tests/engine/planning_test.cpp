#include <ferry/engine/detail/planning/route_choice.hpp>
#include <ferry/engine/detail/staging/lane.hpp>
#include <ferry/engine/detail/staging/placement.hpp>
#include <numeric>
#include <random>

#include <sstream>

#include "support/core.hpp"

namespace ferry::test {

using detail::flow;
using detail::patience;

TEST_CASE("each pair of places has its route") {
  constexpr location pageable{};
  constexpr location pinned{memory_kind::pinned};
  constexpr location managed{memory_kind::managed, device{0}};
  constexpr location gpu0{memory_kind::device, device{0}};
  constexpr location gpu1{memory_kind::device, device{1}};
  const auto unasked = [] {
    FAIL_CHECK("the link was asked about needlessly");
    return detail::link_state::proven;
  };
  const auto no_relay = [] { return std::optional<device>{}; };
  const auto both_ways = [&](location a, location b, route_kind expected, peer_policy policy = peer_policy::automatic) {
    CHECK(detail::choose_route(a, b, policy, unasked, no_relay).kind == expected);
    CHECK(detail::choose_route(b, a, policy, unasked, no_relay).kind == expected);
  };
  both_ways(pageable, pageable, route_kind::host);
  both_ways(pageable, pinned, route_kind::host);
  both_ways(pageable, gpu1, route_kind::staged);
  both_ways(pageable, managed, route_kind::staged);
  both_ways(pinned, gpu0, route_kind::direct, peer_policy::staged);
  both_ways(managed, gpu1, route_kind::direct);
  both_ways(gpu0, gpu0, route_kind::direct);
  both_ways(gpu0, gpu0, route_kind::through_host, peer_policy::staged);
  both_ways(gpu0, gpu1, route_kind::through_host, peer_policy::staged);

  const auto printed = [&](detail::link_state state) {
    std::ostringstream out;
    out << detail::choose_route(gpu0, gpu1, peer_policy::automatic, [&] { return state; }, no_relay);
    return out.str();
  };
  CHECK(printed(detail::link_state::proven) == "GPU 0 -> GPU 1: peer (the peer link has been proven with data)");
  CHECK(printed(detail::link_state::loses_data) ==
        "GPU 0 -> GPU 1: staged through the host (the peer link lost data when it was tested)");
}

TEST_CASE("chunks cover a transfer in whole tasks, and never wrap round the window") {
  std::mt19937_64 random{1};  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 3000; ++round) {
    const auto direction = std::array{flow::upload, flow::download, flow::relay}[round % 3];
    const std::size_t window = (1 + random() % (std::size_t{1} << random() % 11)) * detail::smallest_window;
    const std::size_t size = 1 + random() % (window << random() % 8);
    const detail::staging_plan plan = detail::plan_staging(direction, size, window, {round % 2 == 0, round % 5 == 0});
    CAPTURE(round, size, window);
    bool sound =
        plan.ring_bytes <= window && plan.ring_bytes % plan.task_bytes == 0 && plan.task_bytes % (16 * KiB) == 0;
    for (std::size_t begin = 0, end = 0; sound && begin < size; begin = end) {
      end = plan.chunk_end(begin);
      sound = end > begin && end <= size && (end == size || end % plan.task_bytes == 0) &&
              plan.slot_of(begin) + (end - begin) <= plan.ring_bytes && plan.must_have_left(end) <= begin &&
              (direction != flow::relay || plan.slot_of(begin) % plan.largest_chunk == 0);
    }
    REQUIRE(sound);
  }
}

TEST_CASE("an upload through the cache overwrites no task that the stream has yet to move") {
  const std::size_t window = detail::largest_upload_window;
  for (const std::size_t size : {window, window + 1, 44 * MiB + 5, 64 * MiB, 333 * MiB + 4099}) {
    for (const bool has_rival : {false, true}) {
      CAPTURE(size, has_rival);
      const auto plan = detail::plan_staging(flow::upload, size, window, {.cache_pays = true, .has_rival = has_rival});
      // For each place in the window, how many tasks the stream must have moved before it is free.
      std::vector<std::size_t> free_after(window / plan.task_bytes);
      bool sound = true;
      for (std::size_t begin = 0, end = 0; sound && begin < size; begin = end) {
        end = plan.chunk_end(begin);
        sound = end > begin && plan.must_have_left(end) <= begin;
        for (std::size_t at = begin; at < end; at += plan.task_bytes) {
          const std::size_t task = at / plan.task_bytes;
          const std::size_t moved = std::max(task + 1, plan.lead()) - plan.lead();
          sound = sound && plan.slot_of(at) == plan.slot_of(begin) + (at - begin) &&
                  std::exchange(free_after.at(plan.slot_of(at) / plan.task_bytes), task + 1) <= moved;
        }
      }
      CHECK(sound);
    }
  }
}

TEST_CASE("a large transfer fits a stream's queue") {
  const auto chunks_of = [](flow direction, std::size_t size) {
    const auto plan = detail::plan_staging(direction, size, detail::wanted_window(direction, size));
    std::vector<std::size_t> sizes;
    for (std::size_t begin = 0; begin < size; begin = plan.chunk_end(begin))
      sizes.push_back(plan.chunk_end(begin) - begin);
    return sizes;
  };

  for (const flow direction : {flow::upload, flow::download, flow::relay}) {
    CHECK(3 * chunks_of(direction, 2048 * MiB).size() < 1000);
  }
  const std::vector<std::size_t> past_32_bits = chunks_of(flow::upload, 5000 * MiB + 1);
  CHECK(std::accumulate(past_32_bits.begin(), past_32_bits.end(), std::size_t{0}) == 5000 * MiB + 1);
}

TEST_CASE("a transfer waits for another stream only when the staging memory is used up") {
  using action = detail::placement::action;
  constexpr std::size_t capacity = 128 * MiB;
  std::vector<detail::lane_summary> lanes;
  const auto place_one = [&](std::size_t size) {
    return detail::place(flow::download, size, lanes, capacity, 0, patience::turn);
  };

  std::size_t used = 0;
  for (auto next = place_one(64 * MiB); next.what == action::open; next = place_one(64 * MiB)) {
    CHECK(next.offset == used);
    lanes.push_back({.offset = next.offset, .window_bytes = next.window_bytes});
    used += next.window_bytes;
  }
  CHECK(used == capacity);
  REQUIRE(lanes.size() >= 5);

  lanes[2].moving = true;
  CHECK(place_one(64 * MiB).lane == 2);
  lanes[2].taken = true;
  CHECK(place_one(64 * MiB).what == action::retry);
  CHECK(detail::place(flow::download, 64 * MiB, lanes, capacity).what == action::join);  // an async call must return
  lanes[3].same_stream = true;
  CHECK(place_one(64 * MiB).lane == 3);

  lanes.clear();
  while (place_one(MiB).what == action::open) lanes.push_back({.offset = place_one(MiB).offset, .window_bytes = MiB});
  CHECK(lanes.size() == detail::lane_count);
}

TEST_CASE("a blocking copy takes its turn rather than a narrow window, unless the others are stalled") {
  using action = detail::placement::action;
  std::vector<detail::lane_summary> lanes{{.window_bytes = 64 * MiB, .direction = flow::download, .taken = true},
                                          {.offset = 64 * MiB, .window_bytes = 32 * MiB, .taken = true}};
  const auto choice = [&](std::size_t size, bool blocking) {
    return detail::place(flow::download, size, lanes, 128 * MiB, 0, blocking ? patience::turn : patience::none).what;
  };
  CHECK(choice(128 * MiB, true) == action::open);
  lanes[0].moving = true;
  CHECK(choice(128 * MiB, true) == action::retry);
  CHECK(choice(128 * MiB, false) == action::open);
  CHECK(choice(4 * MiB, true) == action::open);
  lanes[0].direction = flow::upload;  // the link carries both directions at once
  CHECK(choice(128 * MiB, true) == action::open);
}

TEST_CASE("large uploads keep to two places, and a third that blocks takes its turn") {
  constexpr std::size_t window = detail::largest_upload_window;
  const auto lane_at = [](std::size_t offset) {
    return detail::lane_summary{offset, window, flow::upload, false, true, true};
  };
  const auto beside = [](const std::vector<detail::lane_summary>& lanes, bool blocking) {
    return detail::place(flow::upload, 1024 * MiB, lanes, 128 * MiB, 7 * MiB,
                         blocking ? patience::turn : patience::none);
  };
  for (const std::size_t used : {std::size_t{0}, window}) {
    const detail::placement second = beside({lane_at(used)}, true);
    CHECK(second.offset == window - used);
    CHECK(second.window_bytes == window);
    CHECK(detail::has_rival(flow::upload, std::array{lane_at(used)}, second.offset));
    CHECK_FALSE(detail::has_rival(flow::upload, std::array{lane_at(used)}, used));
  }
  CHECK(beside({lane_at(0), lane_at(window)}, true).what == detail::placement::action::retry);
  CHECK(beside({lane_at(0), lane_at(window)}, false).what == detail::placement::action::open);
}

TEST_CASE("a blocking copy is not starved by longer ones") {
  using namespace std::chrono_literals;
  using action = detail::placement::action;
  constexpr std::size_t window = detail::largest_upload_window;
  std::array<detail::lane_summary, 2> lanes{
      {{0, window, flow::upload, false, true, true}, {window, window, flow::upload, false, true, true}}};
  const auto after = [&](std::chrono::milliseconds waited, std::size_t size) {
    return detail::place(flow::upload, size, lanes, 128 * MiB, 0, detail::patience_after(waited, size)).what;
  };
  CHECK(after(20ms, 128 * MiB) == action::retry);
  CHECK(after(20ms, 40 * MiB) == action::open);

  lanes[0].taken = false;
  lanes[0].backlog = 1024 * MiB / detail::largest_task;
  CHECK(after(0ms, 1024 * MiB) == action::join);
  CHECK(after(0ms, 40 * MiB) == action::retry);
}

TEST_CASE("an async transfer fits its stream's queue even with a narrow window, or beside a rival") {
  const auto fits = [](flow direction, std::size_t size, std::size_t window, detail::staging_hints hints = {}) {
    const auto plan = detail::plan_staging(direction, size, window, hints);
    std::size_t chunks = 0;
    for (std::size_t begin = 0; begin < size; begin = plan.chunk_end(begin)) ++chunks;
    return 3 * chunks < 1000;
  };
  CHECK(fits(flow::upload, 3072 * MiB, detail::largest_upload_window, {.cache_pays = true}));
  CHECK(fits(flow::download, 8192 * MiB, detail::largest_download_window));
  CHECK(fits(flow::upload, 2048 * MiB, detail::largest_upload_window, {.cache_pays = true, .has_rival = true}));
  for (const flow direction : {flow::upload, flow::download}) {
    for (std::size_t window = 8 * MiB; window <= 40 * MiB; window += 5 * detail::smallest_window) {
      CAPTURE(window);
      for (const std::size_t laps : {60, 74, 90, 128}) CHECK(fits(direction, laps * window, window));
    }
  }
}

TEST_CASE("a stream keeps its lane, unless it is too narrow for a download") {
  const detail::lane_summary after_upload[] = {{.window_bytes = detail::largest_upload_window, .same_stream = true}};
  CHECK(detail::place(flow::upload, 1024 * MiB, after_upload, 128 * MiB).what == detail::placement::action::join);
  CHECK(detail::place(flow::download, 1024 * MiB, after_upload, 128 * MiB).window_bytes == 64 * MiB);
}

TEST_CASE("the windows of downloads take turns round the staging memory") {
  CHECK(detail::place(flow::upload, MiB, {}, 8 * MiB, 3 * MiB).offset == 0);
  CHECK(detail::place(flow::download, MiB, {}, 8 * MiB, 3 * MiB).offset == 3 * MiB);
  CHECK(detail::place(flow::download, 2 * MiB, {}, 8 * MiB, 7 * MiB).offset == 0);
}

TEST_CASE("a borrowed path takes less than the direct one, and no more than its queue has room for") {
  for (const std::size_t size : {24 * MiB + 1, 100 * MiB, 4096 * MiB}) {
    CAPTURE(size);
    const detail::path_share share = detail::share_of_path(size, 3, 4 * MiB, 600);
    CHECK((share.bytes > size / 4 && share.bytes < size / 3));
    CHECK(share.chunk <= 4 * MiB);
    CHECK(detail::share_of_path(size, 3, MiB, 2).bytes == 2 * MiB);
  }
}

TEST_CASE("counters compare across their wrap") {
  CHECK(detail::has_reached(detail::advanced(UINT32_MAX, 3), UINT32_MAX));
  CHECK_FALSE(detail::has_reached(UINT32_MAX, detail::advanced(UINT32_MAX, 3)));
}

TEST_CASE("stores around the cache and into it copy exactly, at any alignment") {
  using enum detail::cached_share;
  const bytes source = pattern(10 * KiB, 1);
  for (const detail::cached_share share : {none, quarter, all}) {
    for (std::size_t to = 0; to < 70; ++to) {
      for (const std::size_t size : {0, 1, 63, 64, 65, 128, 777, 9999}) {
        bytes actual(source.size(), 9);
        bytes expected = actual;
        std::memcpy(&expected[to], &source[to % 7], size);
        detail::copy_caching(share, reinterpret_cast<std::byte*>(&actual[to]),
                             reinterpret_cast<const std::byte*>(&source[to % 7]), size);
        detail::finish_streaming();
        REQUIRE(first_difference(actual, expected) == nowhere);
      }
    }
  }
}

TEST_CASE("options beyond their limits are refused at once") {
  check_throws_saying<std::invalid_argument>([] { const engine e{{.threads = -1}}; }, {"threads is -1", "256"});
  check_throws_saying<std::invalid_argument>([] { const engine e{{.threads = 257}}; }, {"threads is 257"});
  check_throws_saying<std::invalid_argument>([] { const engine e{{.staging_bytes = 5}}; }, {"staging_bytes is 5"});
  check_throws_saying<std::invalid_argument>([] { const engine e{{.staging_bytes = SIZE_MAX}}; }, {"staging_bytes"});
}

}  // namespace ferry::test
