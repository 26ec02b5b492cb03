// Which bytes of a strided array have to be there.

#include <ferry/copy/detail/strided/strided_leg.hpp>
#include <ferry/ferry.cuh>

#include <random>

#include "support/core.hpp"
#include "support/mappings.hpp"
#include "support/modelled_memory.hpp"

namespace ferry::test {
namespace {

using strided_bytes = cuda::std::mdspan<std::uint8_t, cuda::std::dextents<std::size_t, 2>, cuda::std::layout_stride>;

strided_bytes rows_from(std::uint8_t* first, std::size_t rows, std::size_t width, std::size_t pitch) {
  return {first, {strided_bytes::extents_type{rows, width}, cuda::std::array<std::size_t, 2>{pitch, 1}}};
}

TEST_CASE("the next byte that a layout touches is found for any strides") {
  std::mt19937 random{3};  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 300; ++round) {
    detail::layout view{1000, 1 + random() % 4};
    for (std::size_t rank = random() % 4; rank > 0; --rank)
      view.add({1 + random() % 4, static_cast<std::ptrdiff_t>(random() % 41) - 20});
    std::vector<bool> touched(view.end());
    detail::walk_rows({view, view}, 0, view.bytes(), [&](std::byte* row, const std::byte*, std::size_t bytes) {
      std::fill_n(touched.begin() + static_cast<std::ptrdiff_t>(detail::address_at(row)), bytes, true);
    });
    const detail::layout sorted = detail::normalised({view, view}, detail::leader::src).src;
    std::uintptr_t next = UINTPTR_MAX;
    int wrong = 0;
    for (std::uintptr_t address = view.end(); address + 2 > view.begin(); --address) {
      if (address < view.end() && touched[address]) next = address;
      wrong += detail::first_touched(sorted, address) != next;
    }
    CAPTURE(round);
    REQUIRE(wrong == 0);
  }
}

TEST_CASE("the gaps between rows need not be mapped, but every row must be", "[alone]") {
  need_gpus();
  constexpr std::size_t width = 5000;
  modelled_memory all;
  const memory& sparse = all.add({storage::plain}, map_granules({{}, hole, {}, {.by_gpu = may::nothing}, {}}));
  for (const storage other : {storage::pageable, storage::pinned, storage::plain}) {
    const memory& packed = all.add({other}, 3 * width);
    const strided_bytes source = rows_from(packed.data(), 3, width, width);
    ferry::copy(source, rows_from(sparse.data() + 7, 3, width, 2 * granule));
    for (std::size_t row = 0; row < 3; ++row)
      all.expect(std::array{piece{&source(row, 0), sparse.data() + 7 + row * 2 * granule, width}});
    // The first and the last byte are there.
    check_throws_saying<std::invalid_argument>(
        [&] { ferry::copy(source, rows_from(sparse.data(), 3, width, granule)); }, {"no memory is mapped"});
    CHECK_THROWS_AS(ferry::copy(source, rows_from(sparse.data() + 2 * granule, 3, width, granule)),
                    std::invalid_argument);
    CHECK(all.as_expected());
  }
}

TEST_CASE("rows that begin before their allocation, or lie in two, are refused") {
  need_gpus();
  const memory a{{storage::plain}, 1000};
  const memory b{{storage::plain}, 1000};
  bytes host(16);
  const strided_bytes seen = rows_from(host.data(), 2, 8, 8);
  const auto [low, high] = std::minmax({a.data(), b.data()});
  const auto apart = reinterpret_cast<std::uintptr_t>(high) - reinterpret_cast<std::uintptr_t>(low);
  check_throws_saying<std::invalid_argument>([&] { ferry::copy(rows_from(low, 2, 8, apart), seen); }, {"past the end"});
  auto* const before = reinterpret_cast<std::uint8_t*>(reinterpret_cast<std::uintptr_t>(high) - 8);
  check_throws_saying<std::invalid_argument>([&] { ferry::copy(rows_from(before, 2, 8, 16), seen); }, {"end in GPU 0"});
}

}  // namespace
}  // namespace ferry::test
