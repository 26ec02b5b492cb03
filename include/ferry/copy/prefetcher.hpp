#pragma once

#include <ferry/copy/copy.hpp>
#include <ferry/memory/device_buffer.hpp>
#include <ferry/runtime/event.hpp>
#include <ferry/runtime/stream.hpp>

#include <optional>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// How far ahead a `prefetcher` works.
struct prefetcher_options {
  std::size_t depth = 2;  ///< How many batches may be pushed and not yet popped: 1 to 1024. It holds one slot more.
};

/// Uploads batches into a ring of device slots, on a stream of its own, while the consumer's stream works on earlier
/// ones. Move-only, and for one thread at a time. The consumer's stream and the engine must outlive it.
/// The destructor waits for the uploads and for the GPU. For batches of several arrays, use one for each.
template <class T>
class prefetcher {
 public:
  /// For batches of up to `capacity` elements.
  prefetcher(std::size_t capacity, stream_ref consumer, prefetcher_options options = {}, engine& via = default_engine())
      : consumer_{consumer}, via_{&via}, uploads_{consumer.device()} {
    if (options.depth == 0 || options.depth > most_depth)
      detail::reject("depth is ", options.depth, ", but must be from 1 to ", most_depth);
    const device gpu = consumer.device();
    while (slots_.size() <= options.depth) slots_.push_back({{capacity, gpu}, event{gpu}, event{gpu}});
  }
  /// The stream would be gone at once.
  template <detail::temporary_stream Stream, class... Rest>
  prefetcher(std::size_t, Stream&&, Rest&&...) = delete;

  prefetcher(prefetcher&&) noexcept = default;
  prefetcher& operator=(prefetcher&&) noexcept = default;

  /// The batches that have been pushed and not yet popped.
  [[nodiscard]] std::size_t size() const noexcept { return pushed_ - popped_; }
  [[nodiscard]] bool empty() const noexcept { return size() == 0; }                 ///< Whether `pop` would throw.
  [[nodiscard]] bool full() const noexcept { return size() + 1 >= slots_.size(); }  ///< Whether `push` would throw.

  /// Queues the upload of `batch`, which may be anywhere, and must stay as it is until `pop` has returned it.
  /// Throws `std::logic_error` if the ring is `full`, and `std::invalid_argument` for a batch that is too large.
  template <memory_range Batch>
  void push(Batch&& batch) {
    if constexpr (detail::check_outlive_call<Batch>()) queue(batch, std::nullopt);
  }

  /// The same for a batch that earlier work on `producer` writes.
  template <memory_range Batch>
  void push(Batch&& batch, stream_ref producer) {
    if constexpr (detail::check_outlive_call<Batch>()) queue(batch, producer);
  }

  /// Sleeps until the oldest batch has arrived, and returns its slot. That is for the work which the consumer's stream
  /// is given before the next `pop`. Throws `std::logic_error` if the ring is `empty`. If the batch could not be
  /// read, it throws that failure, and the next `pop` gives the next batch.
  [[nodiscard]] std::span<T> pop() {
    if (empty() || slots_.empty()) throw std::logic_error{"ferry: the prefetcher has no batch to pop"};
    detail::refuse_capture(consumer_.get(), "a prefetcher's pop");
    if (popped_ != 0) slot_of(popped_ - 1).read.record(consumer_);
    slot& oldest = slot_of(popped_);
    try {
      detail::sleep_on(oldest.filled, std::chrono::duration<double>::max(), false);
    } catch (const cuda_error&) {
      throw;
    } catch (...) {
      ++popped_;
      throw;
    }
    ++popped_;
    return oldest.memory.subspan(0, oldest.size);
  }

 private:
  static constexpr std::size_t most_depth = 1024;

  struct slot {
    device_buffer<T> memory;
    event filled;
    event read;
    std::size_t size = 0;
  };

  slot& slot_of(std::size_t turn) { return slots_[turn % slots_.size()]; }

  template <class Batch>
  void queue(Batch& batch, std::optional<stream_ref> producer) {
    if (full()) throw std::logic_error{"ferry: the prefetcher is full: pop a batch first"};
    slot& next = slot_of(pushed_);
    const std::size_t size = detail::bytes_of(batch, "the batch").size() / sizeof(T);
    if (size > next.memory.size())
      detail::reject("the batch has ", size, " elements, but a slot holds ", next.memory.size());
    if (producer) {
      detail::refuse_capture(producer->get(), "a prefetcher's push");
      uploads_.wait(*producer);
    }
    detail::wait_for_event(uploads_.get(), next.read.get(), false);  // the consumer's failures are not the batch's
    ferry::copy_async(batch, next.memory.subspan(0, size), uploads_, *via_);
    try {
      next.filled.record(uploads_);
    } catch (...) {
      detail::sync_quietly(uploads_.get());  // the caller may now free the batch
      throw;
    }
    next.size = size;
    ++pushed_;
  }

  stream_ref consumer_;
  engine* via_;
  stream uploads_;
  std::vector<slot> slots_;  // freeing their memory waits for the GPU
  std::size_t pushed_ = 0;
  std::size_t popped_ = 0;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
