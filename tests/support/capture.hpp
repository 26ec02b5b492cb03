#pragma once

#include <ferry/runtime/device_guard.hpp>
#include <ferry/runtime/error.hpp>
#include <ferry/runtime/stream.hpp>

#include <catch2/catch_test_macros.hpp>

namespace ferry::test {

/// Captures a stream from its construction until `end`, which checks that the capture is still intact.
class graph_capture {
 public:
  explicit graph_capture(stream_ref s) : stream_{s.get()}, guard_{s.device()} {
    REQUIRE(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal) == cudaSuccess);
  }
  graph_capture(const graph_capture&) = delete;
  graph_capture& operator=(const graph_capture&) = delete;
  ~graph_capture() {
    if (!ended_) cudaStreamEndCapture(stream_, &graph_);
    if (executable_ != nullptr) cudaGraphExecDestroy(executable_);
    if (graph_ != nullptr) cudaGraphDestroy(graph_);
  }

  void end() {
    ended_ = true;
    REQUIRE(cudaStreamEndCapture(stream_, &graph_) == cudaSuccess);
  }

  [[nodiscard]] std::size_t nodes() const {
    std::size_t count = 0;
    check_cuda(cudaGraphGetNodes(graph_, nullptr, &count), "cudaGraphGetNodes");
    return count;
  }

  void replay() {
    // Not in `end`: a card refuses this while any other capture is open.
    if (executable_ == nullptr) REQUIRE(cudaGraphInstantiate(&executable_, graph_, 0) == cudaSuccess);
    REQUIRE(cudaGraphLaunch(executable_, stream_) == cudaSuccess);
    REQUIRE(cudaStreamSynchronize(stream_) == cudaSuccess);
  }

 private:
  cudaStream_t stream_;
  device_guard guard_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t executable_ = nullptr;
  bool ended_ = false;
};

}  // namespace ferry::test
