#include <ferry/ferry.cuh>

#include <deque>
#include <fstream>
#include <random>

#include "support/core.hpp"

namespace ferry::test {
namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr ? std::stoull(value) : otherwise;
}

std::size_t resident_bytes() {
  std::size_t mapped = 0;
  std::size_t resident = 0;
  std::ifstream{"/proc/self/statm"} >> mapped >> resident;
  return resident * detail::page_bytes();
}

/// One thread's buffers, each with a stream that orders all its uses and a model of what it should hold.
class stress_driver {
 public:
  stress_driver(std::uint64_t seed, std::span<engine* const> engines) : random_{seed}, engines_{engines} {
    for (const place where : all_places()) {
      const bytes content = pattern(size, random_());
      regions_.push_back(std::make_unique<region>(where, content, device{static_cast<int>(below(devices().size()))}));
    }
  }

  /// Returns whether every buffer still matches its model.
  bool run(std::uint64_t transfers, std::chrono::steady_clock::time_point deadline) {
    for (std::uint64_t done = 1; done <= transfers || std::chrono::steady_clock::now() < deadline; ++done) {
      step();
      if (done % 16 == 0 && !matches(*regions_[below(regions_.size())])) return false;
    }
    return std::ranges::all_of(regions_, [](const auto& each) { return matches(*each); });
  }

 private:
  static constexpr std::size_t size = simulated ? 1200 * KiB : 12 * MiB;

  struct region {
    region(place where, const bytes& content, device gpu) : actual{where, content}, model{content}, order{gpu} {}
    ~region() { order.sync(); }
    memory actual;
    bytes model;
    stream order;
  };

  static bool matches(const region& r) {
    r.order.sync();
    return first_difference(r.actual.read(), r.model) == nowhere;
  }

  std::size_t below(std::size_t limit) { return random_() % limit; }

  void step() {
    const std::size_t first = below(regions_.size());
    region& from = *regions_[first];
    region& to = *regions_[(first + 1 + below(regions_.size() - 1)) % regions_.size()];
    const std::size_t count = below((size >> below(16)) + 1);
    const std::size_t src_at = below(size - count + 1);
    const std::size_t dst_at = below(size - count + 1);
    const auto src = from.actual.subspan(src_at, count);
    const auto dst = to.actual.subspan(dst_at, count);
    engine& via = *engines_[below(engines_.size())];

    const std::size_t verb = below(32);
    if (verb == 0) {
      const auto value = static_cast<std::uint8_t>(random_());
      ferry::fill_async(dst.first(count / 8), value, to.order, via);
      std::fill_n(to.model.begin() + dst_at, count / 8, value);
      return;
    }
    const auto model = [&](std::size_t src_offset, std::size_t dst_offset, std::size_t length) {
      std::copy_n(from.model.begin() + src_at + src_offset, length, to.model.begin() + dst_at + dst_offset);
    };
    // Both cut the ranges into rows, of which they leave a part out. Kernels are slow in simulation, so not too many.
    const std::size_t pitch = 1 + below(std::min(count, size / 16) + 1);
    const std::size_t rows = std::min<std::size_t>(count / pitch, 16);
    const std::size_t width = below(pitch + 1);
    if (verb < 4) {
      using shape = cuda::std::dextents<std::size_t, 2>;
      using matrix = cuda::std::mdspan<std::uint8_t, shape, cuda::std::layout_stride>;
      const matrix::mapping_type layout{shape{rows, width}, cuda::std::array<std::size_t, 2>{pitch, 1}};
      for (std::size_t row = 0; row < rows; ++row) model(row * pitch, row * pitch, width);
      return ferry::copy_async(matrix{src.data(), layout}, matrix{dst.data(), layout}, from.order, to.order, via);
    }
    if (verb < 7) {
      std::vector<piece> pieces;
      for (std::size_t row = 0; row < rows; ++row) {
        const std::size_t mirrored = (rows - 1 - row) * pitch;
        pieces.push_back({&src[row * pitch], &dst[mirrored], width});
        model(row * pitch, mirrored, width);
      }
      to.order.wait(from.order);
      ferry::copy_batch_async(pieces, to.order, via);
      return from.order.wait(to.order);
    }

    model(0, 0, count);
    if (verb < 9) {
      std::vector<std::span<std::uint8_t>> shards{transit_.shard(0).first(count / 2),
                                                  transit_.shard(1).first(count - count / 2)};
      ferry::scatter_async(src, shards, from.order, gpus_, via);
      return ferry::gather_async(shards, dst, gpus_, to.order, via);
    }
    if (verb < 20) return ferry::copy_async(src, dst, from.order, to.order, via);
    to.order.wait(from.order);
    if (verb < 26) return ferry::copy(src, dst, to.order, via);
    ferry::copy_async(src, dst, to.order, via);
    from.order.wait(to.order);
  }

  std::mt19937_64 random_;
  std::span<engine* const> engines_;
  group gpus_{std::vector{device{0}, device{last_gpu()}}};
  sharded_buffer<std::uint8_t> transit_{size + 2, gpus_};
  std::vector<std::unique_ptr<region>> regions_;
};

}  // namespace

// FERRY_STRESS_TRANSFERS and FERRY_STRESS_SECONDS make it long.
TEST_CASE("random transfers from many threads match a model on the CPU", "[stress]") {
  need_gpus();
  constexpr std::uint64_t threads = 4;
  const std::uint64_t seed = setting("FERRY_SIM_SEED", 1);
  const std::uint64_t transfers = setting("FERRY_STRESS_TRANSFERS", 400);
  const std::chrono::milliseconds duration = std::chrono::seconds{setting("FERRY_STRESS_SECONDS", 0)};
  engine small{cramped};
  engine staged{{.threads = 3, .staging_bytes = 2 * MiB, .peer = peer_policy::staged}};
  engine* const engines[] = {&small, &staged, simulated ? &small : &default_engine()};
  std::deque<stress_driver> drivers;
  for (std::uint64_t i = 0; i < threads; ++i) drivers.emplace_back(seed * threads + i, engines);

  std::vector<std::size_t> resident;
  for (int quarter = 0; quarter < 4; ++quarter) {
    const auto deadline = std::chrono::steady_clock::now() + duration / 4;
    std::vector<std::future<bool>> results;
    results.reserve(threads);
    for (stress_driver& driver : drivers) {
      results.push_back(
          std::async(std::launch::async, &stress_driver::run, &driver, transfers / threads / 4, deadline));
    }
    for (auto& result : results) REQUIRE(result.get());
    resident.push_back(resident_bytes() / MiB);
  }
  // A short run is all warm-up.
  if (duration.count() == 0 && transfers < 100'000) return;
  WARN("MiB resident after each quarter: " << resident[0] << ", " << resident[1] << ", " << resident[2] << ", "
                                           << resident[3]);
  CHECK(resident[3] <= resident[1] + resident[1] / 10);
}

}  // namespace ferry::test
