// `keep_alive` with owners that free by a plain `cudaFree`, as Thrust's vectors do.

#include <future>

#include "support/capture.hpp"
#include "support/core.hpp"

namespace ferry::test {
namespace {

struct foreign_free {
  cudaError_t status = cudaErrorUnknown;
  int gpu = -1;
};

/// Its destructor runs `first`, and then frees memory of the stream's GPU.
template <class First>
std::future<foreign_free> keep_foreign_owner(const stream& s, const First& first) {
  const detail::context_scope scope{s.device()};
  void* data = nullptr;
  check_cuda(cudaMalloc(&data, KiB), "cudaMalloc");
  const auto outcome = std::make_shared<std::promise<foreign_free>>();
  std::future<foreign_free> result = outcome->get_future();
  keep_alive(std::shared_ptr<void>{data,
                                   [outcome, first](void* memory) {
                                     first();
                                     foreign_free seen{cudaFree(memory)};
                                     cudaGetDevice(&seen.gpu);
                                     outcome->set_value(seen);
                                   }},
             s);
  return result;
}

}  // namespace

TEST_CASE("a foreign owner is destroyed with the stream's GPU current, and makes no context on another", "[alone]") {
  need_gpus(simulated ? 1 : 2);
  if (ran_alone({"FERRY_SIM_NODE=pcie2"})) return;
  const stream s{device{1}};
  const foreign_free seen = keep_foreign_owner(s, [] {}).get();
  CHECK(seen.status == cudaSuccess);
  CHECK(seen.gpu == 1);
  CHECK_FALSE(detail::has_primary_context(device{0}));
}

TEST_CASE("a foreign owner that is destroyed during a capture leaves it intact") {
  need_gpus();
  const stream s{device{0}};
  const stream captured{device{0}};
  std::promise<void> capturing;
  std::future<foreign_free> freed = keep_foreign_owner(s, [begun = capturing.get_future().share()] { begun.wait(); });
  s.sync();
  graph_capture capture{captured};
  capturing.set_value();
  CHECK(freed.get().status == cudaSuccess);
  capture.end();
}

}  // namespace ferry::test
