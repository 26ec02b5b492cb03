// The code that the manual shows. It is outside namespace ferry, as a user's is.

#include <cuda_bf16.h>
#include <thrust/scan.h>
#include <ferry/ferry.cuh>
#include <ferry/interop/ipc.hpp>
#include <ferry/interop/thrust.cuh>

#include <iostream>
#include <numeric>
#include <vector>

#include "support/hardware.hpp"
#include "support/scratch_files.hpp"

namespace {

using ferry::test::need_gpus;

template <class T>
std::vector<T> counting(std::size_t size) {
  std::vector<T> values(size);
  std::iota(values.begin(), values.end(), T{});
  return values;
}

template <class T, class Range>
std::vector<T> download(const Range& range, ferry::stream_ref s) {
  std::vector<T> values(range.size());
  ferry::copy(range, values, s);
  return values;
}

}  // namespace

TEST_CASE("the guide copies between two GPUs, and hands a source over") {
  need_gpus();
  const ferry::device first = ferry::devices().front();
  const ferry::device second = ferry::devices().back();

  const ferry::stream producer{first}, consumer{second};
  ferry::device_buffer<int> a(1000, first), b(1000, second);
  ferry::fill_async(a, 7, producer);
  ferry::copy_async(a, b, producer, consumer);
  CHECK(download<int>(b, consumer).back() == 7);

  std::vector<int> values(1000, 9);
  ferry::copy_async(values, b, consumer);
  ferry::keep_alive(std::move(values), consumer);  // freed once the stream has passed
  CHECK(download<int>(b, consumer).back() == 9);
}

TEST_CASE("the guide prefetches batches") {
  need_gpus();
  const ferry::stream s{ferry::device{0}};
  const std::size_t largest_batch = 2;
  const std::vector<std::vector<float>> dataset{{1, 2}, {3}, {4, 5}, {6}};
  std::vector<std::vector<float>> seen;
  const auto train = [&](std::span<float> batch) { seen.push_back(download<float>(batch, s)); };

  ferry::prefetcher<float> batches{largest_batch, s};
  for (const std::vector<float>& next : dataset) {
    if (batches.full()) train(batches.pop());  // queues its kernels on s
    batches.push(next);
  }
  while (!batches.empty()) train(batches.pop());
  CHECK(seen == dataset);
}

TEST_CASE("the guide saves in the background") {
  need_gpus();
  const ferry::stream s{ferry::device{0}};
  ferry::device_buffer<float> weights(1000, s);
  std::vector<float> checkpoint(1000);
  ferry::fill_async(weights, 3, s);

  ferry::engine bulk{{.threads = 2, .background = true}};
  ferry::copy_async(weights, checkpoint, s, bulk);
  s.sync();
  CHECK(checkpoint.back() == 3);
}

TEST_CASE("the manual packs a batch") {
  need_gpus();
  const ferry::stream s{ferry::device{0}};
  const std::vector<std::string> texts{"many ", "small ", "pieces"};
  ferry::device_buffer<char> packed(17, s);

  std::vector<ferry::piece> pieces;
  char* next = packed.data();
  for (const std::string& text : texts) {
    pieces.push_back({.src = text.data(), .dst = next, .bytes = text.size()});
    next += text.size();
  }
  ferry::copy_batch_async(pieces, s);
  CHECK(std::string(download<char>(packed, s).data(), 17) == "many small pieces");
}

TEST_CASE("the manual loads blocks of a KV cache") {
  need_gpus();
  const ferry::device gpu{0};
  const ferry::stream s{gpu}, compute{gpu};
  // NOLINTBEGIN(performance-inefficient-vector-operation): the manual is shorter without `reserve`
  std::vector<std::vector<int>> store(2, counting<int>(10 * 2048));
  std::vector<ferry::device_buffer<int>> cache;
  for (const std::vector<int>& layer : store) cache.emplace_back(layer.size(), gpu);
  const std::vector<int> src_blocks{1}, dst_blocks{9};
  std::vector<int> seen;
  const auto run_layer = [&](std::size_t k, ferry::stream_ref on) {
    seen.push_back(download<int>(cache[k], on).back());
  };

  std::vector<ferry::block_layer> layers;
  for (std::size_t k = 0; k < cache.size(); ++k) layers.emplace_back(store[k], cache[k]);
  const ferry::block_plan load{layers, {.block_bytes = 8192}};
  load.copy_async({7, 2}, {0, 1}, s);  // in every layer, block 7 goes to 0, and 2 to 1
  CHECK(download<int>(cache[1], s).front() == 7 * 2048);

  std::vector<ferry::event> arrived;
  for (std::size_t k = 0; k < layers.size(); ++k) arrived.emplace_back(gpu);
  load.copy_async(src_blocks, dst_blocks, s, arrived);
  for (std::size_t k = 0; k < layers.size(); ++k) {
    compute.wait(arrived[k]);
    run_layer(k, compute);
  }
  // NOLINTEND(performance-inefficient-vector-operation)
  s.sync();
  CHECK(seen == std::vector<int>(2, 2 * 2048 - 1));
}

TEST_CASE("the manual copies columns, splits a matrix and converts it") {
  need_gpus();
  const ferry::stream s{ferry::device{0}};
  const ferry::group gpus{ferry::devices()};
  const std::size_t rows = 4, columns = 32;
  const std::vector<float> host = counting<float>(rows * columns);

  const cuda::std::mdspan matrix{host.data(), rows, columns};
  const cuda::std::strided_slice<int, int, int> some{.offset = 8, .extent = 2, .stride = 1};
  ferry::device_buffer<float> packed(rows * 2, s);
  ferry::copy(cuda::std::submdspan(matrix, cuda::std::full_extent, some), packed, s);  // columns 8 and 9
  CHECK(download<float>(packed, s) == std::vector<float>{8, 9, 40, 41, 72, 73, 104, 105});

  ferry::sharded_array<float, 2> weights({rows, columns}, /*axis=*/1, gpus);
  ferry::scatter(matrix, weights, gpus);
  std::vector<float> joined(host.size());
  ferry::gather(weights, cuda::std::mdspan{joined.data(), rows, columns}, gpus);
  CHECK(joined == host);

  ferry::device_buffer<__nv_bfloat16> narrow(host.size(), s);
  ferry::convert(host, narrow, s);  // from float, so half of the bytes cross the link
  CHECK(static_cast<float>(download<__nv_bfloat16>(narrow, s).back()) == 127);
}

TEST_CASE("the manual steps a halo") {
  need_gpus();
  const ferry::group gpus{ferry::devices()};
  ferry::sharded_array<int, 2> grid({3 * gpus.size(), 4}, 0, gpus);
  std::vector<int> cells = counting<int>(12 * gpus.size());
  const cuda::std::mdspan whole{cells.data(), 3 * gpus.size(), 4};
  ferry::scatter(whole, grid, gpus);
  std::vector<decltype(grid.shard(0))> temperature(gpus.size());
  for (std::size_t i = 0; i < gpus.size(); ++i) temperature[i] = grid.shard(i);
  const auto update_interior = [] {};
  const auto update_edges = [] {};

  const ferry::halo_shape<2> shape{.parts = {gpus.size(), 1}, .width = {1, 1}, .periodic = {true, true}};
  ferry::halo_plan halo{gpus, shape, {temperature}};  // an mdspan for each member
  halo.start();
  update_interior();  // runs while the ghost cells travel
  halo.join();
  update_edges();

  ferry::gather(grid, whole, gpus);
  CHECK(cells[1] == std::ssize(cells) - 7);
}

TEST_CASE("the manual loads and replaces files") {
  need_gpus();
  const ferry::test::scratch_directory folder;
  const std::string weights_path = folder.add("weights", ferry::test::bytes(400, 1));
  const std::string checkpoint_path = folder / "checkpoint";
  const ferry::stream s{ferry::device{0}};

  const ferry::file in{weights_path};
  ferry::device_buffer<float> weights(in.size() / sizeof(float), s);
  ferry::copy_async(in.range<float>(0, weights.size()), weights, s);
  in.sync();  // waits, and throws if a read has failed

  ferry::file out{checkpoint_path, ferry::file_mode::replace};
  ferry::copy_async(weights, out.range<float>(0, weights.size()), s);
  out.commit();  // until now, the old checkpoint was whole
  CHECK(ferry::test::content_of(checkpoint_path) == ferry::test::content_of(weights_path));
}

TEST_CASE("the manual broadcasts, scans and shuffles") {
  need_gpus();
  const ferry::stream s{ferry::device{0}};
  const std::vector<int> table(ferry::devices().size(), 1);

  const ferry::group gpus{ferry::devices()};
  ferry::sharded_buffer<int> copies(table.size() * gpus.size(), gpus);
  ferry::broadcast(table, copies, gpus);  // each shard now holds the table
  CHECK(download<int>(copies.shard(gpus.size() - 1), s) == table);

  const std::span<int> values = copies.shard(0);
  const auto first = ferry::device_begin(values);
  thrust::inclusive_scan(ferry::par(s), first, ferry::device_end(values), first);
  CHECK(download<int>(values, s).back() == std::ssize(table));

  ferry::sharded_buffer<int>& keys = copies;
  ferry::sharded_buffer<double> prices(keys.size(), gpus);
  const std::vector<int> counts(keys.size(), 1);

  const ferry::shuffle_plan plan{counts, gpus};
  ferry::sharded_buffer<int> new_keys(plan.received(), gpus);
  ferry::sharded_buffer<double> new_prices(plan.received(), gpus);
  ferry::shuffle({{keys, new_keys}, {prices, new_prices}}, plan, gpus);
  CHECK(download<int>(new_keys.shard(gpus.size() - 1), s).front() == std::ssize(table));
}

TEST_CASE("the manual shares memory") {
  need_gpus();
  ferry::device_buffer<float> weights(1000, ferry::device{0});
  ferry::fill(weights, 5);
  std::vector<float> host(1000);

  const ferry::ipc::memory_handle handle = ferry::ipc::export_memory(weights);
  // Send the bytes of `handle` through a pipe or a socket. In the other process:
  const ferry::ipc::imported_buffer<float> shared{handle};
  ferry::copy(shared, host);
  CHECK(host.back() == 5);
}

#ifdef FERRY_SIMULATED
TEST_CASE("the manual models a collective") {
  const ferry::group gpus{ferry::devices()};
  ferry::sharded_buffer<int> src(gpus.size() * gpus.size(), gpus), dst(src.size(), gpus);

  const auto exchange = [&] { ferry::all_to_all(src, dst, gpus); };
  exchange();  // the first call also tests the links
  std::cout << ferry::sim::modelled_timeline(exchange) << '\n';
  CHECK(ferry::sim::modelled_time(exchange).count() > 0);
}
#endif
