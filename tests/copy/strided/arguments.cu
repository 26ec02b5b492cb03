#include "trials.hpp"

namespace ferry::test {
namespace {

struct every_other : cuda::std::default_accessor<int> {
  static int& access(int* data, std::size_t index) { return data[2 * index]; }
};
static_assert(!detail::is_plain_accessor<every_other>);
#if CCCL_VERSION >= 3000000
static_assert(detail::is_plain_accessor<cuda::restrict_accessor<cuda::std::aligned_accessor<int, 16>>>);
static_assert(!detail::is_plain_accessor<cuda::restrict_accessor<every_other>>);
#endif
#if CCCL_VERSION >= 3001000
static_assert(detail::is_plain_accessor<cuda::device_accessor<cuda::std::default_accessor<int>>>);
#endif

TEST_CASE("bad layouts are rejected with their values, and nothing is written") {
  need_gpus();
  const stream on{device{0}};
  const copy_case<float, 2> job{{storage::pageable}, rows_of(4, 6, 8), {storage::plain}, rows_of(4, 6, 8)};
  const auto in_dst = [&](const shape<2>& array) { return array.view<float>(job.dst_block.data()); };
  constexpr std::ptrdiff_t huge = std::ptrdiff_t{1} << 61;
  CHECK_REJECTED(ferry::copy_async(job.src(), in_dst(rows_of(6, 4, 4)), on), "extents 6 x 4");
  CHECK_REJECTED(ferry::copy(job.src(), in_dst(rows_of(4, 0, 4))), "extents differ");
  CHECK_REJECTED(ferry::copy(job.src(), in_dst(rows_of(4, 6, 5)), on), "strides 5, 1");
  CHECK_REJECTED(ferry::copy(job.src(), in_dst(rows_of(4, 6, 0))), "two indices");
  CHECK_REJECTED(ferry::copy_async(job.dst(), in_dst({{4, 6}, {8, 1}, 21}), on, on), "overlap");
  CHECK_REJECTED(ferry::copy(job.dst(), job.dst()), "overlap");
  CHECK_REJECTED(ferry::copy(job.src(), in_dst({{4, 6}, {huge, 1}})), "overflows");
  CHECK_REJECTED(ferry::copy(in_dst({{huge, 6}, {0, 1}}), job.dst()), "overflows");
  CHECK_REJECTED(ferry::copy(in_dst({{-4, 6}, {8, 1}}), job.dst()), "extent -4");
  CHECK_REJECTED(ferry::copy(job.from.view<float>(nullptr), job.dst()), "null");
  CHECK_REJECTED(ferry::copy(job.src(), in_dst({{4, 6}, {std::ptrdiff_t{1} << 36, 1}})), "past the end");
  on.sync();
  CHECK(job.untouched());
}

TEST_CASE("an empty mdspan copies nothing, and one of rank 0 its element") {
  need_gpus();
  const auto empty = rows_of(3, 0, 0).view<int>(nullptr);
  ferry::copy(empty, empty);
  CHECK(route_of(empty, empty).kind == route_kind::none);

  using scalar = cuda::std::mdspan<int, cuda::std::extents<int>>;
  device_buffer<int> on_gpu(1, device{0});
  int values[] = {7, 0};
  ferry::copy(scalar{&values[0]}, scalar{on_gpu.data()});
  ferry::copy(scalar{on_gpu.data()}, scalar{&values[1]});
  CHECK(values[1] == 7);
}

TEST_CASE("the standard layouts are copied into each other") {
  need_gpus();
  using size = cuda::std::extents<short, 2, 3>;
  engine via{small_engine()};
  const std::array by_rows{1, 2, 3, 4, 5, 6};
  device_buffer<int> on_gpu(6, device{0});
  ferry::copy(cuda::std::mdspan<const int, size>{by_rows.data()},
              cuda::std::mdspan<int, size, cuda::std::layout_left>{on_gpu.data()}, via);
  std::array<int, 6> by_columns{};
  ferry::copy(on_gpu, by_columns);
  CHECK(by_columns == std::array{1, 4, 2, 5, 3, 6});
}

TEST_CASE("interleaved views of one array do not overlap") {
  need_gpus();
  const shape<2> left = rows_of(50, 3, 7);
  shape<2> right = left;
  right.first += 3;
  for (const place where : all_places()) {
    CAPTURE(where);
    const bytes before = pattern(left.room * sizeof(float), 1);
    const memory block{where, before};
    ferry::copy(left.view<float>(block.data()), right.view<float>(block.data()));
    CHECK(block.read() == copied_by_loop(before, left, before, right, sizeof(float)));
  }
}

TEST_CASE("shapes that mean the same are normalised to the same") {
  bytes block(8192);
  const auto normal = [&](const auto& from, const auto& to, auto element) {
    using type = decltype(element);
    const detail::layout_pair ends =
        detail::checked_pair(detail::layout_of(from.template view<type>(block.data()), "the source"),
                             detail::layout_of(to.template view<type>(block.data() + 4096), "the destination"));
    return std::tuple{ends.src.origin, ends.dst.origin, ends.src.width, ends.src.all_axes, ends.dst.all_axes};
  };
  const auto plain = normal(shape<2>{{12, 16}, {64, 1}}, shape<2>{{12, 16}, {16, 1}}, std::uint8_t{});
  CHECK(std::get<2>(plain) == 16);
  CHECK(normal(shape<2>{{4, 12}, {1, 16}}, shape<2>{{4, 12}, {1, 4}}, float{}) == plain);
  CHECK(normal(shape<2>{{12, 4}, {-16, -1}, 179}, shape<2>{{12, 4}, {-4, -1}, 47}, float{}) == plain);
  CHECK(normal(shape<5>{{2, 3, 1, 2, 4}, {2, 64, 999, 1, 16}}, shape<5>{{2, 3, 1, 2, 4}, {2, 16, 7, 1, 4}}, float{}) ==
        plain);
}

TEST_CASE("rows that the driver's 2D call refuses are still copied") {
  need_gpus();
  // A source that repeats has a pitch below its width.
  const copy_case<float, 2> job{
      {storage::plain}, {{9, 2000}, {0, 1}, 0, 2000}, {storage::pinned}, rows_of(9, 2000, 2004)};
  ferry::copy(job.src(), job.dst());
  CHECK(job.first_wrong() == nowhere);

  const copy_case<float, 2> wide{{storage::plain}, rows_of(2, 2000, 2004), {storage::pinned}, rows_of(2, 2000, 2008)};
#ifdef FERRY_SIMULATED
  sim::fail_call("cudaMemcpy2DAsync", 1, cudaErrorInvalidPitchValue);
  ferry::copy(wide.src(), wide.dst());
  CHECK_FALSE(sim::failure_pending());
#else
  const shape<2> beyond_32_bits = rows_of(2, 2000, (std::ptrdiff_t{1} << 30) + 4);
  const memory sparse{{storage::plain}, (4 * KiB + 1) * MiB};
  ferry::copy(wide.src(), beyond_32_bits.view<float>(sparse.data()));
  ferry::copy(beyond_32_bits.view<float>(sparse.data()), wide.dst());
#endif
  CHECK(wide.first_wrong() == nowhere);
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("rows that are over 4 GiB apart in pageable memory are copied") {
  need_gpus();
  constexpr std::ptrdiff_t pitch = (std::ptrdiff_t{1} << 32) + 5;
  constexpr std::size_t room = pitch + 4096;
  void* const sparse = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(sparse != MAP_FAILED);
  const auto far_apart = rows_of(2, 100, pitch).view<char>(static_cast<std::uint8_t*>(sparse));
  const copy_case<char, 2> job{{storage::plain}, rows_of(2, 100, 128), {storage::plain}, rows_of(2, 100, 101)};
  engine via{small_engine()};
  ferry::copy(job.src(), far_apart, via);
  ferry::copy(far_apart, job.dst(), via);
  munmap(sparse, room);
  CHECK(job.first_wrong() == nowhere);
}

}  // namespace
TEST_CASE("a part of an mdspan is copied to and from a flat range") {
  need_gpus();
  std::array cells{1, 2, 3, 4, 5, 6};
  const cuda::std::mdspan matrix{cells.data(), 2, 3};
  device_buffer<int> packed(4, device{0});
  const cuda::std::strided_slice<int, int, int> columns{.offset = 1, .extent = 2, .stride = 1};
  const auto last_columns = cuda::std::submdspan(matrix, cuda::std::full_extent, columns);
  ferry::copy(last_columns, packed);
  std::array<int, 4> seen{};
  ferry::copy(packed, seen);
  CHECK(seen == std::array{2, 3, 5, 6});
  ferry::copy(std::array{7, 8, 9, 0}, last_columns);
  CHECK(cells == std::array{1, 7, 8, 4, 9, 0});
  CHECK(route_of(packed, last_columns).kind == route_kind::staged);
  check_throws_saying<std::invalid_argument>([&] { ferry::copy(matrix, packed); }, {"has 4 elements", "other end 6"});
}

}  // namespace ferry::test
