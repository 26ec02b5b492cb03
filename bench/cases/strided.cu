// Strided copies beside the driver's 2D and 3D calls.

#include <ferry/copy/strided.cuh>

#include <array>

#include "support/workspace.hpp"

namespace ferry::bench {
namespace {

/// Slices of rows, in bytes.
struct box {
  std::size_t width;
  std::size_t rows;
  std::size_t slices = 1;
};

struct pitches {
  std::size_t row;
  std::size_t slice = 0;
};

struct places {
  const char* name;
  memory_kind src;
  memory_kind dst;
};

constexpr std::array<places, 5> all_routes{{{"on_gpu", memory_kind::device, memory_kind::device},
                                            {"pinned_down", memory_kind::device, memory_kind::pinned},
                                            {"pinned_up", memory_kind::pinned, memory_kind::device},
                                            {"pageable_down", memory_kind::device, memory_kind::pageable},
                                            {"pageable_up", memory_kind::pageable, memory_kind::device}}};

struct strided_case {
  std::string name;
  box size;
  pitches from;
  pitches to;
  std::array<double, all_routes.size()> ratios{0.9, 0.9, 0.9, 0.9, 0.9};

  [[nodiscard]] std::size_t span(pitches of) const {
    return (size.slices - 1) * of.slice + (size.rows - 1) * of.row + size.width;
  }

  template <class Byte>
  [[nodiscard]] auto view(Byte* data, pitches of) const {
    using extents = cuda::std::dextents<std::size_t, 3>;
    const cuda::std::array<std::size_t, 3> strides{size.slices == 1 ? GiB : of.slice, of.row, 1};
    return cuda::std::mdspan<Byte, extents, cuda::std::layout_stride>{
        data, {extents{size.slices, size.rows, size.width}, strides}};
  }

  /// Whether the destination, which may be anywhere, holds the source's rows, and zeroes between them.
  [[nodiscard]] bool arrived(byte_span dst) const {
    workspace& w = workspace::get();
    if (!location_of(dst).on_host()) {
      w.driver_copy(dst.data(), w.pinned_dst.data(), dst.size());
      dst = first(w.pinned_dst, dst.size());
    }
    std::vector<std::uint8_t>& expected = scratch();
    expected.assign(dst.size(), 0);
    for (std::size_t z = 0; z < size.slices; ++z) {
      for (std::size_t y = 0; y < size.rows; ++y) {
        std::memcpy(&expected[z * to.slice + y * to.row], &w.pinned_src[z * from.slice + y * from.row], size.width);
      }
    }
    return std::memcmp(expected.data(), dst.data(), dst.size()) == 0;
  }

  static std::vector<std::uint8_t>& scratch() {
    static std::vector<std::uint8_t> kept;
    return kept;
  }
};

/// The driver's calls that can do the job: a 2D call for each slice, and one 3D call if the slices are whole rows.
void add_driver_calls(comparison& what, const strided_case& job, std::uint8_t* src, std::uint8_t* dst) {
  const stream& on = workspace::get().on;
  const auto [width, rows, slices] = job.size;
  what.contenders.push_back({"2D", [=, &on, size = job.size] {
                               for (std::size_t z = 0; z < size.slices; ++z) {
                                 check_cuda(cudaMemcpy2DAsync(dst + z * job.to.slice, job.to.row,
                                                              src + z * job.from.slice, job.from.row, size.width,
                                                              size.rows, cudaMemcpyDefault, on.get()),
                                            "cudaMemcpy2DAsync");
                               }
                               check_cuda(cudaStreamSynchronize(on.get()), "cudaStreamSynchronize");
                             }});
  if (slices == 1 || job.from.slice % job.from.row != 0 || job.to.slice % job.to.row != 0) return;
  cudaMemcpy3DParms call{};
  call.srcPtr = {src, job.from.row, width, job.from.slice / job.from.row};
  call.dstPtr = {dst, job.to.row, width, job.to.slice / job.to.row};
  call.extent = {width, rows, slices};
  call.kind = cudaMemcpyDefault;
  what.contenders.push_back({"3D", [call, &on] {
                               check_cuda(cudaMemcpy3DAsync(&call, on.get()), "cudaMemcpy3DAsync");
                               check_cuda(cudaStreamSynchronize(on.get()), "cudaStreamSynchronize");
                             }});
}

void compare_strided(row& out, const strided_case& job, const places& way, double ratio) {
  workspace& w = workspace::get();
  const auto pick = [](memory_kind kind, auto& pageable, byte_span pinned, auto& on_gpu) {
    return kind == memory_kind::pageable ? pageable.data()
           : kind == memory_kind::pinned ? pinned.data()
                                         : on_gpu.data();
  };
  std::uint8_t* const src = pick(way.src, w.pageable_src, w.pinned_src, w.device_src);
  const byte_span dst{pick(way.dst, w.pageable_dst, w.pinned_dst, w.device_dst), job.span(job.to)};
  comparison what{.bytes = job.size.width * job.size.rows * job.size.slices,
                  .spoil = [&] { w.spoil(dst); },
                  .verify = [&] { return job.arrived(dst); },
                  .seconds_each = 0.05};
  what.contenders.push_back(
      {"ferry", [&] { ferry::copy(job.view(src, job.from), job.view(dst.data(), job.to), w.on); }});
  add_driver_calls(what, job, src, dst.data());
  for (std::size_t i = 1; i < what.contenders.size(); ++i) what.targets.push_back({what.contenders[i].name, ratio});
  out.compare(what);
}

const bool strided_rows = [] {
  const strided_case cases[] = {
      // One face of a 512^3 grid of doubles.
      {"face_8B", {8, 262144}, {4096}, {8}, {3, 5, 2, 5, 5}},
      {"into_face_8B", {8, 65536}, {8}, {512}},
      {"rows_64B", {64, 131072}, {256}, {64}},
      {"rows_256B", {256, 65536}, {1024}, {256}},
      {"rows_64KiB", {64 * KiB, 512}, {128 * KiB}, {64 * KiB}},
      {"padded_4000B", {4000, 8192}, {4000}, {4096}},
      {"unaligned_1001B", {1001, 16384}, {1003}, {1007}},
      {"small_100x400B", {400, 100}, {512}, {400}},
      // 128^3 doubles out of 256^3.
      {"block_3d", {1024, 128, 128}, {2048, 512 * KiB}, {1024, 128 * KiB}},
      // 1024 x 1024 floats, from column-major to row-major.
      {"transposed", {4, 1024, 1024}, {4096, 4}, {4, 4096}},
  };
  for (const strided_case& job : cases) {
    for (std::size_t i = 0; i < all_routes.size(); ++i) {
      add_case("strided/" + job.name + "/" + all_routes[i].name,
               [job, i](row& out) { compare_strided(out, job, all_routes[i], job.ratios[i]); });
    }
  }
  return true;
}();

}  // namespace
}  // namespace ferry::bench
