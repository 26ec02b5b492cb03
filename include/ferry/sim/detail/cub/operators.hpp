#pragma once

// The operators that CUB's headers bring along.

#include <cuda_runtime.h>

#include <cub/config.cuh>
#include <cub/util_type.cuh>
#include <cub/version.cuh>
#include <cuda/functional>
#include <cuda/std/functional>
#include <type_traits>

namespace ferry::sim::detail {

struct add {
  template <class A, class B>
  auto operator()(const A& a, const B& b) const {
    return a + b;
  }
};

struct smaller {
  template <class A, class B>
  std::common_type_t<A, B> operator()(const A& a, const B& b) const {
    return b < a ? b : a;
  }
};

struct larger {
  template <class A, class B>
  std::common_type_t<A, B> operator()(const A& a, const B& b) const {
    return a < b ? b : a;
  }
};

}  // namespace ferry::sim::detail

CUB_NAMESPACE_BEGIN

namespace simulated = ::ferry::sim::detail;

// Later versions have only those of libcu++.
#if CUB_MAJOR_VERSION < 3
using Sum = simulated::add;
using Min = simulated::smaller;
using Max = simulated::larger;
#endif

CUB_NAMESPACE_END
