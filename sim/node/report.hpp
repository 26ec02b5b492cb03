#pragma once

#include <driver_types.h>

#include <concepts>
#include <cstdio>
#include <string>
#include <string_view>

namespace ferry::sim::detail {

inline void append(std::string& out, std::string_view words) { out += words; }
inline void append(std::string& out, const char* words) { out += words; }
inline void append(std::string& out, std::integral auto number) { out += std::to_string(number); }
inline void append(std::string& out, const void* address) {
  char digits[24];
  std::snprintf(digits, sizeof digits, "%p", address);
  out += digits;
}

template <class... Parts>
std::string text(const Parts&... parts) {
  std::string out;
  (append(out, parts), ...);
  return out;
}

/// Prints `message`, with the node and the seed that reproduce it.
void note(const std::string& message);

/// For faults in the program that real CUDA would answer with a crash, a hang or wrong data.
[[noreturn]] void fatal(const std::string& message);

/// Thrown inside a call to make it return `status`.
struct refusal {
  cudaError_t status;
};

[[noreturn]] void refuse(cudaError_t status);

/// Also prints why, for mistakes that the status alone does not explain.
[[noreturn]] void refuse(cudaError_t status, const std::string& why);

inline void require(bool condition, cudaError_t status = cudaErrorInvalidValue) {
  if (!condition) refuse(status);
}

/// For what a node may be described as lacking.
inline void require_feature(bool present) { require(present, cudaErrorNotSupported); }

[[noreturn]] void not_modelled(const std::string& what);

/// An output argument.
template <class T>
T& out(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

}  // namespace ferry::sim::detail
