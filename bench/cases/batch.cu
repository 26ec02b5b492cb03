// Batches and block copies, with ferry's handling of the list included in its time.

#include <ferry/copy/batch.cuh>
#include <ferry/copy/blocks.cuh>

#include <algorithm>
#include <numeric>
#include <random>

#include "baselines/batch_baselines.hpp"

namespace ferry::bench {
namespace {

enum class batch_way { gpu, pinned_up, pinned_down, pageable_up, pageable_down };
constexpr const char* way_names[] = {"gpu", "pinned_up", "pinned_down", "pageable_up", "pageable_down"};

struct batch_shape {
  std::size_t count;
  std::size_t bytes;      // of each cell, which holds one piece
  bool ragged = false;    // a piece has any size and place within its cell
  std::size_t run = 1;    // how many cells in a row are neighbours at both ends
  std::size_t least = 1;  // bytes of a ragged piece

  [[nodiscard]] std::string name() const {
    return std::to_string(count) + "x" + size_name(bytes) + (ragged ? "_ragged" : run != 1 ? "_runs" : "");
  }
};

/// Never two neighbours in a row, which a short list would otherwise have by chance.
std::vector<std::size_t> shuffled(std::size_t count, std::mt19937& random) {
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  const auto follows = [](std::size_t a, std::size_t b) { return b == a + 1; };
  do {
    std::shuffle(order.begin(), order.end(), random);
  } while (std::adjacent_find(order.begin(), order.end(), follows) != order.end());
  return order;
}

std::vector<piece> pieces_of(const batch_shape& shape, const std::uint8_t* src, std::uint8_t* dst) {
  std::mt19937 random{shape.count};
  const auto from = shuffled(shape.count / shape.run, random);
  const auto to = shuffled(shape.count / shape.run, random);
  std::vector<piece> pieces;
  for (std::size_t i = 0; i < shape.count; ++i) {
    const std::size_t bytes = shape.ragged ? shape.least + random() % (shape.bytes - shape.least + 1) : shape.bytes;
    const auto place = [&](const std::vector<std::size_t>& order) {
      return (order[i / shape.run] * shape.run + i % shape.run) * shape.bytes + random() % (shape.bytes - bytes + 1);
    };
    pieces.push_back({src + place(from), dst + place(to), bytes});
  }
  return pieces;
}

/// One copy of as many bytes, which a kernel can reach.
contender flat_contender(const std::uint8_t* src, std::uint8_t* dst, std::size_t bytes) {
  const workspace& w = workspace::get();
  std::vector<piece> parts;
  for (std::size_t at = 0; at < bytes; at += MiB) parts.push_back({src + at, dst + at, std::min(MiB, bytes - at)});
  return {"flat", [=, &w] { w.driver_copy(src, dst, bytes); }, [=, &w] { w.spoil({dst, bytes}); },
          [parts] { return pieces_match(parts); }};
}

/// With no `targets`, it is to keep up with both of the driver's calls.
void batch_row(row& out, batch_way route, const batch_shape& shape, std::vector<target> targets) {
  workspace& w = workspace::get();
  const bool pageable = route >= batch_way::pageable_up;
  const std::uint8_t* const reached_src =
      route == batch_way::pinned_up || route == batch_way::pageable_up ? w.pinned_src.data() : w.device_src.data();
  std::uint8_t* const reached_dst =
      route == batch_way::pinned_down || route == batch_way::pageable_down ? w.pinned_dst.data() : w.device_dst.data();
  const byte_span dst{route == batch_way::pageable_down ? w.pageable_dst.data() : reached_dst,
                      shape.count * shape.bytes};
  const auto pieces =
      pieces_of(shape, route == batch_way::pageable_up ? w.pageable_src.data() : reached_src, dst.data());

  comparison what{.targets = std::move(targets), .seconds_each = 0.03};
  for (const piece& each : pieces) what.bytes += each.bytes;
  what.contenders.push_back({"ferry", [&] { copy_batch(pieces, w.on); }});
  const bool any_other = what.targets.empty();
  for (const contender& call : driver_batches(pieces)) {
    what.contenders.push_back(call);
    if (any_other) what.targets.push_back({call.name, 0.9});
  }
  if (!pageable) what.contenders.push_back(cub_batch(pieces));
  what.spoil = [&] { w.spoil(dst); };
  what.verify = [&] {
    if (dst.data() != reached_dst) std::memcpy(reached_dst, dst.data(), dst.size());
    return pieces_match(pieces_of(shape, reached_src, reached_dst));
  };
  what.contenders.push_back(flat_contender(reached_src, reached_dst, what.bytes));
  out.compare(what);
}

void kv_row(row& out, bool up) {
  constexpr std::size_t tensors = 160;
  constexpr std::size_t blocks = 2048;
  constexpr std::size_t block_bytes = 8 * KiB;
  constexpr std::size_t tensor_bytes = blocks * block_bytes;
  workspace& w = workspace::get();
  pinned_buffer<std::uint8_t> host(tensors * tensor_bytes, w.gpu);
  device_buffer<std::uint8_t> flat(host.size(), w.gpu);
  std::mt19937 random{host.size()};
  const auto from = shuffled(blocks, random);
  const auto to = shuffled(blocks, random);

  std::vector<device_buffer<std::uint8_t>> cache;
  std::vector<block_layer> layers;
  std::vector<piece> pieces;
  for (std::size_t t = 0; t < tensors; ++t) {
    byte_span src = first(cache.emplace_back(tensor_bytes, w.gpu), tensor_bytes);
    byte_span dst = host.subspan(t * tensor_bytes, tensor_bytes);
    if (up) std::swap(src, dst);
    for (std::uint8_t* filled : {src.data(), flat.data() + t * tensor_bytes}) {
      w.driver_copy(w.device_src.data() + t * MiB, filled, tensor_bytes);
    }
    layers.emplace_back(src, dst);
    for (std::size_t i = 0; i < blocks; ++i) {
      pieces.push_back({&src[from[i] * block_bytes], &dst[to[i] * block_bytes], block_bytes});
    }
  }

  std::vector<double> call_seconds;
  const auto by_index = [&] {
    call_seconds.push_back(
        seconds_of([&] { copy_blocks_async(layers, from, to, {.block_bytes = block_bytes}, w.on); }));
    w.on.sync();
  };
  const auto spoil = [&] {
    for (const block_layer& layer : layers) {
      check_cuda(cudaMemsetAsync(layer.dst().data(), 0, tensor_bytes, w.on.get()), "cudaMemsetAsync");
    }
    w.on.sync();
  };
  comparison what{.bytes = host.size(),
                  .contenders = {{"ferry", by_index}, cub_batch(pieces)},
                  .spoil = spoil,
                  .verify = [&] { return pieces_match(pieces); },
                  .targets = {{"flat", 0.8}}};
  what.contenders.push_back(
      flat_contender(up ? host.data() : flat.data(), up ? flat.data() : host.data(), host.size()));
  out.compare(what);
  out.figure("call", median(call_seconds) * 1e3, "ms", 5);
  // These take up to a second, so they run once.
  for (const contender& call : driver_batches(pieces)) {
    spoil();
    out.figure(call.name, seconds_of(call.run) / out.ferry_seconds, "x");
    out.require(pieces_match(pieces), call.name);
  }
}

void add_batch(const batch_shape& shape, std::initializer_list<batch_way> routes,
               const std::vector<target>& targets = {}) {
  for (const batch_way route : routes) {
    add_case("batch/" + shape.name() + "/" + way_names[static_cast<int>(route)],
             [=](row& out) { batch_row(out, route, shape, targets); });
  }
}

const bool batches_added = [] {
  using enum batch_way;
  add_batch({16384, 4 * KiB}, {gpu}, {{"loop", 200}, {"CUB", 1}});
  add_batch({16384, 4 * KiB}, {pinned_up, pinned_down}, {{"flat", 0.8}});
  add_batch({16384, 4 * KiB}, {pageable_up, pageable_down}, {{"flat", 0.5}});
  add_batch({.count = 10000, .bytes = 104 * KiB, .ragged = true, .least = 92 * KiB}, {pinned_up, pinned_down},
            {{"flat", 0.85}});
  add_case("blocks/327680x8KiB/pinned_up", [](row& out) { kv_row(out, true); });
  add_case("blocks/327680x8KiB/pinned_down", [](row& out) { kv_row(out, false); });

  const auto all = {gpu, pinned_up, pinned_down, pageable_up, pageable_down};
  add_batch({1, 4 * KiB}, {gpu, pinned_up, pageable_down});
  add_batch({4, 4 * KiB}, all);
  add_batch({32, 1 * KiB}, {gpu, pageable_up});
  add_batch({2048, 16}, {gpu, pinned_up, pinned_down});
  add_batch({.count = 2048, .bytes = 16 * KiB, .ragged = true}, all);
  add_batch({.count = 128, .bytes = 1 * MiB, .ragged = true}, {gpu, pinned_up, pinned_down});
  add_batch({.count = 4096, .bytes = 8 * KiB, .run = 16}, {pinned_up, pinned_down});
  add_batch({256, 256 * KiB}, {gpu, pinned_up, pinned_down});
  add_batch({64, 1 * MiB}, {pinned_up, pinned_down});
  add_batch({8, 8 * MiB}, all);
  add_batch({4, 64 * MiB}, {gpu});
  return true;
}();

}  // namespace
}  // namespace ferry::bench
