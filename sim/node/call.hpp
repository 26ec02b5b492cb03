#pragma once

// The way into the simulated node: every runtime and driver function is a body passed to one of these.

#include "machine.hpp"

namespace ferry::sim::detail {

enum trait : unsigned {
  no_context = 1U << 0,   ///< Needs no current context, and creates none
  releases = 1U << 1,     ///< Does its work even when made to fail, so that the failure alone leaks nothing
  cannot_fail = 1U << 2,  ///< Failed only by name: a program could do nothing about it
  from_driver = 1U << 3,
  no_driver = 1U << 4,  ///< Works on a node that has none
};

/// Takes the lock, counts the call, fails it if a test asked, finds the context, and turns a refusal into a status.
cudaError_t enter(const char* name, unsigned traits, const void* body, void (*invoke)(const void*));

template <class Body>
cudaError_t runtime_call(const char* name, unsigned traits, const Body& body) {
  return enter(name, traits, &body, [](const void* erased) { (*static_cast<const Body*>(erased))(); });
}

template <class Body>
cudaError_t runtime_call(const char* name, const Body& body) {
  return runtime_call(name, 0, body);
}

// The two APIs give their errors the same numbers.
template <class Body>
CUresult driver_call(const char* name, unsigned traits, const Body& body) {
  return static_cast<CUresult>(runtime_call(name, traits | from_driver, body));
}

template <class Body>
CUresult driver_call(const char* name, const Body& body) {
  return driver_call(name, 0, body);
}

inline std::byte* pointer_at(CUdeviceptr address) { return reinterpret_cast<std::byte*>(address); }
inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

/// `function` as a file built for per-thread default streams calls it.
template <auto function, class... Arguments>
auto with_per_thread_default(Arguments... arguments) {
  this_thread.per_thread_default = true;
  const auto status = function(arguments...);
  this_thread.per_thread_default = false;
  return status;
}

}  // namespace ferry::sim::detail
