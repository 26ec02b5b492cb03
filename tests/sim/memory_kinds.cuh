#pragma once

// The less usual kinds of memory, and all that the driver says about a pointer.

#include <vector>

#include "plain_cuda.cuh"

namespace plain {

struct facts {
  unsigned type = 9, managed = 9, access = 9;
  int gpu = 9;
  CUdeviceptr start = 0, mapping_start = 0, on_device = 0, on_host = 0;
  std::size_t size = 0, mapping_size = 0;
  CUmemoryPool pool = nullptr;
  CUcontext context = nullptr;
  unsigned long long id = 0, ipc = 0;
};

inline facts ask(const void* pointer) {
  facts f;
  const auto get = [&](CUpointer_attribute name, auto& result) {
    void* where = static_cast<void*>(&result);
    check_ok(DRIVER(cuPointerGetAttributes)(1, &name, &where, address(pointer)));
  };
  get(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, f.type);
  get(CU_POINTER_ATTRIBUTE_IS_MANAGED, f.managed);
  get(CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, f.access);
  get(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, f.gpu);
  get(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, f.start);
  get(CU_POINTER_ATTRIBUTE_RANGE_SIZE, f.size);
  get(CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, f.mapping_start);
  get(CU_POINTER_ATTRIBUTE_MAPPING_SIZE, f.mapping_size);
  get(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, f.on_device);
  get(CU_POINTER_ATTRIBUTE_HOST_POINTER, f.on_host);
  get(CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, f.pool);
  get(CU_POINTER_ATTRIBUTE_CONTEXT, f.context);
  get(CU_POINTER_ATTRIBUTE_BUFFER_ID, f.id);
  get(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, f.ipc);
  return f;
}

inline constexpr CUmemLocation gpu_0{CU_MEM_LOCATION_TYPE_DEVICE, 0}, numa_node_0{CU_MEM_LOCATION_TYPE_HOST_NUMA, 0};
inline constexpr CUmemAccess_flags no_access = CU_MEM_ACCESS_FLAGS_PROT_NONE, may_read = CU_MEM_ACCESS_FLAGS_PROT_READ,
                                   may_write = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;

/// Reserved addresses, in slots that can each be mapped.
class reservation {
 public:
  static constexpr std::size_t slot_bytes = std::size_t{2} << 20;
  static constexpr std::size_t slots = 16;

  explicit reservation(const void* hint = nullptr) {
    check_ok(cudaFree(nullptr));
    check_ok(DRIVER(cuMemAddressReserve)(&start_, slots * slot_bytes, 0, address(hint), 0));
  }
  reservation(const reservation&) = delete;
  reservation& operator=(const reservation&) = delete;
  ~reservation() {
    cudaDeviceSynchronize();
    for (const CUdeviceptr at : mapped_) check_ok(DRIVER(cuMemUnmap)(at, slot_bytes));
    check_ok(DRIVER(cuMemAddressFree)(start_, slots * slot_bytes));
  }

  int* operator[](std::size_t slot) const { return reinterpret_cast<int*>(start_ + slot * slot_bytes); }

  int* map(std::size_t slot, CUmemLocation where, CUmemAccess_flags for_gpu, CUmemAccess_flags for_cpu = no_access) {
    const CUdeviceptr at = mapped_.emplace_back(address((*this)[slot]));
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = where;
    CUmemGenericAllocationHandle handle = 0;
    check_ok(DRIVER(cuMemCreate)(&handle, slot_bytes, &properties, 0));
    check_ok(DRIVER(cuMemMap)(at, slot_bytes, 0, handle, 0));
    check_ok(DRIVER(cuMemRelease)(handle));
    for (const CUmemAccessDesc grant : {CUmemAccessDesc{gpu_0, for_gpu}, CUmemAccessDesc{numa_node_0, for_cpu}}) {
      if (grant.flags != no_access) check_ok(DRIVER(cuMemSetAccess)(at, slot_bytes, &grant, 1));
    }
    return (*this)[slot];
  }

 private:
  CUdeviceptr start_ = 0;
  std::vector<CUdeviceptr> mapped_;
};

inline cudaMemPool_t make_host_pool(bool open_to_gpu) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeHostNuma, 0};
  cudaMemPool_t pool = nullptr;
  if (taken(cudaMemPoolCreate(&pool, &properties)) != cudaSuccess) SKIP("this driver has no host pools");
  const cudaMemAccessDesc grant{{cudaMemLocationTypeDevice, 0}, cudaMemAccessFlagsProtReadWrite};
  if (open_to_gpu) check_ok(cudaMemPoolSetAccess(pool, &grant, 1));
  return pool;
}

inline int* ints_from(cudaMemPool_t pool, std::size_t count = 1) {
  int* memory = nullptr;
  check_ok(cudaMallocFromPoolAsync(&memory, count * sizeof(int), pool, nullptr));
  check_ok(cudaStreamSynchronize(nullptr));
  return memory;
}

inline cudaError_t copy_ints(int* to, const int* from, std::size_t count = 1) {
  return cudaMemcpy(to, from, count * sizeof(int), cudaMemcpyDefault);
}

}  // namespace plain
