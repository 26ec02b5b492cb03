// CUDA's quick mathematical functions. The C library's headers declare these names, but it does not export them.

#include <cmath>

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names
extern "C" {

[[gnu::weak]] float __expf(float x) noexcept { return expf(x); }
[[gnu::weak]] float __exp10f(float x) noexcept { return exp10f(x); }
[[gnu::weak]] float __logf(float x) noexcept { return logf(x); }
[[gnu::weak]] float __log2f(float x) noexcept { return log2f(x); }
[[gnu::weak]] float __log10f(float x) noexcept { return log10f(x); }
[[gnu::weak]] float __powf(float x, float y) noexcept { return powf(x, y); }
[[gnu::weak]] float __sinf(float x) noexcept { return sinf(x); }
[[gnu::weak]] float __cosf(float x) noexcept { return cosf(x); }
[[gnu::weak]] float __tanf(float x) noexcept { return tanf(x); }
[[gnu::weak]] void __sincosf(float x, float* sine, float* cosine) noexcept { sincosf(x, sine, cosine); }

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)
