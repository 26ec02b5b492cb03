#include <sys/mman.h>

#include <array>

#include "support/core.hpp"

namespace ferry::test {
namespace {

struct foreign_view {
  [[nodiscard]] int* data() const { return nullptr; }
  [[nodiscard]] std::size_t size() const { return 0; }
};

struct untyped_buffer {
  [[nodiscard]] void* data() const { return start; }
  [[nodiscard]] std::size_t size() const { return length; }
  void* start;
  std::size_t length;
};

struct claimed_range {
  [[nodiscard]] int* data() const { return start; }
  [[nodiscard]] std::size_t size() const { return length; }
  int* start;
  std::size_t length;
};

}  // namespace

static_assert(detail::outlives_call<std::span<int>> && detail::outlives_call<foreign_view> &&
              detail::outlives_call<std::string_view> && detail::outlives_call<std::vector<int>&>);
static_assert(!detail::outlives_call<std::initializer_list<int>>);
static_assert(!detail::outlives_call<std::vector<int>> && !detail::outlives_call<std::array<int, 2>> &&
              !detail::outlives_call<std::array<const int, 2>> && !detail::outlives_call<device_buffer<int>>);

TEST_CASE("a copy between any two places is exact, at odd sizes and offsets") {
  need_gpus();
  constexpr std::size_t room = 450 * KiB;
  engine e{cramped};
  const stream s{device{0}};
  const bytes source = pattern(room, 1);
  const bytes background = pattern(room, 2);
  for (const place from : all_places()) {
    const memory src{from, source};
    for (const place to : all_places()) {
      CAPTURE(from, to);
      memory dst{to, background};
      bytes expected = background;
      const auto ends = [&](std::size_t src_offset, std::size_t dst_offset, std::size_t size) {
        std::memcpy(&expected[dst_offset], &source[src_offset], size);
        return std::pair{src.subspan(src_offset, size), dst.subspan(dst_offset, size)};
      };
      const auto [a, b] = ends(5, 1, 1);
      ferry::copy(a, b, e);
      const auto [c, d] = ends(0, 3, 4099);
      ferry::copy(c, d, s, e);
      const auto [f, g] = ends(7, 4200, 77);
      ferry::copy_async(f, g, s, e);
      const auto [h, i] = ends(3, 4301, 400 * KiB + 13);
      ferry::copy_async(h, i, s, e);
      s.sync();
      CHECK(first_difference(dst.read(), expected) == nowhere);
      CHECK(current_device() == device{0});
      CHECK(cudaGetLastError() == cudaSuccess);
    }
  }
}

TEST_CASE("large copies are exact with the default engine, from a read-only mapping into untouched pages", "[alone]") {
  need_gpus();
  constexpr std::size_t size = 70 * MiB + 4321;
  const bytes sent = pattern(size, 1);
  const detail::mapped_pages read_only = detail::map_pages(size);
  std::memcpy(read_only.get(), sent.data(), size);
  REQUIRE(mprotect(read_only.get(), size, PROT_READ) == 0);
  const auto untouched = std::make_unique_for_overwrite<std::byte[]>(size + 1);
  device_buffer<std::byte> on_gpu(size, device{0});
  ferry::copy(std::span<const std::byte>{read_only.get(), size}, on_gpu);
  ferry::copy(on_gpu, std::span{untouched.get() + 1, size});
  CHECK(std::memcmp(untouched.get() + 1, sent.data(), size) == 0);
}

TEST_CASE("copies past 4 GiB are exact") {
  need_card();
  constexpr std::size_t size = 4608 * MiB + 77;
  engine staged{{.peer = peer_policy::staged}};
  const stream s{device{0}};
  const bytes sent = pattern(size, 1);
  bytes received(size + 2);
  device_buffer<std::uint8_t> a(size + 3, s.device());
  device_buffer<std::uint8_t> b(size, s.device());
  ferry::copy_async(sent, a.subspan(3), s);
  ferry::copy_async(a.subspan(3), b, s, staged);
  ferry::copy(b, std::span{received}.subspan(1, size), s);
  CHECK(first_difference(std::span{received}.subspan(1, size), sent) == nowhere);
  CHECK(received.front() + received.back() == 0);
}

TEST_CASE("arrays, strings, temporaries and untyped buffers are ranges too") {
  need_gpus();
  device_buffer<char> on_gpu(3, device{0});
  char plain[3] = {};
  std::array<char, 3> standard{};
  ferry::copy(std::string{"abc"}, on_gpu);
  ferry::copy(on_gpu, plain);
  ferry::copy(std::as_const(on_gpu), untyped_buffer{standard.data(), 3});
  CHECK(std::string_view{plain, 3} == "abc");
  CHECK(standard == std::array{'a', 'b', 'c'});
}

TEST_CASE("bad arguments are refused by name, with or without a GPU") {
  std::vector<int> ten(10, 1);
  std::vector<int> nine(9, 2);
  const std::span all{ten};
  const auto refused = [](auto src, auto dst, std::initializer_list<std::string_view> words) {
    check_throws_saying<std::invalid_argument>([&] { ferry::copy(src, dst); }, words);
    check_throws_saying<std::invalid_argument>([&] { ferry::copy(src, dst, cudaStreamLegacy); }, words);
    check_throws_saying<std::invalid_argument>([&] { ferry::copy_async(src, dst, cudaStreamLegacy); }, words);
    check_throws_saying<std::invalid_argument>([&] { ferry::copy_async(src, dst, nullptr, cudaStreamPerThread); },
                                               words);
    check_throws_saying<std::invalid_argument>([&] { route_of(src, dst); }, words);
  };
  refused(all, std::span{nine}, {"sizes differ", "10 elements", "9"});
  refused(all.first(6), all.last(6), {"overlap", "24 bytes"});
  refused(all, all, {"overlap"});
  refused(claimed_range{nullptr, 10}, all, {"source is null", "40 bytes"});
  refused(all, claimed_range{nullptr, 10}, {"destination is null"});
  refused(claimed_range{ten.data(), SIZE_MAX / 2}, claimed_range{nine.data(), SIZE_MAX / 2}, {"overflow"});
  CHECK(nine == std::vector<int>(9, 2));
}

TEST_CASE("an empty copy does nothing, with or without a GPU") {
  CHECK_NOTHROW(ferry::copy(foreign_view{}, foreign_view{}));
  CHECK_NOTHROW(ferry::copy_async(foreign_view{}, foreign_view{}, nullptr, cudaStreamPerThread));
  CHECK(route_of(foreign_view{}, foreign_view{}).kind == route_kind::none);
}

TEST_CASE("a span that runs past its device allocation is refused") {
  need_gpus();
  device_buffer<std::uint8_t> on_gpu(2 * MiB, device{0});
  // The far half, which the span cannot overlap even if this mapping lies right behind the buffer.
  const auto host = std::make_unique_for_overwrite<std::uint8_t[]>(2048 * MiB);
  check_throws_saying<std::invalid_argument>(
      [&] { ferry::copy(std::span{on_gpu.data(), 1024 * MiB}, std::span{&host[1024 * MiB], 1024 * MiB}); },
      {"past the end", "GPU 0"});
}

}  // namespace ferry::test
