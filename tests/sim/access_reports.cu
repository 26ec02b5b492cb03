// Memory that the host, a kernel or a copy may not touch, and what the simulated node says when one does.

#include <sys/mman.h>

#include "memory_kinds.cuh"
#include "scenario.cuh"

using namespace plain;

namespace {

__global__ void accumulate(int* total, const int* from) { *total += *from; }

int peek(const int* at) { return *static_cast<const volatile int*>(at); }

}  // namespace

TEST_CASE("the host touching a host mapping that is only the GPU's is explained", "[alone]") {
  if (died_saying({"the host touched", "mapped memory", "on the host", "cuMemSetAccess"})) return;
  reservation range;
  int* const memory = range.map(0, numa_node_0, may_write);
  set_and_wait(memory, 1);
  CHECK(peek(memory) == 1);
}

TEST_CASE("the host touching a host pool's memory too early is explained", "[alone]") {
  if (died_saying({"the host touched", "before its stream allocated it"})) return;
  const cudaMemPool_t pool = make_host_pool(true);
  const stream s;
  const gate stall{s};
  int* memory = nullptr;
  CHECK_OK(cudaMallocFromPoolAsync(&memory, sizeof(int), pool, s));
  CHECK(peek(memory) == -1);
}

TEST_CASE("a kernel touching a host pool that is only the CPU's is explained", "[alone]") {
  if (died_saying({"a kernel on GPU 0", "pool memory", "cudaMemPoolSetAccess"})) return;
  CHECK_OK(launch(accumulate, 1, 1, nullptr, ints_on(0), ints_from(make_host_pool(false))));
  CHECK_OK(cudaDeviceSynchronize());
}

TEST_CASE("a kernel writing a host mapping that only the CPU may write is explained", "[alone]") {
  if (died_saying({"a kernel on GPU 0", "on the host", "cuMemSetAccess"})) return;
  reservation range;
  set_and_wait(range.map(0, numa_node_0, may_read, may_write), 1);
}

TEST_CASE("a kernel writing a read-only device mapping is explained", "[alone]") {
  if (died_saying({"a kernel on GPU 0", "mapped memory", "cuMemSetAccess"})) return;
  reservation range;
  set_and_wait(range.map(0, gpu_0, may_read), 1);
}

TEST_CASE("a kernel writing memory that is registered read-only is explained", "[alone]") {
  if (died_saying({"a kernel on GPU 0", "registered read-only"})) return;
  std::vector<int> host(3);
  CHECK_OK(cudaHostRegister(host.data(), 3 * sizeof(int), cudaHostRegisterReadOnly));
  set_and_wait(&host[1], 1);
}

TEST_CASE("a kernel that keeps to its rights has its effect once, on every kind of memory") {
  reservation range;
  int* const source = range.map(0, numa_node_0, may_read, may_write);
  *source = 5;
  constexpr std::size_t bytes = 4096;
  int* const shared =
      static_cast<int*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  CHECK_OK(cudaHostRegister(shared, bytes, 0));
  const device_ints device;
  const pinned_ints pinned;
  for (int* const total : {shared, device + 0, pinned + 0, range.map(1, numa_node_0, may_write, may_write)}) {
    CHECK_OK(cudaMemset(total, 0, sizeof(int)));
    CHECK_OK(launch(accumulate, 1, 1, nullptr, total, source));
    CHECK(read_int(total) == 5);
  }
  CHECK_STATUS(cudaMemset(source, 0, sizeof(int)), cudaErrorInvalidValue);
  CHECK_STATUS(DRIVER(cuStreamWriteValue32)(nullptr, address(source), 1, 0), CUDA_ERROR_INVALID_VALUE);
  CHECK_OK(cudaHostUnregister(shared));
  munmap(shared, bytes);
}

TEST_CASE("a copy into reserved addresses with nothing mapped is explained", "[alone]") {
  if (died_saying({"cudaMemcpy would crash", "the destination", "where nothing is mapped"})) return;
  const reservation range;
  copy_ints(range[1], ints_on(0));
}

TEST_CASE("a copy that starts past the end of an allocation is explained", "[alone]") {
  if (died_saying({"would crash", "the source", "past the end of the 4 bytes of device memory"})) return;
  read_int(ints_on(0) + 2);
}

TEST_CASE("a copy by the CPU into a mapping that it may not write is explained", "[alone]") {
  if (died_saying({"would crash", "the CPU, which may not write"})) return;
  reservation range;
  int* const memory = range.map(0, numa_node_0, may_write, may_read);
  REQUIRE(copy_ints(memory, ints_on(0)) == cudaSuccess);
  const int value = 1;
  copy_ints(memory, &value);
}

TEST_CASE("a copy across mappings on the host and on a GPU is explained", "[alone]") {
  if (died_saying({"would crash", "mappings on the host and on a GPU"})) return;
  reservation range;
  range.map(0, gpu_0, may_write);
  copy_ints(ints_on(0, 2), range.map(1, numa_node_0, may_write, may_write) - 1, 2);
}

TEST_CASE("a copy from a wild pointer is explained", "[alone]") {
  if (died_saying({"cudaMemcpy touched", "in no allocation"})) return;
  int* const device = ints_on(0);
  copy_ints(device, static_cast<int*>(mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
}

TEST_CASE("a pointer in no allocation is not blamed on the direction", "[alone]") {
  if (!is_rerun()) {
    const auto result = rerun();
    CHECK(result.exit_code == 0);
    CHECK_THAT(result.output, ContainsSubstring("is in no allocation") && ContainsSubstring("past the end"));
    CHECK_THAT(result.output, !ContainsSubstring("cudaMemcpyKind"));
    return;
  }
  int from = 0, to = 0;
  CHECK_STATUS(cudaMemcpy(&to, &from, sizeof to, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
  CHECK_STATUS(cudaMemcpy(ints_on(0) + 2, &from, sizeof to, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
}

TEST_CASE("a copy whose ends overlap is refused, and one whose rows only interleave is not") {
  const device_ints memory(16);
  CHECK_STATUS(copy_ints(memory + 3, memory, 4), cudaErrorInvalidValue);
  CHECK_STATUS(copy_ints(memory, memory), cudaErrorInvalidValue);
  CHECK_OK(copy_ints(memory + 4, memory, 4));
  CHECK_OK(cudaMemcpy2D(memory + 2, 16, memory, 16, 8, 4, cudaMemcpyDefault));
  CHECK_STATUS(cudaMemcpy2D(memory + 2, 16, memory, 20, 8, 3, cudaMemcpyDefault), cudaErrorInvalidValue);
}
