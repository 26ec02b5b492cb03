// Ten times as many files, columns, layers, fields, streams or callbacks must take about as long each.

#include <sys/resource.h>
#include <unistd.h>

#include <ferry/ferry.cuh>

#include <algorithm>
#include <atomic>
#include <deque>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <numeric>
#include <semaphore>
#include <thread>

#include "support/comparison.hpp"

namespace ferry::bench::growth {
namespace {

constexpr device gpu{0};
constexpr double most_per_item = 1.5;

/// Numbers that never repeat, on the host and on the GPU, and a destination there. Each item has a part of them.
struct numbered_items {
  numbered_items(std::size_t items, std::size_t numbers_each) : count{items}, each{numbers_each} {
    std::iota(numbers.begin(), numbers.end(), 1U);
    ferry::copy(numbers, src, on);
  }
  virtual ~numbered_items() = default;

  template <class Range>
  [[nodiscard]] std::span<unsigned int> part(Range& whole, std::size_t item) const {
    return {whole.data() + item * each, each};
  }

  virtual void spoil() { ferry::fill(dst, 0U, on); }

  [[nodiscard]] std::vector<unsigned int> seen() const {
    std::vector<unsigned int> all(dst.size());
    ferry::copy(dst, all, on);
    return all;
  }

  [[nodiscard]] virtual bool verify() const { return seen() == numbers; }

  std::size_t count;
  std::size_t each;
  stream on{gpu};
  std::vector<unsigned int> numbers = std::vector<unsigned int>(count * each);
  device_buffer<unsigned int> src{count * each, gpu};
  device_buffer<unsigned int> dst{count * each, gpu};
};

/// One batch, with a piece from each file.
struct files : numbered_items {
  explicit files(std::size_t items) : numbered_items{items, KiB} {
    const std::string path = std::filesystem::temp_directory_path() / ("ferry-growth-" + std::to_string(getpid()));
    for (std::size_t i = 0; i < count; ++i) {
      const std::span<const std::byte> content = std::as_bytes(part(numbers, i));
      std::ofstream{path}.write(reinterpret_cast<const char*>(content.data()), std::ssize(content));
      const file& added = opened.emplace_back(path);
      std::filesystem::remove(path);
      pieces.push_back({added.range<unsigned int>(0, each).data(), part(dst, i).data(), content.size()});
    }
  }

  void run() const { ferry::copy_batch(pieces, on); }

  std::vector<file> opened;
  std::vector<piece> pieces;
};

/// One shuffle, in which each of four members sends a row of every column to each.
struct columns : numbered_items {
  static constexpr std::size_t members = 4;

  explicit columns(std::size_t items) : numbered_items{items, members * members} {
    for (std::size_t i = 0; i < count; ++i) all.emplace_back(shards_of(part(src, i)), shards_of(part(dst, i)));
    gpus.warm_up();
  }

  std::vector<std::span<unsigned int>>& shards_of(std::span<unsigned int> column) {
    std::vector<std::span<unsigned int>>& added = shards.emplace_back();
    for (std::size_t member = 0; member < members; ++member) added.push_back(column.subspan(member * members, members));
    return added;
  }

  void run() const { ferry::shuffle(all, counts, gpus); }

  [[nodiscard]] bool verify() const override {
    std::vector<unsigned int> expected(numbers.size());
    for (std::size_t at = 0; at < expected.size(); ++at)
      expected[at] = numbers[at - at % each + at % members * members + at % each / members];
    return seen() == expected;
  }

  group gpus{std::vector<device>(members, gpu)};
  std::vector<int> counts = std::vector<int>(each, 1);
  std::deque<std::vector<std::span<unsigned int>>> shards;
  std::vector<shuffle_column> all;
};

/// One block copy, which uploads four blocks of each layer.
struct layers : numbered_items {
  explicit layers(std::size_t items) : numbered_items{items, 4 * KiB} {
    for (std::size_t i = 0; i < count; ++i) all.emplace_back(part(numbers, i), part(dst, i));
  }

  void run() const { ferry::copy_blocks(all, {3, 1, 0, 2}, {3, 1, 0, 2}, {.block_bytes = 4 * KiB}, on); }

  std::vector<block_layer> all;
};

/// A halo plan is bound anew and stepped. Each field is a ring with a ghost cell at either end.
struct fields : numbered_items {
  explicit fields(std::size_t items) : numbered_items{items, 64} {}

  [[nodiscard]] std::vector<halo_field> list() {
    std::vector<halo_field> made;
    made.reserve(count);
    for (std::size_t i = 0; i < count; ++i) made.emplace_back(cuda::std::mdspan{part(dst, i).data(), each});
    return made;
  }

  void spoil() override { ferry::copy(src, dst, on); }

  void run() {
    plan.rebind(all);
    plan.start();
    plan.join();
    gpus.sync();
  }

  [[nodiscard]] bool verify() const override {
    std::vector<unsigned int> expected = numbers;
    for (std::size_t i = 0; i < count; ++i) {
      const std::span<unsigned int> ring = part(expected, i);
      ring.front() = ring[each - 2];
      ring.back() = ring[1];
    }
    return seen() == expected;
  }

  group gpus{gpu};
  std::vector<halo_field> all = list();
  halo_plan plan{gpus, halo_shape<1>{{1}, {1}, {true}}, all};
};

/// An upload from pageable memory on each stream.
struct streams : numbered_items {
  explicit streams(std::size_t items) : numbered_items{items, 16 * KiB} {
    for (std::size_t i = 0; i < count; ++i) all.emplace_back(gpu);
  }

  void run() {
    for (std::size_t i = 0; i < count; ++i) ferry::copy_async(part(numbers, i), part(dst, i), all[i]);
    for (const stream& one : all) one.sync();
  }

  std::vector<stream> all;
};

/// Counts the calls of each callback. They all take one lock.
struct counted_calls {
  explicit counted_calls(std::size_t items) : calls(items) {}

  void spoil() { std::ranges::fill(calls, 0); }
  [[nodiscard]] bool verify() const { return std::ranges::count(calls, 1) == std::ssize(calls); }

  void add(stream_ref after, std::size_t item) {
    on_completion(after, [this, item](cudaError_t status) {
      {
        const std::scoped_lock lock{mutex};
        calls[item] += status == cudaSuccess ? 1 : 0;
      }
      --pending;
    });
  }

  void wait() const {
    while (pending != 0) std::this_thread::yield();
  }

  stream on{gpu};
  std::mutex mutex;
  std::vector<int> calls;
  std::atomic<std::size_t> pending{0};
};

/// Callbacks on one stream.
struct callbacks : counted_calls {
  using counted_calls::counted_calls;

  void run() {
    pending = calls.size();
    for (std::size_t i = 0; i < calls.size(); ++i) add(on, i);
    wait();
  }
};

/// A callback on each of many streams, which are held up until all have theirs.
struct waiting_streams : counted_calls {
  explicit waiting_streams(std::size_t items) : counted_calls{items} {
    for (std::size_t i = 0; i < items; ++i) all.emplace_back(gpu);
  }

  void run() {
    const device_guard guard{gpu};
    const auto hold = [](void* gate) { static_cast<std::binary_semaphore*>(gate)->acquire(); };
    check_cuda(cudaLaunchHostFunc(on.get(), hold, &opened), "cudaLaunchHostFunc");
    passed.record(on);
    pending = all.size();
    for (std::size_t i = 0; i < all.size(); ++i) {
      all[i].wait(passed);
      add(all[i], i);
    }
    opened.release();
    wait();
  }

  std::vector<stream> all;
  event passed{gpu};
  std::binary_semaphore opened{0};
};

/// The first run warms up.
template <class Items>
double seconds_per_item(row& out, std::size_t count) {
  Items items{count};
  std::vector<double> times(8);
  for (double& time : times) {
    items.spoil();
    time = seconds_of([&] { items.run(); });
    out.require(items.verify(), "ferry");
  }
  return median({times.begin() + 1, times.end()}) / static_cast<double>(count);
}

template <class Items>
void report(row& out, std::size_t usual) {
  const double few = seconds_per_item<Items>(out, usual);
  const double many = seconds_per_item<Items>(out, 10 * usual);
  out.figure("each", few * microseconds_per_second, "us");
  out.figure("each_at_10x", many / few, "x", most_per_item);
}

/// Whether the process may now have so many descriptors.
bool allow_descriptors(rlim_t count) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, count);
  return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

void report_files(row& out) {
  if (!allow_descriptors(10'000)) return out.skip("the hard limit on open files is below 10,000");
  report<files>(out, 400);
}

const bool rows = [] {
  add_case("growth/files/4000", report_files);
  add_case("growth/columns/2000", [](row& out) { report<columns>(out, 200); });
  add_case("growth/layers/800", [](row& out) { report<layers>(out, 80); });
  add_case("growth/fields/500", [](row& out) { report<fields>(out, 50); });
  add_case("growth/streams/160", [](row& out) { report<streams>(out, 16); });
  add_case("growth/callbacks/10000", [](row& out) { report<callbacks>(out, 1000); });
  add_case("growth/waiting_streams/250", [](row& out) { report<waiting_streams>(out, 25); });
  return true;
}();

}  // namespace
}  // namespace ferry::bench::growth
