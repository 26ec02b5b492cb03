// What only the simulated node can count, or make go wrong.

#include "routed_batch.cuh"

#ifdef FERRY_SIMULATED
namespace ferry::test {

TEST_CASE("driver calls do not grow with the number of pieces, and a run is one copy") {
  need_gpus();
  const stream s{device{0}};
  for (const route_case& route : route_cases()) {
    CAPTURE(route);
    routed_batch batch{route, 2 * many_pieces, 16 * KiB};
    batch.copy_and_check(s);
    {
      // On an idle stream the driver uploads the table. On a busy one it is staged, which pins memory the first time.
      const gate busy{s};
      ferry::copy_batch_async(batch.pieces, s, batch.via);
    }
    s.sync();
    const sim::allocations before = sim::live_allocations();
    sim::reset_counters();
    ferry::copy_batch(batch.pieces, s, batch.via);
    CHECK(sim::read_counters().calls("cuPointerGetAttributes") < 12);
    CHECK(sim::read_counters().calls("cudaMemcpyAsync") + sim::read_counters().calls("cuMemcpyAsync") +
              sim::read_counters().calls("cudaLaunchKernelExC") <
          12);
    CHECK(sim::live_allocations().pinned_bytes == before.pinned_bytes);
    CHECK(sim::live_allocations().device_bytes == before.device_bytes);

    for (std::size_t i = 0; i < batch.pieces.size(); ++i) {
      batch.pieces[i] = {batch.src.data() + 16 * i, batch.dst.data() + 16 * i, 16};
    }
    sim::reset_counters();
    ferry::copy_batch(batch.pieces, s, batch.via);
    CHECK(sim::read_counters().calls("cudaLaunchKernelExC") == 0);
  }
}

TEST_CASE("a batch survives the failure of each CUDA call in turn", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie4"})) return;
  const stream s{device{0}};
  for (const route_case& route : route_cases()) {
    routed_batch batch{route, detail::most_carried + 1, 4 * KiB};
    batch.copy_and_check(s);
    for (std::uint64_t nth = 1;; ++nth) {
      CAPTURE(route, nth);
      const std::size_t pooled = sim::live_allocations().pool;
      sim::fail_call("", nth, cudaErrorUnknown);
      try {
        ferry::copy_batch_async(batch.pieces, s, batch.via);
      } catch (const cuda_error& error) {
        CHECK(error.status() == cudaErrorUnknown);
        CHECK(sim::live_allocations().pool == pooled);
      }
      const bool went_through = sim::failure_pending();
      sim::clear_failures();
      s.sync();
      REQUIRE(cudaGetLastError() == cudaSuccess);
      if (went_through) break;
    }
    batch.all.refill();
    batch.copy_and_check(s);
  }
}

TEST_CASE("a batch that fails leaves pageable memory alone, even where a part of it was queued") {
  need_gpus();
  const stream s{device{0}};
  routed_batch batch{{{storage::plain}, {storage::pageable}}, 20};
  batch.pieces.push_back({batch.src.data(), batch.all.add({storage::plain}, 8).data(), 8});
  batch.copy_and_check(s);
  gate stalled{s};
  sim::fail_call("cudaMemcpyAsync", 1, cudaErrorUnknown);
  CHECK_THROWS_AS(ferry::copy_batch_async(batch.pieces, s, batch.via), cuda_error);
  stalled.open();
  s.sync();
  CHECK(batch.all.as_expected());
}

TEST_CASE("batches work with nothing left to pin, and with a full GPU", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie4"})) return;
  const stream s{device{0}};
  for (const route_case& route : route_cases()) {
    CAPTURE(route);
    routed_batch batch{route, many_pieces};
    sim::cap_pinned_memory(0);
    batch.copy_and_check(cudaStreamPerThread);
    const route_kind kind = route_of(batch.src, batch.dst, batch.via).kind;
    if (kind != route_kind::direct && kind != route_kind::peer) {
      check_throws_saying<std::bad_alloc>([&] { ferry::copy_batch_async(batch.pieces, s, batch.via); }, {"pinned"});
      s.sync();
    }
    sim::cap_pinned_memory(SIZE_MAX);

    for (const device gpu : devices()) {
      trim_pool(gpu);
      sim::cap_device_memory(gpu.get(), 0);
    }
    batch.copy_and_check(s);
    for (const device gpu : devices()) sim::cap_device_memory(gpu.get(), SIZE_MAX);
  }
}

TEST_CASE("kernels reach registered memory at the GPU's address for it", "[alone]") {
  if (ran_alone()) return;
  sim::use_node({.gpus = {{}}, .registered_memory_has_alias = true});
  const stream s{device{0}};
  for (const storage host : {storage::registered, storage::pageable}) {
    routed_batch{{{host}, {storage::plain}}, many_pieces}.copy_and_check(s);
    routed_batch{{{storage::plain}, {host}}, many_pieces}.copy_and_check(s);
  }
}

TEST_CASE("a batch tells apart the mappings of one reservation", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie2"})) return;
  using detail::driver_function;
  constexpr std::size_t mapping = 2 * MiB;
  const memory src{{storage::pinned}, pattern(4 * KiB, 1)};
  const memory back{{storage::pinned}, src.size()};
  CUdeviceptr base = 0;
  driver_function<PFN_cuMemAddressReserve_v10020>{"cuMemAddressReserve"}(0, &base, 2 * mapping, 0U, 0ULL, 0ULL);
  std::vector<piece> up;
  std::vector<piece> down;
  for (const int gpu : {0, 1}) {
    const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                         .location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu}};
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    const CUdeviceptr at = base + gpu * mapping;
    CUmemGenericAllocationHandle handle = 0;
    driver_function<PFN_cuMemCreate_v10020>{"cuMemCreate"}(gpu, &handle, mapping, &properties, 0ULL);
    driver_function<PFN_cuMemMap_v10020>{"cuMemMap"}(gpu, at, mapping, 0U, handle, 0ULL);
    driver_function<PFN_cuMemSetAccess_v10020>{"cuMemSetAccess"}(gpu, at, mapping, &access, 1U);
    for (const std::size_t i : {0, 1}) {
      auto* const there = reinterpret_cast<void*>(at + 2 * i * KiB);
      up.push_back({src.data() + up.size() * KiB, there, KiB});
      down.push_back({there, back.data() + down.size() * KiB, KiB});
    }
  }
  ferry::copy_batch(up);
  ferry::copy_batch(down);
  CHECK(first_difference(back.read(), src.read()) == nowhere);

  const std::array across{up[1], piece{src.data(), reinterpret_cast<void*>(base + mapping - 8), 16}};
  check_throws_saying<std::invalid_argument>([&] { ferry::copy_batch(across); }, {"begin on GPU 0", "end on GPU 1"});
}

TEST_CASE("a batch leaves no context on a GPU that it does not name", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=nvlink8"})) return;
  const bytes from = pattern(8, 1);
  bytes to(from.size());
  ferry::copy_batch(std::array{piece{&from[4], &to[4], 4}, piece{from.data(), to.data(), 4}});
  CHECK(to == from);
  for (const storage kind : {storage::pageable, storage::pinned, storage::managed}) {
    routed_batch batch{{{kind, 3}, {storage::plain, 3}}, many_pieces};
    ferry::copy_batch(batch.pieces, batch.via);
    batch.all.expect(batch.pieces);
    CHECK(batch.all.as_expected());
  }
  CHECK(current_device() == device{0});
  for (const device gpu : devices()) CHECK(sim::has_context(gpu.get()) == (gpu.get() == 3));
}

TEST_CASE("a list whose upload was given up, as at exit, is not followed") {
  need_gpus();
  const stream s{device{0}};
  routed_batch batch{{{storage::pinned}, {storage::plain}}, detail::most_carried + 1, 4 * KiB};
  batch.via.warm_up(s.device());  // with no workers, the call would put the list in place itself
  // A blocking stream never counts as idle, so this leaves the same list all over the staging memory.
  for (std::size_t at = 0; at < cramped.staging_bytes; at += detail::smallest_window) {
    batch.copy_and_check(cudaStreamPerThread);
  }
  gate stalled{s};
  ferry::copy_batch_async(batch.pieces, s, batch.via);
  detail::state_of(batch.via).staging.of(detail::context_of(s.device())).cancel_all();
  stalled.open();
  s.sync();
  CHECK(batch.all.as_expected());
}

}  // namespace ferry::test
#endif
