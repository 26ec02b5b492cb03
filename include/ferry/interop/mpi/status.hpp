#pragma once

#include <ferry/interop/mpi/error.hpp>
#include <ferry/interop/mpi/route.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::mpi {

/// What became of a message.
struct status {
  int peer = MPI_PROC_NULL;                             ///< The rank at the other end.
  int tag = MPI_ANY_TAG;                                ///< The tag that it had.
  std::size_t bytes = 0;                                ///< May be fewer than the receive had room for.
  mpi::route route{.reason = "there is no other end"};  ///< The route that it took.

  /// How many whole elements that is.
  template <class T>
  [[nodiscard]] constexpr std::size_t count() const noexcept {
    return bytes / sizeof(T);
  }
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::mpi
