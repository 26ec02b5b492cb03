#include <ferry/ferry.hpp>

#include <cuda/memory_resource>
#include <cuda/stream_ref>
#if __has_include(<cuda/memory_pool>)
#include <cuda/memory_pool>
#endif

#include <catch2/catch_template_test_macros.hpp>

#include <memory_resource>

#include "support/capture.hpp"
#include "support/core.hpp"

namespace ferry::test {
namespace {

/// What a resource was asked.
struct ledger {
  void* take(std::size_t bytes, std::size_t alignment, cudaStream_t on) {
    void* data = nullptr;
    check_cuda(cudaGetDevice(&gpu), "cudaGetDevice");
    check_cuda(on != nullptr ? cudaMallocAsync(&data, bytes, on) : cudaMalloc(&data, bytes), "allocating");
    live += bytes + alignment;
    taken_on = on;
    return data;
  }

  void give(void* data, std::size_t bytes, std::size_t alignment, cudaStream_t on) {
    if (watched != nullptr) was_idle = cudaStreamQuery(watched) == cudaSuccess;
    static_cast<void>(on != nullptr ? cudaFreeAsync(data, on) : cudaFree(data));
    live -= bytes + alignment;
    given_on = on;
  }

  std::size_t live = 0;
  int gpu = -1;
  cudaStream_t taken_on = nullptr;
  cudaStream_t given_on = nullptr;
  cudaStream_t watched = nullptr;
  bool was_idle = false;
};

struct booked {
  bool operator==(const booked&) const = default;
  [[maybe_unused]] friend void get_property(const booked&, cuda::mr::device_accessible) noexcept {}

  ledger* books;
};

struct older_synchronous : booked {
  void* allocate(std::size_t n, std::size_t a) { return books->take(n, a, nullptr); }
  void deallocate(void* p, std::size_t n, std::size_t a) { books->give(p, n, a, nullptr); }
};

struct older_ordered : older_synchronous {
  void* allocate_async(std::size_t n, std::size_t a, cuda::stream_ref s) { return books->take(n, a, s.get()); }
  void deallocate_async(void* p, std::size_t n, std::size_t a, cuda::stream_ref s) { books->give(p, n, a, s.get()); }
};

struct newer_synchronous : booked {
  void* allocate_sync(std::size_t n, std::size_t a) { return books->take(n, a, nullptr); }
  void deallocate_sync(void* p, std::size_t n, std::size_t a) noexcept { books->give(p, n, a, nullptr); }
};

struct newer_ordered : newer_synchronous {
  void* allocate(cuda::stream_ref s, std::size_t n, std::size_t a) { return books->take(n, a, s.get()); }
  void deallocate(cuda::stream_ref s, void* p, std::size_t n, std::size_t a) noexcept { books->give(p, n, a, s.get()); }
};

#if CCCL_VERSION >= 3001000
using toolkit_resource = newer_ordered;
using toolkit_ref = cuda::mr::resource_ref<cuda::mr::device_accessible>;
#else
using toolkit_resource = older_ordered;
using toolkit_ref = cuda::mr::async_resource_ref<cuda::mr::device_accessible>;
#endif

template <class Resource>
Resource resource_on(ledger& books) {
  Resource resource{};
  resource.books = &books;
  return resource;
}

/// Hands out what it is told to. Its copies are other resources.
struct arena {
  void* allocate(cuda::stream_ref, std::size_t, std::size_t) { return ++live, memory; }
  void deallocate(cuda::stream_ref, void*, std::size_t, std::size_t) { --live; }
  bool operator==(const arena& other) const { return this == &other; }

  void* memory = nullptr;
  int live = 0;
};

/// As RMM's and CCCL's owning streams are.
struct foreign_stream {
  [[nodiscard]] cudaStream_t value() const { return owned.get(); }

  stream owned;
};

/// As RMM's untyped buffer is.
struct untyped_buffer {
  [[nodiscard]] void* data() { return owned.data(); }
  [[nodiscard]] std::size_t size() const { return owned.size(); }

  device_buffer<std::byte> owned;
};

template <class Stream>
bool carries_data(device_buffer<std::uint8_t>& buffer, const Stream& on) {
  engine via{cramped};
  const bytes sent = pattern(buffer.size(), 1);
  bytes received(sent.size());
  ferry::copy_async(sent, buffer, on, via);
  ferry::copy(buffer, received, on, via);
  return received == sent;
}

}  // namespace

static_assert(memory_resource<toolkit_ref> && memory_resource<arena*> && !memory_resource<std::allocator<int>>);

// A stream that would be gone before the buffer is freed does not compile.
static_assert(std::constructible_from<device_buffer<int>, std::size_t, foreign_stream&> &&
              std::constructible_from<device_buffer<int>, std::size_t, cuda::stream_ref, arena*> &&
              !std::constructible_from<device_buffer<int>, std::size_t, foreign_stream> &&
              !std::constructible_from<device_buffer<int>, std::size_t, foreign_stream, arena*> &&
              !std::constructible_from<device_buffer<int>, std::size_t, const stream, arena&>);

TEMPLATE_TEST_CASE("a buffer draws from a resource in the order of its stream, on its GPU", "", older_ordered,
                   newer_ordered) {
  need_gpus();
  const stream s{device{last_gpu()}};
  ledger books;
  device_buffer<std::uint8_t> buffer(staged_size, s, resource_on<TestType>(books));
  CHECK(books.live == staged_size + 256);
  CHECK(books.gpu == last_gpu());
  CHECK(books.taken_on == s.get());
  CHECK(buffer.device() == s.device());

  device_buffer<std::uint8_t> moved = std::move(buffer);
  CHECK(carries_data(moved, s));
  gate stalled{s};
  moved = {};
  CHECK(books.live == 0);
  CHECK(books.given_on == s.get());
}

TEMPLATE_TEST_CASE("a resource that takes no stream gets its memory back once the stream is done", "",
                   older_synchronous, newer_synchronous) {
  need_gpus();
  const stream s{device{0}};
  ledger books{.watched = s.get()};
  device_buffer<int> buffer(100, s, resource_on<TestType>(books));
  gate stalled{s};
  std::jthread opener{[&] {
    let_others_run();
    stalled.open();
  }};
  buffer = {};
  opener.join();
  CHECK(books.was_idle);
  CHECK(books.live == 0);

  graph_capture capture{s};
  CHECK_THROWS_AS(device_buffer<int>(100, s, resource_on<TestType>(books)), cuda_error);
  capture.end();
}

TEST_CASE("a resource that takes no stream gets memory back only after the graph and the work before its capture") {
  need_gpus();
  struct lender {
    void* allocate_sync(std::size_t, std::size_t) const { return memory; }
    void deallocate_sync(void*, std::size_t, std::size_t) const { ++*returns; }

    void* memory;
    std::shared_ptr<std::atomic<int>> returns;
  };
  const stream s{device{0}};
  device_buffer<int> lent(1, device{0});
  pinned_buffer<int> seen(1);
  for (const bool replays : {true, false}) {
    CAPTURE(replays);
    const auto returns = std::make_shared<std::atomic<int>>(0);
    device_buffer<int> buffer(1, s, lender{lent.data(), returns});
    ferry::fill(buffer, 7, s);
    std::optional<gate> earlier_work;
    if (!replays) earlier_work.emplace(s);
    std::optional<graph_capture> capture{s};
    ferry::copy_async(buffer, seen, s);
    buffer = {};
    capture->end();
    if (replays) {
      capture->replay();
    } else {
      capture.reset();
    }
    let_others_run();
    CHECK(*returns == 0);
    earlier_work.reset();
    capture.reset();
    CHECK(eventually([&] { return *returns == 1; }));
  }
  CHECK(seen.data()[0] == 7);
}

TEST_CASE("what a resource allocates under capture can be copied in the graph") {
  need_gpus();
  const stream s{device{0}};
  ledger books;
  pinned_buffer<int> host(1);
  graph_capture capture{s};
  {
    device_buffer<int> scratch(1, s, resource_on<newer_ordered>(books));
    ferry::fill_async(scratch, -1, s);
    ferry::copy_async(scratch, host, s);
  }
  capture.end();
  host[0] = 0;
  capture.replay();
  CHECK(host[0] == -1);
}

TEST_CASE("a resource of pageable memory is refused, unless the GPU reaches that") {
  need_gpus();
  const stream s{device{0}};
  const auto allocate = [&] { return device_buffer<int>(1, s, std::pmr::new_delete_resource()); };
  if (detail::features_of(device{0}).reads_pageable) {
    CHECK(location_of(allocate()).kind == memory_kind::pageable);
  } else {
    check_throws_saying<std::invalid_argument>(allocate, {"pageable", "GPU 0"});
  }
}

TEST_CASE("an untyped buffer is filled with a byte") {
  need_gpus();
  const stream s{device{0}};
  untyped_buffer buffer{{3, device{0}}};
  bytes seen(3);
  ferry::fill_async(buffer, std::byte{7}, s);
  ferry::copy(buffer, seen, s);
  CHECK(seen == bytes(3, 7));
}

TEST_CASE("CCCL's resource_ref and stream_ref are taken as they are, and need not outlive the buffer") {
  need_gpus();
  const stream s{device{0}};
  const cuda::stream_ref theirs{s.get()};
  ledger books;
  auto resource = resource_on<toolkit_resource>(books);
  auto ref = std::make_unique<const toolkit_ref>(resource);
  device_buffer<std::uint8_t> buffer(staged_size, theirs, *ref);
  ref.reset();
  CHECK(carries_data(buffer, theirs));
  buffer = {};
  CHECK(books.live == 0);
  CHECK(books.given_on == s.get());
}

TEST_CASE("a buffer draws from CCCL's own pool") {
#if __has_include(<cuda/memory_pool>)
  need_card();
  const stream s{device{0}};
  cuda::device_memory_pool pool{cuda::device_ref{0}};
  device_buffer<std::uint8_t> buffer(staged_size, s, pool);
  CHECK(detail::allocation_of(buffer.data(), 1).pool == pool.get());
  CHECK(carries_data(buffer, s));
#else
  SKIP("this CCCL has no pools");
#endif
}

TEST_CASE("a resource whose copies differ from it is used in place") {
  need_gpus();
  const stream s{device{0}};
  device_buffer<int> memory(1, device{0});
  arena mine{memory.data()};
  {
    const device_buffer<int> by_reference(1, s, mine);
    const device_buffer<int> by_pointer(1, s, &mine);
    const device_buffer<int> empty(0, s, mine);
    CHECK(mine.live == 2);
  }
  CHECK(mine.live == 0);
}

TEST_CASE("a resource that is null or has nothing to give is reported") {
  need_gpus();
  const stream s{device{0}};
  arena* const null = nullptr;
  check_throws_saying<std::invalid_argument>([&] { device_buffer<int>(1, s, null); }, {"resource is null"});
  check_throws_saying<std::bad_alloc>([&] { device_buffer<int>(5, s, arena{}); }, {"20 bytes", "resource"});
  check_throws_saying<std::invalid_argument>([&] { device_buffer<int>(SIZE_MAX, s, arena{}); }, {"overflow"});
}

TEST_CASE("memory from another GPU than the stream's is refused, and given back") {
  need_gpus(2);
  const stream s{device{1}};
  device_buffer<int> memory(1, device{0});
  arena elsewhere{memory.data()};
  check_throws_saying<std::invalid_argument>([&] { device_buffer<int>(1, s, elsewhere); }, {"GPU 0", "GPU 1"});
  CHECK(elsewhere.live == 0);
}

#ifdef FERRY_SIMULATED
TEST_CASE("no failing call loses a resource's memory") {
  const stream s{device{0}};
  device_buffer<int> memory(1, device{0});
  arena mine{memory.data()};
  for (std::uint64_t nth = 1;; ++nth) {
    device_buffer<int> buffer;
    sim::fail_call("", nth, cudaErrorUnknown);
    try {
      buffer = device_buffer<int>(1, s, mine);
    } catch (const cuda_error&) {
    }
    const bool untouched = sim::failure_pending();
    sim::clear_failures();
    buffer = {};
    CHECK(mine.live == 0);
    if (untouched) break;
  }
}
#endif

}  // namespace ferry::test
