// Conversions, counted in the wider type, beside a pinned copy of as many bytes.

#include <cuda_bf16.h>
#include <cuda_fp8.h>

#include <ferry/ferry.cuh>

#include <algorithm>
#include <cmath>

#include "support/flat_comparison.hpp"
#include "support/host.hpp"

namespace ferry::bench {
namespace {

/// The workspace's bytes serve as numbers, NaNs and subnormals among them.
template <class From, class To>
void conversion(row& out, byte_span src, byte_span dst, contender baseline, double ratio,
                engine& via = default_engine()) {
  workspace& w = workspace::get();
  const std::size_t count = src.size() / std::max(sizeof(From), sizeof(To));
  const std::span from{reinterpret_cast<const From*>(src.data()), count};
  const std::span to{reinterpret_cast<To*>(dst.data()), count};
  std::vector<To> expected(count);
  for (std::size_t i = 0; i < count; ++i) expected[i] = To(reinterpret_cast<const From*>(w.pinned_src.data())[i]);
  const auto is_converted = [&] {
    w.driver_copy(to.data(), w.pinned_dst.data(), to.size_bytes());
    const auto is_same = [](To a, To b) {
      return float(a) == float(b) || (std::isnan(float(a)) && std::isnan(float(b)));
    };
    return std::equal(expected.begin(), expected.end(), reinterpret_cast<const To*>(w.pinned_dst.data()), is_same);
  };
  comparison what{.bytes = src.size(),
                  .contenders = {{"ferry", [&] { ferry::convert(from, to, w.on, via); }}, baseline},
                  .spoil = [&] { w.spoil(dst); },
                  .verify = is_converted,
                  .seconds_each = 0.3};
  if (ratio != 0) what.targets = {{baseline.name, ratio}};
  out.compare(what);
}

contender plain_copy(const char* name, byte_span src, byte_span dst) {
  const workspace& w = workspace::get();
  return {.name = name,
          .run = [=, &w] { w.driver_copy(src.data(), dst.data(), GiB); },
          .spoil = [=, &w] { w.spoil(dst); },
          .verify = [=, &w] { return w.holds_source(dst); }};
}

template <class From, class To>
void add_over_link(const std::string& types, way direction, double ratio) {
  add_case("convert/" + name_of(direction) + "/" + types, [=](row& out) {
    workspace& w = workspace::get();
    const byte_span up_to = first(w.device_dst, GiB);
    const byte_span down_from = first(w.device_src, GiB);
    direction == way::up
        ? conversion<From, To>(out, w.pageable_src, up_to, plain_copy("pinned", w.pinned_src, up_to), ratio)
        : conversion<From, To>(out, down_from, w.pageable_dst, plain_copy("pinned", down_from, w.pinned_dst), ratio);
  });
}

/// Beside a pinned copy of the wider type, and then a kernel.
template <class From, class To>
void add_from_pinned(const std::string& types) {
  for (const int cores : {2, 4, 16}) {
    add_case("convert/pinned_up/" + types + "/" + std::to_string(cores) + "_cores", [=](row& out) {
      workspace& w = workspace::get();
      const byte_span src = w.pinned_src.first(128 * MiB);
      const std::span wide{reinterpret_cast<From*>(w.device_dst.data() + src.size()), src.size() / sizeof(From)};
      const auto in_two_steps = [&] {
        check_cuda(cudaMemcpyAsync(wide.data(), src.data(), src.size(), cudaMemcpyDefault, w.on.get()),
                   "cudaMemcpyAsync");
        ferry::convert(wide, std::span{reinterpret_cast<To*>(w.device_dst.data()), wide.size()}, w.on);
      };
      on_cores(out, cores, [&](engine& via) {
        conversion<From, To>(out, src, first(w.device_dst, src.size()), {"two_steps", in_two_steps}, 1 / 1.1, via);
      });
    });
  }
}

void within_gpu(row& out) {
  const byte_span src = first(workspace::get().device_src, GiB);
  const byte_span dst = first(workspace::get().device_dst, GiB);
  conversion<float, __nv_bfloat16>(out, src, dst, plain_copy("driver", src, dst), 0);
}

const bool convert_rows = [] {
  add_over_link<float, __nv_bfloat16>("fp32_to_bf16", way::up, 1.5);
  add_over_link<double, float>("fp64_to_fp32", way::up, 1.4);
  add_over_link<__nv_bfloat16, float>("bf16_to_fp32", way::down, 1.6);
  add_over_link<std::uint8_t, float>("uint8_to_fp32", way::up, 3.3);
  add_from_pinned<float, __nv_bfloat16>("fp32_to_bf16");
  add_from_pinned<__nv_bfloat16, __nv_fp8_e4m3>("bf16_to_fp8");
  add_case("convert/gpu/fp32_to_bf16", within_gpu);
  return true;
}();

}  // namespace
}  // namespace ferry::bench
