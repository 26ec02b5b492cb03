// What the simulated node and a real card must agree on: memory that the program maps itself.

#include "../memory_kinds.cuh"

using namespace plain;
using ferry::test::need_gpus;

namespace {

unsigned long long access_of(CUmemLocation who, const void* pointer) {
  unsigned long long flags = 9;
  CHECK_OK(DRIVER(cuMemGetAccess)(&flags, &who, address(pointer)));
  return flags;
}

}  // namespace

TEST_CASE("a host mapping says who may touch it") {
  need_gpus();
  for (const CUmemAccess_flags for_gpu : {may_write, may_read, no_access}) {
    for (const CUmemAccess_flags for_cpu : {may_write, may_read, no_access}) {
      CAPTURE(for_gpu, for_cpu);
      reservation range;
      int* const inside = range.map(1, numa_node_0, for_gpu, for_cpu) + 32;
      const facts f = ask(inside);
      CHECK(f.type == CU_MEMORYTYPE_HOST);
      CHECK(f.start == address(range[0]));
      CHECK(f.mapping_start == address(range[1]));
      CHECK(f.mapping_size == reservation::slot_bytes);
      CHECK(f.on_device == (for_gpu != no_access ? address(inside) : 0));
      CHECK(f.on_host == (for_cpu != no_access ? address(inside) : 0));
      CHECK(f.access == for_gpu);
      CHECK(f.context == nullptr);
      CHECK(access_of(gpu_0, inside) == for_gpu);
      CHECK(access_of(numa_node_0, inside) == for_cpu);
      CHECK(access_of({CU_MEM_LOCATION_TYPE_HOST, 0}, inside) == (for_cpu != no_access ? for_cpu : for_gpu));
    }
  }
}

TEST_CASE("two older queries answer wrongly for a host mapping") {
  need_gpus();
  reservation range;
  int* const open = range.map(0, numa_node_0, may_write, may_write);
  int* const cpu_only = range.map(1, numa_node_0, no_access, may_write);
  int* alias = nullptr;
  CHECK_OK(cudaHostGetDevicePointer(&alias, open + 32, 0));
  CHECK(alias == open);
  CHECK_STATUS(cudaHostGetDevicePointer(&alias, cpu_only, 0), cudaErrorInvalidValue);
  CUdeviceptr base = 1;
  std::size_t size = 0;
  CHECK_OK(DRIVER(cuMemGetAddressRange)(&base, &size, address(open)));
  CHECK(base == 0);
  CHECK(size == reservation::slot_bytes);
  CHECK_STATUS(DRIVER(cuMemGetAddressRange)(&base, &size, address(cpu_only)), CUDA_ERROR_NOT_FOUND);
}

TEST_CASE("a copy respects the GPU's access to a mapping, unless only the CPU has any") {
  need_gpus();
  reservation range;
  int value = 7;
  for (int* const writable : {range.map(0, numa_node_0, may_write), range.map(1, numa_node_0, no_access, may_write)}) {
    CHECK_OK(copy_ints(writable, &value));
    CHECK(read_int(writable) == 7);
  }
  for (int* const read_only : {range.map(2, gpu_0, may_read), range.map(3, numa_node_0, may_read, may_write)}) {
    CHECK_STATUS(copy_ints(read_only, &value), cudaErrorInvalidValue);
    CHECK_OK(copy_ints(&value, read_only));
  }
  CHECK_STATUS(copy_ints(&value, range.map(4, gpu_0, no_access)), cudaErrorInvalidValue);
}

TEST_CASE("a host mapping is copied as host memory only if the CPU may touch it") {
  need_gpus();
  reservation range;
  const stream s;
  const pinned_ints pinned;
  int* const gpu_only = range.map(0, numa_node_0, may_write);
  int* const open = range.map(1, numa_node_0, may_write, may_write);
  CHECK(overtakes(s, [&] { check_ok(copy_int(gpu_only, pinned, s)); }));
  CHECK(waits_for(s, [&] { check_ok(copy_int(open, pinned, s)); }));
}

TEST_CASE("a copy may cross mappings, but not into a hole or one with no access") {
  need_gpus();
  for (const CUmemLocation where : {gpu_0, numa_node_0}) {
    reservation range;
    const CUmemAccess_flags for_cpu = where.type == gpu_0.type ? no_access : may_write;
    for (const std::size_t slot : {0, 1, 3}) range.map(slot, where, may_write, for_cpu);
    range.map(4, where, no_access);
    const int values[]{1, 2};
    CHECK_OK(copy_ints(range[1] - 1, values, 2));
    CHECK(read_int(range[1]) == 2);
    CHECK_STATUS(copy_ints(range[2] - 1, values, 2), cudaErrorInvalidValue);
    CHECK_STATUS(copy_ints(range[4] - 1, values, 2), cudaErrorInvalidValue);
    const facts hole = ask(range[2]);
    CHECK(hole.type == 0);
    CHECK(hole.start == address(range[0]));
    CHECK(hole.size == reservation::slots * reservation::slot_bytes);
    CHECK(hole.mapping_size == 0);
  }
}

TEST_CASE("a copy may cross reservations that touch") {
  need_gpus();
  reservation first;
  reservation second{first[reservation::slots]};
  if (second[0] != first[reservation::slots]) SKIP("the driver did not take the hint");
  first.map(reservation::slots - 1, gpu_0, may_write);
  second.map(0, gpu_0, may_write);
  const int values[]{1, 2};
  CHECK_OK(copy_ints(second[0] - 1, values, 2));
  CHECK(read_int(second[0] - 1) == 1);
  CHECK(read_int(second[0]) == 2);
}

TEST_CASE("a memset may not cross from a GPU's mapping to the host's") {
  need_gpus();
  reservation range;
  range.map(0, gpu_0, may_write);
  int* const on_host = range.map(1, numa_node_0, may_write, may_write);
  CHECK_STATUS(cudaMemset(on_host - 64, 0, 512), cudaErrorInvalidValue);
  CHECK_OK(cudaMemset(on_host, 1, 512));
  CHECK_OK(cudaDeviceSynchronize());
  CHECK(*on_host == 0x01010101);
}
