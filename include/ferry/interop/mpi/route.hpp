#pragma once

#include <ferry/engine/options.hpp>
#include <ferry/engine/route.hpp>

#include <cstdint>
#include <ostream>
#include <string_view>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace mpi {

/// The ways in which a message can travel.
enum class route_kind : std::uint8_t {
  automatic,   ///< Only as an option: ferry chooses for each message.
  ipc,         ///< From GPU to GPU within a node, without passing through the host.
  cuda_aware,  ///< MPI is given the GPU's pointers.
  staged,      ///< In chunks through pinned memory. An end in host memory needs none: MPI reads or writes it.
};

/// Prints its name.
inline std::ostream& operator<<(std::ostream& out, route_kind kind) {
  constexpr std::string_view names[] = {"automatic", "IPC", "CUDA-aware", "staged"};
  return kind <= route_kind::staged ? out << names[static_cast<int>(kind)] : out << static_cast<int>(kind);
}

/// How a message travels, and why.
struct route {
  route_kind kind = route_kind::staged;  ///< Which route it is.
  std::string_view reason;               ///< For people; it points at a string literal.

  /// Prints the kind and the reason.
  friend std::ostream& operator<<(std::ostream& out, const route& r) {
    return out << r.kind << " (" << r.reason << ")";
  }
};

/// The same on every rank.
struct communicator_options {
  /// Forces a route. Where `ipc` is impossible or loses data the message still arrives, and its status says why.
  route_kind route = route_kind::automatic;
  /// Smaller messages are staged, unless IPC is forced. The default is where the two met for ranks that share an H100.
  std::size_t min_ipc_bytes = std::size_t{768} << 10;
  /// For an MPI that takes GPU pointers but cannot say so: it has no `MPIX_Query_cuda_support`, or is Open MPI 4 or
  /// older, whose answer tells only how it was built.
  bool assume_cuda_aware = false;
};

}  // namespace mpi

namespace detail::messaging {

/// Why a message takes its route. Ranks tell each other these.
enum class reason : std::uint8_t {
  shared_node,
  forced,
  other_node,
  same_rank,
  peer_policy,
  not_device_memory,
  small,
  no_outbox,
  cannot_open,
  loses_data,
  discarded,
  uncertain_support,
};

constexpr std::string_view describe(reason why) {
  switch (why) {
    case reason::shared_node:
      return "both ends are in GPU memory of one node";
    case reason::forced:
      return "the communicator's options force it";
    case reason::other_node:
      return "the ranks are on different nodes";
    case reason::same_rank:
      return "the rank sends to itself";
    case reason::peer_policy:
      return "an engine's peer policy is staged";
    case reason::not_device_memory:
      return "an end is not in the memory of one GPU";
    case reason::small:
      return "the message is too small for IPC";
    case reason::no_outbox:
      return "the sender could not allocate or export device memory for IPC";
    case reason::cannot_open:
      return "the receiver's GPU cannot open the sender's memory";
    case reason::loses_data:
      return "the peer link lost data when it was tested";
    case reason::discarded:
      return "the message is being discarded";
    case reason::uncertain_support:
      return "this MPI cannot say for certain that it takes GPU pointers; if it does, set assume_cuda_aware";
  }
  return {};
}

struct choice {
  mpi::route_kind kind = mpi::route_kind::staged;
  reason why = reason::small;

  [[nodiscard]] constexpr mpi::route described() const { return {kind, describe(why)}; }
};

enum class distance { same_rank, same_node, other_node };

/// The sender's choice. The receiver may still turn IPC down, and the message is then staged. Within a node a
/// CUDA-aware MPI is not used unasked, since it would trust peer links that have not been proven.
constexpr choice choose_route(const mpi::communicator_options& options, bool mpi_is_aware, distance apart,
                              memory_kind source, std::size_t bytes, peer_policy policy) {
  using enum mpi::route_kind;
  if (options.route == cuda_aware && !mpi_is_aware) return {staged, reason::uncertain_support};
  if (options.route == staged || options.route == cuda_aware) return {options.route, reason::forced};
  if (apart == distance::other_node) return {mpi_is_aware ? cuda_aware : staged, reason::other_node};
  if (apart == distance::same_rank) return {staged, reason::same_rank};
  if (bytes == 0) return {staged, reason::small};
  if (source != memory_kind::device) return {staged, reason::not_device_memory};
  if (policy == peer_policy::staged) return {staged, reason::peer_policy};
  if (options.route == ipc) return {ipc, reason::forced};
  return bytes < options.min_ipc_bytes ? choice{staged, reason::small} : choice{ipc, reason::shared_node};
}

}  // namespace detail::messaging
}  // namespace ferry::inline FERRY_DETAIL_RELEASE
