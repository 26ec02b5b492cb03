#include "driver.hpp"

#include <cudaTypedefs.h>
#include <dlfcn.h>

#include <atomic>
#include <cstring>
#include <initializer_list>

namespace ferry::bindings {
namespace {

/// The handle is never closed, so the driver's addresses stay valid.
void* loaded_driver() {
  static constinit std::atomic<void*> handle{nullptr};
  if (handle == nullptr) handle = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return handle;
}

}  // namespace

dlsym_function real_dlsym() {
  static constinit std::atomic<void*> found{nullptr};
  if (found != nullptr) return reinterpret_cast<dlsym_function>(found.load());
  void* of_libc = nullptr;
  // The first versions of glibc for x86-64 and for Arm, and the one from which dlsym is in libc itself.
  for (const char* version : {"GLIBC_2.2.5", "GLIBC_2.17", "GLIBC_2.34"}) {
    if (of_libc == nullptr) of_libc = dlvsym(RTLD_NEXT, "dlsym", version);
  }
  // Another library may wrap it too, under no version.
  found = reinterpret_cast<dlsym_function>(of_libc)(RTLD_NEXT, "dlsym");
  return reinterpret_cast<dlsym_function>(found.load());
}

void* driver_symbol(const char* symbol) {
  void* const driver = loaded_driver();
  return driver != nullptr ? real_dlsym()(driver, symbol) : nullptr;
}

void* driver_entry(const char* name, int version, bool per_thread) {
  const auto get = reinterpret_cast<PFN_cuGetProcAddress_v12000>(driver_symbol("cuGetProcAddress_v2"));
  const cuuint64_t flags =
      per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : CU_GET_PROC_ADDRESS_LEGACY_STREAM;
  void* function = nullptr;
  return get != nullptr && get(name, &function, version, flags, nullptr) == CUDA_SUCCESS ? function : nullptr;
}

void* next_symbol(const char* symbol) {
  // A plug-in's driver is not among the libraries that RTLD_NEXT searches.
  void* const in_driver = driver_symbol(symbol);
  void* const next = real_dlsym()(RTLD_NEXT, symbol);
  if (next != nullptr || in_driver == nullptr) return next;
  dlerror();
  return in_driver;
}

bool is_in_driver(const void* address) {
  Dl_info library{};
  return dladdr(address, &library) != 0 && std::strstr(library.dli_fname, "/libcuda.so") != nullptr;
}

}  // namespace ferry::bindings
