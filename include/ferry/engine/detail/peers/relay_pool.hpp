#pragma once

#include <ferry/engine/detail/peers/relay_buffer.hpp>
#include <ferry/engine/options.hpp>
#include <ferry/runtime/detail/completion/completion_queue.hpp>

#include <atomic>
#include <list>
#include <mutex>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// An engine's relay buffers. A stream gets the buffer that it had before, an idle one or a new one, so a stalled
/// stream holds up no other until a GPU has all the buffers that it may have.
class relay_pool {
  struct entry {
    entry(device gpu, std::size_t slot_bytes) : buffer{context_of(gpu), slot_bytes} {}

    relay_buffer buffer;
    unsigned long long trunk_id = 0;
    std::atomic<int> users{0};
    std::mutex queueing;
  };

  struct give_back {
    void operator()(entry* lent) const noexcept {
      lent->queueing.unlock();
      --lent->users;
    }
  };

 public:
  static constexpr std::size_t most_per_gpu = 8;

  /// A buffer that no other thread queues on meanwhile. Take several in the order of their GPUs.
  using loan = std::unique_ptr<entry, give_back>;

  static std::size_t slot_bytes(const engine_options& options) {
    const std::size_t share = options.staging_bytes / most_per_gpu / relay_buffer::slot_count;
    return std::min(largest_relay_slot, round_down(share, 16 * kibibyte));
  }

  /// Where the scratch of `gpu` lives. Throws `out_of_memory` if it has none, and no room for any.
  allocation scratch_on(device gpu, const engine_options& options) {
    const unsigned long long context_id = owning_context::of(gpu).id();
    const std::scoped_lock lock{mutex_};
    for (const entry& each : entries_) {
      if (each.buffer.owner().id() == context_id) return each.buffer.scratch();
    }
    return entries_.emplace_back(gpu, slot_bytes(options)).buffer.scratch();
  }

  /// Unless it `must`, this gives none rather than one that another stream is still using.
  loan borrow(device gpu, unsigned long long trunk_id, const engine_options& options, bool must) {
    entry* const chosen = choose(gpu, trunk_id, options, must);
    if (chosen != nullptr) chosen->queueing.lock();
    return loan{chosen};
  }

  /// A graph may run at any time, and outlive the engine, so it owns its scratch.
  std::shared_ptr<relay_buffer> buffer_of_graph(unsigned long long capture, device gpu, const bound_stream& trunk,
                                                std::size_t slot) {
    const std::scoped_lock lock{mutex_};
    std::erase_if(of_graphs_, [](const graph_entry& each) { return each.buffer.expired(); });
    for (const graph_entry& each : of_graphs_) {
      if (each.capture != capture || each.trunk != trunk.stream) continue;
      if (auto known = each.buffer.lock(); known && known->owner().gpu == gpu && known->slot_bytes() >= slot)
        return known;
    }
    auto made = std::make_shared<relay_buffer>(context_of(gpu), slot);
    completion_queue::instance().after_graph(made, trunk, made->owner());
    of_graphs_.push_back({capture, trunk.stream, made});
    return made;
  }

 private:
  struct graph_entry {
    unsigned long long capture;
    cudaStream_t trunk;
    std::weak_ptr<relay_buffer> buffer;
  };

  entry* choose(device gpu, unsigned long long trunk_id, const engine_options& options, bool must) {
    const unsigned long long context_id = owning_context::of(gpu).id();
    const auto is_here = [&](const entry& each) { return each.buffer.owner().id() == context_id; };
    const std::scoped_lock lock{mutex_};
    const auto find = [&, this](auto suits) {
      return std::find_if(entries_.begin(), entries_.end(), [&](entry& each) { return is_here(each) && suits(each); });
    };
    auto found = find([&](const entry& each) { return each.trunk_id == trunk_id; });
    if (found == entries_.end()) found = find([](const entry& each) { return each.users == 0 && each.buffer.idle(); });
    if (found == entries_.end()) {
      const auto count = static_cast<std::size_t>(std::count_if(entries_.begin(), entries_.end(), is_here));
      try {
        if (count < most_per_gpu) found = entries_.emplace(entries_.end(), gpu, slot_bytes(options));
      } catch (const out_of_memory&) {
        if (count == 0) throw;
      }
    }
    if (found == entries_.end() && !must) return nullptr;
    if (found == entries_.end()) found = std::find_if(entries_.begin(), entries_.end(), is_here);
    entries_.splice(entries_.end(), entries_, found);
    found->trunk_id = trunk_id;
    ++found->users;
    return &*found;
  }

  std::mutex mutex_;
  std::list<entry> entries_;  // the least recently lent first
  std::vector<graph_entry> of_graphs_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
