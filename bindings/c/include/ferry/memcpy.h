#ifndef FERRY_MEMCPY_H
#define FERRY_MEMCPY_H

/** \file
 * CUDA's copies under other names, for C99 and any C++. Link ferry::c.
 *
 * Each has the arguments, results, errors and timing of the call that it is named after. Large copies between pageable
 * memory and a GPU are faster, and all others are CUDA's own. Any number of threads may call them.
 *
 * They use the default engine, so configure that before the first large copy; its warm_up makes ferry take copies from
 * the first one on. While the thread has an error that cudaGetLastError has not taken, all copies are CUDA's own. */

#include <cuda_runtime_api.h>

#if defined(FERRY_SIM_CHECKS_RACES)

/* The race checker cannot see into a library that was built without it, and these order the same work. */
#define ferry_memcpy cudaMemcpy
#define ferry_memcpy_async cudaMemcpyAsync
#define ferry_memcpy_2d cudaMemcpy2D
#define ferry_memcpy_2d_async cudaMemcpy2DAsync

#else

/* As in CUDA, the name says what stream 0 means in the calling file. */
#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
#define ferry_memcpy ferry_memcpy_ptds
#define ferry_memcpy_async ferry_memcpy_async_ptsz
#define ferry_memcpy_2d ferry_memcpy_2d_ptds
#define ferry_memcpy_2d_async ferry_memcpy_2d_async_ptsz
#endif

#ifdef __cplusplus
#define FERRY_DETAIL_OR_STREAM_ZERO = cudaStream_t()
extern "C" {
#else
#define FERRY_DETAIL_OR_STREAM_ZERO
#endif

/** As cudaMemcpy. */
cudaError_t ferry_memcpy(void* dst, const void* src, size_t bytes, enum cudaMemcpyKind kind);

/** As cudaMemcpyAsync. When it returns, a pageable source may be refilled, and a pageable destination is filled. */
cudaError_t ferry_memcpy_async(void* dst, const void* src, size_t bytes, enum cudaMemcpyKind kind,
                               cudaStream_t stream FERRY_DETAIL_OR_STREAM_ZERO);

/** As cudaMemcpy2D. */
cudaError_t ferry_memcpy_2d(void* dst, size_t dst_pitch, const void* src, size_t src_pitch, size_t width, size_t height,
                            enum cudaMemcpyKind kind);

/** As cudaMemcpy2DAsync. */
cudaError_t ferry_memcpy_2d_async(void* dst, size_t dst_pitch, const void* src, size_t src_pitch, size_t width,
                                  size_t height, enum cudaMemcpyKind kind,
                                  cudaStream_t stream FERRY_DETAIL_OR_STREAM_ZERO);

#ifdef __cplusplus
}
#endif

#undef FERRY_DETAIL_OR_STREAM_ZERO

#endif
#endif
