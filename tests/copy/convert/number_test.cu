// The bits of each conversion.

#include <cfenv>

#include "numbers.cuh"

namespace ferry::test {
namespace {

constexpr std::size_t wide_trials = 40'000;

template <class From, class... To>
void check_each_number() {
  const std::vector<From> from = trial_numbers<From>(wide_trials);
  const auto check = [&]<class T>(T) {
    std::vector<T> to(from.size());
    for (std::size_t i = 0; i < from.size(); ++i) {
      using format = detail::format_of<From>;
      const auto bits =
          detail::convert_number<format, detail::format_of<T>>(detail::same_bits<detail::stored<format>>(from[i]));
      std::memcpy(static_cast<void*>(&to[i]), &bits, sizeof bits);
    }
    return first_wrong(from, to);
  };
  CAPTURE(typeid(From).name());
  CHECK(std::vector{check(To{})...} == std::vector(sizeof...(To), nowhere));
}

template <class... Types>
void check_each_pair() {
  (check_each_number<Types, Types...>(), ...);
}

/// In each of the CPU's loops, and in the kernel.
template <class From, class To>
void check_everywhere() {
  CAPTURE(typeid(From).name(), typeid(To).name());
  std::vector<From> from = trial_numbers<From>(wide_trials);
  from.push_back(from[1]);  // so that the last vector is not full
  std::vector<To> to;
  for (int set = 0; set <= static_cast<int>(detail::best_vector_set()); ++set) {
    to.assign(from.size(), To{});
    detail::convert_with<detail::format_of<From>, detail::format_of<To>>(
        static_cast<detail::vector_set>(set), reinterpret_cast<const std::byte*>(from.data()),
        reinterpret_cast<std::byte*>(to.data()), from.size());
    CHECK(first_wrong(from, to) == nowhere);
  }
  device_buffer<From> src(from.size(), device{0});
  device_buffer<To> dst(from.size(), device{0});
  ferry::copy(from, src);
  ferry::convert(src, dst);
  ferry::copy(dst, to);
  CHECK(first_wrong(from, to) == nowhere);
}

template <class From, class To>
__global__ void convert_as_cuda_does(const From* from, To* to) {
  const unsigned int i = blockIdx.x * blockDim.x + threadIdx.x;
  to[i] = To(from[i]);
}

/// On a real GPU, these are its own instructions.
template <class From, class To>
void check_against_kernel() {
  const std::vector<From> from = trial_numbers<From>(std::size_t{1} << 14);
  std::vector<To> ours(from.size());
  std::vector<To> theirs(from.size());
  const stream s{device{0}};
  device_buffer<From> src(from.size(), s);
  device_buffer<To> dst(from.size(), s);
  ferry::copy(from, src, s);
  ferry::launch(convert_as_cuda_does<From, To>, from.size() / 256, 256, s, src.data(), dst.data());
  ferry::copy(dst, theirs, s);
  ferry::convert(from, ours);
  CHECK(std::equal(ours.begin(), ours.end(), theirs.begin(), is_same_number<To>));
}

}  // namespace

TEST_CASE("every pair of types converts as CUDA does: all 16-bit patterns, and seeded wider ones", "[alone]") {
  check_each_pair<double, float, __half, bf16, e4m3, e5m2, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t,
                  std::int32_t, std::uint32_t, std::int64_t, std::uint64_t>();
}

TEST_CASE("each set of vector instructions and the kernel give those bits", "[alone]") {
  need_gpus();
  check_everywhere<float, bf16>();
  check_everywhere<bf16, float>();
  check_everywhere<float, __half>();
  check_everywhere<__half, bf16>();
  check_everywhere<double, float>();
  check_everywhere<float, double>();
  check_everywhere<double, e4m3>();
  check_everywhere<e5m2, short>();
  check_everywhere<std::uint8_t, float>();
  check_everywhere<float, unsigned long>();
  check_everywhere<long long, bf16>();
  check_everywhere<int, char>();
}

TEST_CASE("the CPU gives the bits that a kernel's own conversions do", "[alone]") {
  need_gpus();
  check_against_kernel<float, bf16>();
  check_against_kernel<float, __half>();
  check_against_kernel<double, float>();
  check_against_kernel<double, e4m3>();
  check_against_kernel<long long, __half>();
  if (!simulated) check_against_kernel<long long, bf16>();
}

TEST_CASE("a value that does not fit becomes what the manual says") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const std::vector<float> floats{2.5F, 3.5F, -2.5F, 300, -infinity, std::nanf("")};
  std::vector<unsigned long> wide(floats.size());
  ferry::convert(floats, wide);
  CHECK(wide == std::vector<unsigned long>{2, 4, 0, 300, 0, 0});
  std::vector<signed char> narrow(3);
  ferry::convert(std::array{-129, 128, -5}, narrow);
  CHECK(narrow == std::vector<signed char>{-128, 127, -5});
  std::vector<e4m3> tiny(1);
  ferry::convert(std::array{double{infinity}}, tiny);
  CHECK(value_of(tiny[0]) == 448);
}

TEST_CASE("the thread's rounding mode changes no result, and is left as it was") {
  const std::vector<double> from = trial_numbers<double>(1000);
  std::vector<float> to(from.size());
  std::fesetround(FE_UPWARD);
  ferry::convert(from, to);
  const int after = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(after == FE_UPWARD);
  CHECK(first_wrong(from, to) == nowhere);
}

}  // namespace ferry::test
