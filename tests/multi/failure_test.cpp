#include "collective_case.hpp"

#ifdef FERRY_SIMULATED

namespace ferry::test {
namespace {

void copy_by_pipeline(const group& gpus, const bytes& in, bytes& out, const pipeline_options& options, engine& via) {
  const auto work = [](chunk k, std::span<const std::uint8_t> from, std::span<std::uint8_t> to) {
    check_cuda(cudaMemcpyAsync(to.data(), from.data(), k.size, cudaMemcpyDefault, k.stream.get()), "cudaMemcpyAsync");
  };
  pipeline(gpus, inputs(in), outputs(out), work, options, via);
}

/// Fails each CUDA call of `work` in turn. It must throw or else be right, leak nothing, and work afterwards.
void fail_each_call(const std::function<void()>& spoil, const std::function<void()>& work,
                    const std::function<void()>& check) {
  work();
  const sim::allocations before = sim::live_allocations();
  for (std::uint64_t nth = 1;; ++nth) {
    CAPTURE(nth);
    spoil();
    sim::fail_call("", nth, cudaErrorUnknown);
    bool threw = false;
    try {
      work();
    } catch (const cuda_error& error) {
      threw = true;
      CHECK(error.status() == cudaErrorUnknown);
    }
    const bool was_last = sim::failure_pending();
    sim::clear_failures();
    CHECK(cudaGetLastError() == cudaSuccess);
    if (threw) work();
    check();
    if (was_last) break;
  }
  CHECK(sim::live_allocations().device_bytes <= before.device_bytes + frugal.staging_bytes);  // relays may add lanes
  CHECK(sim::live_allocations().pool == before.pool);
}

}  // namespace

TEST_CASE("a collective survives the failure of any one call", "[alone]") {
  if (ran_alone()) return;
  sim::use_node(sim::node{.gpus = {{}, {}, {}}}.connect(0, 2).connect(2, 1));
  const group gpus{device{0}, device{1}};
  const stream on_relay{device{2}};
  engine e{frugal};
  for (const verb which : {verb::gather, verb::all_gather}) {
    CAPTURE(which);
    collective_case each{which, gpus, 20 * KiB};
    std::uint64_t seed = 0;
    fail_each_call([&] { each.send_other_bytes(++seed); }, [&] { each.run(e); }, [&] { each.check(); });
  }
}

TEST_CASE("a pipeline survives the failure of any one call", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=single"})) return;
  const group gpus{devices()};
  engine e{frugal};
  const bytes in = pattern(2 * KiB, 1);
  bytes out(in.size());
  fail_each_call([&] { std::fill(out.begin(), out.end(), 0); },
                 [&] { copy_by_pipeline(gpus, in, out, {.chunk_size = KiB}, e); }, [&] { CHECK((out == in)); });
}

TEST_CASE("a collective that fails halfway still holds back the streams whose memory it uses", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=single"})) return;
  const group gpus{device{0}, device{0}};
  const stream own{device{0}};
  collective_case each{verb::scatter, gpus, KiB, {storage::plain}};
  gate stall{gpus.stream(0)};
  sim::fail_call("cuMemcpyAsync", 2, cudaErrorUnknown);
  CHECK_THROWS_AS(each.queue(own, default_engine()), cuda_error);
  each.src[0].set_in_order(0xEE, own);
  static_cast<void>(own.ready());
  let_others_run();
  stall.open();
  own.sync();
  gpus.sync();
  CHECK(first_difference(each.dst[0].read(), each.expected()[0]) == nowhere);
}

TEST_CASE("a blocking collective that fails halfway leaves no copy running") {
  const group gpus{device{0}, device{0}};
  engine e{frugal};
  collective_case each{verb::scatter, gpus, KiB, {storage::plain}};
  gate late{gpus.stream(0)};
  const std::jthread opener = open_soon(late);
  sim::fail_call("cuMemcpyAsync", 2, cudaErrorUnknown);
  CHECK_THROWS_AS(each.run(e), cuda_error);
  CHECK(gpus.stream(0).ready());
}

TEST_CASE("blocking calls work with no pinned memory, and a pipeline on nearly full GPUs", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie2"})) return;
  const group gpus{devices()};
  engine e{frugal};
  sim::cap_pinned_memory(0);
  for (const verb which : all_verbs) {
    collective_case each{which, gpus, 400 * KiB};
    each.run(e);
    each.check();
  }
  const bytes in = pattern(MiB, 1);
  bytes out(in.size());
  sim::cap_device_memory(1, 200 * KiB);
  copy_by_pipeline(gpus, in, out, {}, e);
  CHECK(first_difference(out, in) == nowhere);
  check_throws_saying<out_of_memory>([&] { copy_by_pipeline(gpus, in, out, {.chunk_size = MiB / 2}, e); }, {"GPU 1"});
  CHECK(sim::live_allocations().pool == 0);
}

TEST_CASE("a kernel that faults ends a pipeline with an exception", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie2"})) return;
  const group gpus{devices()};
  engine e{frugal};
  bytes data(MiB);
  const auto work = [](chunk k, auto...) {
    if (k.offset == 300 * KiB) sim::fault(k.stream.get());
  };
  check_throws_saying<cuda_error>(
      [&] { pipeline(gpus, inputs(data), outputs(data), work, {.chunk_size = 100 * KiB}, e); },
      {"GPU 1", "cudaErrorIllegalAddress"});
}

TEST_CASE("in steady state no call creates anything or waits for a whole GPU") {
  const group gpus = three_gpus();
  engine e{frugal};
  collective_case each{verb::all_to_all, gpus, 256 * KiB};
  const bytes in = pattern(50 * KiB, 1);
  bytes out(in.size());
  copy_by_pipeline(gpus, in, out, {}, e);
  each.run(e);
  {
    // Side streams are created only when none is idle, so the most are needed while nothing moves.
    gate stalls[] = {gate{gpus.stream(0)}, gate{gpus.stream(1)}, gate{gpus.stream(2)}};
    each.queue(e);
    each.queue(e);
  }
  for (int run = 0; run < 2; ++run) {
    sim::reset_counters();
    each.run(e);
    copy_by_pipeline(gpus, in, out, {}, e);
  }
  for (const char* call : {"cudaMalloc", "cudaFree", "cudaHostRegister", "cudaDeviceSynchronize",
                           "cudaStreamCreateWithFlags", "cudaEventCreateWithFlags"}) {
    CAPTURE(call);
    CHECK(sim::read_counters().calls(call) == 0);
  }
}

}  // namespace ferry::test

#endif
