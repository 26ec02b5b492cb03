#pragma once

// Tests that are compiled twice into one program: once for each meaning of stream 0.

#include <functional>

#include "support/core.hpp"

namespace ferry::test {
namespace {

void check_stream_zero_is(cudaStream_t meant) {
  need_gpus();
  CHECK(stream_ref{nullptr}.get() == meant);
  const bytes ones(staged_size, 1);
  memory src{{storage::pageable}, ones};
  memory dst{{storage::plain}, ones};
  const std::function<void()> verbs[] = {
      [&] { ferry::copy(src, dst); },
      [&] { ferry::copy(src, dst, nullptr); },
      [&] { ferry::copy_async(src, dst, nullptr), stream_ref{meant}.sync(); },
      [&] { ferry::fill(dst, 2); },
  };
  // compute-sanitizer makes a kernel wait for every stalled stream.
  const bool independent = streams_are_independent() && !under_compute_sanitizer();
  cudaStream_t blocking = nullptr;
  REQUIRE(cudaStreamCreate(&blocking) == cudaSuccess);
  for (const auto& verb : verbs) {
    src.write(ones);
    // The legacy stream waits for all other blocking streams; a per-thread stream does not.
    std::optional<gate> unrelated;
    if (meant == cudaStreamPerThread && independent) unrelated.emplace(blocking);
    const stream_ref earlier = meant == cudaStreamLegacy ? blocking : meant;
    gate late{earlier};
    src.set_in_order(2, earlier);
    dst.set_in_order(3, earlier);
    const std::jthread opener{[&] { let_others_run(), late.open(); }};
    verb();
    CHECK(first_difference(dst.read(), bytes(staged_size, 2)) == nowhere);
  }
  cudaStreamDestroy(blocking);
}

}  // namespace
}  // namespace ferry::test
