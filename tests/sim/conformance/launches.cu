// What the simulated node and a real card must agree on: every form of <<<>>>.

#include <array>
#include <cuda/std/functional>
#include <sstream>
#include <string_view>
#include <vector>

#include "../plain_cuda.cuh"

using namespace plain;
using ferry::test::need_gpus;

namespace launches {

__global__ void store(int* to, int value = 7) { *to = value; }

__global__ void overloaded(int* to, int /*unnamed*/) { *to = 1; }
__global__ void overloaded(int* to, const char*) { *to = 2; }
__global__ void overloaded(int* to, int2 pair) { *to = pair.x * pair.y; }

template <class T, int factor = 1>
__global__ void scaled(T* to, const T* from, T offset) {
  *to = (from != nullptr ? *from : 0) * factor + offset;
}

template <class... Values>
static void __global__ __launch_bounds__(32) add_all(int* __restrict__ const to, Values... values) {
  *to = (0 + ... + values);
}

template <class Function>
__global__ void apply(int* to, Function f, int (* /*unused*/)(int), unsigned long) {
  *to = f(*to);
}

__global__ void where_am_i(int* to) { *to = sizeof __func__; }

__device__ int launched_without_arguments;
extern "C" __global__ void ferry_test_takes_nothing(void) { launched_without_arguments = 1; }

// Its friend is written with the same three characters that open a launch.
template <class T>
struct printable;
template <class T>
std::ostream& operator<<(std::ostream& out, printable<T> /*unused*/) {
  return out << "printed";
}
template <class T>
struct printable {
  friend std::ostream& operator<< <T>(std::ostream&, printable);
};

template <class Nested>
unsigned one(int /*unused*/) {
  return 1;
}

}  // namespace launches

#define LAUNCH_ONE(kernel, ...) kernel<<<1, 1>>>(__VA_ARGS__)
#define ONE_THREAD <<<1, 1>>>

TEST_CASE("a launch chooses its kernel and converts its arguments as a call does") {
  need_gpus();
  using namespace launches;
  const device_ints owner;
  int* const cell = owner;

  store<<<1, 1>>>(owner);
  CHECK(read_int(cell) == 7);
  overloaded<<<1, 1>>>(cell, short{0});
  CHECK(read_int(cell) == 1);
  overloaded<<<1, 1>>>(cell, nullptr);
  CHECK(read_int(cell) == 2);
  overloaded<<<1, 1>>>(cell, {3, 4});
  CHECK(read_int(cell) == 12);
  scaled<<<1, 1>>>(cell, cell, 1);
  CHECK(read_int(cell) == 13);
  ::launches::scaled<int, (3 > 2) + (1 << 1)><<<1, 1>>>(cell, cell, 0);
  CHECK(read_int(cell) == 39);
  scaled<int><<<1, 1>>>(cell, 0, 5);  // NOLINT(modernize-use-nullptr)
  CHECK(read_int(cell) == 5);
  add_all<<<1, 1>>>(cell, 1, short{2}, 3L);
  CHECK(read_int(cell) == 6);
  launches::apply<<<1, 1>>>(cell, cuda::std::negate<int>{}, nullptr, 0);
  CHECK(read_int(cell) == -6);
  where_am_i<<<1, 1>>>(cell);
  CHECK(read_int(cell) == sizeof "where_am_i");

  ferry_test_takes_nothing<<<1, 1>>>();
  int launched = 0;
  CHECK_OK(cudaMemcpyFromSymbol(&launched, launched_without_arguments, sizeof launched));
  CHECK(launched == 1);
}

TEST_CASE("a launch may stand in a macro or any statement, and name its kernel by any expression") {
  need_gpus();
  using launches::store;
  const device_ints cell;
  LAUNCH_ONE(store, cell, 1);
  CHECK(read_int(cell) == 1);

  const std::array table{&store};
  // clang-format off
  store ONE_THREAD (cell, 2);
  CHECK(read_int(cell) == 2);
  if (read_int(cell) == 2) (*table[0])<<<1, 1>>>(cell, 3); else store<<<1, 1>>>(cell, 0);
  CHECK(read_int(cell) == 3);
#ifndef __CUDA__  // nvcc allows spaces within the brackets; clang's CUDA mode does not
  const auto* const holder = &table;
  holder->at(0) << < dim3{1, 1}, launches::one<std::vector<std::vector<int>>>(0), 8 >> 4 >> > (cell, 4);
  CHECK(read_int(cell) == 4);
#endif
  for (const bool first : {true, false}) {
    first ? store<<<1, 1>>>(cell, 5) : store<<<1, 1>>>(cell, 6);
    CHECK(read_int(cell) == (first ? 5 : 6));
  }
  // clang-format on
  [&] { return store<<<1, 1>>>(cell, 7); }();
  CHECK(read_int(cell) == 7);
}

TEST_CASE("a launch takes its arguments at once, and may make another while it does") {
  need_gpus();
  const device_ints cells(2);
  const stream s;
  launches::store<<<1, 1>>>(cells, 0);  // loads it
  CHECK_OK(cudaDeviceSynchronize());
  int value = 1;
  {
    const gate stall{s};
    const auto inner = [&] {
      launches::store<<<1, 1, 0, s>>>(cells + 1, value++);
      return value++;
    };
    launches::store<<<1, 1, 0, s>>>(cells, inner());
  }
  CHECK(read_int(cells) == 2);
  CHECK(read_int(cells + 1) == 1);
}

TEST_CASE("a launch that is refused sets the last error") {
  need_gpus();
  const device_ints cell;
  launches::store<<<1, 1025>>>(cell);
  CHECK(cudaGetLastError() != cudaSuccess);
  launches::store<<<1, 1>>>(cell);
  CHECK_OK(cudaGetLastError());
}

TEST_CASE("text that only looks like a launch stays as it is") {
  // store<<<1, 1>>>(
  using namespace std::string_view_literals;
  CHECK("k<<<1, '\"'>>>(); __shared__"sv.size() == 27);
  CHECK(R"x(")k<<<1'000, 1>>>())x"sv.substr(3, 3) == std::string(3, '<'));
  std::ostringstream out;
  out << launches::printable<int>{} << '"' << 1'0;
  CHECK(out.str() == "printed\"10");
}
