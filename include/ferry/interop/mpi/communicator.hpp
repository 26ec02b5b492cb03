#pragma once

#include <ferry/interop/detail/mpi/collectives.hpp>
#include <ferry/multi/detail/halo/halo_network.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::mpi {

/// Sends and receives ranges wherever they live; neither end need know where the other's is. A message is bytes.
/// It starts after the earlier work of `stream`, and when it has finished any stream may use the memory.
/// Ranks, tags, `MPI_ANY_SOURCE`, `MPI_ANY_TAG` and `MPI_PROC_NULL` are MPI's. Copies of it share their messages.
///
/// A send keeps its place in MPI's order of matching even while its stream is stalled. It must be received before
/// `MPI_TAG_UB / 2` later ones have overtaken it. A rank with no GPU passes `nullptr` as the stream. Under
/// `MPI_THREAD_MULTIPLE`, threads may share a communicator.
///
/// A message borrows up to 8 MiB of the engine's pinned memory, and all together half of it. One that gets none within
/// 5 ms uses pageable memory meanwhile. IPC keeps 32 MiB on a sending GPU for each receiving process, and a message is
/// staged if that cannot be had. Closing a mapping whose link has failed its test waits for the receiver's GPU.
///
/// What fails, and how:
/// - A message that is too long for its receive is consumed, and the receiver gets `mpi::error` with
///   `MPI_ERR_TRUNCATE`. One that does not fill an mdspan, or its part of a collective, gives `MPI_ERR_COUNT`. The send
///   succeeds.
/// - If CUDA fails on the sender, it throws there once the source is no longer read, and the receiver gets
///   `MPI_ERR_OTHER`. If it fails on the receiver, only that throws. A rank takes part in the rest of a collective
///   before it throws.
/// - If an MPI call fails, that is an `mpi::error`, and the communicator's state is undefined.
/// - If MPI is not running, or does not allow this thread, that is a `std::logic_error`, of which other ranks cannot be
///   told. A forked child gets a `cuda_error`.
class communicator {
  using role = detail::messaging::role;
  static constexpr role source = role::source;
  static constexpr role destination = role::destination;
  using end = detail::messaging::message_end;
  using counts = std::span<const std::size_t>;
  using any_counts = std::optional<counts>;

  // These two put off the checks of a collective's range until a refusal can be told to the other ranks.

  template <role Role, class Range>
  static auto locating(Range& range, stream_ref stream, engine& via) {
    return [&range, stream, &via] { return detail::messaging::end_of<Role>(range, stream, via); };
  }

  template <role Role, class Range>
  auto cutting(Range& range, any_counts sizes, stream_ref stream, engine& via) const {
    return [locate = locating<Role>(range, stream, via), sizes, ranks = size()] {
      return detail::messaging::partition{locate(), detail::element_size<detail::element_t<Range>>, sizes, ranks,
                                          Role == source ? "the source" : "the destination"};
    };
  }

 public:
  /// Collective. Its messages never match those of `ranks` itself. It may outlive `MPI_Finalize`; before
  /// that, its last copy must be destroyed on a thread that may call MPI. The last communicator that two ranks share
  /// frees their memory for IPC: that waits for the GPU, and up to a second for the other rank. If the other rank comes
  /// later, the memory serves the next communicator, and is freed with a later one or when the process ends. An
  /// intercommunicator is refused.
  explicit communicator(MPI_Comm ranks, const communicator_options& options = {}) {
    detail::messaging::require_intracommunicator(ranks);
    channel_ = progress_loop::instance().open(ranks, options);
  }
  // With no move, none is ever empty.
  communicator(const communicator&) = default;
  communicator& operator=(const communicator&) = default;

  [[nodiscard]] int rank() const noexcept { return channel_->rank; }  ///< Of this process.
  [[nodiscard]] int size() const noexcept { return channel_->size; }  ///< The number of ranks.
  /// As they were given.
  [[nodiscard]] const communicator_options& options() const noexcept { return channel_->options; }
  /// Whether MPI takes GPU pointers on every rank.
  [[nodiscard]] bool cuda_aware() const noexcept { return channel_->cuda_aware; }

  /// The route on which a send would set out. The receiver may turn IPC down: a `status` has the last word.
  template <memory_range Src>
  [[nodiscard]] route route_to(const Src& src, int to, engine& via = default_engine()) const {
    if (detail::process::forked) detail::driver();  // turns a forked child away from the locks
    if (to == MPI_PROC_NULL) return status{}.route;
    channel_->require_rank(to, "the destination rank");
    const auto range = detail::bytes_of(src, "the source");
    const std::size_t bytes = range.size();
    const memory_kind kind =
        bytes == 0 ? memory_kind::pageable
                   : detail::used_alone(detail::allocation_of(range.data(), bytes), detail::access::read).kind;
    return channel_->route_to(to, kind, bytes, via.options().peer).described();
  }

  /// Returns when `src` may be overwritten. As in MPI, that may be only once the message has been received.
  template <detail::messaging::message Src>
  status send(Src&& src, int to, int tag, stream_ref stream, engine& via = default_engine()) const {
    const auto at = send_address(to, tag);
    return request{start_send(detail::messaging::end_of<source>(src, stream, via), at, true)}.wait();
  }

  /// Returns when the message is in `dst`. If it is too long, this throws `mpi::error` and leaves `dst` alone.
  template <detail::messaging::message Dst>
  status recv(Dst&& dst, int from, int tag, stream_ref stream, engine& via = default_engine()) const {
    return irecv(std::forward<Dst>(dst), from, tag, stream, via).wait();
  }

  /// Both at once, so that a ring of them cannot deadlock. The status is the receive's.
  template <detail::messaging::message Src, detail::messaging::message Dst>
  status sendrecv(Src&& src, int to, int send_tag, Dst&& dst, int from, int recv_tag, stream_ref stream,
                  engine& via = default_engine()) const {
    return isendrecv(src, to, send_tag, std::forward<Dst>(dst), from, recv_tag, stream, via).wait();
  }

  /// Starts a `send`. Like every request, it moves only while some thread is inside a call of this namespace.
  template <detail::messaging::message Src>
  [[nodiscard]] request isend(Src&& src, int to, int tag, stream_ref stream, engine& via = default_engine()) const {
    detail::messaging::check_outlives<Src>();
    const auto at = send_address(to, tag);
    return request{start_send(detail::messaging::end_of<source>(src, stream, via), at, false)};
  }

  /// Starts a `recv`.
  template <detail::messaging::message Dst>
  [[nodiscard]] request irecv(Dst&& dst, int from, int tag, stream_ref stream, engine& via = default_engine()) const {
    detail::messaging::check_outlives<Dst>();
    const auto at = receive_address(from, tag);
    return request{start_receive(detail::messaging::end_of<destination>(dst, stream, via), at)};
  }

  /// Starts a `sendrecv`.
  template <detail::messaging::message Src, detail::messaging::message Dst>
  [[nodiscard]] request isendrecv(Src&& src, int to, int send_tag, Dst&& dst, int from, int recv_tag, stream_ref stream,
                                  engine& via = default_engine()) const {
    detail::messaging::check_outlives<Src>();
    detail::messaging::check_outlives<Dst>();
    const auto target = send_address(to, send_tag);
    const auto origin = receive_address(from, recv_tag);
    end in = detail::messaging::end_of<destination>(dst, stream, via);
    end out = detail::messaging::end_of<source>(src, stream, via);
    if (to != MPI_PROC_NULL && from != MPI_PROC_NULL) detail::messaging::require_apart(out, in);
    out.pack_for(to);  // before the receive is posted, in case it throws
    handle received = start_receive(std::move(in), origin);
    return request{std::move(received), start_send(std::move(out), target, false)};
  }

  /// \name Collectives
  /// They block, and every rank calls them in the same order. Parts lie in the order of the ranks, with no gaps; they
  /// are equal unless there are counts, which are in elements. What only the root uses is ignored elsewhere. If the
  /// arguments of any rank are refused, all ranks throw before anything moves. So nothing moves before all ranks have
  /// entered.
  /// @{

  /// Gives every rank the root's `data`.
  template <memory_range Data>
  void broadcast(Data&& data, int root, stream_ref stream, engine& via = default_engine()) const {
    detail::messaging::check_outlives<Data>();
    detail::messaging::broadcast(channel_, locating<destination>(data, stream, via), root);
  }

  /// Cuts the root's `src` into each rank's `dst`. The root's `dst` may be its own part of `src`.
  template <memory_range Src, memory_range Dst>
  void scatter(Src&& src, Dst&& dst, int root, stream_ref stream, engine& via = default_engine()) const {
    check_pair<Src, Dst>();
    detail::messaging::scatter(channel_, cutting<source>(src, std::nullopt, stream, via),
                               locating<destination>(dst, stream, via), root);
  }
  /// The same with parts of these sizes.
  template <memory_range Src, memory_range Dst>
  void scatter(Src&& src, counts src_counts, Dst&& dst, int root, stream_ref stream,
               engine& via = default_engine()) const {
    check_pair<Src, Dst>();
    detail::messaging::scatter(channel_, cutting<source>(src, src_counts, stream, via),
                               locating<destination>(dst, stream, via), root);
  }

  /// Joins each rank's `src` in the root's `dst`. The root's `src` may be its own part of `dst`.
  template <memory_range Src, memory_range Dst>
  void gather(Src&& src, Dst&& dst, int root, stream_ref stream, engine& via = default_engine()) const {
    check_pair<Src, Dst>();
    detail::messaging::gather(channel_, locating<source>(src, stream, via),
                              cutting<destination>(dst, std::nullopt, stream, via), root);
  }
  /// The same with parts of these sizes.
  template <memory_range Src, memory_range Dst>
  void gather(Src&& src, Dst&& dst, counts dst_counts, int root, stream_ref stream,
              engine& via = default_engine()) const {
    check_pair<Src, Dst>();
    detail::messaging::gather(channel_, locating<source>(src, stream, via),
                              cutting<destination>(dst, dst_counts, stream, via), root);
  }

  /// Sends part `j` of `src` to rank `j`. The two ranges must not overlap.
  template <memory_range Src, memory_range Dst>
  void all_to_all(Src&& src, Dst&& dst, stream_ref stream, engine& via = default_engine()) const {
    check_pair<Src, Dst>();
    detail::messaging::all_to_all(channel_, cutting<source>(src, std::nullopt, stream, via),
                                  cutting<destination>(dst, std::nullopt, stream, via));
  }
  /// The same with parts of these sizes.
  template <memory_range Src, memory_range Dst>
  void all_to_all(Src&& src, counts src_counts, Dst&& dst, counts dst_counts, stream_ref stream,
                  engine& via = default_engine()) const {
    check_pair<Src, Dst>();
    detail::messaging::all_to_all(channel_, cutting<source>(src, src_counts, stream, via),
                                  cutting<destination>(dst, dst_counts, stream, via));
  }
  /// @}

 private:
  friend detail::halo_network_of<communicator>;
  using progress_loop = detail::messaging::progress_loop;
  using handle = progress_loop::handle;
  using address = detail::messaging::address;

  void require_tag(int tag) const {
    if (tag < 0 || tag > channel_->max_tag)
      detail::reject("the tag is ", tag, ", but must be from 0 to ", channel_->max_tag);
  }

  [[nodiscard]] address send_address(int to, int tag) const {
    if (to != MPI_PROC_NULL) channel_->require_rank(to, "the destination rank");
    require_tag(tag);
    return {channel_, channel_->envelopes.get(), to, tag};
  }

  [[nodiscard]] address receive_address(int from, int tag) const {
    if (from != MPI_PROC_NULL && from != MPI_ANY_SOURCE) channel_->require_rank(from, "the source rank");
    if (tag != MPI_ANY_TAG) require_tag(tag);
    return {channel_, channel_->envelopes.get(), from, tag};
  }

  static handle start_send(end from, const address& to, bool blocks) {
    return progress_loop::instance().start<detail::messaging::outgoing>(std::move(from), to, blocks);
  }

  static handle start_receive(end into, const address& from) {
    return progress_loop::instance().start<detail::messaging::incoming>(std::move(into), from);
  }

  template <class Src, class Dst>
  static consteval void check_pair() {
    detail::check_elements<detail::element_t<Src>, detail::element_t<Dst>>();
    detail::check_outlive_call<Dst>();
  }

  std::shared_ptr<detail::messaging::channel> channel_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::mpi
