#include "support/capture.hpp"
#include "support/core.hpp"

namespace ferry::test {
namespace {

std::uint64_t used_pool_bytes() {
  std::uint64_t used = 0;
  check_cuda(cudaMemPoolGetAttribute(detail::pools::existing(device{0}), cudaMemPoolAttrUsedMemCurrent, &used),
             "the pool's use");
  return used;
}

}  // namespace

TEST_CASE("a pooled buffer that is destroyed during a capture lasts as long as the graph", "[alone]") {
  if (ran_alone()) return;
  need_gpus();
  const stream s{device{0}};
  const memory src{{storage::plain}, pattern(MiB, 1)};
  const memory dst{{storage::plain}, MiB};
  std::optional<device_buffer<std::uint8_t>> between{std::in_place, MiB, s};
  s.sync();
  {
    graph_capture capture{s};
    ferry::copy_async(src, *between, s);
    ferry::copy_async(*between, dst, s);
    between.reset();
    capture.end();
    for (int launch = 0; launch < 2; ++launch) {
      ferry::fill(dst, 0, s);
      capture.replay();
      CHECK(first_difference(dst.read(), src.read()) == nowhere);
      CHECK(used_pool_bytes() >= MiB);
    }
  }
  CHECK(eventually([] { return used_pool_bytes() == 0; }));
}

TEST_CASE("a pooled buffer that is destroyed during a capture outlasts the work from before it", "[alone]") {
  if (ran_alone()) return;
  need_gpus();
  const stream s{device{0}};
  std::optional<device_buffer<std::uint8_t>> used{std::in_place, MiB, s};
  pinned_buffer<std::uint8_t> seen(MiB);
  std::atomic<bool> may_go{false};
  ferry::fill(*used, 5, s);
  const auto stall = [](void* flag) { eventually([&] { return static_cast<std::atomic<bool>*>(flag)->load(); }); };
  check_cuda(cudaLaunchHostFunc(s.get(), stall, &may_go), "cudaLaunchHostFunc");
  ferry::copy_async(*used, seen, s);
  {
    graph_capture capture{s};
    used.reset();
    capture.end();
  }
  for (int i = 0; i < 4; ++i) let_others_run();
  may_go = true;
  s.sync();
  CHECK(std::ranges::count(seen, 5) == MiB);
  CHECK(eventually([] { return used_pool_bytes() == 0; }));
}

}  // namespace ferry::test
