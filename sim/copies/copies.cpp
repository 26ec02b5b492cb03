// The memcpy and memset calls.

#include <climits>

#include "../memory/memory.hpp"
#include "../node/call.hpp"
#include "../streams/queue.hpp"
#include "transfer.hpp"

namespace ferry::sim::detail {
namespace {

using std::size_t;
using enum call_style;

extent extent_of(const cudaExtent& e) { return {e.width, e.height, e.depth}; }

pitched box(const cudaPitchedPtr& p, const cudaPos& at, extent size) {
  if (size.empty()) return {p.ptr};
  require(p.ptr != nullptr);
  if (size.height > 1 || size.depth > 1) {
    require(at.x + size.width <= p.pitch && p.pitch <= INT_MAX, cudaErrorInvalidPitchValue);
  }
  require(size.depth == 1 || at.y + size.height <= p.ysize);
  const size_t slice_pitch = p.pitch * p.ysize;
  return {static_cast<std::byte*>(p.ptr) + at.z * slice_pitch + at.y * p.pitch + at.x, p.pitch, slice_pitch};
}

template <class Parameters>
copy_request request_3d(const Parameters* p) {
  require(p != nullptr);
  if (p->srcArray != nullptr || p->dstArray != nullptr) not_modelled("a CUDA array");
  const extent size = extent_of(p->extent);
  return {box(p->dstPtr, p->dstPos, size), box(p->srcPtr, p->srcPos, size), size};
}

void copy_3d(const cudaMemcpy3DParms* p, cudaStream_t where, call_style style) {
  copy_request request = request_3d(p);
  request.direction = p->kind;
  copy(request, find_stream(where), style);
}

// The blocking form holds up no thread, but comes after all earlier work on the three GPUs, and before all later work.
void copy_peer(copy_request request, int to_gpu, int from_gpu, cudaStream_t where, call_style style) {
  const stream_ptr s = find_stream(where);
  context* const involved[]{&activate_for_runtime(context_of(to_gpu)), &activate_for_runtime(context_of(from_gpu)),
                            s->owner};
  request.direction = cudaMemcpyDeviceToDevice;
  request.names_gpus = true;
  if (style == async || s->capturing.into) return copy(request, s, async);
  for (const context* c : involved) submit(s, {}, pending_in(*c));
  copy(request, s, async);
  for (context* c : involved) c->barrier = tail(s);
}

}  // namespace

extern "C" {

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  return runtime_call(__func__, [&] { copy({{to}, {from}, {size}, kind}, find_stream(nullptr), blocking); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind, cudaStream_t where) {
  return runtime_call(__func__, [&] { copy({{to}, {from}, {size}, kind}, find_stream(where), async); });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream where) {
  return driver_call(__func__, [&] {
    copy({{pointer_at(to)}, {pointer_at(from)}, {size}, cudaMemcpyDefault}, find_stream(where), async);
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream where) {
  return driver_call(
      __func__, [&] { copy({{pointer_at(to)}, {from}, {size}, cudaMemcpyHostToDevice}, find_stream(where), async); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream where) {
  return driver_call(
      __func__, [&] { copy({{to}, {pointer_at(from)}, {size}, cudaMemcpyDeviceToHost}, find_stream(where), async); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream where) {
  return driver_call(__func__, [&] {
    copy({{pointer_at(to)}, {pointer_at(from)}, {size}, cudaMemcpyDeviceToDevice}, find_stream(where), async);
  });
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                         cudaMemcpyKind kind) {
  return runtime_call(__func__, [&] {
    const extent size{width, height};
    copy({rows(to, to_pitch, size), rows(from, from_pitch, size), size, kind}, find_stream(nullptr), blocking);
  });
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind kind, cudaStream_t where) {
  return runtime_call(__func__, [&] {
    const extent size{width, height};
    copy({rows(to, to_pitch, size), rows(from, from_pitch, size), size, kind}, find_stream(where), async);
  });
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* p) {
  return runtime_call(__func__, [&] { copy_3d(p, nullptr, blocking); });
}

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* p, cudaStream_t where) {
  return runtime_call(__func__, [&] { copy_3d(p, where, async); });
}

cudaError_t cudaMemcpyPeer(void* to, int to_gpu, const void* from, int from_gpu, size_t size) {
  return runtime_call(__func__, [&] { copy_peer({{to}, {from}, {size}}, to_gpu, from_gpu, nullptr, blocking); });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_gpu, const void* from, int from_gpu, size_t size, cudaStream_t where) {
  return runtime_call(__func__, [&] { copy_peer({{to}, {from}, {size}}, to_gpu, from_gpu, where, async); });
}

cudaError_t cudaMemcpy3DPeer(const cudaMemcpy3DPeerParms* p) {
  return runtime_call(__func__, [&] {
    const copy_request request = request_3d(p);
    copy_peer(request, p->dstDevice, p->srcDevice, nullptr, blocking);
  });
}

cudaError_t cudaMemcpy3DPeerAsync(const cudaMemcpy3DPeerParms* p, cudaStream_t where) {
  return runtime_call(__func__, [&] {
    const copy_request request = request_3d(p);
    copy_peer(request, p->dstDevice, p->srcDevice, where, async);
  });
}

cudaError_t cudaMemset(void* to, int value, size_t size) {
  return runtime_call(__func__, [&] { fill({to}, {size}, value, 1, find_stream(nullptr), blocking); });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t size, cudaStream_t where) {
  return runtime_call(__func__, [&] { fill({to}, {size}, value, 1, find_stream(where), async); });
}

cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return runtime_call(__func__, [&] {
    require(width <= pitch || height <= 1);
    fill({to, pitch}, {width, height}, value, 1, find_stream(nullptr), blocking);
  });
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height, cudaStream_t where) {
  return runtime_call(__func__, [&] {
    require(width <= pitch || height <= 1);
    fill({to, pitch}, {width, height}, value, 1, find_stream(where), async);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream where) {
  return driver_call(__func__, [&] { fill({pointer_at(to)}, {count}, value, 1, find_stream(where), async); });
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream where) {
  return driver_call(__func__, [&] { fill({pointer_at(to)}, {count * 2}, value, 2, find_stream(where), async); });
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream where) {
  return driver_call(__func__, [&] { fill({pointer_at(to)}, {count * 4}, value, 4, find_stream(where), async); });
}

}  // extern "C"
}  // namespace ferry::sim::detail
