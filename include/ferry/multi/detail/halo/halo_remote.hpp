#pragma once

#include <ferry/engine/detail/tuning.hpp>
#include <ferry/memory/detail/device_block.hpp>
#include <ferry/memory/detail/locating/allocation.hpp>
#include <ferry/memory/pinned_buffer.hpp>
#include <ferry/multi/detail/halo/halo_census.hpp>
#include <ferry/runtime/detail/opaque.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The messages of a halo plan to and from other ranks: one each way for every pair of GPUs that are neighbours.
class halo_remote {
 public:
  struct message {
    bound_stream own;
    halo_census::place other;
    bool sends;
    std::size_t origin;  // its box's number among the plan's
    std::size_t bytes = 0;
    device_block on_gpu{};
    pinned_buffer<std::byte> on_host{};

    [[nodiscard]] std::span<std::byte> box() {
      return {on_host.empty() ? static_cast<std::byte*>(on_gpu.get()) : on_host.data(), bytes};
    }
  };

  explicit halo_remote(opaque<halo_network> network) : network_{std::move(network)} {}

  /// Null for a plan within one process.
  [[nodiscard]] halo_network* network() const { return network_.get(); }
  [[nodiscard]] bool empty() const { return messages_.empty(); }

  /// Valid until the next call. A new one adds its box to `origins`.
  message& between(const bound_stream& own, halo_census::place other, bool sends,
                   std::vector<std::uintptr_t>& origins) {
    for (message& known : messages_) {
      if (known.own.gpu == own.gpu && known.other.rank == other.rank && known.other.gpu == other.gpu &&
          known.sends == sends)
        return known;
    }
    origins.push_back(0);
    return messages_.emplace_back(message{own, other, sends, origins.size() - 1});
  }

  /// A message of one chunk that would pass through the host is packed straight into pinned memory, and unpacked from
  /// there, which spares each end a copy and a wait for it.
  void allocate(std::vector<std::uintptr_t>& origins) {
    for (message& each : messages_) {
      if (each.bytes <= largest_staged_chunk && network_->stages(each.bytes, each.other.rank)) {
        const pushed_context pushed{each.own.handle};
        each.on_host = {each.bytes, each.own.gpu};
        origins[each.origin] = address_at(device_address(each.on_host.data(), each.own));
      } else {
        each.on_gpu = {each.bytes, each.own};
        origins[each.origin] = address_at(each.on_gpu.get());
      }
    }
  }

  /// Once the packing has been queued. Unless the boxes are `packed`, the neighbours get empty messages, and so fail.
  void start(bool packed = true) {
    constexpr int most_gpus = 128;  // so that tags stay within what every MPI has
    for (; started_ < messages_.size(); ++started_) {
      message& each = messages_[started_];
      const int own = each.own.gpu.get();
      const auto [rank, other] = each.other;
      if (each.sends) {
        network_->send(each.box().first(packed ? each.bytes : 0), rank, own * most_gpus + other, each.own.stream);
      } else {
        network_->receive(each.box(), rank, other * most_gpus + own, each.own.stream);
      }
    }
  }

  void wait() {
    if (std::exchange(started_, 0) != 0) network_->wait();
  }

  /// For a step that has failed. The neighbours must not wait for ever.
  void give_up() noexcept {
    clean_up_quietly([&, this] { start(false); });
    clean_up_quietly([&, this] { wait(); });
  }

 private:
  std::vector<message> messages_;
  std::size_t started_ = 0;
  opaque<halo_network> network_;  // the first to go, which finishes its messages
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
