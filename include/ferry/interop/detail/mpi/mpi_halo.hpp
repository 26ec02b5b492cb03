#pragma once

#include <ferry/interop/mpi/communicator.hpp>
#include <ferry/multi/detail/halo/halo_network.hpp>
#include <ferry/runtime/detail/opaque.hpp>

#include <numeric>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Carries a halo plan over MPI, on a communicator of its own, so that its tags meet nobody else's.
template <>
struct halo_network_of<mpi::communicator> final : halo_network {
  static opaque<halo_network> open(const mpi::communicator& ranks, engine& via) {
    return opaque<halo_network>{new halo_network_of{ranks, via}};
  }

  [[nodiscard]] int rank() const override { return own_.rank(); }

  void on_all_ranks(function_ref<void()> step) override {
    messaging::on_all_ranks(*own_.channel_, messaging::joint_call::halo_plan, 0, step);
  }

  std::vector<std::vector<std::byte>> all_gather(std::span<const std::byte> own) override {
    MPI_Comm comm = own_.channel_->data.get();
    messaging::progress_loop::instance().meet(comm);
    const int size = static_cast<int>(own.size());
    std::vector<int> sizes(own_.size());
    messaging::check_mpi(MPI_Allgather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, comm), "MPI_Allgather");
    std::vector<int> starts(sizes.size());
    std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), 0);
    std::vector<std::byte> all(starts.back() + sizes.back());
    messaging::check_mpi(
        MPI_Allgatherv(own.data(), size, MPI_BYTE, all.data(), sizes.data(), starts.data(), MPI_BYTE, comm),
        "MPI_Allgatherv");
    std::vector<std::vector<std::byte>> each(sizes.size());
    for (std::size_t i = 0; i < each.size(); ++i)
      each[i].assign(all.data() + starts[i], all.data() + starts[i] + sizes[i]);
    return each;
  }

  [[nodiscard]] bool stages(std::size_t bytes, int other) const override {
    return own_.channel_->route_to(other, memory_kind::device, bytes, via_.options().peer).kind ==
           mpi::route_kind::staged;
  }

  void send(std::span<const std::byte> box, int to, int tag, stream_ref stream) override {
    pending_.push_back({own_.isend(box, to, tag, stream, via_), box.size()});
  }

  void receive(std::span<std::byte> box, int from, int tag, stream_ref stream) override {
    pending_.push_back({own_.irecv(box, from, tag, stream, via_), box.size()});
  }

  void wait() override {
    first_failure failure;
    for (message& each : pending_) {
      failure.attempt([&] {
        const mpi::status result = each.request.wait();
        if (result.bytes != each.bytes)
          throw mpi::error{MPI_ERR_OTHER, text("ferry: the halo step has failed on rank ", result.peer)};
      });
    }
    pending_.clear();
    failure.rethrow();
  }

  /// A neighbour's send ends only once it has been received, which a request's destructor would not wait for.
  ~halo_network_of() override {
    if (messaging::mpi_is_running()) clean_up_quietly([&, this] { wait(); });
  }

 private:
  struct message {
    mpi::request request;
    std::size_t bytes;
  };

  halo_network_of(const mpi::communicator& ranks, engine& via)
      : own_{ranks.channel_->data.get(), ranks.options()}, via_{via} {}

  mpi::communicator own_;
  engine& via_;
  std::vector<message> pending_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
