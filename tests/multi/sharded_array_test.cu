#include <ferry/multi/sharded_array.cuh>

#include "copy/strided/trials.hpp"
#include "multi/halo/halo_grid.hpp"
#include "support/gate.hpp"
#include "support/process.hpp"

namespace ferry::test {
namespace {

TEST_CASE("a matrix in a read-only mapping is split by columns, and gathered again") {
  need_gpus();
  constexpr std::size_t rows = 300;
  constexpr std::size_t columns = 101;
  const bytes file_content = pattern(rows * columns * sizeof(float), 1);
  const int file = memfd_create("matrix", 0);
  REQUIRE(write(file, file_content.data(), file_content.size()) == std::ssize(file_content));
  void* const mapping = mmap(nullptr, file_content.size(), PROT_READ, MAP_SHARED, file, 0);
  close(file);
  REQUIRE(mapping != MAP_FAILED);
  const group gpus = group_of(3);
  engine via{small_engine()};

  const cuda::std::mdspan matrix{static_cast<const float*>(mapping), rows, columns};
  ferry::sharded_array<float, 2> weights({rows, columns}, /*axis=*/1, gpus);
  ferry::scatter(matrix, weights, gpus, via);

  CHECK(weights.shard(0).extent(1) == 34);
  CHECK(weights.offset(2) == 68);
  CHECK(weights.offset(3) == columns);
  std::array<std::uint32_t, 33> last_row{};
  ferry::copy(std::span{reinterpret_cast<std::uint32_t*>(weights.shard(2).data_handle()) + (rows - 1) * 33, 33},
              last_row);
  CHECK(std::memcmp(last_row.data(), &file_content[file_content.size() - sizeof last_row], sizeof last_row) == 0);
  bytes gathered(file_content.size());
  ferry::gather(weights, cuda::std::mdspan{reinterpret_cast<float*>(gathered.data()), rows, columns}, gpus, via);
  CHECK(first_difference(gathered, file_content) == nowhere);
  munmap(mapping, file_content.size());
}

TEST_CASE("any layout in any place is split along any axis") {
  need_gpus();
  engine via{small_engine()};
  const group gpus = group_of(4);
  dice roll{4};
  for (const place where : all_places()) {
    const std::array extents{roll.between(1, 9), roll.between(1, 9), roll.between(1, 70)};
    const shape<3> from = roll.shape_with(extents, true);
    const copy_case<float, 3> job{where, from, roll.pick(all_places()), roll.shape_with(extents)};
    sharded_array<float, 3> parts({std::size_t(extents[0]), std::size_t(extents[1]), std::size_t(extents[2])},
                                  roll.between(0, 2), gpus);
    CAPTURE(where, extents, parts.axis());
    ferry::scatter_async(job.src(), parts, gpus, via);
    ferry::gather_async(parts, job.dst(), gpus, via);
    gpus.sync();
    CHECK(job.first_wrong() == nowhere);
  }
}

TEST_CASE("shards that are larger than the staging memory go in rounds") {
  need_gpus();
  engine via{small_engine()};
  const group gpus = group_of(2);
  const copy_case<std::uint8_t, 2> job{{}, rows_of(3, 400'001, 400'001), {}, rows_of(3, 400'001, 400'003)};
  for (const std::size_t axis : {0, 1}) {
    sharded_array<std::uint8_t, 2> parts({3, 400'001}, axis, gpus);
    const memory gathered{{}, job.content.size()};
    std::memcpy(gathered.data(), job.content.data(), gathered.size());
    std::memset(gathered.data() + job.from.first, 0, 3 * 400'001);
    ferry::scatter(job.src(), parts, gpus, via);
    ferry::gather(parts, job.from.view<std::uint8_t>(gathered.data()), gpus, via);
    CHECK(first_difference(gathered.read(), job.content) == nowhere);
  }
}

TEST_CASE("a round that holds one row of a pinned matrix is shared with the workers", "[alone]") {
  if (ran_alone({})) return;
  need_gpus();
  constexpr std::size_t columns = 200'000;
  engine via{{.threads = 4, .staging_bytes = MiB}};
  const group gpus = group_of(1);
  pinned_buffer<double> source(16 * columns);
  std::vector<double> expected(2 * columns);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    source.data()[i / columns * 8 + i % columns * 16] = expected[i] = static_cast<double>(i);
  }
  sharded_array<double, 2> parts({2, columns}, 0, gpus);
  const shape<2> sparse{{2, columns}, {8, 16}, 0};
  ferry::scatter(sparse.view<double>(reinterpret_cast<std::uint8_t*>(source.data())), parts, gpus, via);
  std::vector<double> arrived(expected.size());
  ferry::copy(std::span{parts.shard(0).data_handle(), arrived.size()}, arrived, via);
  CHECK((arrived == expected));
}

TEST_CASE("the whole of a split is ordered by its own stream, or by the members on its GPU") {
  need_gpus();
  engine via{small_engine()};
  const group gpus = group_of(3);
  const stream own{device{0}};
  copy_case<float, 2> job{{storage::plain}, rows_of(5, 7, 8), {storage::plain}, rows_of(5, 7, 9)};
  sharded_array<float, 2> parts({5, 7}, 1, gpus);
  pinned_buffer<std::uint8_t> seen(job.dst_block.size());
  ferry::scatter(job.src(), parts, gpus, via);  // the first launch of a kernel would wait for the gate
  for (const bool has_stream : {true, false}) {
    const stream_ref owner = has_stream ? own : gpus.stream(0);
    const std::uint8_t value = has_stream ? 1 : 2;
    gate late_producer{owner};
    job.src_block.set_in_order(value, owner);
    has_stream ? ferry::scatter_async(job.src(), parts, own, gpus, via)
               : ferry::scatter_async(job.src(), parts, gpus, via);
    gate late_member{gpus.stream(2)};
    has_stream ? ferry::gather_async(parts, job.dst(), gpus, own, via)
               : ferry::gather_async(parts, job.dst(), gpus, via);
    job.dst_block.read_in_order(seen, owner);
    for (gate* late : {&late_producer, &late_member}) {
      let_others_run();
      late->open();
    }
    owner.sync();
    std::ranges::fill(job.content, value);
    CHECK(first_difference(seen, job.expected()) == nowhere);
  }
}

TEST_CASE("a captured split replays, or is refused with nothing queued") {
  need_gpus();
  const group gpus = group_of(2);
  sharded_array<float, 2> parts({5, 7}, 1, gpus);
  for (const storage host : {storage::pinned, storage::pageable}) {
    const copy_case<float, 2> job{{storage::pinned}, rows_of(5, 7, 8), {host}, rows_of(5, 7, 9)};
    const group_graph graph{gpus, [&] {
                              ferry::scatter_async(job.src(), parts, gpus);
                              ferry::gather_async(parts, job.dst(), gpus);
                            }};
    graph.replay();
    CHECK(graph.refused == (host == storage::pageable));
    CHECK((graph.refused ? job.untouched() : job.first_wrong() == nowhere));
    CHECK(group_graph{gpus, [&] { ferry::scatter(job.src(), parts, gpus); }}.refused);
    CHECK(group_graph{group{gpus.stream(1)}, [&] { ferry::scatter_async(job.src(), parts, gpus); }}.refused);
  }
}

#ifdef FERRY_SIMULATED

TEST_CASE("a blocking split that fails has let go of its source") {
  const group gpus = group_of(2);
  const memory source{{storage::pinned}, 1024};
  sharded_array<float, 2> parts({5, 7}, 1, gpus);
  sim::reset_counters();
  sim::fail_call("cudaMemcpy2DAsync", 2, cudaErrorUnknown);
  CHECK_THROWS_AS(ferry::scatter(rows_of(5, 7, 8).view<float>(source.data()), parts, gpus), cuda_error);
  CHECK(sim::read_counters().link_bytes(sim::host, 0) == parts.shard(0).size() * sizeof(float));
}

TEST_CASE("a split works with nothing to pin, and after any of its calls has failed", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie2"})) return;
  engine via{small_engine()};
  const group gpus = group_of(2);
  copy_case<float, 2> job{{storage::plain}, rows_of(5, 7, 8), {storage::pageable}, rows_of(5, 7, 9)};
  sharded_array<float, 2> parts({5, 7}, 1, gpus);
  const auto there_and_back = [&] {
    ferry::scatter(job.src(), parts, gpus, via);
    ferry::gather(parts, job.dst(), gpus, via);
  };
  const auto check_once = [&] {
    gpus.sync();
    job.dst_block.write(job.before);
    there_and_back();
    REQUIRE(job.first_wrong() == nowhere);
  };
  sim::cap_pinned_memory(0);
  check_once();
  sim::cap_pinned_memory(SIZE_MAX);
  check_once();
  with_each_call_failing(there_and_back, check_once);
}

#endif

TEST_CASE("a split rejects what does not fit") {
  need_gpus();
  const group gpus = group_of(2);
  using array = sharded_array<float, 2>;
  array parts({4, 6}, 0, gpus);
  bytes block(1024);
  CHECK_REJECTED(array({4, 6}, 2, gpus), "axis 2");
  CHECK_REJECTED(array({SIZE_MAX, 6}, 0, gpus), "overflow");
  CHECK_REJECTED(parts.offset(3), "shard 3");
  CHECK_REJECTED(ferry::scatter(rows_of(4, 5, 5).view<float>(block.data()), parts, gpus), "5 along axis 1");
  CHECK_REJECTED(ferry::scatter(rows_of(4, 6, 6).view<float>(block.data()), parts, group_of(3)), "group of 3");
  CHECK_REJECTED(ferry::gather(parts, rows_of(4, 6, 0).view<float>(block.data()), gpus), "two indices");
  auto* const second_shard = reinterpret_cast<std::uint8_t*>(parts.shard(1).data_handle());
  CHECK_REJECTED(ferry::scatter(shape<2>{{4, 6}, {0, 1}}.view<float>(second_shard), parts, gpus), "shard 1 overlap");
}

}  // namespace
TEST_CASE("an mdspan is split into the caller's own shards, whose extents show the axis") {
  need_gpus();
  using ints = cuda::std::mdspan<int, cuda::std::dextents<std::size_t, 2>>;
  const group gpus{device{0}, device{last_gpu()}, device{0}};
  std::array whole{1, 2, 3, 4, 5, 6};
  const ints matrix{whole.data(), 2, 3};
  device_buffer<int> left(4, gpus.device(0));
  device_buffer<int> right(4, gpus.device(1));
  const auto split = [&](const ints& first, const ints& second, const ints& third) {
    ferry::scatter(matrix, std::array{first, second, third}, gpus);
  };
  const std::array shards{ints{left.data(), 2, 2}, ints{right.data(), 2, 1}, ints{nullptr, 2, 0}};
  ferry::scatter(matrix, shards, gpus);
  std::array<int, 4> seen{};
  ferry::copy(left, seen);
  CHECK(seen == std::array{1, 2, 4, 5});
  std::array<int, 6> joined{};
  ferry::gather(shards, ints{joined.data(), 2, 3}, gpus);
  CHECK(joined == whole);

  using std::invalid_argument;
  check_throws_saying<invalid_argument>([&] { split(shards[0], ints{right.data(), 2, 2}, shards[2]); },
                                        {"axis 1", "together 4"});
  check_throws_saying<invalid_argument>([&] { split(shards[0], ints{right.data(), 1, 1}, shards[2]); },
                                        {"axis 0", "shard 1"});
  check_throws_saying<invalid_argument>([&] { split(shards[0], shards[2], ints{left.data(), 2, 1}); },
                                        {"shards 0 and 2 overlap"});
  if (last_gpu() > 0)
    check_throws_saying<invalid_argument>([&] { split(shards[0], shards[2], shards[1]); }, {"shard 2 is on GPU"});
}

}  // namespace ferry::test
