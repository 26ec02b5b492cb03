#pragma once

#include <ferry/engine/detail/staging/staging_plan.hpp>
#include <ferry/interop/mpi/error.hpp>
#include <ferry/interop/mpi/route.hpp>

#include <algorithm>

// What ranks say to each other. Only the envelope carries the user's tag, and it leaves during the call, so MPI's own
// matching and ordering apply however long the sender's stream takes. The rest has a tag to itself.
//
//   staged, CUDA-aware   envelope ->   chunk ->  chunk ->  ...
//   IPC                  envelope ->   offer ->  <- answer   then for each chunk:   note ->  <- receipt
//
// If the answer is no, chunks follow. A note is one byte, as is the one chunk of an empty message. A sender that has
// failed sends the rest with no bytes, and a receiver that has failed takes all and discards it: neither hangs.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging {

// The figures are from ping-pong between two ranks of Open MPI over shared memory, on an H100 with a Sapphire Rapids
// host.

/// Cutting smaller messages up gained nothing; chunks of 4 MiB were a tenth slower for 64 MiB.
inline constexpr std::size_t largest_staged_chunk = mebibyte;
/// With half of this the GPU writes to lines that the sender's core still holds, which cost a quarter; twice was 10%
/// slower too.
inline constexpr std::size_t largest_ring = 8 * mebibyte;
/// The size of a core's own cache. With no lag 64 MiB took a fifth longer; twice as much gained nothing.
inline constexpr std::size_t upload_lag_bytes = 2 * mebibyte;
/// With one, MPI idles between chunks, which cost 4%.
inline constexpr std::size_t posted_receives = 2;
/// As many as the receiver has posted, and as many again being downloaded.
inline constexpr std::size_t sends_ahead = 2 * posted_receives;
/// Ranks that share a GPU pay a time slice for each chunk: chunks of 4 MiB took twelve times as long.
inline constexpr std::size_t ipc_chunk = 16 * mebibyte;
inline constexpr std::size_t ipc_slots = 2;
/// A CUDA-aware MPI has a pipeline of its own. This keeps counts within an int, and a discarded chunk affordable.
inline constexpr std::size_t cuda_aware_chunk = 64 * mebibyte;
/// How many chunks of one message can be under way.
inline constexpr std::size_t most_slots = 16;

/// Leaves the budget room for several messages in each direction.
constexpr std::size_t wanted_ring(std::size_t bytes, std::size_t budget) {
  const std::size_t most = std::clamp(round_down(budget / 8, smallest_window), smallest_window, largest_ring);
  return std::min(round_up(bytes, smallest_window), most);
}

constexpr std::size_t staged_chunk(std::size_t bytes, std::size_t budget) {
  const std::size_t ring = wanted_ring(bytes, budget);
  return std::min(largest_staged_chunk, bytes <= ring ? ring : ring / chunks_per_window);
}

struct envelope {
  std::uint64_t bytes = 0;
  std::uint32_t chunk_bytes = 0;  // unless IPC is agreed on
  std::int32_t data_tag = 0;      // even; replies use the next
  choice path;
  bool failed = false;  // before it began
  std::uint8_t padding[5]{};
};

struct ipc_offer {
  std::uint64_t outbox = 0;  // its number in the sender's process; 0 if there is none after all
  cudaIpcMemHandle_t handle{};
};

/// One MPI operation on bytes at a time.
class operation {
 public:
  void send(const void* data, std::size_t bytes, int to, int tag, MPI_Comm on) {
    check_mpi(MPI_Isend(data, static_cast<int>(bytes), MPI_BYTE, to, tag, on, &request_), "MPI_Isend");
  }

  void receive(void* data, std::size_t bytes, int from, int tag, MPI_Comm on) {
    check_mpi(MPI_Irecv(data, static_cast<int>(bytes), MPI_BYTE, from, tag, on, &request_), "MPI_Irecv");
  }

  void enter_barrier(MPI_Comm on) { check_mpi(MPI_Ibarrier(on, &request_), "MPI_Ibarrier"); }

  /// True if there is none. `result` is written by the call that sees it finish.
  bool finished(MPI_Status* result = MPI_STATUS_IGNORE) {
    int flag = 1;
    if (request_ != MPI_REQUEST_NULL) check_mpi(MPI_Test(&request_, &flag, result), "MPI_Test");
    return flag != 0;
  }

  /// For a receive. It still has to finish.
  void cancel() {
    if (request_ != MPI_REQUEST_NULL) check_mpi(MPI_Cancel(&request_), "MPI_Cancel");
  }

  /// For when MPI itself has failed, and may never finish it.
  void abandon() noexcept {
    if (request_ == MPI_REQUEST_NULL) return;
    MPI_Cancel(&request_);
    MPI_Request_free(&request_);
  }

 private:
  MPI_Request request_ = MPI_REQUEST_NULL;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging
