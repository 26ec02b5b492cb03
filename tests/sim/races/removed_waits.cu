// Two whole programs in plain CUDA, with each of their waits left out in turn.

#include <numeric>

#include "verdict.cuh"

using namespace plain;

namespace removed_waits {

/// Makes every wait but those that have one name.
struct waits_but {
  void stream(std::string_view name, cudaStream_t s, cudaEvent_t e) const {
    if (name != left_out) check_ok(cudaStreamWaitEvent(s, e));
  }
  void host(std::string_view name, cudaEvent_t e) const {
    if (name != left_out) check_ok(cudaEventSynchronize(e));
  }

  std::string_view left_out;
};

constexpr int gpus = 4, cells = 32, steps = 3;

__global__ void smooth(const int* now, int* next) {
  const unsigned i = threadIdx.x + 1;
  next[i] = static_cast<int>(0U + now[i - 1] + now[i] + now[i + 1]);
}

struct strip {
  explicit strip(int gpu) : selected{cudaSetDevice(gpu)} {}

  cudaError_t selected;
  device_ints buffers[2]{device_ints{cells + 2}, device_ints{cells + 2}};
  stream compute, copies;
  event uploaded, computed, sent, downloaded;
};

// A ring of strips. Each GPU computes, and then sends its outer cells to its neighbours' ghosts.
void stencil(waits_but wait) {
  const pinned_ints host(gpus * (cells + 2));
  std::fill_n(host + 0, gpus * (cells + 2), 1);
  const strip strips[gpus]{strip{0}, strip{1}, strip{2}, strip{3}};
  const auto each_gpu = [&](const auto& act) {
    for (int g = 0; g < gpus; ++g) {
      cudaSetDevice(g);
      act(strips[g], strips[(g + gpus - 1) % gpus], strips[(g + 1) % gpus], host + g * (cells + 2));
    }
  };

  each_gpu([&](const strip& own, const strip&, const strip&, int* part) {
    cudaMemcpyAsync(own.buffers[0], part, (cells + 2) * sizeof(int), cudaMemcpyDefault, own.copies);
    cudaEventRecord(own.uploaded, own.copies);
    wait.stream("upload", own.compute, own.uploaded);
  });
  for (int step = 0; step < steps; ++step) {
    const int next = (step + 1) % 2;
    each_gpu([&](const strip& own, const strip& left, const strip& right, int*) {
      wait.stream("left ghost", own.compute, left.sent);
      wait.stream("right ghost", own.compute, right.sent);
      smooth<<<1, cells, 0, own.compute>>>(own.buffers[step % 2], own.buffers[next]);
      cudaEventRecord(own.computed, own.compute);
    });
    each_gpu([&](const strip& own, const strip& left, const strip& right, int*) {
      wait.stream("edges", own.copies, own.computed);
      copy_int(left.buffers[next] + cells + 1, own.buffers[next] + 1, own.copies);
      copy_int(right.buffers[next], own.buffers[next] + cells, own.copies);
      cudaEventRecord(own.sent, own.copies);
    });
  }
  each_gpu([&](const strip& own, const strip&, const strip&, int* part) {
    wait.stream("needless", own.copies, own.computed);
    cudaMemcpyAsync(part, own.buffers[steps % 2] + 1, cells * sizeof(int), cudaMemcpyDefault, own.copies);
    cudaEventRecord(own.downloaded, own.copies);
  });
  each_gpu([&](const strip& own, const strip&, const strip&, int* part) {
    wait.host("result", own.downloaded);
    const long sum = std::accumulate(part, part + cells, 0L);
    check_ok(wait.left_out == "needless" && sum != 27 * cells);
  });
  each_gpu([](auto&&...) { cudaDeviceSynchronize(); });
  cudaSetDevice(0);
}

__global__ void negate(const int* in, int* out) { out[threadIdx.x] = ~in[threadIdx.x]; }

// Chunks pass through two slots on the host, and two each way on the GPU.
void pipeline(waits_but wait) {
  constexpr int chunks = 6;
  const pinned_ints staging(2 * cells), result(chunks * cells);
  const device_ints in(2 * cells), out(2 * cells);
  const stream up, compute, down;
  const event uploaded[2], computed[2], downloaded[2];
  for (int chunk = 0; chunk < chunks; ++chunk) {
    const int slot = chunk % 2, at = slot * cells;
    wait.host("staging slot", uploaded[slot]);
    std::iota(staging + at, staging + at + cells, chunk * cells);
    wait.stream("input slot", up, computed[slot]);
    cudaMemcpyAsync(in + at, staging + at, cells * sizeof(int), cudaMemcpyDefault, up);
    cudaEventRecord(uploaded[slot], up);
    wait.stream("input", compute, uploaded[slot]);
    wait.stream("output slot", compute, downloaded[slot]);
    negate<<<1, cells, 0, compute>>>(in + at, out + at);
    cudaEventRecord(computed[slot], compute);
    wait.stream("output", down, computed[slot]);
    cudaMemcpyAsync(result + chunk * cells, out + at, cells * sizeof(int), cudaMemcpyDefault, down);
    cudaEventRecord(downloaded[slot], down);
  }
  wait.host("result", downloaded[(chunks - 1) % 2]);
  for (int i = 0; i < chunks * cells; ++i) check_ok(result[i] != ~i && wait.left_out == "needless");
}

/// The whole program leaves out only a wait that others imply.
scenario without(void (*program)(waits_but), const char* name, std::vector<std::string> words) {
  return {name, [=](bool waits) { program({waits ? "needless" : name}); }, std::move(words)};
}

}  // namespace removed_waits

TEST_CASE("each wait that a stencil on four GPUs needs is named", "[alone]") {
  using namespace removed_waits;
  check_scenarios(
      {without(stencil, "upload", {"bytes 0 to 135", "written by cudaMemcpyAsync", "smooth"}),
       without(stencil, "left ghost", {"bytes 0 to 3 ", "smooth"}),
       without(stencil, "right ghost", {"bytes 132 to 135", "smooth"}),
       without(stencil, "edges", {"read by cudaMemcpyAsync", "written by the kernel removed_waits::smooth"}),
       without(stencil, "result", {"read by the main thread", "cudaStreamSynchronize"})});
}

TEST_CASE("each wait that a double-buffered pipeline needs is named", "[alone]") {
  using namespace removed_waits;
  const std::string reads = "read by the kernel removed_waits::negate",
                    writes = "written by the kernel removed_waits::negate";
  check_scenarios({without(pipeline, "staging slot", {"read by cudaMemcpyAsync", "written by the main thread"}),
                   without(pipeline, "input slot", {"\n  " + reads, "written by cudaMemcpyAsync"}),
                   without(pipeline, "input", {"written by cudaMemcpyAsync", reads}),
                   without(pipeline, "output slot", {"read by cudaMemcpyAsync", writes}),
                   without(pipeline, "output", {writes, "read by cudaMemcpyAsync"}),
                   without(pipeline, "result", {"read by the main thread"})});
}
