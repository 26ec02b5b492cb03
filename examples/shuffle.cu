// Repartitions a table by key over all GPUs, as a join or a group-by does first.

#include <ferry/ferry.cuh>

#include <algorithm>
#include <random>
#include <vector>

#include "example.hpp"

using key = std::uint32_t;

struct table {
  /// `rows` are those in all, or those of each member.
  template <class Rows>
  table(const Rows& rows, const ferry::group& gpus) : keys(rows, gpus), prices(rows, gpus) {}

  ferry::sharded_buffer<key> keys;
  ferry::sharded_buffer<double> prices;
};

__global__ void count_rows(const key* keys, std::size_t rows, unsigned int* counts, unsigned int members) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i < rows) atomicAdd(&counts[keys[i] % members], 1U);
}

/// Puts the rows in the order of the members that they go to.
__global__ void group_rows(const key* keys, const double* prices, std::size_t rows, const unsigned int* counts,
                           unsigned int* placed, unsigned int members, key* grouped_keys, double* grouped_prices) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i >= rows) return;
  const unsigned int member = keys[i] % members;
  std::size_t place = atomicAdd(&placed[member], 1U);
  for (unsigned int before = 0; before < member; ++before) place += counts[before];
  grouped_keys[place] = keys[i];
  grouped_prices[place] = prices[i];
}

bool repartition(std::size_t rows) {
  const ferry::group gpus{ferry::devices()};
  const auto members = static_cast<unsigned int>(gpus.size());
  std::vector<key> keys(rows);
  std::ranges::generate(keys, std::mt19937{rows});
  const std::vector<double> prices(keys.begin(), keys.end());

  table input{rows, gpus}, grouped{rows, gpus};
  ferry::sharded_buffer<unsigned int> counts(members * members, gpus), placed(members * members, gpus);
  ferry::scatter_async(keys, input.keys, gpus);
  ferry::scatter_async(prices, input.prices, gpus);
  for (std::size_t i = 0; i < members; ++i) {
    const ferry::stream_ref s = gpus.stream(i);
    const std::size_t own = input.keys.shard(i).size(), blocks = (own + 255) / 256;
    ferry::fill_async(counts.shard(i), 0, s);
    ferry::fill_async(placed.shard(i), 0, s);
    ferry::launch(count_rows, blocks, 256, s, input.keys.shard(i).data(), own, counts.shard(i).data(), members);
    ferry::launch(group_rows, blocks, 256, s, input.keys.shard(i).data(), input.prices.shard(i).data(), own,
                  counts.shard(i).data(), placed.shard(i).data(), members, grouped.keys.shard(i).data(),
                  grouped.prices.shard(i).data());
  }

  // The plan waits for the counts. Each member then allocates just what it will receive.
  const ferry::shuffle_plan plan{counts, gpus};
  table output{plan.received(), gpus};
  example::timed("shuffle",
                 [&] { ferry::shuffle({{grouped.keys, output.keys}, {grouped.prices, output.prices}}, plan, gpus); });

  bool right = true;
  std::vector<key> all;
  for (std::size_t i = 0; i < members; ++i) {
    const std::size_t received = plan.received()[i];
    std::printf("member %zu has received %zu rows\n", i, received);
    std::vector<key> own_keys(received);
    std::vector<double> own_prices(received);
    ferry::copy(output.keys.shard(i), own_keys, gpus.stream(i));
    ferry::copy(output.prices.shard(i), own_prices, gpus.stream(i));
    right &= std::ranges::all_of(own_keys, [&](key each) { return each % members == i; }) &&
             std::ranges::equal(own_keys, own_prices);
    all.insert(all.end(), own_keys.begin(), own_keys.end());
  }
  std::ranges::sort(all);
  std::ranges::sort(keys);
  return right && all == keys;
}

int main(int argc, char** argv) {
  return example::run(argc, argv, "Sends each of `size` rows to the GPU that its key belongs to.",
                      example::simulated ? 1 << 16 : 1 << 22, repartition);
}
