#pragma once

// Memory from the virtual-memory calls.

#include "support/places.hpp"

namespace ferry::test {

inline constexpr std::size_t granule = 2 * MiB;

enum class may { nothing = 0, read = 1, write = 3 };  // as `CUmemAccess_flags`

/// What one granule of a reservation is.
struct mapping {
  bool mapped = true;
  bool on_host = false;
  may by_gpu = may::write;
  may by_cpu = may::nothing;
  int gpu = 0;          // that holds it, unless it is on the host, and that `by_gpu` is for
  bool to_all = false;  // `by_gpu` is for every GPU
};

inline constexpr mapping hole{.mapped = false};

constexpr mapping host_mapping(may by_gpu, may by_cpu) { return {.on_host = true, .by_gpu = by_gpu, .by_cpu = by_cpu}; }

inline void need_host_mappings() {
  need_gpus();
  int version = 0;
  check_cuda(cudaDriverGetVersion(&version), "cudaDriverGetVersion");
  if (version < 12020) SKIP("this driver has no host mappings");
}

/// One reservation, with a door for each granule: a second mapping that its GPU may write, or for a hole plain memory.
/// It is never freed.
inline foreign_memory map_granules(const std::vector<mapping>& granules) {
  using detail::driver_function;
  const auto reserve = [&] {
    CUdeviceptr address = 0;
    driver_function<PFN_cuMemAddressReserve_v10020>{"cuMemAddressReserve"}(0, &address, granules.size() * granule, 0U,
                                                                           0ULL, 0ULL);
    return reinterpret_cast<std::uint8_t*>(address);
  };
  const auto map = [](std::uint8_t* at, CUmemGenericAllocationHandle handle) {
    driver_function<PFN_cuMemMap_v10020>{"cuMemMap"}(0, reinterpret_cast<CUdeviceptr>(at), granule, 0U, handle, 0ULL);
  };
  const auto grant = [](std::uint8_t* at, CUmemLocation who, may what) {
    const CUmemAccessDesc access{who, static_cast<CUmemAccess_flags>(what)};
    if (what == may::nothing) return;
    driver_function<PFN_cuMemSetAccess_v10020>{"cuMemSetAccess"}(0, reinterpret_cast<CUdeviceptr>(at), granule, &access,
                                                                 1U);
  };
  constexpr CUmemLocation cpu{CU_MEM_LOCATION_TYPE_HOST_NUMA, 0};
  const device_guard guard{device{granules.front().gpu}};
  foreign_memory all{{reserve(), granules.size() * granule}};
  std::uint8_t* const doors = reserve();
  for (std::size_t i = 0; i < granules.size(); ++i) {
    const mapping& each = granules[i];
    const CUmemLocation gpu{CU_MEM_LOCATION_TYPE_DEVICE, each.gpu};
    const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = each.on_host ? cpu : gpu};
    CUmemGenericAllocationHandle handle = 0;
    driver_function<PFN_cuMemCreate_v10020>{"cuMemCreate"}(0, &handle, granule, &properties, 0ULL);
    std::uint8_t* const door = all.doors.emplace_back(doors + i * granule, granule).data();
    map(door, handle);
    grant(door, gpu, may::write);
    if (!each.mapped) continue;
    std::uint8_t* const at = &all.range[i * granule];
    map(at, handle);
    grant(at, cpu, each.by_cpu);
    for (const device user : devices()) {
      if (each.to_all || user.get() == each.gpu) grant(at, {CU_MEM_LOCATION_TYPE_DEVICE, user.get()}, each.by_gpu);
    }
  }
  return all;
}

}  // namespace ferry::test
