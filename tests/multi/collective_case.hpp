#pragma once

#include <ferry/ferry.hpp>

#include <catch2/catch_test_macros.hpp>
#include <deque>

#include "support/gate.hpp"
#include "support/hardware.hpp"
#include "support/message.hpp"
#include "support/places.hpp"
#include "support/process.hpp"

namespace ferry::test {

/// So little staging memory that a few hundred KiB go round a ring, and half a MiB is a round of a collective.
inline constexpr engine_options frugal{.threads = 2, .staging_bytes = 256 * KiB};

/// Every GPU, and on a small node some of them again.
inline group all_gpus() {
  std::vector<device> list = devices();
  for (std::size_t i = 0; list.size() < 3; ++i) list.push_back(list[i]);
  return group{list};
}

/// Three members that are as unlike as the node allows.
inline group three_gpus() { return {device{0}, device{std::min(1, last_gpu())}, device{last_gpu()}}; }

enum class verb { scatter, gather, broadcast, all_gather, all_to_all };
inline constexpr verb all_verbs[] = {verb::scatter, verb::gather, verb::broadcast, verb::all_gather, verb::all_to_all};

/// The memory of one collective, and what it must leave there. Blocks are about `unit` bytes; some are empty.
class collective_case {
 public:
  collective_case(verb which, const group& gpus, std::size_t unit, place whole = {}, storage kind = storage::plain)
      : which_{which}, gpus_{gpus} {
    const std::size_t n = gpus.size();
    for (std::size_t i = 0; i < n * n; ++i) counts_.push_back(i % 7 == 4 ? 0 : unit + i % 5);
    const auto place_of = [&](std::size_t member) { return place{kind, gpus.device(member).get()}; };
    for (std::size_t i = 0; i < (has_whole_source() ? 1 : n); ++i) {
      const std::size_t size = which == verb::scatter || which == verb::all_to_all ? sum(i * n, n) : counts_[i];
      sent.push_back(pattern(size, i));
      src.emplace_back(has_whole_source() ? whole : place_of(i), sent.back());
    }
    for (const bytes& content : expected()) {
      dst.emplace_back(which == verb::gather ? whole : place_of(dst.size()), bytes(content.size()));
    }
  }

  [[nodiscard]] bool has_whole_source() const { return which_ == verb::scatter || which_ == verb::broadcast; }

  void run(engine& via) {
    if (which_ == verb::scatter) scatter(src[0], dst, gpus_, via);
    if (which_ == verb::gather) gather(src, dst[0], gpus_, via);
    if (which_ == verb::broadcast) broadcast(src[0], dst, gpus_, via);
    if (which_ == verb::all_gather) all_gather(src, dst, gpus_, via);
    if (which_ == verb::all_to_all) all_to_all(src, dst, counts_, gpus_, via);
  }

  void queue(engine& via) {
    if (which_ == verb::scatter) scatter_async(src[0], dst, gpus_, via);
    if (which_ == verb::gather) gather_async(src, dst[0], gpus_, via);
    if (which_ == verb::broadcast) broadcast_async(src[0], dst, gpus_, via);
    if (which_ == verb::all_gather) all_gather_async(src, dst, gpus_, via);
    if (which_ == verb::all_to_all) all_to_all_async(src, dst, counts_, gpus_, via);
  }

  void queue(stream_ref whole_stream, engine& via) {
    if (which_ == verb::scatter) scatter_async(src[0], dst, whole_stream, gpus_, via);
    if (which_ == verb::gather) gather_async(src, dst[0], gpus_, whole_stream, via);
    if (which_ == verb::broadcast) broadcast_async(src[0], dst, whole_stream, gpus_, via);
  }

  void send_other_bytes(std::uint64_t seed) {
    for (std::size_t i = 0; i < src.size(); ++i) src[i].write(sent[i] = pattern(src[i].size(), seed * 100 + i));
  }

  [[nodiscard]] std::vector<bytes> expected() const {
    const std::size_t n = gpus_.size();
    std::vector<bytes> all(which_ == verb::gather ? 1 : n);
    for (std::size_t to = 0; to < all.size(); ++to) {
      for (std::size_t from = 0; from < sent.size(); ++from) {
        std::span<const std::uint8_t> block = sent[from];
        if (which_ == verb::scatter || which_ == verb::all_to_all) {
          block = block.subspan(sum(from * n, to), counts_[from * n + to]);
        }
        all[to].insert(all[to].end(), block.begin(), block.end());
      }
    }
    return all;
  }

  void check() const;

  std::vector<bytes> sent;
  std::deque<memory> src;
  std::deque<memory> dst;

 private:
  [[nodiscard]] std::size_t sum(std::size_t first, std::size_t count) const {
    std::size_t total = 0;
    for (std::size_t i = first; i < first + count; ++i) total += counts_[i];
    return total;
  }

  verb which_;
  const group& gpus_;
  std::vector<std::size_t> counts_;
};

// Outside the class, where a Catch2 assertion makes nvcc 13.0 loop.
inline void collective_case::check() const {
  const std::vector<bytes> all = expected();
  for (std::size_t i = 0; i < dst.size(); ++i) {
    CAPTURE(i);
    CHECK(first_difference(dst[i].read(), all[i]) == nowhere);
  }
}

}  // namespace ferry::test
