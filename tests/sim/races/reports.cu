// What a report says.

#include "verdict.cuh"

using namespace plain;

namespace reports {

constexpr int kernel_line = __LINE__ + 1;
__global__ void read_some(const int* cells, int* sum) { atomicAdd(sum, cells[10 + threadIdx.x]); }

constexpr int first_line = __LINE__ + 5;
void across_gpus() {
  const stream filler;
  cudaDeviceEnablePeerAccess(1, 0);
  int *cells = nullptr, *sum = ints_on(1);
  cudaMalloc(&cells, 100 * sizeof(int));
  cudaSetDevice(0);
  for (int i = 0; i < 3; ++i) {
    cudaMemsetAsync(cells, 0, 15 * sizeof(int), filler);
    cudaSetDevice(1);
    read_some<<<1, 20>>>(cells, sum);
    cudaSetDevice(0);
  }
  cudaFree(cells);
}

// The copy is still queued when the program ends on the wrong value.
void end_early(void (*end)()) {
  const pinned_ints cell;
  copy_int(cell, ints_on(0), nullptr);
  use(cell[0]);
  end();
}

}  // namespace reports

TEST_CASE("a race is found although the program exits before its second half has run", "[alone]") {
  if (died_saying({"race on bytes 0 to 3"})) return;
  reports::end_early([] { std::exit(0); });
}

TEST_CASE("a race is found although the program aborts before its second half has run", "[alone]") {
  if (died_saying({"race on bytes 0 to 3"})) return;
  reports::end_early(std::abort);
}

TEST_CASE("a report names both operations, their bytes and the missing wait, once", "[alone]") {
  if (is_rerun()) return reports::across_gpus();
  const auto at = [](int line) { return __FILE__ ":" + std::to_string(line); };
  const std::string allocation = at(reports::first_line), memset = at(reports::first_line + 3),
                    launch = at(reports::first_line + 5);
  const ferry::test::process_result result = rerun();
  CHECK(result.exit_code == 66);
  const std::vector<std::string> expected{
      std::string{"race on bytes 40 to 59 of the 400 bytes of device memory at 0x"},
      " on GPU 1, allocated at " + allocation,
      std::string{"written by cudaMemsetAsync in stream "},
      " of GPU 0, at " + memset,
      "read by the kernel reports::read_some(int const*, int*) at " + at(reports::kernel_line) +
          ", in the legacy stream of GPU 1, launched at " + launch,
      std::string{"missing: the legacy stream of GPU 1 must wait for stream "},
      "cudaEventRecord after " + memset + ", and cudaStreamWaitEvent before " + launch};
  for (const std::string& words : expected) CHECK_THAT(result.output, ContainsSubstring(words));
  // The next memset does not wait for the kernel either.
  CHECK_THAT(result.output, ContainsSubstring("after 2 race(s)"));
}
