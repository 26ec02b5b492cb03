#include "support/capture.hpp"
#include "support/core.hpp"

namespace ferry::test {

TEST_CASE("a copy that is captured cold replays with new data, or throws with nothing queued") {
  need_gpus();
  for (const route_case& c : route_cases()) {
    for (const bool two_streams : {false, true}) {
      CAPTURE(c, two_streams);
      engine e{c.options};
      memory src{c.from, pattern(100, 1)};
      memory dst{c.to, bytes(100)};
      const stream s{device{c.from.gpu}};
      const stream other{device{c.to.gpu}};
      graph_capture capture{s};
      check_throws_saying<cuda_error>([&] { ferry::copy(src, dst, s, e); }, {"cannot be captured"});
      if (two_streams) {
        check_throws_saying<cuda_error>([&] { ferry::copy_async(src, dst, other, s, e); }, {"outside the capture"});
        other.wait(s);
      }
      bool captured = true;
      try {
        two_streams ? ferry::copy_async(src, dst, s, other, e) : ferry::copy_async(src, dst, s, e);
      } catch (const cuda_error& error) {
        captured = false;
        CHECK(error.status() == cudaErrorStreamCaptureUnsupported);
      }
      if (two_streams) s.wait(other);
      capture.end();
      const route_kind kind = route_of(src, dst, e).kind;
      CHECK(captured == (kind == route_kind::direct || kind == route_kind::peer || kind == route_kind::through_peer));
      CHECK(dst.read() == bytes(100));
      src.write(pattern(100, 2));
      capture.replay();
      CHECK(dst.read() == (captured ? pattern(100, 2) : bytes(100)));
    }
  }
}

TEST_CASE("a fill of device memory is captured, and keep_alive and a fill of host memory are refused") {
  need_gpus();
  const stream s{device{0}};
  device_buffer<double> on_gpu(5, s.device());
  std::vector<double> host(5);
  graph_capture capture{s};
  ferry::fill_async(on_gpu, 1.5, s);
  CHECK_THROWS_AS(ferry::fill_async(host, 2.5, s), cuda_error);
  CHECK_THROWS_AS(ferry::keep_alive(std::move(host), s), cuda_error);
  capture.end();
  capture.replay();
  ferry::copy(on_gpu, host, s);  // NOLINT(bugprone-use-after-move): it was refused, so not moved from
  CHECK(host == std::vector<double>(5, 1.5));
}

TEST_CASE("transfers and allocations do not spoil another thread's capture") {
  need_gpus();
  const stream captured{device{0}};
  device_buffer<std::uint8_t> marker(1, captured.device());
  const bytes sent = pattern(staged_size, 1);
  bytes received(sent.size());
  graph_capture capture{captured};
  ferry::fill_async(marker, 9, captured);
  std::async(std::launch::async, [&] {
    engine e{cramped_and_staged};
    const stream s{device{0}};
    device_buffer<std::uint8_t> a(sent.size(), s);
    device_buffer<std::uint8_t> b(sent.size(), s);
    ferry::copy(std::span{sent}.first(8), a.subspan(0, 8), s, e);
    ferry::copy(sent, a, s, e);
    ferry::copy_async(a, b, s, e);
    ferry::copy_async(b, received, s, e);
    s.sync();
  }).get();
  capture.end();
  capture.replay();
  CHECK(first_difference(received, sent) == nowhere);
  ferry::copy(marker, std::span{received}.first(1));
  CHECK(received[0] == 9);
}

}  // namespace ferry::test
