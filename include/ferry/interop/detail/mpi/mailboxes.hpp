#pragma once

#include <ferry/engine/detail/peers/link_probe.hpp>
#include <ferry/interop/detail/identity.hpp>
#include <ferry/interop/detail/mpi/closing_note.hpp>
#include <ferry/interop/detail/mpi/protocol.hpp>
#include <ferry/runtime/detail/completion/waiting.hpp>

#include <list>
#include <map>
#include <optional>
#include <vector>

// The IPC route. A sender copies each chunk into an *outbox* of device memory, which the receiver has mapped and copies
// it from. The user's buffers are never exported, so they may come from a pool, and may be freed at any time. Mapping
// them would need a cache, which keeps freed memory alive and waits for the GPU when it evicts.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging {

/// For one receiving process, so that a slow one holds up no other. The slots are followed by a test pattern.
struct outbox {
  static constexpr std::size_t pattern_offset = ipc_slots * ipc_chunk;

  outbox(std::uint64_t number, const bound_stream& on)
      : memory{pattern_offset + link_test_bytes, on}, offer{number, export_allocation(memory.get(), on)} {
    copy_and_wait(slots() + pattern_offset, test_pattern(link_test_bytes).data(), link_test_bytes, on);
  }

  [[nodiscard]] std::byte* slots() const { return static_cast<std::byte*>(memory.get()); }

  device_block memory;
  ipc_offer offer;
  bool taken = false;
};

/// Another process's outbox, as one context of this process sees it.
struct inbox {
  struct proof {
    std::size_t bytes = 0;
    bool lost_data = false;
  };

  /// Waits for the GPU.
  void close() {
    if (note && mapping.get_deleter()(mapping.release())) note->send();
  }

  ipc_mapping mapping;
  std::optional<closing_note> note;  // while there is a mapping
  bool refused = false;
  std::map<cudaMemPool_t, proof> by_pool;  // a pool has access rights of its own
};

/// A process's outboxes, and those of others that it has mapped. It keeps them while it has a channel to that process,
/// and an outbox also until that process has closed its mappings.
class mailboxes {
  // Contexts are named by id, because a reset takes their memory and mappings away.
  using outbox_map = std::map<unsigned long long, outbox>;
  using inbox_map = std::map<std::pair<std::uint64_t, unsigned long long>, inbox>;

  struct due_note {
    closing_note note;
    std::optional<deadline> patience{};  // from when this process first had no channel to the other
  };

 public:
  /// Destroying it waits for the GPU and frees MPI communicators, so that must not hold the lock.
  struct leftovers {
    std::vector<outbox_map> outboxes;
    std::list<due_note> notes;
  };

  void add_channel(const channel& added) {
    for (const std::uint64_t process : added.neighbours()) partners_.try_emplace(process);
    for (const std::uint64_t process : added.neighbours()) ++partners_.at(process).channels;
  }

  /// Returns the inboxes that no message can use any more, for the caller to close.
  std::vector<inbox> remove_channel(const channel& gone) {
    // Ranks that run the same code get here well within this. One that keeps its communicator costs it once.
    constexpr std::chrono::seconds longest_wait{1};
    std::vector<inbox> unused;
    for (const std::uint64_t process : gone.neighbours()) {
      partner& other = partners_.at(process);
      if (--other.channels != 0) continue;
      for (auto& [key, in] : std::exchange(other.inboxes, {})) unused.push_back(std::move(in));
      for (due_note& each : other.due) each.patience = each.patience.value_or(deadline{longest_wait});
    }
    return unused;
  }

  /// Receives closing notes, and gives up the outboxes that nobody uses. Returns whether a note is worth waiting for.
  bool collect(leftovers& unused) {
    bool expects_more = false;
    for (auto& [process, other] : partners_) {
      for (auto next = other.due.begin(); next != other.due.end();) {
        const auto each = next++;
        if (each->note.try_receive()) {
          unused.notes.splice(unused.notes.end(), other.due, each);
        } else if (other.channels == 0 && each->patience && !each->patience->has_passed()) {
          expects_more = true;
        }
      }
      if (other.channels == 0 && other.due.empty() && other.unanswered == 0 && !other.outboxes.empty())
        unused.outboxes.push_back(std::exchange(other.outboxes, {}));
    }
    return expects_more;
  }

  /// The outbox to offer a rank, whose answer goes to `take_answer`. Null if there is no memory for one, or it cannot
  /// be exported.
  outbox* offer_to(const channel& via, int receiver, const bound_stream& on) {
    partner& other = partners_.at(via.process_of(receiver));
    outbox* const found = find_or_make(other.outboxes, on);
    if (found != nullptr) ++other.unanswered;
    return found;
  }

  void take_answer(const channel& via, int receiver, const ipc_answer& answer) {
    partner& other = partners_.at(via.process_of(receiver));
    if (answer.newly_mapped) other.due.push_back({{via, receiver}});
    --other.unanswered;
  }

  struct opened {
    const std::byte* slots;  // null if IPC cannot be used
    reason why_not;
    bool newly_mapped = false;
  };

  /// Maps a sender's outbox, and proves the link by fetching the pattern into `dst`, which the message will overwrite.
  opened open(const channel& via, int sender, const ipc_offer& offer, std::span<std::byte> dst, cudaMemPool_t dst_pool,
              const bound_stream& on) {
    inbox& in = partners_.at(via.process_of(sender)).inboxes[{offer.outbox, on.ask_id()}];
    inbox::proof& known = in.by_pool[dst_pool];
    if (known.lost_data) return {nullptr, reason::loses_data};
    // Kept only if the link passes. Closing waits for the GPU, but while it is open so is peer access, and the
    // program's own copies take the link.
    ipc_mapping fresh;
    try {
      if (!in.mapping && !in.refused) fresh = open_mapping(offer.handle, on);
    } catch (const cuda_error& error) {
      if (is_fatal(error.status())) throw;
      in.refused = error.status() != cudaErrorMemoryAllocation;
    }
    const auto* const slots = static_cast<const std::byte*>(fresh ? fresh.get() : in.mapping.get());
    if (slots == nullptr) return {nullptr, reason::cannot_open};

    const std::size_t bytes = std::min(dst.size(), link_test_bytes);
    if (known.bytes < bytes) {
      known = {bytes, !delivers(test_pattern(bytes), slots + outbox::pattern_offset, dst.data(), on, on)};
    }
    if (known.lost_data) return {nullptr, reason::loses_data};
    if (!fresh) return {slots, {}};
    in.mapping = std::move(fresh);
    in.note.emplace(via, sender);
    return {slots, {}, true};
  }

 private:
  /// Another process of the node.
  struct partner {
    std::size_t channels = 0;
    inbox_map inboxes;
    outbox_map outboxes;
    std::list<due_note> due;     // one for each mapping that it has of them
    std::size_t unanswered = 0;  // offers, any of which it may have mapped
  };

  outbox* find_or_make(outbox_map& outboxes, const bound_stream& on) {
    const unsigned long long key = on.ask_id();
    if (const auto known = outboxes.find(key); known != outboxes.end()) return &known->second;
    if (unexportable_) return nullptr;
    try {
      return &outboxes.try_emplace(key, ++outboxes_made_, on).first->second;
    } catch (const out_of_memory&) {
      return nullptr;
    } catch (const cuda_error& error) {
      if (is_fatal(error.status())) throw;
      unexportable_ = error.status() == cudaErrorNotSupported;
      return nullptr;
    }
  }

  std::map<std::uint64_t, partner> partners_;
  std::uint64_t outboxes_made_ = 0;
  bool unexportable_ = false;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging
