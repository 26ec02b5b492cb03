#pragma once

// library.cu is built twice: for the GPU at hand, and for another, whose kernels cannot run here.

#define LIBRARY_API [[gnu::visibility("default")]]

namespace this_gpu {
LIBRARY_API bool flat_copy_works();
LIBRARY_API bool kernels_work();
}  // namespace this_gpu

namespace other_gpu {
LIBRARY_API bool flat_copy_works();
LIBRARY_API bool kernels_work();
}  // namespace other_gpu
