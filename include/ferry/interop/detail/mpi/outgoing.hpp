#pragma once

#include <ferry/interop/detail/mpi/transfer.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging {

/// Sends a message. Each chunk is started (its copy is queued), then posted to MPI, then done.
class outgoing final : public transfer {
 public:
  /// `alone` says that the caller will give the stream nothing more before the message is over.
  outgoing(message_end end, address to, bool alone) : transfer{std::move(end), std::move(to)}, alone_{alone} {}

 private:
  enum class phase { unannounced, awaits_stream, awaits_answer, awaits_outbox, moving };

  bool advance(mailboxes& boxes) override {
    if (phase_ == phase::unannounced) announce();
    if (phase_ == phase::awaits_stream && earlier_work_is_done()) start_moving(boxes);
    if (phase_ == phase::awaits_answer && answer_op_.finished()) {
      if (outbox_ != nullptr) boxes.take_answer(*at_.via, at_.peer, answer_);
      envelope_.path = answer_.path;
      enter(by_ipc() ? phase::awaits_outbox : phase::moving);
    }
    if (phase_ == phase::awaits_outbox && !outbox_->taken) {
      outbox_->taken = has_outbox_ = true;
      enter(phase::moving);
    }
    if (phase_ != phase::moving) return false;
    move_chunks();
    return done_ == chunks() && envelope_op_.finished() && offer_op_.finished();
  }

  void start_moving(mailboxes& boxes) {
    if (by_ipc()) return offer(boxes);
    enter(phase::moving);
  }

  void enter(phase next) {
    phase_ = next;
    ++steps_;
    if (next == phase::moving) traced_.start([&, this] { return label(); });
  }

  [[nodiscard]] trace_label label() const {
    return {"MPI send", envelope_.bytes, end_.where(), " -> rank ", at_.peer, ": ", envelope_.path.kind};
  }

  void announce() {
    const engine_options& options = end_.engine->options;
    if (failed()) end_.bytes = 0;
    envelope_.failed = failed();
    envelope_.bytes = end_.bytes;
    envelope_.path = at_.via->route_to(at_.peer, end_.kind, end_.bytes, options.peer);
    const bool straight = envelope_.path.kind == mpi::route_kind::cuda_aware || end_.bytes == 0;
    envelope_.chunk_bytes =
        static_cast<std::uint32_t>(straight ? cuda_aware_chunk : staged_chunk(end_.bytes, options.staging_bytes));
    envelope_.data_tag = at_.via->take_data_tag(at_.peer);
    envelope_op_.send(&envelope_, sizeof envelope_, at_.peer, at_.tag, at_.envelopes);
    enter(phase::awaits_stream);
    if (failed()) return;
    if (can_copy_on_users_stream()) {
      copier_ = end_.stream;
      copier_is_users_ = true;
      return;
    }
    mark_earlier_work();
    if (by_ring() || by_ipc()) copier_ = port().out;
  }

  /// That orders the downloads for free; asking whether it is idle is a tenth of a small message. But any thread may
  /// queue them, to which the per-thread stream is another one; and a download into pageable memory would block.
  bool can_copy_on_users_stream() {
    return alone_ && by_ring() && end_.gpu.handle == end_.stream.handle && end_.stream.stream != cudaStreamPerThread &&
           ring_.try_pinned(*end_.engine, end_.gpu, envelope_.bytes, chunk_bytes());
  }

  void offer(mailboxes& boxes) {
    if (!failed()) outbox_ = boxes.offer_to(*at_.via, at_.peer, copier_);
    if (outbox_ != nullptr) offer_ = outbox_->offer;
    offer_op_.send(&offer_, sizeof offer_, at_.peer, envelope_.data_tag, data_comm());
    answer_op_.receive(&answer_, sizeof answer_, at_.peer, reply_tag(), data_comm());
    enter(phase::awaits_answer);
  }

  /// One new chunk at a time, so that the first is posted as soon as it can be.
  void move_chunks() {
    if (started_ < chunks() && has_room()) {
      if (!failed() && (by_ipc() || by_ring())) queue_chunk(way_station(started_), user_memory(started_), started_);
      count(started_);
    }
    for (; posted_ < started_ && is_copied(posted_); count(posted_)) post(posted_);
    while (done_ < posted_ && slot_of(done_).wire.finished() && slot_of(done_).receipt.finished()) count(done_);
  }

  bool has_room() {
    if (started_ - done_ >= (by_ipc() ? ipc_slots : sends_ahead)) return false;
    return failed() || !by_ring() || ring_has_room();
  }

  std::byte* way_station(std::size_t chunk) {
    return by_ipc() ? outbox_->slots() + outbox_offset(chunk) : ring_.slot(chunk);
  }

  void post(std::size_t chunk) {
    slot& own = slot_of(chunk);
    if (failed() || by_notes()) {
      own.wire.send(&own.note, failed() ? 0 : 1, at_.peer, envelope_.data_tag, data_comm());
    } else {
      const std::byte* const from = by_ring() ? ring_.slot(chunk) : user_memory(chunk);
      own.wire.send(from, size_of(chunk), at_.peer, envelope_.data_tag, data_comm());
    }
    if (by_ipc()) own.receipt.receive(nullptr, 0, at_.peer, reply_tag(), data_comm());
  }

  void release_outbox() override {
    if (has_outbox_) outbox_->taken = false;
  }

  bool alone_;
  phase phase_ = phase::unannounced;
  outbox* outbox_ = nullptr;
  bool has_outbox_ = false;
  std::size_t posted_ = 0;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging
