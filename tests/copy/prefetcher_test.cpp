#include "support/core.hpp"

namespace ferry::test {

TEST_CASE("a training loop gets every batch, from any memory") {
  need_gpus();
  constexpr std::size_t capacity = 300 * KiB;
  std::vector<memory> dataset;
  const std::vector<place> places = all_places();
  dataset.reserve(2 * places.size());
  for (std::size_t i = 0; i < 2 * places.size(); ++i)
    dataset.emplace_back(places[i % places.size()], pattern(i == 3 ? 0 : capacity - 1001 * i, i));
  const memory seen{{storage::plain}, dataset.size() * capacity};
  const stream s{device{0}};
  std::size_t steps = 0;
  const auto train = [&](std::span<std::uint8_t> batch) {
    ferry::copy_async(batch, seen.subspan(steps++ * capacity, batch.size()), s);
  };

  ferry::prefetcher<std::uint8_t> batches{capacity, s};
  for (const auto& next : dataset) {
    if (batches.full()) train(batches.pop());  // queues its kernels on s
    batches.push(next);
  }
  while (!batches.empty()) train(batches.pop());

  s.sync();
  const bytes all = seen.read();
  for (std::size_t i = 0; i < dataset.size(); ++i)
    CHECK(first_difference(std::span{all}.subspan(i * capacity, dataset[i].size()), dataset[i].read()) == nowhere);
}

TEST_CASE("a prefetcher runs ahead of a busy consumer, but reuses no slot before it has been read") {
  need_gpus();
  need_independent_streams();
  std::vector<bytes> dataset{pattern(KiB, 0), pattern(KiB, 1), pattern(KiB, 2)};
  const memory seen{{storage::plain}, KiB};
  const stream s{device{0}};
  engine via{cramped};
  via.warm_up(device{0});
  prefetcher<std::uint8_t> batches{KiB, s, {.depth = 1}, via};
  gate busy{s};
  batches.push(dataset[0]);
  ferry::copy_async(batches.pop(), seen, s);
  dataset[0].assign(KiB, 0);  // it is the caller's again
  batches.push(dataset[1]);
  const std::span second = batches.pop();
  CHECK(memory{foreign_memory{second}, {storage::plain}}.read() == dataset[1]);
  batches.push(dataset[2]);
  const std::jthread opener = open_soon(busy);
  const std::span third = batches.pop();
  s.sync();
  CHECK(seen.read() == pattern(KiB, 0));
  CHECK(memory{foreign_memory{third}, {storage::plain}}.read() == dataset[2]);
}

TEST_CASE("a prefetcher waits for a batch's producer, and refuses what does not fit") {
  need_gpus();
  const stream s{device{0}};
  const stream producer{device{0}};
  memory made{{storage::plain}, bytes(8)};
  const bytes too_large(9);
  check_throws_saying<std::invalid_argument>([&] { const prefetcher<int> none{8, s, {.depth = 0}}; }, {"depth is 0"});
  prefetcher<std::uint8_t> batches{8, s, {.depth = 1}};
  check_throws_saying<std::logic_error>([&] { static_cast<void>(batches.pop()); }, {"no batch"});
  check_throws_saying<std::invalid_argument>([&] { batches.push(too_large); }, {"9 elements", "holds 8"});
  gate late{producer};
  made.set_in_order(7, producer);
  batches.push(made, producer);
  check_throws_saying<std::logic_error>([&] { batches.push(made); }, {"full"});
  CHECK(batches.size() == 1);
  const std::jthread opener = open_soon(late);
  CHECK(memory{foreign_memory{batches.pop()}, {storage::plain}}.read() == bytes(8, 7));
}

#ifdef FERRY_SIMULATED
TEST_CASE("a push that fails after its upload was queued has let go of the batch") {
  const stream s{device{0}};
  const stream producer{device{0}};
  const memory batch{{storage::pinned}, bytes(8)};
  prefetcher<std::uint8_t> batches{8, s};
  gate late{producer};
  const std::jthread opener = open_soon(late);
  sim::fail_call("cudaEventRecord", 2, cudaErrorUnknown);  // the first is the producer's
  CHECK_THROWS_AS(batches.push(batch, producer), cuda_error);
  CHECK(cudaStreamQuery(producer.get()) == cudaSuccess);
  CHECK(batches.empty());
}
#endif

}  // namespace ferry::test
