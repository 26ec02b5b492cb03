#pragma once

#include <ferry/interop/detail/identity.hpp>
#include <ferry/interop/detail/mpi/protocol.hpp>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <vector>

/// Open MPI and MPICH have it, in some builds. Where it is missing, its address is null.
extern "C" __attribute__((weak)) int MPIX_Query_cuda_support();  // NOLINT(readability-redundant-declaration)

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging {

inline void require_intracommunicator(MPI_Comm ranks) {
  require_mpi();
  if (ranks == MPI_COMM_NULL) reject("the communicator is MPI_COMM_NULL");
  int is_inter = 0;
  check_mpi(MPI_Comm_test_inter(ranks, &is_inter), "MPI_Comm_test_inter");
  if (is_inter != 0) reject("an intercommunicator cannot be used: merge it first");
}

enum class cuda_support : std::int16_t { none, claimed, certain };

/// Before version 5, Open MPI's answer tells only how it was built. Its support may still be switched off.
inline cuda_support ask_cuda_support() {
  const auto query = &MPIX_Query_cuda_support;
  if (query == nullptr || query() == 0) return cuda_support::none;
  char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";
  int length = 0;
  check_mpi(MPI_Get_library_version(version, &length), "MPI_Get_library_version");
  constexpr std::string_view open_mpi = "Open MPI v";
  const bool is_old =
      std::string_view{version}.starts_with(open_mpi) && std::strtol(version + open_mpi.size(), nullptr, 10) < 5;
  return is_old ? cuda_support::claimed : cuda_support::certain;
}

/// A duplicate of the user's communicator, whose errors are returned.
class private_comm {
 public:
  explicit private_comm(MPI_Comm original) {
    check_mpi(MPI_Comm_dup(original, &comm_), "MPI_Comm_dup");
    MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
  }
  private_comm(const private_comm&) = delete;
  private_comm& operator=(const private_comm&) = delete;
  ~private_comm() {
    if (mpi_is_running()) MPI_Comm_free(&comm_);
  }

  [[nodiscard]] MPI_Comm get() const { return comm_; }

 private:
  MPI_Comm comm_ = MPI_COMM_NULL;
};

/// What a communicator and its pending messages share. Making one is collective, and blocks in MPI.
class channel {
 public:
  channel(MPI_Comm original, const mpi::communicator_options& chosen)
      : options{chosen}, envelopes{original}, collectives{std::make_shared<private_comm>(original)}, data{original} {
    int* limit = nullptr;
    int found = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&limit), &found);
    if (found != 0) max_tag = *limit;
    MPI_Comm_rank(original, &rank);
    MPI_Comm_size(original, &size);
    introduce_ranks();
    next_tags_.resize(members_.size());
  }

  void require_rank(int other, const char* what) const {
    if (other < 0 || other >= size) reject(what, " is ", other, ", but the communicator has ", size, " ranks");
  }

  [[nodiscard]] std::uint64_t process_of(int other) const { return member_at(other).process; }

  /// The other processes of this node.
  [[nodiscard]] const std::vector<std::uint64_t>& neighbours() const { return neighbours_; }

  [[nodiscard]] choice route_to(int other, memory_kind source, std::size_t bytes, peer_policy policy) const {
    const distance apart = other == rank                                   ? distance::same_rank
                           : member_at(other).node == member_at(rank).node ? distance::same_node
                                                                           : distance::other_node;
    return choose_route(options, cuda_aware, apart, source, bytes, policy);
  }

  /// Needs the lock of the `progress_loop`.
  int take_data_tag(int other) {
    int& next = next_tags_[static_cast<std::size_t>(other)];
    return std::exchange(next, next <= max_tag - 3 ? next + 2 : 0);
  }

  const mpi::communicator_options options;
  const private_comm envelopes;
  /// For what no receive of the user's must match: the envelopes of collectives, and closing notes, which may outlast
  /// it.
  const std::shared_ptr<const private_comm> collectives;
  const private_comm data;
  int rank = 0;
  int size = 0;
  int max_tag = 32767;  // the least that the standard allows
  bool cuda_aware = false;

 private:
  struct member {
    std::uint64_t process;
    std::uint64_t min_ipc_bytes;
    std::int32_t node;  // the lowest rank on it
    std::int16_t route;
    cuda_support support;
  };

  [[nodiscard]] const member& member_at(int other) const { return members_[static_cast<std::size_t>(other)]; }

  [[nodiscard]] int lowest_rank_on_node() const {
    MPI_Comm node = MPI_COMM_NULL;
    check_mpi(MPI_Comm_split_type(data.get(), MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node), "MPI_Comm_split_type");
    int lowest = rank;
    const int code = MPI_Bcast(&lowest, 1, MPI_INT, 0, node);
    MPI_Comm_free(&node);
    check_mpi(code, "MPI_Bcast");
    return lowest;
  }

  /// Options are judged only once all ranks have seen all of them, so that all throw or none does.
  void introduce_ranks() {
    cuda_support support = options.assume_cuda_aware ? cuda_support::certain : ask_cuda_support();
    const member self{process_token(), options.min_ipc_bytes, lowest_rank_on_node(),
                      static_cast<std::int16_t>(options.route), support};
    members_.resize(static_cast<std::size_t>(size));
    check_mpi(MPI_Allgather(&self, sizeof self, MPI_BYTE, members_.data(), sizeof self, MPI_BYTE, data.get()),
              "MPI_Allgather");
    for (const member& other : members_) {
      support = std::min(support, other.support);
      if (other.node == self.node && other.process != self.process) neighbours_.push_back(other.process);
      if (other.route == self.route && other.min_ipc_bytes == self.min_ipc_bytes) continue;
      reject("options differ: rank ", rank, " has route ", options.route, " and min_ipc_bytes ", self.min_ipc_bytes,
             ", rank ", &other - members_.data(), " has ", static_cast<mpi::route_kind>(other.route), " and ",
             other.min_ipc_bytes);
    }
    cuda_aware = support == cuda_support::certain;
    if (options.route > mpi::route_kind::staged) reject("route is ", options.route, ", which is no route_kind");
    if (options.route == mpi::route_kind::cuda_aware && support == cuda_support::none) {
      reject(
          "the CUDA-aware route is forced, but MPI does not say on every rank that it takes GPU pointers; "
          "if it does take them, set assume_cuda_aware");
    }
  }

  std::vector<member> members_;
  std::vector<std::uint64_t> neighbours_;
  std::vector<int> next_tags_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging
