#pragma once

#include <ferry/engine/detail/executing/trace.hpp>
#include <ferry/interop/detail/mpi/channel.hpp>
#include <ferry/interop/detail/mpi/gpu_port.hpp>
#include <ferry/interop/detail/mpi/mailboxes.hpp>
#include <ferry/interop/detail/mpi/message_end.hpp>
#include <ferry/interop/detail/mpi/message_ring.hpp>
#include <ferry/interop/mpi/status.hpp>

#include <array>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging {

/// Where a message goes, or is expected from.
struct address {
  std::shared_ptr<channel> via;
  MPI_Comm envelopes;
  int peer;
  int tag;
};

/// One rank's part in one message: what sending and receiving share. It only ever polls, and no stream waits for it,
/// so any number of them can be driven in any order. All of it runs under the lock of the `progress_loop`.
class transfer {
 public:
  transfer(const transfer&) = delete;
  transfer& operator=(const transfer&) = delete;
  virtual ~transfer() = default;

  /// Does what can be done without waiting, and says whether that was anything.
  bool step(mailboxes& boxes) noexcept {
    const std::size_t before = steps_;
    try {
      // An MPI that is given a GPU's pointer expects that GPU to be current.
      std::optional<pushed_context> current;
      if (at_.via->cuda_aware && !end_.on_host() && !failed()) current.emplace(end_.gpu.handle);
      if (!over_) over_ = advance(boxes);
    } catch (const mpi::error&) {
      fail(std::current_exception());
      abandon();
    } catch (...) {
      // With no memory even to discard a message into, there is no way on.
      if (failed()) abandon();
      fail(std::current_exception());
    }
    finished_ = over_ && !is_used_by_users_stream();
    if (finished_) release();
    if (finished_ && !failed() && envelope_.bytes != 0) end_.engine->tally.count(counted_as(), envelope_.bytes);
    return finished_ || steps_ != before;
  }

  /// Gives it up, if that is still possible without the other rank.
  virtual void withdraw() noexcept {}

  /// Gives back what it holds, for when MPI has been finalised under it.
  void drop() noexcept {
    if (copier_.stream != nullptr) clean_up_quietly([&, this] { copier_.sync(); });
    release();
  }

  [[nodiscard]] bool finished() const { return finished_; }
  [[nodiscard]] const std::shared_ptr<channel>& via() const { return at_.via; }
  [[nodiscard]] const std::exception_ptr& failure() const { return end_.failure; }
  [[nodiscard]] mpi::status result() const { return {at_.peer, at_.tag, envelope_.bytes, envelope_.path.described()}; }

 protected:
  struct slot {
    checkpoint copied;
    operation wire;
    operation receipt;
    std::byte note{};
  };

  transfer(message_end end, address at) : end_{std::move(end)}, at_{std::move(at)} {}

  /// Returns whether the message is over. A CUDA failure may interrupt it anywhere, and it is then called again.
  virtual bool advance(mailboxes& boxes) = 0;
  virtual void release_outbox() {}

  [[nodiscard]] bool failed() const { return end_.failure != nullptr; }

  /// Copies that are queued still use the ring and the user's memory. A port's stream is soon done with them.
  void fail(const std::exception_ptr& why) {
    if (failed()) return;
    end_.failure = why;
    ++steps_;
    if (copier_.stream != nullptr && !copier_is_users_) clean_up_quietly([&, this] { copier_.sync(); });
  }

  /// Notes what the user's stream has been given so far. Work that is queued later does not hold the message up.
  void mark_earlier_work() {
    if (!failed() && !end_.stream.idle()) earlier_work_.set(end_.stream);
  }

  bool earlier_work_is_done() { return failed() || earlier_work_.reached(); }

  [[nodiscard]] gpu_port& port() const { return gpu_port::of(*end_.engine, end_.gpu); }

  void queue_chunk(void* dst, const void* src, std::size_t chunk) {
    const context_scope scope{copier_};
    queue_copy(dst, src, size_of(chunk), copier_, end_.spans_mappings);
    slot_of(chunk).copied.set(copier_);
  }

  bool is_copied(std::size_t chunk) { return failed() || slot_of(chunk).copied.reached(); }

  [[nodiscard]] bool by_ipc() const { return envelope_.path.kind == mpi::route_kind::ipc; }
  /// Whether chunks pass through the ring. If they do not, and go not by IPC, MPI is given the user's memory.
  [[nodiscard]] bool by_ring() const {
    const bool staged = envelope_.path.kind == mpi::route_kind::staged || (end_.unfit_for_mpi && !by_ipc());
    return staged && !end_.on_host() && envelope_.bytes != 0;
  }
  /// Whether what MPI carries for each chunk is only a note.
  [[nodiscard]] bool by_notes() const { return by_ipc() || envelope_.bytes == 0; }

  [[nodiscard]] std::size_t chunk_bytes() const { return by_ipc() ? ipc_chunk : envelope_.chunk_bytes; }
  [[nodiscard]] std::size_t chunks() const {
    return std::max<std::size_t>(divide_up(envelope_.bytes, chunk_bytes()), 1);
  }
  [[nodiscard]] std::size_t size_of(std::size_t chunk) const {
    return std::min(chunk_bytes(), envelope_.bytes - chunk * chunk_bytes());
  }
  [[nodiscard]] std::byte* user_memory(std::size_t chunk) const { return end_.data + chunk * chunk_bytes(); }
  [[nodiscard]] static std::size_t outbox_offset(std::size_t chunk) { return chunk % ipc_slots * ipc_chunk; }
  slot& slot_of(std::size_t chunk) { return slots_[chunk % most_slots]; }

  /// Whether another chunk can start, as far as the ring is concerned.
  bool ring_has_room() {
    if (started_ == done_ && !ring_.prepare(*end_.engine, end_.gpu, envelope_.bytes, chunk_bytes())) return false;
    return started_ - done_ < ring_.slots();
  }

  /// Moves a counter on.
  void count(std::size_t& counter) {
    ++counter;
    ++steps_;
  }

  [[nodiscard]] MPI_Comm data_comm() const { return at_.via->data.get(); }
  [[nodiscard]] int reply_tag() const { return envelope_.data_tag + 1; }

  message_end end_;
  address at_;
  envelope envelope_;
  ipc_offer offer_;
  ipc_answer answer_;
  operation envelope_op_;
  operation offer_op_;
  operation answer_op_;
  bound_stream copier_;  // the stream of its copies, once there are any
  bool copier_is_users_ = false;
  message_ring ring_;
  trace_interval traced_;    // from when its route and size are settled
  std::size_t started_ = 0;  // chunks
  std::size_t done_ = 0;
  std::size_t steps_ = 0;

 private:
  [[nodiscard]] route_kind counted_as() const {
    if (by_ipc()) return route_kind::peer;
    if (by_ring()) return route_kind::through_host;
    return end_.on_host() ? route_kind::host : route_kind::direct;
  }

  void abandon() {
    for (operation* each : {&envelope_op_, &offer_op_, &answer_op_}) each->abandon();
    for (slot& each : slots_) {
      each.wire.abandon();
      each.receipt.abandon();
    }
    over_ = true;
  }

  /// A message that ends early may have left work there. That stream may be stalled, so it is polled.
  bool is_used_by_users_stream() noexcept {
    bool used = false;
    clean_up_quietly([&, this] {
      used = (end_.packed && end_.packed->in_use()) || (failed() && copier_is_users_ && !copier_.finished());
    });
    return used;
  }

  void release() noexcept {
    earlier_work_.clear();
    for (slot& each : slots_) each.copied.clear();
    ring_.give_back();
    release_outbox();
    end_.packed.reset();
    traced_.end();
  }

  std::array<slot, most_slots> slots_;
  checkpoint earlier_work_;

  bool over_ = false;  // as far as MPI is concerned
  bool finished_ = false;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging
