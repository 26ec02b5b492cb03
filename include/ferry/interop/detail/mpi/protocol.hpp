#pragma once

#include <ferry/engine/detail/staging/staging_plan.hpp>
#include <ferry/engine/detail/tuning.hpp>
#include <ferry/interop/mpi/error.hpp>
#include <ferry/interop/mpi/route.hpp>

#include <algorithm>
#include <span>

// What ranks say to each other. Only the envelope carries the user's tag, and it leaves during the call, so MPI's own
// matching and ordering apply however long the sender's stream takes. The rest has a tag to itself.
//
//   staged, CUDA-aware   envelope ->   chunk ->  chunk ->  ...
//   IPC                  envelope ->   offer ->  <- answer   then for each chunk:   note ->  <- receipt
//
// If the answer is no, chunks follow. A note is one byte, as is the one chunk of an empty message. A sender that has
// failed sends the rest with no bytes, and a receiver that has failed takes all and discards it: neither hangs.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging {

inline constexpr std::size_t ipc_slots = 2;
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

struct ipc_answer {
  choice path;
  bool newly_mapped = false;  // so a `closing_note` will follow some day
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

  /// Collective: replaces each of `values` by the least that any rank has there.
  void find_least(std::span<int> values, MPI_Comm on) {
    const int count = static_cast<int>(values.size());
    check_mpi(MPI_Iallreduce(MPI_IN_PLACE, values.data(), count, MPI_INT, MPI_MIN, on, &request_), "MPI_Iallreduce");
  }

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
