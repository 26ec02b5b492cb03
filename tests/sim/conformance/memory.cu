// What the simulated node and a real card must agree on: memory, and what is said about pointers.

#include <sys/mman.h>

#include <numeric>
#include <vector>

#include "../memory_kinds.cuh"

using namespace plain;
using ferry::test::need_gpus;

namespace {

constexpr std::size_t page = 65536;

struct pages {
  explicit pages(int protection = PROT_READ | PROT_WRITE)
      : at{static_cast<char*>(mmap(nullptr, 4 * page, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))} {}
  ~pages() { munmap(at, 4 * page); }
  char* at;
};

cudaMemoryType type_of(const void* pointer) {
  cudaPointerAttributes attributes{};
  CHECK_OK(cudaPointerGetAttributes(&attributes, pointer));
  return attributes.type;
}

}  // namespace

TEST_CASE("pointers are told apart, with the extent of their allocation") {
  need_gpus();
  const device_ints device(1000);
  const pinned_ints pinned(1000);
  const int pageable = 0;
  CHECK(type_of(device + 10) == cudaMemoryTypeDevice);
  CHECK(type_of(pinned + 10) == cudaMemoryTypeHost);
  CHECK(type_of(&pageable) == cudaMemoryTypeUnregistered);

  const facts d = ask(device + 10), h = ask(pinned + 10), p = ask(&pageable);
  CHECK(d.type == CU_MEMORYTYPE_DEVICE);
  CHECK(d.gpu == 0);
  CHECK(d.managed == 0);
  CHECK(d.start == address(device));
  CHECK(d.size == 4000);
  CHECK(d.pool == nullptr);
  CHECK(d.context != nullptr);
  CHECK(d.ipc == 1);
  CHECK(h.type == CU_MEMORYTYPE_HOST);
  CHECK(h.start == address(pinned));
  CHECK(h.size == 4000);
  CHECK(h.on_device == address(pinned + 10));
  CHECK(h.id != d.id);
  CHECK(p.type == 0);
  CHECK(p.managed == 0);
  CHECK(p.gpu == CU_DEVICE_INVALID);
  CHECK(p.size == 0);
}

TEST_CASE("a pool says what it holds, and its memory belongs to no context") {
  need_gpus();
  const stream s;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  cudaMemPool_t pool = nullptr;
  CHECK_OK(cudaMemPoolCreate(&pool, &properties));
  const auto attribute = [&](cudaMemPoolAttr name) {
    std::uint64_t value = 1;
    CHECK_OK(cudaMemPoolGetAttribute(pool, name, &value));
    return value;
  };
  void* memory = nullptr;
  CHECK_OK(cudaMallocFromPoolAsync(&memory, 4096, pool, s));
  const facts f = ask(memory);
  CHECK(f.type == CU_MEMORYTYPE_DEVICE);
  CHECK(f.pool == pool);
  CHECK(f.context == nullptr);
  CHECK(f.start == address(memory));
  CHECK(f.size == 4096);
  CHECK(f.ipc == 0);
  cudaIpcMemHandle_t handle;
  CHECK_STATUS(cudaIpcGetMemHandle(&handle, memory), cudaErrorInvalidValue);
  CHECK(attribute(cudaMemPoolAttrUsedMemCurrent) == 4096);
  CHECK_OK(cudaFreeAsync(memory, s));
  CHECK_OK(cudaStreamSynchronize(s));
  CHECK(attribute(cudaMemPoolAttrUsedMemCurrent) == 0);
  CHECK(attribute(cudaMemPoolAttrReservedMemCurrent) == 0);
  CHECK_OK(cudaMemPoolDestroy(pool));
}

TEST_CASE("registrations may not overlap, and end by their base") {
  need_gpus();
  const pages host, read_only{PROT_READ};
  const pinned_ints pinned;
  CHECK_OK(cudaHostRegister(host.at + 8, 100, 0));
  CHECK_STATUS(cudaHostRegister(host.at + 8, 100, 0), cudaErrorHostMemoryAlreadyRegistered);
  CHECK_STATUS(cudaHostRegister(host.at, page, 0), cudaErrorHostMemoryAlreadyRegistered);
  CHECK(type_of(host.at + 107) == cudaMemoryTypeHost);
  CHECK(type_of(host.at + 108) == cudaMemoryTypeUnregistered);
  CHECK(ask(host.at + 50).start == address(host.at + 8));
  CHECK(ask(host.at + 50).size == 100);
  CHECK_OK(cudaHostRegister(host.at + 200, 100, 0));
  CHECK_OK(cudaHostUnregister(host.at + 200));
  CHECK_STATUS(cudaHostUnregister(host.at + 9), cudaErrorInvalidValue);
  CHECK_OK(cudaHostUnregister(host.at + 8));
  CHECK_STATUS(cudaHostUnregister(host.at + 8), cudaErrorHostMemoryNotRegistered);
  CHECK_STATUS(cudaHostRegister(pinned.handle, sizeof(int), 0), cudaErrorInvalidValue);
  CHECK_STATUS(cudaHostRegister(read_only.at, page, 0), cudaErrorInvalidValue);
  void* alias = nullptr;
  CHECK_STATUS(cudaHostGetDevicePointer(&alias, host.at, 0), cudaErrorInvalidValue);
}

TEST_CASE("a copy must stay within one allocation or registration") {
  need_gpus();
  const pages host;
  const device_ints device(page), small(1000);
  const auto upload = [&](int* to, const char* from, std::size_t bytes) {
    return cudaMemcpy(to, from, bytes, cudaMemcpyDefault);
  };
  CHECK_STATUS(upload(small, host.at, 4001), cudaErrorInvalidValue);
  CHECK_OK(cudaHostRegister(host.at + page, page, 0));
  CHECK_STATUS(upload(device, host.at + page, 2 * page), cudaErrorInvalidValue);
  // NVIDIA's documents forbid this too, but a card lets it pass.
  CHECK_STATUS(upload(device, host.at, 2 * page), ferry::test::simulated ? cudaErrorInvalidValue : cudaSuccess);
  CHECK_OK(cudaHostRegister(host.at + 2 * page, page, 0));
  CHECK_STATUS(upload(device, host.at + page, 2 * page), cudaErrorInvalidValue);
  CHECK_OK(cudaHostUnregister(host.at + page));
  CHECK_OK(cudaHostUnregister(host.at + 2 * page));
  CHECK_OK(upload(nullptr, nullptr, 0));
  CHECK_STATUS(upload(device, nullptr, 4), cudaErrorInvalidValue);
  CHECK_STATUS(cudaFree(device + 1), cudaErrorInvalidValue);
  CHECK_STATUS(cudaMemset(host.at, 0, 4), cudaErrorInvalidValue);
  CHECK_STATUS(DRIVER(cuStreamWriteValue32)(nullptr, address(host.at), 1, 0), cudaErrorInvalidValue);
}

TEST_CASE("pitched copies and fills touch only their rows") {
  need_gpus();
  const device_ints device(24);
  std::vector<int> source(24), result(24);
  std::iota(source.begin(), source.end(), 0);
  CHECK_OK(DRIVER(cuMemsetD32Async)(address(device), 99, 24, nullptr));
  CHECK_OK(cudaMemset2D(device + 20, 8, 0, 4, 2));
  CHECK_OK(cudaMemcpy2D(device, 12, source.data(), 16, 8, 2, cudaMemcpyDefault));
  cudaMemcpy3DParms box{};
  box.srcPtr = make_cudaPitchedPtr(source.data(), 16, 16, 3);
  box.srcPos = make_cudaPos(4, 1, 0);
  box.dstPtr = make_cudaPitchedPtr(device + 8, 8, 8, 3);
  box.extent = make_cudaExtent(4, 2, 2);
  box.kind = cudaMemcpyDefault;
  CHECK_OK(cudaMemcpy3D(&box));
  CHECK_OK(cudaMemcpy(result.data(), device, 96, cudaMemcpyDeviceToHost));
  CHECK(result == std::vector{0, 1, 99, 4, 5, 99, 99, 99, 5, 99, 9, 99, 99, 99, 17, 99, 21, 99, 99, 99, 0, 99, 0, 99});
  CHECK_STATUS(cudaMemcpy2D(device, 4, source.data(), 16, 8, 2, cudaMemcpyDefault), cudaErrorInvalidPitchValue);
}

TEST_CASE("mappings side by side form one range") {
  need_gpus();
  CHECK_OK(cudaFree(nullptr));
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  std::size_t unit = 0;
  CHECK_OK(DRIVER(cuMemGetAllocationGranularity)(&unit, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  CUdeviceptr start = 0;
  CHECK_OK(DRIVER(cuMemAddressReserve)(&start, 3 * unit, 0, 0, 0));
  for (const CUdeviceptr at : {start, start + unit}) {
    CUmemGenericAllocationHandle handle = 0;
    CHECK_OK(DRIVER(cuMemCreate)(&handle, unit, &properties, 0));
    CHECK_OK(DRIVER(cuMemMap)(at, unit, 0, handle, 0));
    CHECK_OK(DRIVER(cuMemRelease)(handle));
  }
  const CUmemAccessDesc grant{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CHECK_OK(DRIVER(cuMemSetAccess)(start, 2 * unit, &grant, 1));
  unsigned long long access = 0;
  CHECK_OK(DRIVER(cuMemGetAccess)(&access, &properties.location, start));
  CHECK(access == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);

  int* const second = reinterpret_cast<int*>(start + unit);
  const int values[]{1, 2};
  CHECK_OK(cudaMemcpy(second - 1, values, sizeof values, cudaMemcpyDefault));
  CHECK(read_int(second) == 2);
  const facts f = ask(second);
  CHECK(f.type == CU_MEMORYTYPE_DEVICE);
  CHECK(f.start == start);
  CHECK(f.size == 3 * unit);
  CHECK(f.context == nullptr);
  CHECK(f.ipc == 0);
  CHECK(ask(reinterpret_cast<void*>(start + 2 * unit)).type == 0);
  CUdeviceptr base = 0;
  std::size_t size = 0;
  CHECK_OK(DRIVER(cuMemGetAddressRange)(&base, &size, start + unit + 4));
  CHECK(base == start + unit);
  CHECK(size == unit);
  CHECK_OK(DRIVER(cuMemUnmap)(start, 2 * unit));
  CHECK_OK(DRIVER(cuMemAddressFree)(start, 3 * unit));
}
