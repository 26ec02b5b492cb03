#pragma once

#include <ferry/runtime/detail/contexts/driver.hpp>
#include <ferry/runtime/error.hpp>

// The C++ bindings were removed from the standard, and would need a library of their own.
#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif
#ifndef MPICH_SKIP_MPICXX
#define MPICH_SKIP_MPICXX 1
#endif
#include <mpi.h>

#include <stdexcept>
#include <string>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace mpi {

/// An MPI call failed, a message did not fit its receive, or its sender failed.
class error : public std::runtime_error {
 public:
  /// `message` becomes `what()`.
  error(int error_class, const std::string& message) : std::runtime_error{message}, error_class_{error_class} {}

  /// Such as `MPI_ERR_TRUNCATE`.
  [[nodiscard]] int error_class() const noexcept { return error_class_; }

 private:
  int error_class_;
};

}  // namespace mpi

namespace detail::messaging {

inline void check_mpi(int code, const char* call) {
  if (code == MPI_SUCCESS) [[likely]]
    return;
  char description[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  int error_class = MPI_ERR_UNKNOWN;
  MPI_Error_string(code, description, &length);
  MPI_Error_class(code, &error_class);
  throw mpi::error{error_class, text("ferry: ", call, " failed: ", +description)};
}

inline bool mpi_is_running() {
  if (process::forked) return false;
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  return started != 0 && ended == 0;
}

/// MPI's own answer to either mistake is to end the job, or to corrupt it.
inline void require_mpi() {
  if (process::forked) driver();  // turns a forked child away from the locks
  if (!mpi_is_running()) throw std::logic_error{"ferry: MPI cannot be used before MPI_Init or after MPI_Finalize"};
  int level = MPI_THREAD_SINGLE;
  int is_main = 0;
  MPI_Query_thread(&level);
  MPI_Is_thread_main(&is_main);
  if (level < MPI_THREAD_SERIALIZED && is_main == 0) {
    throw std::logic_error{"ferry: below MPI_THREAD_SERIALIZED, only the thread that started MPI may use it"};
  }
}

}  // namespace detail::messaging
}  // namespace ferry::inline FERRY_DETAIL_RELEASE
