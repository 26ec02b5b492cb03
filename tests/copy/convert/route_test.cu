// Conversions between any two places, flat and strided.

#include "numbers.cuh"

namespace ferry::test {
namespace {

template <class T>
bytes bytes_in(const std::vector<T>& numbers) {
  const auto* const first = reinterpret_cast<const std::uint8_t*>(numbers.data());
  return {first, first + numbers.size() * sizeof(T)};
}

template <class T>
using cube = cuda::std::mdspan<T, cuda::std::dextents<std::size_t, 3>, cuda::std::layout_stride>;

/// How the elements of a cube lie in an array, from its second element on.
struct arrangement {
  std::array<std::size_t, 3> extents;
  cuda::std::array<std::size_t, 3> strides;

  template <class T>
  cube<T> in(void* array) const {
    return {static_cast<T*>(array) + 1, {typename cube<T>::extents_type{extents[0], extents[1], extents[2]}, strides}};
  }
  [[nodiscard]] std::size_t elements() const {
    return 3 + (extents[0] - 1) * strides[0] + (extents[1] - 1) * strides[1] + (extents[2] - 1) * strides[2];
  }
};

/// The gaps of the destination must stay as they were.
template <class From, class To>
void check_conversion(const route_case& route, const arrangement& src_lies, const arrangement& dst_lies, engine& via) {
  static const std::vector<From> numbers = trial_numbers<From>(1009);
  std::vector<From> from(src_lies.elements());
  for (std::size_t i = 0; i < from.size(); ++i) from[i] = numbers[i * 7919 % numbers.size()];
  std::vector<To> expected(dst_lies.elements(), To(1.0F));
  const memory src{route.from, bytes_in(from)};
  const memory dst{route.to, bytes_in(expected)};
  const stream s{device{route.from.gpu}};
  ferry::convert_async(src_lies.in<const From>(src.data()), dst_lies.in<To>(dst.data()), s, via);
  s.sync();
  const auto [planes, rows, columns] = src_lies.extents;
  for (std::size_t i = 0; i < planes * rows * columns; ++i) {
    const std::size_t index[] = {i / columns / rows, i / columns % rows, i % columns};
    const auto offset = [&](const arrangement& in) {
      return 1 + index[0] * in.strides[0] + index[1] * in.strides[1] + index[2] * in.strides[2];
    };
    expected[offset(dst_lies)] = converted_by_cuda<To>(from[offset(src_lies)]);
  }
  std::vector<To> seen(expected.size());
  std::memcpy(static_cast<void*>(seen.data()), dst.read().data(), dst.size());
  CHECK(std::equal(seen.begin(), seen.end(), expected.begin(), is_same_number<To>));
}

std::vector<route_case> routes_to_convert_on() {
  std::vector<route_case> routes = route_cases();
  for (const storage other : {storage::plain, storage::pageable}) {
    routes.insert(routes.end(), {{{storage::file}, {other}}, {{other}, {storage::file}}});
  }
  if (simulated)
    routes.insert(routes.end(), {{{storage::managed}, {storage::pinned}}, {{storage::managed}, {storage::plain}}});
  return routes;
}

void check_each_direction(const arrangement& a, const arrangement& b) {
  for (const route_case& route : routes_to_convert_on()) {
    CAPTURE(route);
    engine via{route.options};
    check_conversion<float, bf16>(route, a, b, via);
    check_conversion<std::uint8_t, float>(route, a, b, via);
    check_conversion<__half, bf16>(route, a, b, via);
  }
}

}  // namespace

TEST_CASE("a conversion takes any strides on every route") {
  need_gpus();
  constexpr std::array<std::size_t, 3> extents{3, 37, 21};
  const arrangement packed{extents, {37 * 21, 21, 1}};
  const arrangement padded{extents, {1000, 25, 1}};
  const arrangement interleaved{extents, {1, 3 * 21, 3}};
  check_each_direction(packed, packed);
  check_each_direction(interleaved, padded);
  check_each_direction(padded, packed);
  check_each_direction(packed, interleaved);
}

TEST_CASE("a conversion goes round the ring on every route", "[alone]") {
  need_gpus();
  check_each_direction({{1, 3, 100'003}, {1, 100'003, 1}}, {{1, 3, 100'003}, {1, 100'007, 1}});
}

TEST_CASE("floats go up as bf16") {
  need_gpus();
  const stream s{device{0}};
  const std::vector<float> floats = trial_numbers<float>(1000);
  ferry::device_buffer<__nv_bfloat16> bf16s(floats.size(), s);
  ferry::convert(floats, bf16s, s);  // half of the bytes cross the link
  std::vector<bf16> seen(floats.size());
  ferry::convert(bf16s, seen, s);
  CHECK(first_wrong(floats, seen) == nowhere);
}

TEST_CASE("a conversion refuses bad arguments before it queues anything") {
  need_gpus();
  const memory gpu{{storage::plain}, pattern(64, 1)};
  const auto floats = [&](std::size_t at, std::size_t count) {
    return std::span{reinterpret_cast<float*>(gpu.data() + at), count};
  };
  const std::span halves{reinterpret_cast<bf16*>(gpu.data()), 4};
  const auto refuses = [](const std::function<void()>& call, std::initializer_list<std::string_view> words) {
    check_throws_saying<std::invalid_argument>(call, words);
  };
  refuses([&] { ferry::convert(floats(32, 5), halves); }, {"5 elements", "other end 4"});
  refuses([&] { ferry::convert(floats(4, 4), halves); }, {"overlap"});
  refuses([&] { ferry::convert(floats(34, 4), halves); }, {"the source", "not aligned to 4"});
  refuses(
      [&] { ferry::convert(cuda::std::mdspan{floats(32, 4).data(), 1, 4}, cuda::std::mdspan{halves.data(), 2, 2}); },
      {"extents differ"});
  ferry::convert(floats(0, 0), halves.first(0));
  CHECK(gpu.read() == pattern(64, 1));
}

#ifdef FERRY_SIMULATED
TEST_CASE("the narrower type crosses the link, unless an end is pinned", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie4"})) return;
  constexpr std::size_t count = 10'000;
  for (const route_case& route : routes_to_convert_on()) {
    CAPTURE(route);
    const memory src{route.from, count * sizeof(float)};
    const memory dst{route.to, count * sizeof(float)};
    const stream s{device{0}};
    engine via{route.options};
    const auto as = []<class T>(T, const memory& all) { return std::span{reinterpret_cast<T*>(all.data()), count}; };
    const auto on_links = [&](const std::function<void()>& call) {
      call();  // which may prove a link
      sim::reset_counters();
      call();
      const sim::counters seen = sim::read_counters();
      std::size_t all = 0;
      for (int from = sim::host; from <= last_gpu(); ++from) {
        for (int to = sim::host; to <= last_gpu(); ++to) all += from == to ? 0 : seen.link_bytes(from, to);
      }
      return all;
    };
    const std::size_t of_copy = on_links([&] { ferry::copy(as(bf16{}, src), as(bf16{}, dst), s, via); });
    CHECK(on_links([&] { ferry::convert(as(float{}, src), as(bf16{}, dst), s, via); }) <= of_copy);
    CHECK(on_links([&] { ferry::convert(as(bf16{}, src), as(float{}, dst), s, via); }) <= of_copy);
    // Those counts leave out what kernels move. They convert at a pinned end, as fast as the link on any host.
    if (route.from.on_host() != route.to.on_host()) {
      const bool is_pinned =
          location_of(route.from.on_host() ? as(bf16{}, src) : as(bf16{}, dst)).kind == memory_kind::pinned;
      CHECK((via.stats().bytes(route_kind::staged) < 2 * count * sizeof(bf16)) == is_pinned);
    }
  }
}
#endif

}  // namespace ferry::test
