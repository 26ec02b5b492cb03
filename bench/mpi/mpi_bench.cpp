// Messages between the GPUs of two or more ranks, beside staging whole messages by hand ("whole"), and beside MPI on
// host memory with no GPU involved ("alone").

#include <cstring>
#include <iostream>

#include "halo_step.hpp"
#include "lockstep.hpp"

namespace ferry::bench {
namespace {

using byte_span = std::span<std::uint8_t>;

constexpr std::size_t largest_message = 256 * MiB;
constexpr std::size_t part_bytes = 16 * MiB;

struct rank_state {
  const mpi::communicator automatic{MPI_COMM_WORLD};
  const mpi::communicator staged{MPI_COMM_WORLD, {.route = mpi::route_kind::staged}};
  const int rank = automatic.rank();
  const int ranks = automatic.size();
  const std::size_t capacity = std::max(largest_message, ranks* part_bytes);
  const stream on{device{rank % static_cast<int>(devices().size())}};
  const device_guard guard{on.device()};
  device_buffer<std::uint8_t> src{capacity, on.device()};
  device_buffer<std::uint8_t> dst{capacity, on.device()};
  std::vector<std::uint8_t> content = std::vector<std::uint8_t>(capacity);  // of every rank's `src`
  std::vector<std::uint8_t> host = std::vector<std::uint8_t>(capacity);
  std::uint8_t* pinned_out = nullptr;
  std::uint8_t* pinned_in = nullptr;

  rank_state() {
    for (std::uint8_t** each : {&pinned_out, &pinned_in}) check_cuda(cudaMallocHost(each, capacity), "cudaMallocHost");
    for (std::size_t at = 0; at < capacity; ++at)
      content[at] = static_cast<std::uint8_t>((at + 1) * 2654435761U >> 19 | 1);
    by_driver(content.data(), src.data(), capacity);
  }

  void by_driver(const void* from, void* to, std::size_t bytes) const {
    check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, on.get()), "cudaMemcpyAsync");
    check_cuda(cudaStreamSynchronize(on.get()), "cudaStreamSynchronize");
  }

  /// One whose result is the first `bytes` of `dst`, in parts of `part` bytes that each hold `content` from `offset`.
  contender into_gpu(const char* name, std::size_t bytes, std::size_t part, std::size_t offset,
                     std::function<void()> run) {
    const auto spoil = [=, this] {
      std::memset(pinned_in, 0, bytes);
      by_driver(pinned_in, dst.data(), bytes);
    };
    const auto verify = [=, this] {
      by_driver(dst.data(), pinned_in, bytes);
      bool right = true;
      for (std::size_t at = 0; at < bytes; at += part)
        right = right && std::memcmp(pinned_in + at, &content[offset], part) == 0;
      return right;
    };
    return {name, std::move(run), spoil, verify};
  }
};

/// There and back between ranks 0 and 1. Rank 1 returns what it was sent.
comparison ping_pong(rank_state& r, const mpi::communicator& world, std::size_t bytes, std::vector<target> targets) {
  const int count = static_cast<int>(bytes);
  const int other = 1 - r.rank;
  const byte_span in = r.dst.subspan(0, bytes);
  const byte_span out = r.rank == 0 ? r.src.subspan(0, bytes) : in;
  const auto in_turn = [&r](const auto& send, const auto& receive) {
    return [=, &r] {
      if (r.rank == 0) send(), receive();
      if (r.rank == 1) receive(), send();
    };
  };
  const auto send_from = [=](void* data) { MPI_Send(data, count, MPI_BYTE, other, 0, MPI_COMM_WORLD); };
  const auto receive_into = [=](void* data) {
    MPI_Recv(data, count, MPI_BYTE, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  };
  const auto by_ferry =
      in_turn([=, &r] { world.send(out, other, 0, r.on); }, [=, &r] { world.recv(in, other, 0, r.on); });
  // One buffer for both directions is the faster way, for both baselines.
  const auto by_hand = in_turn([=, &r] { r.by_driver(out.data(), r.pinned_out, bytes), send_from(r.pinned_out); },
                               [=, &r] { receive_into(r.pinned_out), r.by_driver(r.pinned_out, in.data(), bytes); });
  const contender alone{
      "alone", in_turn([=, &r] { send_from(r.host.data()); }, [=, &r] { receive_into(r.host.data()); }),
      [=, &r] {
        r.rank == 0 ? std::memcpy(r.host.data(), r.content.data(), bytes) : std::memset(r.host.data(), 0, bytes);
      },
      [=, &r] { return r.rank > 1 || std::memcmp(r.host.data(), r.content.data(), bytes) == 0; }};
  const std::size_t arrives = r.rank < 2 ? bytes : 0;
  return {.bytes = 2 * bytes,
          .contenders = {r.into_gpu("ferry", arrives, bytes, 0, by_ferry),
                         r.into_gpu("whole", arrives, bytes, 0, by_hand), alone},
          .targets = std::move(targets),
          .seconds_each = bytes < 64 * MiB ? 0.04 : 0.2};
}

enum class pattern { scatter, gather, all_to_all };

/// Until the slowest rank has finished.
comparison collective(rank_state& r, pattern which) {
  const std::size_t all = r.ranks * part_bytes;
  const std::size_t at_root = r.rank == 0 ? all : 0;
  const byte_span out = r.src.subspan(0, which == pattern::scatter  ? at_root
                                         : which == pattern::gather ? part_bytes
                                                                    : all);
  const byte_span in = r.dst.subspan(0, which == pattern::scatter  ? part_bytes
                                        : which == pattern::gather ? at_root
                                                                   : all);
  const auto by_ferry = [=, &r] {
    if (which == pattern::scatter) r.staged.scatter(out, in, 0, r.on);
    if (which == pattern::gather) r.staged.gather(out, in, 0, r.on);
    if (which == pattern::all_to_all) r.staged.all_to_all(out, in, r.on);
    MPI_Barrier(MPI_COMM_WORLD);
  };
  const auto by_hand = [=, &r] {
    constexpr int n = part_bytes;
    r.by_driver(out.data(), r.pinned_out, out.size());
    if (which == pattern::scatter) MPI_Scatter(r.pinned_out, n, MPI_BYTE, r.pinned_in, n, MPI_BYTE, 0, MPI_COMM_WORLD);
    if (which == pattern::gather) MPI_Gather(r.pinned_out, n, MPI_BYTE, r.pinned_in, n, MPI_BYTE, 0, MPI_COMM_WORLD);
    if (which == pattern::all_to_all) MPI_Alltoall(r.pinned_out, n, MPI_BYTE, r.pinned_in, n, MPI_BYTE, MPI_COMM_WORLD);
    r.by_driver(r.pinned_in, in.data(), in.size());
    MPI_Barrier(MPI_COMM_WORLD);
  };
  const std::size_t offset = which == pattern::gather ? 0 : r.rank * part_bytes;
  return {.bytes = all,
          .contenders = {r.into_gpu("ferry", in.size(), part_bytes, offset, by_ferry),
                         r.into_gpu("whole", in.size(), part_bytes, offset, by_hand)},
          .targets = {{"whole", 1 / 0.7}},
          .seconds_each = 0.15};
}

int run_all(int argc, char** argv) {
  if (devices().empty()) throw std::runtime_error{"no CUDA GPU or driver was found"};
  rank_state r;
  if (r.ranks < 2) throw std::runtime_error{"it takes two ranks or more: start it with mpirun -n 2"};
  lockstep cases;
  for (const std::size_t bytes : {std::size_t{8}, KiB, 8 * KiB, 32 * KiB, 64 * KiB, 128 * KiB, 256 * KiB, 512 * KiB,
                                  MiB, 4 * MiB, 16 * MiB, 64 * MiB, largest_message}) {
    cases.add("ping_pong/default/" + size_name(bytes),
              [&r, bytes] { return ping_pong(r, r.automatic, bytes, {{"whole", bytes == 64 * MiB ? 5 : 0.9}}); });
  }
  for (const std::size_t bytes : {MiB, 4 * MiB, 16 * MiB, 64 * MiB, largest_message}) {
    std::vector<target> targets;
    if (bytes == 64 * MiB) targets.push_back({"alone", 1 / 1.15});
    cases.add("ping_pong/staged/" + size_name(bytes), [=, &r] { return ping_pong(r, r.staged, bytes, targets); });
  }
  cases.add("scatter/staged/16MiB", [&] { return collective(r, pattern::scatter); });
  cases.add("gather/staged/16MiB", [&] { return collective(r, pattern::gather); });
  cases.add("all_to_all/staged/16MiB", [&] { return collective(r, pattern::all_to_all); });
  for (const int side : {64, 256})
    cases.add("halo/8x" + std::to_string(side) + "^3", [&r, side] { return halo_step(r.automatic, r.on, side); });
  add_case("pinned_memory", [&](row& result) {
    const auto mebibytes = [](std::size_t bytes) { return static_cast<double>(bytes) / MiB; };
    result.figure("pinned", mebibytes(default_engine().staging_bytes(r.on.device())), "MiB",
                  mebibytes(default_engine().options().staging_bytes));
  });
  return cases.run(r.rank, argc, argv);
}

}  // namespace
}  // namespace ferry::bench

int main(int argc, char** argv) try {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  const int code = ferry::bench::run_all(argc, argv);
  MPI_Finalize();
  return code;
} catch (const std::exception& error) {
  std::cerr << "ferry_mpi_bench: " << error.what() << '\n';
  return MPI_Abort(MPI_COMM_WORLD, 1);
}
