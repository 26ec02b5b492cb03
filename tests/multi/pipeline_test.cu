#include <ferry/memory/detail/pools.hpp>
#include <ferry/runtime/launch.cuh>

#include <numeric>

#include "collective_case.hpp"
#include "support/capture.hpp"

namespace ferry::test {
namespace {

__global__ void mix(const std::uint8_t* a, const int* b, std::size_t offset, std::size_t n, double* sum, short* low) {
  for (std::size_t i = threadIdx.x; i < n; i += blockDim.x) {
    sum[i] = a[i] + b[i] + static_cast<double>(offset + i);
    low[i] = static_cast<short>(b[i] % 1000);
  }
}

using byte_input = std::span<const std::uint8_t>;
using byte_output = std::span<std::uint8_t>;

void pass_on(chunk k, byte_input in, byte_output out) {
  check_cuda(cudaMemcpyAsync(out.data(), in.data(), in.size(), cudaMemcpyDefault, k.stream.get()), "cudaMemcpyAsync");
}

}  // namespace

TEST_CASE("a pipeline runs kernels over inputs and outputs of different types, on every member") {
  need_gpus();
  const group gpus = all_gpus();
  engine e{frugal};
  for (const std::size_t n : {std::size_t{0}, std::size_t{2}, std::size_t{50'001}}) {
    for (const std::size_t chunk_size : {std::size_t{0}, std::size_t{1001}}) {
      CAPTURE(n, chunk_size);
      const bytes a = pattern(n, 1);
      pinned_buffer<int> b(n);
      std::iota(b.begin(), b.end(), 5);
      std::vector<double> sum(n), expected_sum(n);
      pinned_buffer<short> low(n);
      std::size_t next = 0;
      std::size_t calls = 0;
      const auto work = [&](chunk k, auto x, auto y, std::span<double> z, auto w) {
        CHECK((k.offset == next && k.size == z.size() && k.member == calls++ % gpus.size()));
        CHECK((k.stream == gpus.stream(k.member) && k.device == gpus.device(k.member) && k.device == current_device()));
        CHECK(reinterpret_cast<std::uintptr_t>(z.data()) % 256 == 0);
        next += k.size;
        launch(mix, 1, 32, k.stream, x.data(), y.data(), k.offset, k.size, z.data(), w.data());
      };
      pipeline(gpus, inputs(a, b), outputs(sum, low), work, {.chunk_size = chunk_size}, e);

      CHECK(next == n);
      CHECK((chunk_size == 0 ? calls >= std::min(n, gpus.size()) : calls == (n + chunk_size - 1) / chunk_size));
      for (std::size_t i = 0; i < n; ++i) expected_sum[i] = a[i] + b[i] + static_cast<double>(i);
      CHECK((sum == expected_sum));
      CHECK(std::equal(low.begin(), low.end(), b.begin(), [](short l, int whole) { return l == whole % 1000; }));
    }
  }
  CHECK(current_device() == device{0});
}

TEST_CASE("a pipeline takes any memory, works in place, and needs no input") {
  need_gpus();
  const group gpus = three_gpus();
  engine e{frugal};
  const bytes content = pattern(100 * KiB + 1, 1);
  for (const place where : all_places()) {
    CAPTURE(where);
    const memory data{where, content}, copied{where, content.size()};
    pipeline(gpus, inputs(data), outputs(copied), pass_on, e);
    pipeline(gpus, inputs(copied), outputs(copied), pass_on, {.chunk_size = 20 * KiB}, e);
    CHECK(first_difference(copied.read(), content) == nowhere);
  }
  bytes filled(1000);
  const auto fill_in = [](chunk k, byte_output out) {
    check_cuda(cudaMemsetAsync(out.data(), 7, out.size(), k.stream.get()), "cudaMemsetAsync");
  };
  pipeline(gpus, inputs(), outputs(filled), fill_in, e);
  CHECK(filled == bytes(1000, 7));
}

TEST_CASE("a pipeline keeps to its cap, and reports only what has arrived") {
  need_gpus();
  const group gpus{device{0}, device{last_gpu()}, device{0}};
  engine e{frugal};
  const bytes in = pattern(MiB + 3, 1);
  bytes out(in.size());
  constexpr std::size_t cap = 300'000;
  std::size_t reported = 0;
  const auto progress = [&](std::size_t done, std::size_t total) {
    CHECK((done > reported && total == in.size()));
    CHECK(std::memcmp(&in[reported], &out[reported], done - reported) == 0);
    reported = done;
    std::uint64_t used = 0;
    check_cuda(cudaMemPoolGetAttribute(detail::pools::existing(device{0}), cudaMemPoolAttrUsedMemCurrent, &used),
               "pool");
    CHECK((used > 0 && used <= cap));
  };
  pipeline(gpus, inputs(in), outputs(out), pass_on, {.device_bytes = cap, .progress = progress}, e);
  CHECK(reported == in.size());
}

TEST_CASE("a pipeline starts after earlier work, and downloads after the function's work") {
  need_gpus();
  const group gpus = three_gpus();
  memory in{{storage::pinned}, bytes(3000)};
  const memory out{{storage::pinned}, bytes(3000)};
  std::optional<gate> stall{gpus.stream(2)};
  in.set_in_order(9, gpus.stream(2));
  const auto open_soon = [&] {
    return std::async(std::launch::async, [&] {
      let_others_run();
      stall.reset();
    });
  };
  std::future<void> opened = open_soon();
  pipeline(gpus, inputs(in), outputs(out), [&](chunk k, byte_input from, byte_output to) {
    if (k.member == 2) {
      opened.get();
      stall.emplace(k.stream);
    }
    pass_on(k, from, to);
    if (k.member == 2) opened = open_soon();
  });
  opened.get();
  CHECK(out.read() == bytes(3000, 9));
}

TEST_CASE("what the function or the progress report throws reaches the caller, once nothing is in flight") {
  need_gpus();
  struct own_error {
    int code;
  };
  const group gpus = three_gpus();
  engine e{frugal};
  const bytes in = pattern(200 * KiB, 1);
  bytes out(in.size());
  const auto fail_late = [](chunk k, byte_input from, byte_output to) {
    pass_on(k, from, to);
    if (k.offset == 100 * KiB) throw own_error{42};
  };
  try {
    pipeline(gpus, inputs(in), outputs(out), fail_late, {.chunk_size = 10 * KiB}, e);
    FAIL("nothing was thrown");
  } catch (const own_error& error) {
    CHECK(error.code == 42);
  }
  CHECK(first_difference(out, in) == 100 * KiB);
  for (std::size_t i = 0; i < gpus.size(); ++i) CHECK(gpus.stream(i).ready());
  CHECK(current_device() == device{0});

  const pipeline_options cancel{.chunk_size = 10 * KiB,
                                .progress = [](std::size_t, std::size_t) { throw own_error{}; }};
  CHECK_THROWS_AS(pipeline(gpus, inputs(in), outputs(out), pass_on, cancel, e), own_error);
  pipeline(gpus, inputs(in), outputs(out), pass_on, e);
  CHECK(first_difference(out, in) == nowhere);
}

TEST_CASE("a pipeline does not wait for what its members are given after its last chunk") {
  need_gpus();
  const group gpus{device{0}};
  const bytes in = pattern(KiB, 1);
  bytes out(in.size());
  std::optional<gate> later;
  const auto stall = [&](std::size_t, std::size_t) { later.emplace(gpus.stream(0)); };
  pipeline(gpus, inputs(in), outputs(out), pass_on, {.chunk_size = KiB, .progress = stall});
  CHECK(first_difference(out, in) == nowhere);
}

TEST_CASE("a pipeline refuses bad arguments and capture before it calls the function") {
  need_gpus();
  const stream s{device{0}};
  const group gpus{s};
  bytes a(1000), b(1000), shorter(999);
  const auto run = [&](byte_input in, byte_output out, const pipeline_options& options = {}) {
    pipeline(gpus, inputs(in), outputs(out), [](chunk, byte_input, byte_output) { FAIL_CHECK("it ran"); }, options);
  };
  using bad = std::invalid_argument;
  check_throws_saying<bad>([&] { run(a, shorter); }, {"input 0 has 1000", "output 0 has 999"});
  check_throws_saying<bad>([&] { run(std::span{a}.first(900), std::span{a}.last(900)); }, {"overlap"});
  check_throws_saying<bad>([&] { run(a, b, {.device_bytes = 100}); }, {"device_bytes is 100", "needs 512"});
  check_throws_saying<bad>([&] { run(a, b, {.chunk_size = 512, .device_bytes = 1000}); }, {"512 elements", "1024"});
  check_throws_saying<bad>([&] { pipeline(gpus, inputs(), outputs(a, a), [](auto...) {}); }, {"overlap"});
  graph_capture graph{s};
  check_throws_saying<cuda_error>([&] { run(a, b); }, {"pipeline", "captured"});
  graph.end();
}

}  // namespace ferry::test
