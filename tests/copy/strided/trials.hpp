#pragma once

#include <ferry/multi/group.hpp>

#include "support/message.hpp"
#include "views.hpp"

#define CHECK_REJECTED(call, words) \
  check_throws_saying<std::invalid_argument>([&] { static_cast<void>(call); }, {words})

namespace ferry::test {

/// What `queue` gives to a group's streams, captured as one graph.
class group_graph {
 public:
  template <class Queue>
  group_graph(const group& gpus, Queue queue) : origin_{gpus.stream(0)}, guard_{gpus.device(0)} {
    check_cuda(cudaStreamBeginCapture(origin_.get(), cudaStreamCaptureModeGlobal), "cudaStreamBeginCapture");
    for (std::size_t i = 1; i < gpus.size(); ++i) gpus.stream(i).wait(origin_);
    try {
      queue();
    } catch (const cuda_error& error) {
      CHECK(error.status() == cudaErrorStreamCaptureUnsupported);
      refused = true;
    }
    for (std::size_t i = 1; i < gpus.size(); ++i) origin_.wait(gpus.stream(i));
    cudaGraph_t graph = nullptr;
    check_cuda(cudaStreamEndCapture(origin_.get(), &graph), "cudaStreamEndCapture");
    check_cuda(cudaGraphInstantiate(&runnable_, graph, 0), "cudaGraphInstantiate");
    cudaGraphDestroy(graph);
  }
  group_graph(const group_graph&) = delete;
  group_graph& operator=(const group_graph&) = delete;
  ~group_graph() { cudaGraphExecDestroy(runnable_); }

  void replay() const {
    check_cuda(cudaGraphLaunch(runnable_, origin_.get()), "cudaGraphLaunch");
    origin_.sync();
  }

  bool refused = false;

 private:
  stream_ref origin_;
  device_guard guard_;
  cudaGraphExec_t runnable_ = nullptr;
};

/// A source and a destination for each route.
inline std::vector<std::pair<place, place>> each_route() {
  const place near{storage::plain};
  const place far{storage::plain, last_gpu()};
  const place pinned{storage::pinned};
  const place pageable{storage::pageable};
  return {{near, far}, {near, pinned}, {pinned, far}, {pageable, near}, {far, pageable}, {pageable, pinned}};
}

#ifdef FERRY_SIMULATED
/// Runs `attempt` with its first CUDA call failing, then its second, until there is none left, and `after` after each.
template <class Attempt, class After>
void with_each_call_failing(Attempt attempt, After after) {
  for (std::uint64_t nth = 1;; ++nth) {
    CAPTURE(nth);
    sim::fail_call("", nth, cudaErrorUnknown);
    try {
      attempt();
    } catch (const cuda_error& error) {
      REQUIRE(error.status() == cudaErrorUnknown);
    }
    const bool none_left = sim::failure_pending();
    sim::clear_failures();
    REQUIRE(cudaGetLastError() == cudaSuccess);
    after();
    if (none_left) return;
  }
}
#endif

}  // namespace ferry::test
