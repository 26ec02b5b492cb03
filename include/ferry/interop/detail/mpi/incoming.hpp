#pragma once

#include <ferry/interop/detail/mpi/transfer.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging {

/// Receives a message. Each chunk is started (posted to MPI), arrives, is queued (its copy is), and is done.
class incoming final : public transfer {
 public:
  incoming(message_end end, address from) : transfer{std::move(end), std::move(from)} {}

  void withdraw() noexcept override {
    try {
      if (phase_ == phase::unmatched) envelope_op_.cancel();
    } catch (const mpi::error&) {
    }
  }

 private:
  enum class phase { unposted, unmatched, awaits_stream, moving, unpacking, over };

  bool advance(mailboxes& boxes) override {
    if (phase_ == phase::unposted) {
      envelope_op_.receive(&envelope_, sizeof envelope_, at_.peer, at_.tag, at_.envelopes);
      enter(phase::unmatched);
      mark_earlier_work();
    }
    if (phase_ == phase::unmatched) match();
    if (phase_ == phase::awaits_stream && offer_op_.finished() && earlier_work_is_done()) {
      if (!failed() && (by_ring() || by_ipc() || end_.packed)) copier_ = end_.stream.absent() ? end_.stream : port().in;
      if (by_ipc()) answer(boxes);
      enter(phase::moving);
    }
    if (phase_ == phase::moving && move_chunks()) {
      enter(phase::unpacking);
      if (!failed() && end_.packed) {
        end_.packed->unpack(copier_.stream);
        if (!copier_.absent()) slot_of(0).copied.set(copier_);
      }
    }
    if (phase_ == phase::unpacking && is_copied(0)) enter(phase::over);
    return phase_ == phase::over;
  }

  void enter(phase next) {
    phase_ = next;
    ++steps_;
    if (next == phase::moving) traced_.start([&, this] { return label(); });
  }

  [[nodiscard]] trace_label label() const {
    return {"MPI receive", envelope_.bytes, "rank ", at_.peer, " -> ", end_.where(), ": ", envelope_.path.kind};
  }

  template <class... Parts>
  void refuse(int error_class, const Parts&... parts) {
    fail(std::make_exception_ptr(mpi::error{error_class, text("ferry: the message from rank ", at_.peer, parts...)}));
  }

  void match() {
    MPI_Status matched{};
    if (!envelope_op_.finished(&matched)) return;
    int cancelled = 0;
    MPI_Test_cancelled(&matched, &cancelled);
    if (cancelled != 0) return enter(phase::over);
    at_.peer = matched.MPI_SOURCE;
    at_.tag = matched.MPI_TAG;
    if (by_ipc()) offer_op_.receive(&offer_, sizeof offer_, at_.peer, envelope_.data_tag, data_comm());
    enter(phase::awaits_stream);
    if (envelope_.failed) return;  // its chunk will say so
    if (envelope_.bytes > end_.bytes) {
      refuse(MPI_ERR_TRUNCATE, " has ", envelope_.bytes, " bytes, but the destination only ", end_.bytes);
    } else if (end_.exact && envelope_.bytes != end_.bytes) {
      refuse(MPI_ERR_COUNT, " has ", envelope_.bytes, " bytes, but exactly ", end_.bytes, " were expected");
    }
  }

  void answer(mailboxes& boxes) {
    const auto [slots, why_not, newly_mapped] = [&, this]() -> mailboxes::opened {
      if (failed()) return {nullptr, reason::discarded};
      if (offer_.outbox == 0) return {nullptr, reason::no_outbox};
      if (end_.kind != memory_kind::device || end_.spans_mappings) return {nullptr, reason::not_device_memory};
      if (end_.engine->options.peer == peer_policy::staged) return {nullptr, reason::peer_policy};
      return boxes.open(*at_.via, at_.peer, offer_, {end_.data, envelope_.bytes}, end_.pool, copier_);
    }();
    outbox_ = slots;
    if (slots == nullptr) envelope_.path = {mpi::route_kind::staged, why_not};
    answer_ = {envelope_.path, newly_mapped};
    answer_op_.send(&answer_, sizeof answer_, at_.peer, reply_tag(), data_comm());
  }

  /// Returns whether all are done.
  bool move_chunks() {
    for (; started_ < chunks() && has_room(); count(started_)) post(started_);
    while (arrived_ < started_ && has_arrived(arrived_)) count(arrived_);
    while (queued_ < arrived_ && !is_held_back(queued_)) {
      if (!failed() && (by_ipc() || by_ring())) {
        queue_chunk(user_memory(queued_), by_ipc() ? outbox_ + outbox_offset(queued_) : ring_.slot(queued_), queued_);
      }
      count(queued_);
    }
    // This thread also does MPI's copying, so it asks about an upload only when it has a use for the answer.
    const auto needs_slot = [&, this] {
      return !by_ring() || queued_ == chunks() || started_ - done_ >= ring_.slots();
    };
    while (done_ < queued_ && (failed() || needs_slot()) && is_copied(done_)) {
      if (by_ipc()) slot_of(done_).receipt.send(nullptr, 0, at_.peer, reply_tag(), data_comm());
      count(done_);
    }
    if (done_ != chunks()) return false;
    for (std::size_t i = 0; by_ipc() && i < most_slots; ++i) {
      if (!slot_of(i).receipt.finished()) return false;
    }
    return answer_op_.finished();
  }

  bool has_room() {
    // What is discarded goes to one place, and so one chunk at a time.
    if (started_ - arrived_ >= (failed() ? 1 : posted_receives) || started_ - done_ >= most_slots) return false;
    return slot_of(started_).receipt.finished() && (failed() || !by_ring() || ring_has_room());
  }

  void post(std::size_t chunk) {
    slot& own = slot_of(chunk);
    std::byte* const into = by_notes()  ? &own.note
                            : failed()  ? ring_.pageable(size_of(0))
                            : by_ring() ? ring_.slot(chunk)
                                        : user_memory(chunk);
    own.wire.receive(into, by_notes() ? 1 : size_of(chunk), at_.peer, envelope_.data_tag, data_comm());
  }

  bool has_arrived(std::size_t chunk) {
    MPI_Status arrival{};
    if (!slot_of(chunk).wire.finished(&arrival)) return false;
    int bytes = 0;
    MPI_Get_count(&arrival, MPI_BYTE, &bytes);
    if (bytes == 0) refuse(MPI_ERR_OTHER, " is incomplete, because that rank failed while sending it");
    return true;
  }

  /// While the GPU reads lines from a core's own cache, that core copies at a fraction of its speed. So a chunk is
  /// uploaded only once later ones have pushed it out.
  [[nodiscard]] bool is_held_back(std::size_t chunk) const {
    if (failed() || !by_ring() || arrived_ == chunks()) return false;
    return arrived_ - chunk <= std::min(upload_lag_bytes / chunk_bytes(), ring_.slots() / 2);
  }

  phase phase_ = phase::unposted;
  const std::byte* outbox_ = nullptr;
  std::size_t arrived_ = 0;
  std::size_t queued_ = 0;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging
