#pragma once

// A header of the kind that serves both nvcc and a host compiler.

#ifdef __CUDACC__
#define PASSES_BOTH __host__ __device__
#else
#define PASSES_BOTH
#endif

#ifdef __CUDA_ARCH__
#define PASSES_SIDE 1
#else
#define PASSES_SIDE 2
#endif

namespace passes {

inline constexpr int device = 1, host = 2;

PASSES_BOTH inline int side_by_macro() { return PASSES_SIDE; }

struct asker {
  PASSES_BOTH explicit asker(int factor) : factor_{factor}, offset_{0} {}
  PASSES_BOTH bool operator<(const asker& other) const { return factor_ < other.factor_; }

  PASSES_BOTH int side() const {
#ifdef __CUDA_ARCH__
    return factor_ * device + offset_;
#else
    return factor_ * host + offset_;
#endif
  }

 private:
  int factor_, offset_;
};

#ifdef __CUDA_ARCH__
PASSES_BOTH inline int side_by_definition() { return device; }
#else
PASSES_BOTH inline int side_by_definition() { return host; }
#endif

#ifdef __CUDACC__
__device__ inline int own_lane() { return static_cast<int>(threadIdx.x % warpSize); }
#endif

}  // namespace passes
