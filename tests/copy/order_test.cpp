#include "support/core.hpp"

namespace ferry::test {
namespace {

/// Enough to go round a cramped engine's ring, and too much for the driver's own staging of an async copy.
constexpr std::size_t ring_size = 400 * KiB;

/// The two ends of a route, with what earlier and later work sees of them.
struct order_scene {
  order_scene(const route_case& c, std::size_t size)
      : via{c.options},
        src{c.from, bytes(size, 1)},
        dst{c.to, bytes(size, 2)},
        src_stream{device{c.from.gpu}},
        dst_stream{device{c.to.gpu}},
        before(size),
        after(size) {
    route_of(src, dst, via);  // testing a link takes streams of its own, which in a single queue a gate would hold up
  }

  static bool all(std::span<const std::uint8_t> range, std::uint8_t value) {
    return first_difference(range, bytes(range.size(), value)) == nowhere;
  }

  engine via;
  memory src;
  memory dst;
  stream src_stream;
  stream dst_stream;
  pinned_buffer<std::uint8_t> before;
  pinned_buffer<std::uint8_t> after;
};

}  // namespace

TEST_CASE("an async copy reads and writes when its stream reaches it, at every size and on every route") {
  need_gpus();
  for (const route_case& c : route_cases()) {
    for (const std::size_t size : {std::size_t{8}, ring_size}) {
      CAPTURE(c, size);
      order_scene modelled_memory{c, size};
      // On a stream of a third GPU, where there is one.
      const stream s{device{std::min(2, last_gpu())}};
      gate late{modelled_memory.src_stream};
      modelled_memory.src.set_in_order(3, modelled_memory.src_stream);
      s.wait(modelled_memory.src_stream);
      ferry::copy_async(modelled_memory.src, modelled_memory.dst, s, modelled_memory.via);
      modelled_memory.src_stream.wait(s);
      modelled_memory.src.set_in_order(4, modelled_memory.src_stream);
      let_others_run();
      if (c.to.on_host() || streams_are_independent()) CHECK(modelled_memory.all(modelled_memory.dst.read(), 2));
      late.open();
      s.sync();
      CHECK(modelled_memory.all(modelled_memory.dst.read(), 3));
      modelled_memory.src_stream.sync();
    }
  }
}

TEST_CASE("a two-stream copy waits for both streams, and both wait for it") {
  need_gpus();
  for (const route_case& c : route_cases()) {
    for (const bool writer_is_late : {true, false}) {
      CAPTURE(c, writer_is_late);
      order_scene modelled_memory{c, ring_size};
      gate late{writer_is_late ? modelled_memory.src_stream : modelled_memory.dst_stream};
      modelled_memory.src.set_in_order(3, modelled_memory.src_stream);
      modelled_memory.dst.read_in_order(modelled_memory.before, modelled_memory.dst_stream);
      ferry::copy_async(modelled_memory.src, modelled_memory.dst, modelled_memory.src_stream,
                        modelled_memory.dst_stream, modelled_memory.via);
      modelled_memory.src.set_in_order(4, modelled_memory.src_stream);
      modelled_memory.dst.read_in_order(modelled_memory.after, modelled_memory.dst_stream);
      let_others_run();
      late.open();
      modelled_memory.src_stream.sync();
      modelled_memory.dst_stream.sync();
      CHECK(modelled_memory.all(modelled_memory.before, 2));
      CHECK(modelled_memory.all(modelled_memory.after, 3));
    }
  }
}

TEST_CASE("a blocking copy follows earlier work, and has landed when it returns") {
  need_gpus();
  for (const route_case& c : route_cases()) {
    for (const std::size_t size : {std::size_t{8}, staged_size}) {
      CAPTURE(c, size);
      order_scene modelled_memory{c, size};
      gate late{modelled_memory.src_stream};
      modelled_memory.src.set_in_order(3, modelled_memory.src_stream);
      const std::jthread opener{[&] { let_others_run(), late.open(); }};
      ferry::copy(modelled_memory.src, modelled_memory.dst, modelled_memory.src_stream, modelled_memory.via);
      if (!c.to.on_host()) CHECK(modelled_memory.src_stream.ready());
      CHECK(modelled_memory.all(modelled_memory.dst.read(), 3));
    }
  }
}

TEST_CASE("a small blocking copy has landed when it returns") {
  need_gpus();
  order_scene modelled_memory{{{storage::pageable}, {storage::plain}}, 100 * KiB};
  for (std::uint8_t value = 0; value < 20; ++value) {
    ferry::copy(bytes(100 * KiB, value), modelled_memory.dst, modelled_memory.src_stream, modelled_memory.via);
    CHECK(modelled_memory.src_stream.ready());
    CHECK(modelled_memory.all(modelled_memory.dst.read(), value));
  }
}

TEST_CASE("a copy without a stream follows the default stream of each GPU involved") {
  need_gpus();
  for (const route_case& c : route_cases()) {
    CAPTURE(c);
    order_scene modelled_memory{c, 64};
    std::optional<gate> late;
    {
      const device_guard guard{device{c.to.gpu}};
      late.emplace(cudaStreamLegacy);
      modelled_memory.dst.read_in_order(modelled_memory.before, cudaStreamLegacy);
    }
    {
      const device_guard guard{device{c.from.gpu}};
      modelled_memory.src.set_in_order(3, cudaStreamLegacy);
    }
    const std::jthread opener{[&] { let_others_run(), late->open(); }};
    REQUIRE(cudaSetDevice(0) == cudaSuccess);
    ferry::copy(modelled_memory.src, modelled_memory.dst, modelled_memory.via);
    CHECK(modelled_memory.all(modelled_memory.dst.read(), 3));
    CHECK(modelled_memory.all(modelled_memory.before, 2));
  }
}

TEST_CASE("a copy within the host follows the default stream, also on a thread that has only used ferry") {
  need_gpus();
  order_scene modelled_memory{{{storage::plain}, {storage::pinned}}, 64};
  bytes received(64);
  gate late{cudaStreamLegacy};
  const std::jthread opener{[&] { let_others_run(), let_others_run(), late.open(); }};
  std::thread{[&] {
    ferry::copy_async(modelled_memory.src, modelled_memory.dst, nullptr, modelled_memory.via);
    ferry::copy(modelled_memory.dst, received, modelled_memory.via);
  }}.join();
  CHECK(modelled_memory.all(received, 1));
}

TEST_CASE("a copy on a blocking stream follows the legacy stream") {
  need_gpus();
  order_scene modelled_memory{{{storage::pageable}, {storage::plain}}, 64};
  gate late{cudaStreamLegacy};
  modelled_memory.src.set_in_order(3, cudaStreamLegacy);
  ferry::copy_async(modelled_memory.src, modelled_memory.dst, cudaStreamPerThread, modelled_memory.via);
  late.open();
  stream_ref{cudaStreamPerThread}.sync();
  CHECK(modelled_memory.all(modelled_memory.dst.read(), 3));
}

TEST_CASE("keep_alive frees a pooled buffer in the order of its own stream, after the other") {
  need_gpus();
  order_scene modelled_memory{{{storage::plain}, {storage::pinned}}, ring_size};
  {
    const stream owner{device{0}};
    device_buffer<std::uint8_t> buffer(ring_size, owner);
    ferry::fill(buffer, 3, owner);
    const gate late{modelled_memory.dst_stream};
    ferry::copy_async(buffer, modelled_memory.dst, modelled_memory.dst_stream, modelled_memory.via);
    ferry::keep_alive(std::move(buffer), modelled_memory.dst_stream);
    device_buffer<std::uint8_t> next(ring_size, owner);
    ferry::fill_async(next, 4, owner);
    let_others_run();
  }
  modelled_memory.dst_stream.sync();
  CHECK(modelled_memory.all(modelled_memory.dst.read(), 3));
}

TEST_CASE("a pooled buffer at the end of a two-stream copy is not reused before the copy ends") {
  need_gpus();
  for (const bool move_assigned : {false, true}) {
    order_scene modelled_memory{{{storage::plain}, {storage::pinned}}, ring_size};
    const stream& owner = modelled_memory.src_stream;
    std::optional<device_buffer<std::uint8_t>> buffer{std::in_place, ring_size, owner};
    ferry::fill(*buffer, 3, owner);
    gate late{modelled_memory.dst_stream};
    ferry::copy_async(*buffer, modelled_memory.dst, owner, modelled_memory.dst_stream, modelled_memory.via);
    if (move_assigned) {
      *buffer = device_buffer<std::uint8_t>{};
    } else {
      buffer.reset();
    }
    device_buffer<std::uint8_t> next(ring_size, owner);
    ferry::fill_async(next, 4, owner);
    let_others_run();
    late.open();
    modelled_memory.dst_stream.sync();
    CHECK(modelled_memory.all(modelled_memory.dst.read(), 3));
  }
}

}  // namespace ferry::test
