#pragma once

// What every simulated GPU says about itself: the figures of a card of compute capability 9.0.

#include <cuda_runtime_api.h>

namespace ferry::sim::detail {

struct device_figure {
  cudaDeviceAttr attribute;
  int value;
  void (*store)(cudaDeviceProp&) = nullptr;
};

#define FERRY_SIM_FIGURE(name, member, value) {cudaDevAttr##name, value, [](cudaDeviceProp& p) { p.member = value; }}
#if CUDART_VERSION >= 13000  // which has dropped some properties
#define FERRY_SIM_OLD_FIGURE(name, member, value) {cudaDevAttr##name, value}
#else
#define FERRY_SIM_OLD_FIGURE FERRY_SIM_FIGURE
#endif

inline constexpr device_figure device_figures[]{
    FERRY_SIM_OLD_FIGURE(ClockRate, clockRate, 1980000),
    FERRY_SIM_OLD_FIGURE(MemoryClockRate, memoryClockRate, 3201000),
    FERRY_SIM_OLD_FIGURE(GpuOverlap, deviceOverlap, 1),
    FERRY_SIM_OLD_FIGURE(SingleToDoublePrecisionPerfRatio, singleToDoublePrecisionPerfRatio, 2),
    FERRY_SIM_OLD_FIGURE(MaxTexture1DLinearWidth, maxTexture1DLinear, 268435456),
    FERRY_SIM_FIGURE(L2CacheSize, l2CacheSize, 4 << 20),  // smaller, to go with its few multiprocessors
    FERRY_SIM_FIGURE(MaxThreadsPerBlock, maxThreadsPerBlock, 1024),
    FERRY_SIM_FIGURE(MaxBlockDimX, maxThreadsDim[0], 1024),
    FERRY_SIM_FIGURE(MaxBlockDimY, maxThreadsDim[1], 1024),
    FERRY_SIM_FIGURE(MaxBlockDimZ, maxThreadsDim[2], 64),
    FERRY_SIM_FIGURE(MaxGridDimX, maxGridSize[0], 2147483647),
    FERRY_SIM_FIGURE(MaxGridDimY, maxGridSize[1], 65535),
    FERRY_SIM_FIGURE(MaxGridDimZ, maxGridSize[2], 65535),
    FERRY_SIM_FIGURE(WarpSize, warpSize, 32),
    FERRY_SIM_FIGURE(ComputeCapabilityMajor, major, 9),
    FERRY_SIM_FIGURE(MaxBlocksPerMultiprocessor, maxBlocksPerMultiProcessor, 32),
    FERRY_SIM_FIGURE(MaxThreadsPerMultiProcessor, maxThreadsPerMultiProcessor, 2048),
    FERRY_SIM_FIGURE(MaxRegistersPerBlock, regsPerBlock, 65536),
    FERRY_SIM_FIGURE(MaxRegistersPerMultiprocessor, regsPerMultiprocessor, 65536),
    FERRY_SIM_FIGURE(MaxSharedMemoryPerBlock, sharedMemPerBlock, 49152),
    FERRY_SIM_FIGURE(MaxSharedMemoryPerBlockOptin, sharedMemPerBlockOptin, 232448),
    FERRY_SIM_FIGURE(MaxSharedMemoryPerMultiprocessor, sharedMemPerMultiprocessor, 233472),
    FERRY_SIM_FIGURE(ReservedSharedMemoryPerBlock, reservedSharedMemPerBlock, 1024),
    FERRY_SIM_FIGURE(TotalConstantMemory, totalConstMem, 65536),
    FERRY_SIM_FIGURE(MaxPitch, memPitch, 2147483647),
    FERRY_SIM_FIGURE(GlobalMemoryBusWidth, memoryBusWidth, 6016),
    FERRY_SIM_FIGURE(EccEnabled, ECCEnabled, 1),
    FERRY_SIM_FIGURE(GlobalL1CacheSupported, globalL1CacheSupported, 1),
    FERRY_SIM_FIGURE(LocalL1CacheSupported, localL1CacheSupported, 1),
    FERRY_SIM_FIGURE(ComputePreemptionSupported, computePreemptionSupported, 1),
    FERRY_SIM_FIGURE(UnifiedAddressing, unifiedAddressing, 1),
    FERRY_SIM_FIGURE(CanMapHostMemory, canMapHostMemory, 1),
    FERRY_SIM_FIGURE(ConcurrentKernels, concurrentKernels, 1),
    FERRY_SIM_FIGURE(StreamPrioritiesSupported, streamPrioritiesSupported, 1),
    FERRY_SIM_FIGURE(IpcEventSupport, ipcEventSupported, 1),
    FERRY_SIM_FIGURE(TextureAlignment, textureAlignment, 512),
    FERRY_SIM_FIGURE(TexturePitchAlignment, texturePitchAlignment, 32),
    FERRY_SIM_FIGURE(SurfaceAlignment, surfaceAlignment, 512),
    FERRY_SIM_FIGURE(MaxTexture1DWidth, maxTexture1D, 131072),
    FERRY_SIM_FIGURE(MaxTexture1DMipmappedWidth, maxTexture1DMipmap, 32768),
    FERRY_SIM_FIGURE(MaxTextureCubemapWidth, maxTextureCubemap, 32768),
    FERRY_SIM_FIGURE(MaxSurface1DWidth, maxSurface1D, 32768),
    FERRY_SIM_FIGURE(MaxSurfaceCubemapWidth, maxSurfaceCubemap, 32768),
    FERRY_SIM_FIGURE(MaxTexture2DWidth, maxTexture2D[0], 131072),
    FERRY_SIM_FIGURE(MaxTexture2DHeight, maxTexture2D[1], 65536),
    FERRY_SIM_FIGURE(MaxTexture2DMipmappedWidth, maxTexture2DMipmap[0], 32768),
    FERRY_SIM_FIGURE(MaxTexture2DMipmappedHeight, maxTexture2DMipmap[1], 32768),
    FERRY_SIM_FIGURE(MaxTexture2DLinearWidth, maxTexture2DLinear[0], 131072),
    FERRY_SIM_FIGURE(MaxTexture2DLinearHeight, maxTexture2DLinear[1], 65000),
    FERRY_SIM_FIGURE(MaxTexture2DLinearPitch, maxTexture2DLinear[2], 2097120),
    FERRY_SIM_FIGURE(MaxTexture2DGatherWidth, maxTexture2DGather[0], 32768),
    FERRY_SIM_FIGURE(MaxTexture2DGatherHeight, maxTexture2DGather[1], 32768),
    FERRY_SIM_FIGURE(MaxTexture3DWidth, maxTexture3D[0], 16384),
    FERRY_SIM_FIGURE(MaxTexture3DHeight, maxTexture3D[1], 16384),
    FERRY_SIM_FIGURE(MaxTexture3DDepth, maxTexture3D[2], 16384),
    FERRY_SIM_FIGURE(MaxTexture3DWidthAlt, maxTexture3DAlt[0], 8192),
    FERRY_SIM_FIGURE(MaxTexture3DHeightAlt, maxTexture3DAlt[1], 8192),
    FERRY_SIM_FIGURE(MaxTexture3DDepthAlt, maxTexture3DAlt[2], 32768),
    FERRY_SIM_FIGURE(MaxTexture1DLayeredWidth, maxTexture1DLayered[0], 32768),
    FERRY_SIM_FIGURE(MaxTexture1DLayeredLayers, maxTexture1DLayered[1], 2048),
    FERRY_SIM_FIGURE(MaxTexture2DLayeredWidth, maxTexture2DLayered[0], 32768),
    FERRY_SIM_FIGURE(MaxTexture2DLayeredHeight, maxTexture2DLayered[1], 32768),
    FERRY_SIM_FIGURE(MaxTexture2DLayeredLayers, maxTexture2DLayered[2], 2048),
    FERRY_SIM_FIGURE(MaxTextureCubemapLayeredWidth, maxTextureCubemapLayered[0], 32768),
    FERRY_SIM_FIGURE(MaxTextureCubemapLayeredLayers, maxTextureCubemapLayered[1], 2046),
    FERRY_SIM_FIGURE(MaxSurface2DWidth, maxSurface2D[0], 131072),
    FERRY_SIM_FIGURE(MaxSurface2DHeight, maxSurface2D[1], 65536),
    FERRY_SIM_FIGURE(MaxSurface3DWidth, maxSurface3D[0], 16384),
    FERRY_SIM_FIGURE(MaxSurface3DHeight, maxSurface3D[1], 16384),
    FERRY_SIM_FIGURE(MaxSurface3DDepth, maxSurface3D[2], 16384),
    FERRY_SIM_FIGURE(MaxSurface1DLayeredWidth, maxSurface1DLayered[0], 32768),
    FERRY_SIM_FIGURE(MaxSurface1DLayeredLayers, maxSurface1DLayered[1], 2048),
    FERRY_SIM_FIGURE(MaxSurface2DLayeredWidth, maxSurface2DLayered[0], 32768),
    FERRY_SIM_FIGURE(MaxSurface2DLayeredHeight, maxSurface2DLayered[1], 32768),
    FERRY_SIM_FIGURE(MaxSurface2DLayeredLayers, maxSurface2DLayered[2], 2048),
    FERRY_SIM_FIGURE(MaxSurfaceCubemapLayeredWidth, maxSurfaceCubemapLayered[0], 32768),
    FERRY_SIM_FIGURE(MaxSurfaceCubemapLayeredLayers, maxSurfaceCubemapLayered[1], 2046),
    {cudaDevAttrMemSyncDomainCount, 1},
};

#undef FERRY_SIM_FIGURE
#undef FERRY_SIM_OLD_FIGURE

}  // namespace ferry::sim::detail
