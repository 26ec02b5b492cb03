#pragma once

#include <ferry/runtime/detail/function_ref.hpp>
#include <ferry/runtime/stream_ref.hpp>

#include <span>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What a halo plan needs of the other processes. `interop/` has one for MPI.
class halo_network {
 public:
  virtual ~halo_network() = default;

  [[nodiscard]] virtual int rank() const = 0;
  /// Collective: runs `step`, and throws on all ranks if that does on any.
  virtual void on_all_ranks(function_ref<void()> step) = 0;
  /// Collective: what each rank has passed.
  virtual std::vector<std::vector<std::byte>> all_gather(std::span<const std::byte> own) = 0;
  /// Whether a message of GPU memory would pass through the host.
  [[nodiscard]] virtual bool stages(std::size_t bytes, int other) const = 0;

  // These two start a message after the earlier work of `stream`.
  virtual void send(std::span<const std::byte> box, int to, int tag, stream_ref stream) = 0;
  virtual void receive(std::span<std::byte> box, int from, int tag, stream_ref stream) = 0;
  /// Finishes all messages, and then throws the first failure. One that did not fill its box is a failure.
  virtual void wait() = 0;
};

/// A specialisation has `open(ranks, engine)`, which is collective, and gives an `opaque<halo_network>`.
template <class Ranks>
struct halo_network_of;

template <class Ranks>
concept carries_halos = requires { &halo_network_of<Ranks>::open; };

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
