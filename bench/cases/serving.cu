// A KV cache that is used layer by layer, and a training step that prefetches its next batch.

#include <ferry/ferry.cuh>
#include <ferry/runtime/detail/contexts/driver.hpp>

#include <algorithm>
#include <numeric>
#include <random>

#include "baselines/batch_baselines.hpp"
#include "baselines/kernels.hpp"
#include "support/host.hpp"

namespace ferry::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t block_bytes = 8 * KiB;
constexpr std::size_t layer_blocks = 2048;
constexpr std::size_t layer_bytes = layer_blocks * block_bytes;

/// Restores shuffled blocks from `host`, which it fills, to layers on the GPU.
class kv_cache {
 public:
  explicit kv_cache(byte_span host) : on_gpu_{host.size(), w_.gpu} {
    std::iota(from_.begin(), from_.end(), 0);
    to_ = from_;
    std::mt19937 random{host.size()};
    for (std::vector<int>* each : {&from_, &to_}) std::ranges::shuffle(*each, random);
    for (std::size_t layer = 0; layer < host.size() / layer_bytes; ++layer) {
      const byte_span src = host.subspan(layer * layer_bytes, layer_bytes);
      const byte_span dst = on_gpu_.subspan(layer * layer_bytes, layer_bytes);
      std::memcpy(src.data(), &w_.pinned_src[layer * MiB], layer_bytes);
      layers_.emplace_back(src, dst);
      handles_.push_back(events_.emplace_back(w_.gpu).get());
      for (std::size_t i = 0; i < layer_blocks; ++i)
        expected_.push_back(
            {w_.device_src.data() + layer * MiB + from_[i] * block_bytes, &dst[to_[i] * block_bytes], block_bytes});
    }
  }

  /// Notes in `call_seconds` how long each call takes to return.
  contender restoring(const char* name, bool with_events, std::chrono::milliseconds behind_kernel = 0ms) {
    const auto run = [=, this] {
      if (behind_kernel != 0ms) keep_busy(w_.on, behind_kernel);
      const block_options options{.block_bytes = block_bytes,
                                  .layer_done = std::span{handles_}.first(with_events ? handles_.size() : 0)};
      const double seconds = seconds_of([&] { copy_blocks_async(layers_, from_, to_, options, w_.on); });
      if (with_events) call_seconds.push_back(seconds);
      w_.on.sync();
    };
    return {name, run, [this] { w_.spoil(on_gpu_.subspan(0)); }, [this] { return pieces_match(expected_); }};
  }

  std::vector<double> call_seconds;

 private:
  workspace& w_ = workspace::get();
  device_buffer<std::uint8_t> on_gpu_;
  std::vector<int> from_ = std::vector<int>(layer_blocks);
  std::vector<int> to_;
  std::vector<block_layer> layers_;
  std::vector<event> events_;
  std::vector<cudaEvent_t> handles_;
  std::vector<piece> expected_;
};

constexpr std::size_t cache_bytes = 160 * layer_bytes;

void pinned_layers(row& out) {
  pinned_buffer<std::uint8_t> host(cache_bytes, workspace::get().gpu);
  kv_cache cache{host};
  out.compare({.bytes = cache_bytes,
               .contenders = {cache.restoring("ferry", true), cache.restoring("no_events", false)},
               .targets = {{"no_events", 0.95}}});
  out.figure("call", median(cache.call_seconds) * 1e3, "ms", 2);
}

void pageable_layers(row& out) {
  std::vector<std::uint8_t> host(cache_bytes);
  kv_cache cache{host};
  out.compare({.bytes = cache_bytes,
               .contenders = {cache.restoring("ferry", true, 200ms), cache.restoring("no_events", false, 200ms)}});
  out.figure("call", median(cache.call_seconds) * 1e3, "ms", 10);
}

void granules(row& out) {
  const fresh_mapping cut{PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS};
  const fresh_mapping whole{PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS};
  kv_cache in_granules{cut.bytes()};
  kv_cache in_one{whole.bytes()};
  std::vector<pin_guard> pins;
  pins.emplace_back(whole.bytes());
  constexpr std::size_t granule = GiB / 4 + 2 * MiB;  // so that layers straddle them
  for (std::size_t at = 0; at < GiB; at += granule)
    pins.emplace_back(cut.bytes().subspan(at, std::min(granule, GiB - at)));
  out.compare({.bytes = GiB,
               .contenders = {in_granules.restoring("ferry", false), in_one.restoring("whole", false)},
               .targets = {{"whole", 0.95}},
               .seconds_each = 0.2,
               .pause = 3ms});
  out.figure("cpu", out.counters.at("ferry_cpu_us") / out.counters.at("whole_cpu_us"), "x whole", 1.05);
}

/// Device memory in mappings of 2 MiB, as PyTorch's `expandable_segments` has it.
class many_mappings {
 public:
  explicit many_mappings(std::size_t bytes) : bytes_{bytes} {
    constexpr std::size_t granule = 2 * MiB;
    const CUmemLocation gpu{CU_MEM_LOCATION_TYPE_DEVICE, workspace::get().gpu.get()};
    const CUmemAllocationProp kind{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = gpu};
    call<PFN_cuMemAddressReserve_v10020>("cuMemAddressReserve", &start_, bytes, granule, 0, 0);
    for (std::size_t at = 0; at < bytes; at += granule) {
      CUmemGenericAllocationHandle part = 0;
      call<PFN_cuMemCreate_v10020>("cuMemCreate", &part, granule, &kind, 0);
      call<PFN_cuMemMap_v10020>("cuMemMap", start_ + at, granule, 0, part, 0);
      call<PFN_cuMemRelease_v10020>("cuMemRelease", part);
    }
    const CUmemAccessDesc access{gpu, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    call<PFN_cuMemSetAccess_v10020>("cuMemSetAccess", start_, bytes, &access, 1);
  }
  many_mappings(const many_mappings&) = delete;
  many_mappings& operator=(const many_mappings&) = delete;
  ~many_mappings() {
    detail::clean_up_quietly([this] {
      call<PFN_cuMemUnmap_v10020>("cuMemUnmap", start_, bytes_);
      call<PFN_cuMemAddressFree_v10020>("cuMemAddressFree", start_, bytes_);
    });
  }

  [[nodiscard]] byte_span bytes() const { return {reinterpret_cast<std::uint8_t*>(start_), bytes_}; }

 private:
  template <class Function, class... Arguments>
  static void call(const char* name, Arguments... arguments) {
    detail::driver_function<Function>{name}(0, arguments...);
  }

  std::size_t bytes_;
  CUdeviceptr start_ = 0;
};

/// One request's blocks, from all over the layers.
void short_load(row& out, byte_span on_gpu) {
  constexpr std::size_t blocks = 16;
  workspace& w = workspace::get();
  std::vector<int> from;
  std::vector<int> to;
  for (std::size_t i = 0; i < blocks; ++i) {
    from.push_back(static_cast<int>(i * 1237 % layer_blocks));
    to.push_back(static_cast<int>(i * 389 % layer_blocks));
  }
  std::vector<block_layer> layers;
  std::vector<piece> expected;
  for (std::size_t at = 0; at < on_gpu.size(); at += layer_bytes) {
    const byte_span src = w.pinned_src.subspan(at / 4, layer_bytes);
    layers.emplace_back(src, on_gpu.subspan(at, layer_bytes));
    for (std::size_t i = 0; i < blocks; ++i)
      expected.push_back({&src[from[i] * block_bytes], &on_gpu[at + to[i] * block_bytes], block_bytes});
  }
  const block_plan plan{layers, {.block_bytes = block_bytes}};
  std::map<std::string, std::vector<double>> call_seconds;
  const auto submitting = [&](const char* name, const std::function<void()>& call) {
    return contender{name, [&, name, call] {
                       call_seconds[name].push_back(seconds_of(call));
                       w.on.sync();
                     }};
  };
  const byte_span flat = first(w.device_dst, expected.size() * block_bytes);
  out.compare({.bytes = flat.size(),
               .contenders = {submitting("ferry", [&] { plan.copy_async(from, to, w.on); }),
                              submitting("one_off", [&] { copy_blocks_async(layers, from, to, {block_bytes}, w.on); }),
                              {"flat", [&] { w.driver_copy(w.pinned_src.data(), flat.data(), flat.size()); },
                               [&] { w.spoil(flat); }, [&] { return w.holds_source(flat); }}},
               .spoil = [&] { w.spoil(on_gpu); },
               .verify = [&] { return pieces_match(expected); },
               .targets = {{"flat", 0.7}}});
  out.figure("call", median(call_seconds["ferry"]) * 1e6, "us", 30);
  out.figure("one_off_call", median(call_seconds["one_off"]) * 1e6, "us");
}

/// Ten steps of an endless loop, so each run begins with a batch that the last one has pushed.
void training(row& out) {
  constexpr std::size_t batch_bytes = 37'000'000;
  constexpr std::size_t steps = 10;
  workspace& w = workspace::get();
  const byte_span seen = first(w.device_dst, batch_bytes);
  const auto step = [&](byte_span batch) {
    keep_busy(w.on, 10ms);
    check_cuda(cudaMemcpyAsync(seen.data(), batch.data(), batch_bytes, cudaMemcpyDefault, w.on.get()),
               "cudaMemcpyAsync");
  };
  const auto offset_of = [](std::size_t turn) { return turn % steps * batch_bytes; };
  prefetcher<std::uint8_t> batches{batch_bytes, w.on};
  const auto push = [&](std::size_t turn) {
    batches.push(std::span{w.pageable_src}.subspan(offset_of(turn), batch_bytes));
  };
  push(0);
  const auto prefetching = [&] {
    for (std::size_t turn = 0; turn < steps; ++turn) step(batches.pop()), push(turn + 1);
    w.on.sync();
  };
  const auto resident = [&] {
    for (std::size_t turn = 0; turn < steps; ++turn) step(w.device_src.subspan(offset_of(turn), batch_bytes));
    w.on.sync();
  };
  out.compare({.bytes = steps * batch_bytes,
               .contenders = {{"ferry", prefetching}, {"no_load", resident}},
               .spoil = [&] { w.spoil(seen); },
               .verify = [&] { return w.holds_source(seen, offset_of(steps - 1)); },
               .targets = {{"no_load", 1 / 1.02}}});
}

const bool serving_rows = [] {
  add_case("layers/160x2048x8KiB/pinned", pinned_layers);
  add_case("layers/160x2048x8KiB/pageable", pageable_layers);
  add_case("layers/four_granules/1GiB", granules);
  add_case("layers/160x16x8KiB/plan", [](row& out) {
    device_buffer<std::uint8_t> on_gpu{cache_bytes, workspace::get().gpu};
    short_load(out, on_gpu.subspan(0));
  });
  add_case("layers/160x16x8KiB/plan_on_mappings",
           [](row& out) { short_load(out, many_mappings{cache_bytes}.bytes()); });
  add_case("prefetch/10ms_steps/37MB", training);
  return true;
}();

}  // namespace
}  // namespace ferry::bench
