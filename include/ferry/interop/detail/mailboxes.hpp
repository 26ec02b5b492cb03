#pragma once

#include <ferry/interop/detail/identity.hpp>
#include <ferry/interop/detail/protocol.hpp>
#include <ferry/memory/detail/device_block.hpp>

#include <map>
#include <tuple>
#include <vector>

// The IPC route. A sender copies each chunk into an *outbox* of device memory, which the receiver has mapped and copies
// it from. The user's buffers are never exported, so they may come from a pool, and may be freed at any time.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging {

/// For one receiving process, so that a slow one holds up no other. The slots are followed by a test pattern.
struct outbox {
  static constexpr std::size_t pattern_offset = ipc_slots * ipc_chunk;
  /// Large enough that the driver uses a copy engine, as it does for real messages.
  static constexpr std::size_t pattern_bytes = 256 * kibibyte;

  static std::vector<std::byte> pattern(std::size_t bytes) {
    std::vector<std::byte> content(bytes);
    for (std::size_t i = 0; i < bytes; ++i) content[i] = static_cast<std::byte>(1 + (i + i / 251) % 255);
    return content;
  }

  outbox(std::uint64_t number, const bound_stream& on)
      : memory{pattern_offset + pattern_bytes, on}, offer{number, export_allocation(memory.get(), on)} {
    copy_and_wait(slots() + pattern_offset, pattern(pattern_bytes).data(), pattern_bytes, on);
  }

  [[nodiscard]] std::byte* slots() const { return static_cast<std::byte*>(memory.get()); }

  device_block memory;
  ipc_offer offer;
  bool taken = false;
};

/// A process's outboxes, and those of others that it has mapped. They are kept until it ends: freeing one would wait
/// for the GPU, and would have to wait for the other process too.
class mailboxes {
 public:
  /// Null if there is no memory for one, or it cannot be exported.
  outbox* outbox_for(std::uint64_t receiver, const bound_stream& on) {
    const std::pair key{receiver, on.ask_id()};
    if (const auto known = outboxes_.find(key); known != outboxes_.end()) return &known->second;
    if (unexportable_) return nullptr;
    try {
      return &outboxes_.try_emplace(key, outboxes_.size() + 1, on).first->second;
    } catch (const out_of_memory&) {
      return nullptr;
    } catch (const cuda_error& error) {
      if (is_fatal(error.status())) throw;
      unexportable_ = error.status() == cudaErrorNotSupported;
      return nullptr;
    }
  }

  struct opened {
    const std::byte* slots;  // null if IPC cannot be used
    reason why_not;
  };

  /// Maps a sender's outbox, and proves the link by fetching the pattern into `dst`, which the message will overwrite.
  opened open(std::uint64_t sender, const ipc_offer& offer, std::span<std::byte> dst, cudaMemPool_t dst_pool,
              const bound_stream& on) {
    inbox& in = inboxes_[{sender, offer.outbox, on.ask_id()}];
    proof& known = in.by_pool[dst_pool];
    if (known.lost_data) return {nullptr, reason::loses_data};
    try {
      if (!in.mapping && !in.refused) in.mapping = open_mapping(offer.handle, on);
    } catch (const cuda_error& error) {
      if (is_fatal(error.status())) throw;
      in.refused = error.status() != cudaErrorMemoryAllocation;
    }
    if (!in.mapping) return {nullptr, reason::cannot_open};

    const auto* const slots = static_cast<const std::byte*>(in.mapping.get());
    const std::size_t bytes = std::min(dst.size(), outbox::pattern_bytes);
    if (known.bytes < bytes) {
      known = {bytes, !pattern_arrives(slots + outbox::pattern_offset, dst.first(bytes), on)};
    }
    in.used = in.used || !known.lost_data;
    // Closing waits for the GPU. But while it is open so is peer access, and the program's own copies take the link.
    if (!in.used) in.mapping.reset();
    return {known.lost_data ? nullptr : slots, reason::loses_data};
  }

 private:
  struct proof {
    std::size_t bytes = 0;
    bool lost_data = false;
  };

  struct inbox {
    ipc_mapping mapping;
    bool refused = false;
    bool used = false;                       // by a message, which may still be under way
    std::map<cudaMemPool_t, proof> by_pool;  // a pool has access rights of its own
  };

  static bool pattern_arrives(const std::byte* pattern, std::span<std::byte> dst, const bound_stream& on) {
    std::vector<std::byte> seen(dst.size());
    copy_and_wait(dst.data(), seen.data(), dst.size(), on);
    copy_and_wait(dst.data(), pattern, dst.size(), on);
    copy_and_wait(seen.data(), dst.data(), dst.size(), on);
    return seen == outbox::pattern(dst.size());
  }

  // Contexts are named by id, because a reset takes their memory and mappings away.
  std::map<std::pair<std::uint64_t, unsigned long long>, outbox> outboxes_;
  std::map<std::tuple<std::uint64_t, std::uint64_t, unsigned long long>, inbox> inboxes_;
  bool unexportable_ = false;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging
