#include <ferry/ferry.hpp>

#include <rmm/cuda_stream.hpp>
#include <rmm/device_buffer.hpp>
#include <rmm/device_uvector.hpp>
#if __has_include(<rmm/mr/pool_memory_resource.hpp>)
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>
#else
#include <rmm/mr/device/cuda_memory_resource.hpp>
#include <rmm/mr/device/pool_memory_resource.hpp>
#endif

#include "support/core.hpp"

namespace ferry::test {
namespace {

/// Has room for one buffer of `staged_size`, and not for two.
struct small_pool {
  rmm::mr::cuda_memory_resource upstream;
  rmm::mr::pool_memory_resource
#if __has_include(<rmm/mr/device/pool_memory_resource.hpp>) || __has_include(<rmm/mr/device_memory_resource.hpp>)
      <rmm::mr::cuda_memory_resource>
#endif
          pool{upstream, 2 * MiB, 2 * MiB};
};

}  // namespace

static_assert(!detail::outlives_call<rmm::device_buffer> && !detail::outlives_call<rmm::device_uvector<int>>);

TEST_CASE("RMM's streams and buffers are taken as they are") {
  need_gpus();
  engine via{cramped};
  const rmm::cuda_stream s;
  const bytes sent = pattern(staged_size, 1);
  bytes received(sent.size());
  rmm::device_uvector<std::uint8_t> typed(sent.size(), s);
  rmm::device_buffer untyped(sent.size(), s);

  ferry::copy_async(sent, typed, s, via);
  ferry::copy_async(typed, untyped, typed.stream(), via);
  ferry::copy(untyped, received, s, via);
  CHECK(first_difference(received, sent) == nowhere);
  CHECK(route_of(sent, untyped, via).kind == route_kind::staged);

  ferry::fill_async(typed, 9, s, via);
  CHECK(typed.element(staged_size - 1, s) == 9);
}

TEST_CASE("a buffer draws from an RMM pool, and gives its memory back") {
  need_gpus();
  engine via{cramped};
  const rmm::cuda_stream s;
  small_pool memory;
  const bytes sent = pattern(staged_size, 2);
  const auto check_with = [&](auto&& resource) {
    device_buffer<std::uint8_t> buffer(staged_size, s, std::forward<decltype(resource)>(resource));
    bytes received(sent.size());
    ferry::copy_async(sent, buffer, s, via);
    ferry::copy(buffer, received, s, via);
    CHECK(first_difference(received, sent) == nowhere);
    CHECK_THROWS_AS(device_buffer<std::uint8_t>(staged_size, s, memory.pool), std::bad_alloc);
  };
  const rmm::device_async_resource_ref ref{memory.pool};
  check_with(memory.pool);
  check_with(&memory.pool);
  check_with(ref);
  check_with(rmm::device_async_resource_ref{memory.pool});
}

TEST_CASE("a buffer draws from RMM's current resource") {
  need_gpus();
  const stream s{device{0}};
  device_buffer<int> buffer(1000, s, rmm::mr::get_current_device_resource_ref());
  CHECK(location_of(buffer) == location{memory_kind::device, device{0}});
}

}  // namespace ferry::test
