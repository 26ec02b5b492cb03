#include <numeric>
#include <ranges>

#include "support/core.hpp"

namespace ferry::test {

static_assert(std::ranges::contiguous_range<pinned_buffer<int>> && std::ranges::contiguous_range<managed_buffer<int>>);
static_assert(!std::is_constructible_v<device_buffer<int>, std::size_t, int> &&
              !std::is_constructible_v<device_buffer<int>, std::size_t, stream>);
static_assert(!std::ranges::range<device_buffer<int>> && memory_range<device_buffer<int>>);
static_assert(!std::is_copy_constructible_v<device_buffer<int>> && !std::is_copy_constructible_v<pinned_buffer<int>>);
static_assert(std::is_nothrow_move_assignable_v<device_buffer<int>> &&
              std::is_nothrow_move_assignable_v<pinned_buffer<int>>);

TEST_CASE("a device buffer knows its size and GPU, and moves") {
  need_gpus();
  const stream s{device{last_gpu()}};
  for (const bool pooled : {false, true}) {
    auto first = pooled ? device_buffer<int>(100, s) : device_buffer<int>(100, s.device());
    const int* const data = first.data();
    device_buffer<int> second(7, device{0});
    second = std::move(first);
    CHECK(second.data() == data);
    CHECK(second.size_bytes() == 100 * sizeof(int));
    CHECK(second.device() == s.device());
    CHECK(location_of(second) == location{memory_kind::device, s.device()});
    CHECK(first.empty());  // NOLINT(bugprone-use-after-move)
  }
  CHECK(device_buffer<int>(0, s).data() == nullptr);
}

TEST_CASE("subspan is checked") {
  need_gpus();
  device_buffer<int> buffer(10, device{0});
  CHECK(buffer.subspan(2, 8).data() == buffer.data() + 2);
  CHECK(buffer.subspan(4).size() == 6);
  CHECK(buffer.subspan(10).empty());
  check_throws_saying<std::invalid_argument>([&] { std::ignore = buffer.subspan(11, 0); }, {"11", "10"});
  check_throws_saying<std::invalid_argument>([&] { std::ignore = buffer.subspan(3, SIZE_MAX - 1); }, {"offset 3"});
}

TEST_CASE("a size that overflows is refused") {
  check_throws_saying<std::invalid_argument>([] { const pinned_buffer<double> b(SIZE_MAX / 4); },
                                             {"overflow", "8 bytes"});
  check_throws_saying<std::invalid_argument>([] { const device_buffer<int> b(SIZE_MAX / 2, device{0}); }, {"overflow"});
}

TEST_CASE("lack of memory says which and how much, and can be retried") {
  need_gpus();
  constexpr std::size_t too_much = std::size_t{1} << 50;
  const stream s{device{0}};
  const auto size = std::to_string(too_much);
  check_throws_saying<std::bad_alloc>([&] { const device_buffer<char> b(too_much, s.device()); },
                                      {size, "device memory", "GPU 0"});
  check_throws_saying<std::bad_alloc>([&] { const device_buffer<char> b(too_much, s); }, {size, "device memory"});
  check_throws_saying<std::bad_alloc>([&] { const pinned_buffer<char> b(too_much); }, {size, "pinned host memory"});
  CHECK(cudaGetLastError() == cudaSuccess);
  CHECK(device_buffer<char>(1000, s).size() == 1000);
}

TEST_CASE("pinned buffers of every size are pinned from end to end") {
  need_gpus();
  for (const std::size_t size : {std::size_t{1}, 100 * KiB, 2 * MiB + 1}) {
    pinned_buffer<std::uint8_t> buffer(3 * MiB);
    buffer = pinned_buffer<std::uint8_t>(size, device{last_gpu()});
    std::iota(buffer.begin(), buffer.end(), 0);
    CHECK(buffer[size - 1] == static_cast<std::uint8_t>(size - 1));
    CHECK(location_of(buffer) == location{memory_kind::pinned});
  }
}

TEST_CASE("the pinned allocator serves standard containers") {
  need_gpus();
  std::vector<int, pinned_allocator<int>> values{1, 2, 3};
  values.resize(MiB, 4);
  CHECK(location_of(values).kind == memory_kind::pinned);
  CHECK(values[2] + values.back() == 7);
}

TEST_CASE("a guard pins a range in place, and leaves alone what was pinned before") {
  need_gpus();
  bytes data(100 * KiB);
  {
    const pin_guard outer{data};
    {
      const pin_guard inner{std::span{data}.subspan(10, 100)};
    }
    CHECK(location_of(data).kind == memory_kind::pinned);
  }
  CHECK(location_of(data).kind == memory_kind::pageable);
  const device_buffer<int> on_gpu(4, device{0});
  check_throws_saying<std::invalid_argument>([&] { const pin_guard guard{on_gpu}; }, {"GPU 0"});
}

TEST_CASE("a range is not judged by its first byte") {
  need_gpus();
  constexpr std::size_t third = 512 * KiB;
  const detail::mapped_pages pages = detail::map_pages(3 * third);
  const std::span all{reinterpret_cast<std::uint8_t*>(pages.get()), 3 * third};
  memory on_gpu{{storage::plain}, all.size()};
  const stream s{device{0}};
  const pin_guard first{all.first(third)};
  CHECK(location_of(all.first(third)).kind == memory_kind::pinned);
  const pin_guard last{all.last(third)};

  const auto round_trip = [&](std::size_t offset, std::size_t size, memory_kind kind = memory_kind::pageable) {
    CAPTURE(offset, size);
    const auto part = all.subspan(offset, size);
    const bytes sent = pattern(size, offset);
    CHECK(location_of(part).kind == kind);
    std::ranges::copy(sent, part.begin());
    ferry::copy_async(part, on_gpu.subspan(0, size), s);
    s.sync();
    std::ranges::fill(part, 0);
    ferry::copy(on_gpu.subspan(0, size), part, s);
    CHECK(first_difference(part, sent) == nowhere);
    CHECK(cudaGetLastError() == cudaSuccess);
  };
  round_trip(0, all.size());
  round_trip(third - 100, 200);
  round_trip(2 * third - 100, 200);
  const pin_guard middle{all.subspan(third, third)};
  const memory_kind joined =
      detail::features_of(device{0}).uses_host_addresses ? memory_kind::pinned : memory_kind::pageable;
  round_trip(third - 100, 200, joined);
  round_trip(1, all.size() - 1, joined);
}

#ifdef FERRY_SIMULATED
TEST_CASE("buffers take what was asked for, and give it all back", "[alone]") {
  if (ran_alone()) return;
  const stream s{device{0}};
  const sim::allocations before = sim::live_allocations();
  {
    const pinned_buffer<char> pinned(4 * MiB + 1);
    CHECK(sim::live_allocations().pinned_bytes <= 4 * MiB + detail::page_bytes());
    const device_buffer<int> plain(5, s.device());
    const device_buffer<int> pooled(5, s);
    const managed_buffer<int> managed(5);
    const std::vector<int, pinned_allocator<int>> allocated(5);
    CHECK(location_of(managed).kind == memory_kind::managed);
  }
  s.sync();
  trim_pool(s.device());
  CHECK(sim::read_counters().calls("cudaMemPoolTrimTo") == 1);
  CHECK(sim::live_allocations() == before);
}

TEST_CASE("pinning that is refused leaves no error behind", "[alone]") {
  if (ran_alone()) return;
  bytes data(MiB);
  sim::cap_pinned_memory(0);
  check_throws_saying<std::bad_alloc>([&] { const pin_guard guard{data}; }, {"pinned host memory", "1048576"});
  CHECK(cudaGetLastError() == cudaSuccess);
  sim::cap_pinned_memory(SIZE_MAX);
  const pin_guard guard{data};
  CHECK(location_of(data).kind == memory_kind::pinned);
}
#endif

}  // namespace ferry::test
