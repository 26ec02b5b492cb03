#pragma once

#include <ferry/interop/detail/mpi/channel.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging {

/// Tells a sender that one mapping of its outbox has been closed; freeing the outbox any earlier is undefined. Both
/// ranks make one from the message that opened the mapping, and it keeps that message's MPI communicator alive. So the
/// note has a way to go when their channels are gone, and is never left behind in a communicator that has been freed.
class closing_note {
 public:
  closing_note(const channel& via, int other) : comm_{via.collectives}, other_{other} {}

  /// Does not wait, since the other rank may never look.
  void send() const {
    MPI_Request request = MPI_REQUEST_NULL;
    check_mpi(MPI_Isend(nullptr, 0, MPI_BYTE, other_, tag, comm_->get(), &request), "MPI_Isend");
    check_mpi(MPI_Request_free(&request), "MPI_Request_free");
  }

  /// Posts no receive before the note is there, since one would still be pending at `MPI_Finalize` if none came.
  [[nodiscard]] bool try_receive() const {
    int found = 0;
    check_mpi(MPI_Iprobe(other_, tag, comm_->get(), &found, MPI_STATUS_IGNORE), "MPI_Iprobe");
    if (found == 0) return false;
    check_mpi(MPI_Recv(nullptr, 0, MPI_BYTE, other_, tag, comm_->get(), MPI_STATUS_IGNORE), "MPI_Recv");
    return true;
  }

 private:
  static constexpr int tag = 1;  // the envelopes of collectives have 0

  std::shared_ptr<const private_comm> comm_;
  int other_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging
