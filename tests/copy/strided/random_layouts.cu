#include <set>

#include "views.hpp"

namespace ferry::test {
namespace {

struct three_bytes {
  std::uint8_t parts[3];
};

template <std::size_t Rank>
std::array<std::ptrdiff_t, Rank> random_extents(dice& roll, std::ptrdiff_t elements) {
  std::array<std::ptrdiff_t, Rank> extents;
  for (std::size_t r = 0; r + 1 < Rank; ++r) {
    extents[r] = std::min(roll.between(1, Rank <= 3 ? 40 : 5), elements);
    elements /= extents[r];
  }
  extents.back() =
      roll.one_in(2) ? elements : std::min(elements, roll.pick(std::array<std::ptrdiff_t, 4>{1, 2, 4, 16}));
  return extents;
}

template <class T, std::size_t Rank>
void check_random_copy(dice& roll, place src, place dst, engine& via) {
  // The large ones go round the staging ring.
  const std::ptrdiff_t most_bytes = roll.one_in(simulated ? 16 : 4) ? 200'000 : 4000;
  const auto extents = random_extents<Rank>(roll, roll.between(most_bytes / 2, most_bytes) / sizeof(T));
  const shape<Rank> from = roll.shape_with(extents, true);
  const copy_case<T, Rank> job{src, from, dst, roll.shape_with(extents)};
  const stream one{roll.pick(devices())};
  const std::ptrdiff_t form = roll.between(0, 3);
  CAPTURE(src, dst, sizeof(T), extents, job.from.strides, job.to.strides, job.from.first, job.to.first, form);
  if (form == 0) ferry::copy(job.src(), job.dst(), via);
  if (form == 1) ferry::copy(job.src(), job.dst(), one, via);
  if (form == 2) ferry::copy_async(job.src(), job.dst(), one, via);
  if (form == 3) ferry::copy_async(job.src(), job.dst(), one, stream{roll.pick(devices())}, via);
  if (form >= 2) one.sync();
  REQUIRE(job.first_wrong() == nowhere);
}

TEST_CASE("random layouts are copied between any two places as a plain loop would") {
  need_gpus();
  engine automatic{small_engine()};
  engine staged{small_engine(peer_policy::staged)};
  engine background{{.threads = 2, .staging_bytes = 256 * KiB, .background = true}};
  const std::array engines{&automatic, &automatic, &staged, &background};
  const std::array checks{check_random_copy<std::uint8_t, 2>, check_random_copy<std::uint16_t, 3>,
                          check_random_copy<three_bytes, 3>,  check_random_copy<float, 2>,
                          check_random_copy<double, 5>,       check_random_copy<std::uint8_t, 8>};
  dice roll{1};
  for (int round = 0; round < (simulated ? 2 : 30); ++round) {
    for (const place src : all_places()) {
      for (const place dst : all_places()) roll.pick(checks)(roll, src, dst, *roll.pick(engines));
    }
  }
  CHECK(cudaGetLastError() == cudaSuccess);
}

std::multiset<std::ptrdiff_t> bytes_in(const shape<3>& array, std::ptrdiff_t element, std::ptrdiff_t shift) {
  std::multiset<std::ptrdiff_t> all;
  array.for_each_index([&](const auto& at) {
    for (std::ptrdiff_t i = 0; i < element; ++i) all.insert(array.offset(at) * element + shift + i);
  });
  return all;
}

TEST_CASE("overlap and aliasing are judged as a list of all bytes would judge them") {
  dice roll{2};
  bytes block(4096);
  const auto any_shape = [&] {
    shape<3> array{.first = roll.between(500, 540)};
    for (auto& extent : array.extents) extent = roll.between(1, 3);
    for (auto& stride : array.strides) stride = roll.between(-12, 24);
    return array;
  };
  for (int round = 0; round < 400; ++round) {
    const shape<3> a = any_shape();
    const shape<3> b = any_shape();
    const std::ptrdiff_t shift = roll.between(0, 2);
    const auto a_bytes = bytes_in(a, sizeof(three_bytes), 0);
    const auto b_bytes = bytes_in(b, sizeof(three_bytes), shift);
    const detail::layout first = detail::layout_of(a.view<three_bytes>(block.data()), "a");
    const detail::layout second = detail::layout_of(b.view<three_bytes>(block.data() + shift), "b");
    CAPTURE(a.extents, a.strides, a.first, b.extents, b.strides, b.first, shift);
    REQUIRE(detail::aliases_itself(first) == (std::ranges::adjacent_find(a_bytes) != a_bytes.end()));
    REQUIRE(detail::overlap(first, second) ==
            std::ranges::any_of(a_bytes, [&](auto at) { return b_bytes.contains(at); }));
  }
}

}  // namespace
}  // namespace ferry::test
