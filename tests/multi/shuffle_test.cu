#include <ferry/ferry.cuh>

#include <deque>
#include <numeric>
#include <random>

#include "support/core.hpp"

namespace ferry::test {
namespace {

/// Row `r` of member `m` has the number `100 * m + r` in each column.
template <class T>
struct numbered_column {
  static constexpr std::size_t room = 60;

  explicit numbered_column(const group& gpus) : src(gpus.size() * room, gpus), dst(gpus.size() * room, gpus) {
    std::vector<T> values(src.size());
    for (std::size_t member = 0; member < gpus.size(); ++member)
      std::iota(values.data() + member * room, values.data() + (member + 1) * room, static_cast<T>(100 * member));
    ferry::scatter(values, src, gpus);
    ferry::scatter(std::vector<T>(values.size(), T(-1)), dst, gpus);
  }

  [[nodiscard]] bool has_received(const std::vector<short>& counts, const group& gpus) const {
    const std::size_t members = gpus.size();
    std::vector<T> expected(dst.size(), T(-1));
    std::vector<std::size_t> filled(members);
    for (std::size_t from = 0; from < members; ++from) {
      for (std::size_t to = 0, row = 0; to < members; ++to) {
        for (short i = 0; i < counts[from * members + to]; ++i)
          expected[to * room + filled[to]++] = static_cast<T>(100 * from + row++);
      }
    }
    std::vector<T> seen(dst.size());
    ferry::gather(dst, seen, gpus);
    return seen == expected;
  }

  sharded_buffer<T> src;
  sharded_buffer<T> dst;
};

}  // namespace

TEST_CASE("a shuffle moves columns of different types by counts that lie anywhere") {
  need_gpus();
  std::vector<device> members = devices();
  members.push_back(device{0});
  const group gpus{members};
  const std::size_t n = gpus.size();
  std::mt19937 random{n};
  std::vector<short> counts(n * n);
  std::vector<std::size_t> expected(n);
  for (std::size_t i = 0; i < counts.size(); ++i) expected[i % n] += counts[i] = static_cast<short>(random() % 5);
  sharded_buffer<short> rows(n * n, gpus);
  device_buffer<short> matrix(n * n, gpus.device(n - 1));
  engine via{cramped};
  for (int where = 0; where < 3; ++where) {
    CAPTURE(where);
    numbered_column<double> prices{gpus};
    numbered_column<std::int16_t> keys{gpus};
    const std::vector<shuffle_column> columns{{prices.src, prices.dst}, {keys.src, keys.dst}};
    ferry::fill(matrix, 0);
    ferry::scatter(std::vector<short>(n * n), rows, gpus);
    gate late{gpus.stream(n - 1)};
    const std::jthread opener = open_soon(late);
    ferry::scatter_async(counts, rows, gpus, via);
    ferry::copy_async(counts, matrix, gpus.stream(n - 1), via);
    CHECK(expected == (where == 0   ? ferry::shuffle(columns, counts, gpus, via)
                       : where == 1 ? ferry::shuffle_async(columns, rows, gpus, via)
                                    : ferry::shuffle_async(columns, matrix, gpus, via)));
    CHECK((prices.has_received(counts, gpus) && keys.has_received(counts, gpus)));
  }
}

TEST_CASE("a plan tells what each member will get, of many partitions, before anything is allocated") {
  need_gpus();
  const group gpus{device{0}, device{last_gpu()}, device{0}};
  constexpr std::size_t members = 3, partitions = 8;
  std::mt19937 random{gpus.size()};
  std::vector<int> counts(members * partitions);
  std::ranges::generate(counts, [&] { return static_cast<int>(random() % 6); });
  sharded_buffer<int> counted(counts.size(), gpus);
  ferry::scatter_async(counts, counted, gpus);

  const shuffle_plan plan{counted, gpus};
  REQUIRE(plan.partitions() == partitions);
  CHECK((plan.first_partition(1) == 3 && plan.first_partition(2) == 6 && plan.first_partition(3) == partitions));
  std::vector<int> expected;  // the numbers that `numbered_column` gives its rows
  std::vector<std::size_t> received(members);
  std::vector<int> sent(members);
  for (std::size_t partition = 0; partition < partitions; ++partition) {
    CHECK(plan.offset(partition) == received[partition / 3]);
    for (std::size_t from = 0; from < members; ++from) {
      CHECK(std::cmp_equal(plan.count(from, partition), counts[from * partitions + partition]));
      for (int row = 0; row < counts[from * partitions + partition]; ++row, ++received[partition / 3])
        expected.push_back(static_cast<int>(100 * from) + sent[from]++);
    }
  }
  REQUIRE(plan.received() == received);

  const numbered_column<int> column{gpus};
  sharded_buffer<int> dst(plan.received(), gpus);
  CHECK(ferry::shuffle({{column.src, dst}}, plan, gpus) == received);
  std::vector<int> seen(dst.size());
  ferry::gather(dst, seen, gpus);
  CHECK(seen == expected);

  check_throws_saying<std::invalid_argument>([&] { static_cast<void>(plan.offset(8)); }, {"no partition 8"});
  check_throws_saying<std::invalid_argument>([&] { static_cast<void>(plan.count(3, 0)); }, {"no member 3"});
  check_throws_saying<std::invalid_argument>([&] { shuffle_plan{std::vector<int>(10), gpus}; }, {"10 counts"});
  check_throws_saying<std::invalid_argument>([&] { ferry::shuffle({}, plan, group{device{0}}); }, {"a group of 3"});
}

TEST_CASE("a shuffle refuses what does not fit before any data moves") {
  need_gpus();
  const group gpus{device{0}, device{last_gpu()}};
  numbered_column<int> a{gpus};
  numbered_column<float> b{gpus};
  const std::array small{b.dst.shard(0), b.dst.shard(1).first(6)};
  const auto refuses = [&](const shuffle_column& second, const std::vector<int>& counts,
                           std::initializer_list<std::string_view> words) {
    check_throws_saying<std::invalid_argument>([&] { ferry::shuffle({{a.src, a.dst}, second}, counts, gpus); }, words);
  };
  refuses({b.src, small}, {1, 3, 1, 4}, {"column 1", "shard 1 of the destination has 6", "7 are sent to it"});
  refuses({b.src, b.dst}, {60, 1, 0, 0}, {"column 0", "61 are to be sent"});
  refuses({b.src, b.dst}, {1, 1, -1, 1}, {"from member 1 to member 0 is -1"});
  refuses({b.src, b.dst}, {1, 1, 1}, {"3 counts"});
  refuses({a.src, a.dst}, {1, 1, 1, 1}, {"column 1", "overlap"});
  CHECK(a.has_received({0, 0, 0, 0}, gpus));
}

TEST_CASE("a shuffle finds the one overlap among many columns, whose sources may be shared") {
  need_gpus();
  const group gpus{device{0}};
  device_buffer<int> all(64, device{0});
  using shards = std::array<std::span<int>, 1>;
  std::vector<shards> src(20, shards{all.subspan(0, 4)});
  std::vector<shards> dst(src.size());
  std::vector<shuffle_column> columns;
  for (std::size_t i = 0; i < src.size(); ++i) {
    dst[i] = {all.subspan(4 + i * 7 % src.size() * 2, 2)};  // they touch, in another order than the columns'
    columns.emplace_back(src[i], dst[i]);
  }
  const std::array counts{1};
  CHECK(ferry::shuffle(columns, counts, gpus) == std::vector<std::size_t>{1});
  const auto refuses = [&](shards& changed, std::span<int> to, std::initializer_list<std::string_view> words) {
    const shards before = std::exchange(changed, shards{to});
    check_throws_saying<std::invalid_argument>([&] { ferry::shuffle(columns, counts, gpus); }, words);
    changed = before;
  };
  refuses(dst[3], dst[17][0].last(1), {"column 17", "overlaps", "column 3"});
  refuses(src[3], dst[17][0].last(1), {"column 17", "overlap"});
  refuses(src[17], dst[3][0].first(1), {"column 17", "overlap"});
  refuses(dst[5], all.subspan(3, 1), {"column 5", "overlap"});
}

TEST_CASE("a shuffle looks at a shard no more often when there are more columns") {
  need_gpus();
  struct watched_shard {
    [[nodiscard]] std::span<int> shard(std::size_t) const {
      ++*looks;
      return range;
    }
    [[nodiscard]] std::size_t shard_count() const { return 1; }

    std::span<int> range;
    std::size_t* looks;
  };
  const group gpus{device{0}};
  const auto looks_at = [&](std::size_t count) {
    device_buffer<int> all(2 * count, device{0});
    std::size_t looks = 0;
    std::deque<watched_shard> shards;
    std::vector<shuffle_column> columns;
    for (std::size_t i = 0; i < 2 * count; ++i) shards.push_back({all.subspan(i, 1), &looks});
    columns.reserve(count);
    for (std::size_t i = 0; i < count; ++i) columns.emplace_back(shards[i], shards[count + i]);
    ferry::shuffle(columns, std::array{1}, gpus);
    return looks;
  };
  CHECK(looks_at(30) == 10 * looks_at(3));
}

TEST_CASE("an opened pool's memory takes every proven link, and no other") {
  need_gpus(2);
  const group gpus{devices()};
  std::vector<std::span<int>> buffers;
  for (std::size_t i = 0; i < 2; ++i) {
    const device_guard guard{gpus.device(i)};
    int* data = nullptr;
    check_cuda(cudaMallocAsync(&data, sizeof(int), gpus.stream(i).get()), "cudaMallocAsync");
    buffers.emplace_back(data, 1);
  }
  gpus.sync();
  CHECK(route_of(buffers[0], buffers[1]).kind == route_kind::through_host);
  ferry::open_pool(gpus);
  const sharded_buffer<int> plain(gpus.size(), gpus);
  CHECK(route_of(buffers[0], buffers[1]).kind == route_of(plain.shard(0), plain.shard(1)).kind);
  std::array value{7};
  ferry::copy(value, buffers[0]);
  ferry::copy(buffers[0], buffers[1]);
  value = {};
  ferry::copy(buffers[1], value);
  CHECK(value[0] == 7);
  for (std::size_t i = 0; i < 2; ++i)
    check_cuda(cudaFreeAsync(buffers[i].data(), gpus.stream(i).get()), "cudaFreeAsync");
  gpus.sync();
  check_throws_saying<std::invalid_argument>([&] { open_pool(nullptr, device{0}, gpus); }, {"null"});
}

}  // namespace ferry::test
