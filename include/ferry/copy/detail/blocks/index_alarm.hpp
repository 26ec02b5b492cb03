#pragma once

#include <ferry/memory/detail/locating/allocation.hpp>
#include <ferry/memory/detail/pinning/pinning.hpp>
#include <ferry/runtime/detail/failures/watch.hpp>
#include <ferry/runtime/detail/memo.hpp>

#include <deque>
#include <stdexcept>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A word of pinned memory, in which a block copy's kernel leaves the position of a bad index, plus 1.
class index_alarm final : public alarm {
 public:
  /// Makes `call` fail if the kernel that is given the result finds one. A captured kernel may run at any time, so it
  /// gets the word that all graphs of its context share.
  static std::uint64_t* arm(watch& call, const context& where, bool captured) {
    static auto* const by_owner = new memo<unsigned long long, pool>;
    const owning_context owner = owning_context::of(where);
    pool& own = by_owner->get(owner.id(), [&] { return pool{owner}; });
    if (!captured) {
      call.own();
      index_alarm& taken = own.take();
      call.listen_to(taken);
      return taken.on_gpu_;
    }
    std::call_once(own.arming_graphs, [&] {
      watch graphs;
      own.of_graphs = &own.take();
      graphs.listen_to(*own.of_graphs);
      graphs.stand_for_graphs(owner.gpu);
    });
    return own.of_graphs->on_gpu_;
  }

  std::optional<failure> take() override {
    // The driver's own memory goes with its context.
    if (!outlasts_context_ && (process::exiting || from_->owner.has_ended())) return std::nullopt;
    const std::atomic_ref word{*on_host_};
    if (word.load() == 0) return std::nullopt;
    const auto raise = [position = word.exchange(0) - 1, gpu = from_->owner.gpu] {
      throw std::out_of_range{text("ferry: a block copy has an index on ", gpu, " that is out of range, at position ",
                                   position, ", so that block was left out")};
    };
    return failure{cudaErrorInvalidValue, raise};
  }

  void release() noexcept override {
    const std::scoped_lock lock{from_->mutex};
    next_spare_ = std::exchange(from_->spare, this);
  }

 private:
  /// It is never freed, since that would wait for the GPU.
  struct pool {
    index_alarm& take() {
      std::unique_lock lock{mutex};
      if (spare == nullptr) {
        lock.unlock();
        pinned_block page = pinned_block::for_staging(page_bytes(), owner);
        std::byte* const on_gpu = device_address(page.get(), owner);
        std::memset(page.get(), 0, page_bytes());
        lock.lock();
        add(pages.emplace_back(std::move(page)), reinterpret_cast<std::uint64_t*>(on_gpu));
      }
      return *std::exchange(spare, spare->next_spare_);
    }

    void add(const pinned_block& page, std::uint64_t* on_gpu) {
      const std::size_t count = page_bytes() / sizeof *on_gpu;
      for (index_alarm& added : alarms.emplace_back(count)) {
        const auto number = static_cast<std::size_t>(&added - alarms.back().data());
        added.from_ = this;
        added.on_host_ = static_cast<std::uint64_t*>(page.get()) + number;
        added.on_gpu_ = on_gpu + number;
        added.outlasts_context_ = page.outlasts_context();
        added.next_spare_ = std::exchange(spare, &added);
      }
    }

    owning_context owner;
    std::mutex mutex{};
    std::deque<pinned_block> pages{};
    std::deque<std::vector<index_alarm>> alarms{};
    index_alarm* spare = nullptr;
    std::once_flag arming_graphs{};
    index_alarm* of_graphs = nullptr;
  };

  pool* from_ = nullptr;
  std::uint64_t* on_host_ = nullptr;
  std::uint64_t* on_gpu_ = nullptr;
  bool outlasts_context_ = false;
  index_alarm* next_spare_ = nullptr;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
