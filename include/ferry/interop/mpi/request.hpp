#pragma once

#include <ferry/interop/detail/mpi/progress_loop.hpp>
#include <ferry/runtime/detail/first_failure.hpp>

#include <array>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace mpi {

class communicator;

/// A message under way. Move-only, and for one thread at a time. The memory, the stream and the engine must stay valid
/// until it has finished. The destructor cancels a receive that no message has matched, and otherwise waits;
/// so it must run on a thread that may call MPI. Work that the stream is given later neither holds the message up nor
/// waits for it. `cudaStreamPerThread` means the stream of the thread that started it. Finish it before
/// `engine::release_staging`, which waits for its pinned memory.
class request {
 public:
  /// Finished already.
  request() = default;

  /// Drives all messages of the process until this one has finished. Throws what went wrong with it, once.
  /// For `isendrecv` the status is the receive's.
  status wait() {
    for (const handle& part : parts_) {
      if (part) loop().wait(part.get());
    }
    return collect();
  }

  /// Drives all messages as far as they go without waiting. If this one has finished, acts as `wait` and returns true.
  bool test() {
    for (const handle& part : parts_) {
      if (part && !loop().test(part.get())) return false;
    }
    collect();
    return true;
  }

 private:
  friend class communicator;
  using progress_loop = detail::messaging::progress_loop;
  using handle = progress_loop::handle;

  explicit request(handle first, handle second = nullptr) : parts_{std::move(first), std::move(second)} {}

  static progress_loop& loop() {
    detail::messaging::require_mpi();
    return progress_loop::instance();
  }

  status collect() {
    if (parts_[0]) result_ = parts_[0]->result();
    std::exception_ptr failure;
    for (handle& part : parts_) {
      if (part && !failure) failure = part->failure();
      part.reset();
    }
    if (failure) std::rethrow_exception(failure);
    return result_;
  }

  std::array<handle, 2> parts_;
  status result_;
};

/// Waits for all of them, and only then throws the first failure. Each one's `wait` gives its status afterwards.
inline void wait_all(std::span<request> requests) {
  detail::first_failure failure;
  for (request& each : requests) failure.attempt([&] { each.wait(); });
  failure.rethrow();
}

/// Drives all messages of the process as far as they go without waiting.
inline void progress() {
  detail::messaging::require_mpi();
  detail::messaging::progress_loop::instance().test(nullptr);
}

}  // namespace mpi
}  // namespace ferry::inline FERRY_DETAIL_RELEASE
