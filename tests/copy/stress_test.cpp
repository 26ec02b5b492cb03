#include <random>

#include "support/core.hpp"

namespace ferry::test {
namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr ? std::stoull(value) : otherwise;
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
    std::copy_n(from.model.begin() + src_at, count, to.model.begin() + dst_at);
    if (verb < 16) return ferry::copy_async(src, dst, from.order, to.order, via);
    to.order.wait(from.order);
    if (verb < 22) return ferry::copy(src, dst, to.order, via);
    ferry::copy_async(src, dst, to.order, via);
    from.order.wait(to.order);
  }

  std::mt19937_64 random_;
  std::span<engine* const> engines_;
  std::vector<std::unique_ptr<region>> regions_;
};

}  // namespace

// FERRY_STRESS_TRANSFERS and FERRY_STRESS_SECONDS make it long.
TEST_CASE("random transfers from many threads match a model on the CPU", "[stress]") {
  need_gpus();
  constexpr std::uint64_t threads = 4;
  const std::uint64_t seed = setting("FERRY_SIM_SEED", 1);
  const std::uint64_t transfers = setting("FERRY_STRESS_TRANSFERS", 400);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{setting("FERRY_STRESS_SECONDS", 0)};
  engine small{cramped};
  engine staged{{.threads = 3, .staging_bytes = 2 * MiB, .peer = peer_policy::staged}};
  engine* const engines[] = {&small, &staged, simulated ? &small : &default_engine()};

  std::vector<std::future<bool>> results;
  results.reserve(threads);
  for (std::uint64_t i = 0; i < threads; ++i) {
    results.push_back(std::async(std::launch::async, [&, i] {
      return stress_driver{seed * threads + i, engines}.run(transfers / threads, deadline);
    }));
  }
  for (auto& result : results) CHECK(result.get());
}

}  // namespace ferry::test
