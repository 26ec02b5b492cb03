// How a program or its user sets an engine up, and sees what it does.

#include <cstdlib>

#include "support/core.hpp"
#include "support/message.hpp"

namespace ferry::test {
namespace {

std::size_t occurrences(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace

TEST_CASE("the default engine can be configured until its first use", "[alone]") {
  if (ran_alone()) return;
  CHECK_THROWS_AS(configure_default_engine({.threads = -1}), std::invalid_argument);
  configure_default_engine({.threads = 5});
  configure_default_engine({.threads = 2, .background = true});
  CHECK(default_engine().options().threads == 2);
  CHECK(default_engine().options().background);
  check_throws_saying<std::logic_error>([] { configure_default_engine({.threads = 3}); }, {"first use"});
  CHECK(default_engine().options().threads == 2);
}

TEST_CASE("the default engine is set up, and counts beside a background one", "[alone]") {
  if (ran_alone()) return;
  need_gpus();
  ferry::configure_default_engine({.threads = 2});  // before its first use; later, std::logic_error
  ferry::default_engine().warm_up(ferry::device{0});

  const stream s{device{0}};
  const bytes sent = pattern(staged_size, 1);
  device_buffer<std::uint8_t> weights(staged_size, s.device());
  bytes checkpoint(staged_size);
  ferry::copy(sent, weights, s);

  ferry::engine bulk{{.background = true}};
  ferry::copy_async(weights, checkpoint, s, bulk);
  s.sync();
  CHECK(first_difference(checkpoint, sent) == nowhere);

  const ferry::engine_stats seen = ferry::default_engine().stats();
  const std::uint64_t staged_bytes = seen.bytes(ferry::route_kind::staged);
  const bool detoured = seen.transfers(ferry::route_kind::through_host) != 0;
  CHECK(staged_bytes == staged_size);
  CHECK_FALSE(detoured);
}

TEST_CASE("the environment sets the default engine's options, and no other's", "[alone]") {
  if (ran_alone({"FERRY_THREADS=3", "FERRY_STAGING_MIB=2"})) return;
  CHECK(default_engine().options().threads == 3);
  CHECK(default_engine().options().staging_bytes == 2 * MiB);
  CHECK(engine{}.options().threads == engine_options{}.threads);
  CHECK(engine{}.options().staging_bytes == engine_options{}.staging_bytes);
}

TEST_CASE("what the program sets goes before the environment", "[alone]") {
  if (ran_alone({"FERRY_THREADS=3", "FERRY_STAGING_MIB=2"})) return;
  configure_default_engine({.threads = 1});
  CHECK(default_engine().options().threads == 1);
  CHECK(default_engine().options().staging_bytes == 2 * MiB);
}

TEST_CASE("a bad variable is named with its range, and the default engine can still be made later", "[alone]") {
  if (ran_alone()) return;
  const auto refuses = [](const char* name, const char* range, std::initializer_list<const char*> values) {
    for (const char* value : values) {
      CAPTURE(name, value);
      setenv(name, value, 1);
      check_throws_saying<std::invalid_argument>(default_engine, {name, value, range});
    }
    setenv(name, "", 1);
  };
  refuses("FERRY_THREADS", "from 0 to 256", {"257", "-1", "two", "2 ", "2.5", "0x2", "18446744073709551617"});
  refuses("FERRY_STAGING_MIB", "from 1 to 16384", {"0", "16385", "64M"});
  refuses("FERRY_LOG", "from 0 to 1", {"2", "yes"});
  configure_default_engine({.threads = 4});
  CHECK(default_engine().options().threads == 4);
  CHECK(default_engine().options().staging_bytes == engine_options{}.staging_bytes);
}

TEST_CASE("an engine counts its transfers and their bytes by route") {
  need_gpus();
  const stream s{device{0}};
  for (const route_case& each : route_cases()) {
    CAPTURE(each);
    engine e{each.options};
    const memory src{each.from, staged_size};
    const memory dst{each.to, staged_size};
    const route_kind taken = route_of(src, dst, e).kind;
    ferry::copy(src, dst, s, e);
    ferry::copy_async(std::span{src.data(), 100}, std::span{dst.data(), 100}, s, e);
    ferry::copy(std::span{src.data(), 0}, std::span{dst.data(), 0}, s, e);
    CHECK_THROWS_AS(ferry::copy(src, std::span{dst.data(), 1}, s, e), std::invalid_argument);
    s.sync();
    const engine_stats seen = e.stats();
    for (std::size_t i = 0; i < detail::route_kinds; ++i) {
      const auto kind = static_cast<route_kind>(i);
      CHECK(seen.transfers(kind) == (kind == taken ? 2 : 0));
      CHECK(seen.bytes(kind) == (kind == taken ? staged_size + 100 : 0));
    }
  }
}

TEST_CASE("FERRY_LOG prints each route once, with its reason", "[alone]") {
  need_gpus();
  const memory on_gpu{{storage::plain}, 100};
  const memory on_host{{storage::pageable}, 100};
  if (is_rerun()) {
    engine other;
    for (engine* via : {&default_engine(), &other, &other}) {
      ferry::copy(on_host, on_gpu, *via);
      ferry::copy(on_gpu, on_host, *via);
    }
    return;
  }
  const std::string logged = rerun({"FERRY_LOG=1"}).output;
  CHECK(occurrences(logged, detail::text("ferry: ", route_of(on_host, on_gpu), '\n')) == 1);
  CHECK(occurrences(logged, detail::text("ferry: ", route_of(on_gpu, on_host), '\n')) == 1);
  CHECK(occurrences(logged, "ferry: ") == 2);
  CHECK(occurrences(rerun({"FERRY_LOG=0"}).output, "ferry: ") == 0);
}

TEST_CASE("after a warm-up, the first transfers start no thread, pin nothing and test no link", "[alone]") {
  need_gpus();
  engine e{cramped};
  CHECK_THROWS(e.warm_up(std::array{device{0}, device{last_gpu() + 1}}));
  CHECK(e.staging_bytes(device{0}) == 0);

  const memory near{{storage::plain}, staged_size};
  const memory far{{storage::plain, std::min(1, last_gpu())}, staged_size};
  const stream s{device{0}};
  const std::ptrdiff_t cold = thread_count();
  e.warm_up(devices());
  for (const device gpu : devices()) CHECK(e.staging_bytes(gpu) > cramped.staging_bytes / 2);
  CHECK(thread_count() >= cold + cramped.threads);
  CHECK(e.stats().transfers(route_kind::staged) == 0);

  const bytes sent = pattern(staged_size, 1);
  bytes received(staged_size);
  {
#ifdef FERRY_SIMULATED
    sim::reset_counters();
#endif
    const gate stalled{s};
    ferry::copy_async(sent, near, s, e);
    ferry::copy_async(near, far, s, e);
#ifdef FERRY_SIMULATED
    for (const char* call : {"cudaMalloc", "cudaHostRegister", "cudaDeviceEnablePeerAccess"}) {
      CAPTURE(call);
      CHECK(sim::read_counters().calls(call) == 0);
    }
#endif
  }
  ferry::copy(far, received, s, e);
  CHECK(first_difference(received, sent) == nowhere);
}

}  // namespace ferry::test
