#include "collective_case.hpp"

namespace ferry::test {

TEST_CASE("a group has a stream of its own for each member, also on a GPU that is listed twice") {
  need_gpus();
  const device last{last_gpu()};
  const group gpus{last, device{0}, last};
  REQUIRE(gpus.size() == 3);
  CHECK(gpus.device(2) == last);
  CHECK(gpus.stream(1).device() == device{0});
  CHECK(gpus.stream(0) != gpus.stream(2));
  CHECK(current_device() == device{0});
}

TEST_CASE("a group uses the streams that it is given, and sync waits for them all") {
  need_gpus();
  const stream first{device{last_gpu()}};
  const group gpus{first.get(), cudaStream_t{nullptr}};
  CHECK(gpus.stream(0) == stream_ref{first});
  CHECK(gpus.device(0) == first.device());
  CHECK(gpus.stream(1).get() == cudaStreamLegacy);

  collective_case each{verb::all_to_all, gpus, 300 * KiB};
  engine e{frugal};
  each.queue(e);
  gpus.sync();
  CHECK(first.ready());
  each.check();
}

template <class... Args>
concept makes_group = requires { group{std::declval<Args>()...}; };
template <class Group>
concept takes_literal_zero = requires { Group{0}; };

static_assert(makes_group<stream&, const stream&, stream_ref, cudaStream_t>);
static_assert(makes_group<std::array<stream, 2>&> && makes_group<std::span<stream>>);
static_assert(makes_group<std::vector<stream_ref>>);
static_assert(!makes_group<stream> && !makes_group<stream&, stream>);
static_assert(!makes_group<std::array<stream, 2>> && !makes_group<std::vector<stream>>);
static_assert(!takes_literal_zero<group>);

TEST_CASE("an all-to-all refuses counts that the host cannot read") {
  need_gpus();
  const group gpus{device{0}};
  sharded_buffer<int> src(1, gpus);
  sharded_buffer<int> dst(1, gpus);
  const device_buffer<std::size_t> counts(1, device{0});
  check_throws_saying<std::invalid_argument>([&] { all_to_all(src, dst, std::span{counts.data(), 1}, gpus); },
                                             {"counts", "GPU 0"});
}

TEST_CASE("a group refuses to be empty, or to name what does not exist") {
  need_gpus();
  using bad = std::invalid_argument;
  check_throws_saying<bad>([] { return group{std::vector<device>{}}; }, {"at least 1", "0"});
  check_throws_saying<bad>([] { return group{std::vector<cudaStream_t>{}}; }, {"at least 1"});
  check_throws_saying<bad>([] { return group{device{0}, device{99}}; }, {"GPU 99"});
  check_throws_saying<bad>([] { return group{device{-1}}; }, {"GPU -1"});
  const group gpus = three_gpus();
  check_throws_saying<bad>([&] { return gpus.stream(3); }, {"member 3", "of 3"});
  check_throws_saying<bad>([&] { return gpus.device(4); }, {"member 4"});
}

TEST_CASE("shards differ by one element at most, also with fewer elements than members") {
  need_gpus();
  const group gpus = all_gpus();
  for (const std::size_t size : {std::size_t{0}, std::size_t{2}, std::size_t{1001}}) {
    const sharded_buffer<double> x(size, gpus);
    REQUIRE(x.shard_count() == gpus.size());
    CHECK(x.size() == size);
    CHECK(x.offset(0) == 0);
    CHECK(x.offset(gpus.size()) == size);
    for (std::size_t i = 0; i < gpus.size(); ++i) {
      CHECK(x.offset(i) + x.shard(i).size() == x.offset(i + 1));
      CHECK(x.shard(0).size() - x.shard(i).size() <= 1);
      CHECK(x.device(i) == gpus.device(i));
      if (!x.shard(i).empty()) CHECK(location_of(x.shard(i)).device == gpus.device(i));
    }
  }
}

TEST_CASE("a sharded buffer takes sizes of the caller's choosing, and checks them") {
  need_gpus();
  using bad = std::invalid_argument;
  const group gpus = three_gpus();
  sharded_buffer<int> x({5, 0, 2}, gpus);
  const sharded_buffer<int> moved = std::move(x);
  CHECK(moved.size() == 7);
  CHECK(moved.offset(2) == 5);
  CHECK(moved.shard(1).empty());
  check_throws_saying<bad>([&] { return moved.shard(3); }, {"shard 3", "of 3"});
  check_throws_saying<bad>([&] { return moved.offset(4); }, {"shard 4"});
  check_throws_saying<bad>([&] { return sharded_buffer<int>({1, 2}, gpus); }, {"2 shard sizes", "of 3"});
  check_throws_saying<bad>([&] { return sharded_buffer<int>(SIZE_MAX, gpus); }, {"overflow"});
  check_throws_saying<bad>([&] { return sharded_buffer<char>({SIZE_MAX / 2, SIZE_MAX / 2, 2}, gpus); }, {"overflow"});
}

}  // namespace ferry::test
