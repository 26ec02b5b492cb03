// The rows that need several GPUs: peer copies beside the driver's, and collectives beside NCCL.

#include <ferry/ferry.hpp>

#include <cstdint>
#include <cstring>
#include <numeric>
#include <optional>

#include "support/comparison.hpp"

#ifdef FERRY_BENCH_HAS_NCCL
#include "nccl_group.hpp"
#endif

namespace ferry::bench {
namespace {

constexpr std::size_t fewest_gpus = 2;

using host_bytes = std::vector<std::uint8_t>;
using device_bytes = std::span<std::uint8_t>;
using shards = sharded_buffer<std::uint8_t>;

bool has_several_gpus(row& result) {
  if (devices().size() < fewest_gpus) result.skip("needs several GPUs");
  return devices().size() >= fewest_gpus;
}

host_bytes distinct_bytes(std::size_t size) {
  std::vector<std::uint32_t> words(size / sizeof(std::uint32_t));
  std::iota(words.begin(), words.end(), 1);
  host_bytes bytes(size);
  std::memcpy(bytes.data(), words.data(), size);
  return bytes;
}

/// The part of a comparison that checks `destinations`, which in turn must hold `expected`, again and again.
comparison filling(const std::vector<device_bytes>& destinations, const host_bytes& expected) {
  const auto verify = [destinations, &expected] {
    std::size_t at = 0;
    for (const device_bytes dst : destinations) {
      host_bytes found(dst.size());
      check_cuda(cudaMemcpy(found.data(), dst.data(), dst.size(), cudaMemcpyDefault), "cudaMemcpy");
      if (std::memcmp(found.data(), &expected[at % expected.size()], found.size()) != 0) return false;
      at += dst.size();
    }
    return true;
  };
  const auto spoil = [destinations] {
    for (const device_bytes dst : destinations) ferry::fill(dst, std::uint8_t{0});
  };
  std::size_t bytes = 0;
  for (const device_bytes dst : destinations) bytes += dst.size();
  return {.bytes = bytes, .spoil = spoil, .verify = verify};
}

/// From the first GPU to the next or the last, which on many nodes are linked in different ways.
void peer_copy(row& result, bool far, std::size_t size) {
  if (!has_several_gpus(result)) return;
  const device from{0};
  const device to = far ? devices().back() : devices()[fewest_gpus - 1];
  const stream on{from};
  const host_bytes content = distinct_bytes(size);
  device_buffer<std::uint8_t> src(size, from), dst(size, to);
  ferry::copy(content, src);
  const auto by_driver = [&] {
    check_cuda(cudaMemcpyPeerAsync(dst.data(), to.get(), src.data(), from.get(), size, on.get()),
               "cudaMemcpyPeerAsync");
    on.sync();
  };
  comparison what = filling({dst.subspan(0)}, content);
  what.contenders = {{"ferry", [&] { ferry::copy(src, dst, on); }}, {"cudaMemcpyPeerAsync", by_driver}};
  result.compare(what);
}

const group& all_gpus() {
  static const auto* const shared = new group{devices()};
  return *shared;
}

#ifdef FERRY_BENCH_HAS_NCCL
/// Made once, since that takes seconds.
const nccl_group& all_ranks() {
  static const auto* const shared = new nccl_group{all_gpus()};
  return *shared;
}
#endif

/// The memory of one collective over all GPUs. `whole`, on the first, and `parts` start with the same content.
struct collective {
  explicit collective(std::size_t about)
      : content{distinct_bytes(about / n / n / KiB * KiB * n * n)},
        whole(content.size(), gpus.device(0)),
        parts(content.size(), gpus) {
    ferry::copy(content, whole);
    scatter(content, parts, gpus);
  }

  /// `call(nccl)` runs the collective on an `nccl_group`.
  template <class Call>
  void compare(row& result, const std::vector<device_bytes>& destinations, const std::function<void()>& by_ferry,
               [[maybe_unused]] Call call) const {
    comparison what = filling(destinations, content);
    what.contenders = {{"ferry", by_ferry}};
#ifdef FERRY_BENCH_HAS_NCCL
    if (nccl_group::installed()) {
      what.contenders.push_back({"NCCL", [&] { call(all_ranks()); }});
    }
#endif
    result.compare(what);
    if (what.contenders.size() == 1) result.skip("NCCL, which is not installed");
  }

  const group& gpus = all_gpus();
  const std::size_t n = gpus.size();
  host_bytes content;  // what the destinations must hold
  device_buffer<std::uint8_t> whole;
  shards parts;
};

std::vector<device_bytes> each_of(shards& buffer) {
  std::vector<device_bytes> all(buffer.shard_count());
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = buffer.shard(i);
  return all;
}

void scatter_row(row& result, collective& c) {
  c.compare(
      result, each_of(c.parts), [&] { scatter(c.whole, c.parts, c.gpus); },
      [&](const auto& nccl) { nccl.scatter(c.whole.data(), c.parts); });
}

void gather_row(row& result, collective& c) {
  c.compare(
      result, {c.whole.subspan(0)}, [&] { gather(c.parts, c.whole, c.gpus); },
      [&](const auto& nccl) { nccl.gather(c.parts, c.whole.data()); });
}

void broadcast_row(row& result, collective& c) {
  shards copies(c.n * c.content.size(), c.gpus);
  c.compare(
      result, each_of(copies), [&] { broadcast(c.whole, copies, c.gpus); },
      [&](const auto& nccl) { nccl.broadcast(c.whole.data(), copies); });
}

void all_gather_row(row& result, collective& c) {
  shards copies(c.n * c.content.size(), c.gpus);
  c.compare(
      result, each_of(copies), [&] { all_gather(c.parts, copies, c.gpus); },
      [&](const auto& nccl) { nccl.all_gather(c.parts, copies); });
}

void all_to_all_row(row& result, collective& c) {
  const host_bytes rows = c.content;
  const std::size_t block = rows.size() / c.n / c.n;
  for (std::size_t i = 0; i < c.n * c.n; ++i) {
    std::memcpy(&c.content[(i % c.n * c.n + i / c.n) * block], &rows[i * block], block);
  }
  shards columns(rows.size(), c.gpus);
  c.compare(
      result, each_of(columns), [&] { all_to_all(c.parts, columns, c.gpus); },
      [&](const auto& nccl) { nccl.all_to_all(c.parts, columns); });
}

[[maybe_unused]] const bool added = [] {
  for (const std::size_t size : {MiB, 256 * MiB}) {
    add_case("peer/near/" + size_name(size), [size](row& result) { peer_copy(result, false, size); });
    add_case("peer/far/" + size_name(size), [size](row& result) { peer_copy(result, true, size); });
    for (const auto& verb : {std::pair{"scatter", &scatter_row},
                             {"gather", &gather_row},
                             {"broadcast", &broadcast_row},
                             {"all_gather", &all_gather_row},
                             {"all_to_all", &all_to_all_row}}) {
      add_case(verb.first + ("/node/" + size_name(size)), [size, body = verb.second](row& result) {
        if (!has_several_gpus(result)) return;
        collective memory{size};
        body(result, memory);
      });
    }
  }
  return true;
}();

}  // namespace
}  // namespace ferry::bench
