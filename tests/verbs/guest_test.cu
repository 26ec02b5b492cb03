// How every verb lives beside the rest of a program: its streams, its memory and its CPUs.

#include <ctime>

#include "verbs.cuh"

namespace ferry::test {
namespace {

void check_in_order_of_shared_stream(const any_verb& verb, fixture& r) {
  r.all.refill();
  gate late{r.s()};
  r.src.set_in_order(1, r.s());
  r.all.expect_filled(r.src, 1);
  if (verb.blocks()) {
    const std::jthread opener{[&] { let_others_run(), late.open(); }};
    verb.call(r);
    verb.expect(r);
    CHECK(r.all.as_expected());
    return;
  }
  verb.call(r);
  verb.expect(r);
  r.src.set_in_order(2, r.s());
  r.all.expect_filled(r.src, 2);
  late.open();
  r.gpus.sync();
  CHECK(r.all.as_expected());
}

}  // namespace

TEST_CASE("every verb keeps the order of every kind of stream, and has landed when it returns", "[alone]") {
  need_gpus();
  const device_guard guard{device{0}};
  const auto blocking = detail::make_owned<detail::owned<cudaStream_t, cudaStreamDestroy>>(
      detail::context_of(device{0}),
      [](cudaStream_t* made) { check_cuda(cudaStreamCreate(made), "cudaStreamCreate"); });
  const stream non_blocking{device{0}};
  const stream_ref kinds[] = {nullptr, cudaStreamPerThread, blocking.get(), non_blocking};
  std::size_t first_kind = 0;
  for (const route_case& route : routes_on(0)) {
    fixture r{route};
    check_every_verb(r);  // a kernel cannot be loaded behind a gate
    std::size_t turn = first_kind++;
    for (const any_verb& verb : every_verb()) {
      // The legacy stream follows all but the last.
      const std::size_t kind = turn++ % (std::size(kinds) - (verb.how == form::no_stream ? 1 : 0));
      CAPTURE(route, verb.name, kind);
      r.regroup(group{kinds[kind], kinds[kind]});
      REQUIRE(verb.works(r));
      check_in_order_of_shared_stream(verb, r);
    }
  }
}

TEST_CASE("every verb takes a host range that spans two registrations, or is only partly registered", "[alone]") {
  need_gpus();
  constexpr std::size_t size = 2 * fixture::usual_size;
  const std::size_t page = detail::page_bytes();
  const std::size_t cut = detail::round_up(size / 3, page);
  const detail::mapped_pages pages = detail::map_pages(2 * size, -1);
  const std::span host{reinterpret_cast<std::uint8_t*>(pages.get()), size};
  for (const auto& [first, second] : {std::pair{true, true}, std::pair{true, false}, std::pair{false, true}}) {
    CAPTURE(first, second);
    const pin_guard head{host.first(first ? cut : 0)};
    const pin_guard tail{host.last(second ? size - cut : 0)};
    fixture up{{{storage::pageable}, {storage::plain}}, size, host};
    check_every_verb(up);
    fixture down{{{storage::plain}, {storage::pageable}}, size, {}, host};
    check_every_verb(down);
  }
}

TEST_CASE("the program can free memory and create a stream while any verb is being staged", "[alone]") {
  need_gpus();
  for (const route_case& route : staged_routes_on(0)) {
    fixture r{route};
    check_every_verb(r);
    for (const any_verb& verb : every_verb()) {
      if (verb.blocks()) continue;
      CAPTURE(route, verb.name);
      r.all.refill();
      {
        const device_buffer<int> on_gpu(1, device{0});
        const pinned_buffer<int> pinned(1);
        const gate busy{r.s()};  // or the driver would stage so little itself
        verb.call(r);
      }
      const stream created{device{0}};
      r.gpus.sync();
      verb.expect(r);
      CHECK(r.all.as_expected());
    }
  }
}

TEST_CASE("every verb keeps to the staging budget, and works on after the memory is released", "[alone]") {
  need_gpus();
  constexpr std::size_t budget = engine_options::min_staging_bytes;
  fixture r{{{storage::plain}, {storage::pageable}, {.threads = 2, .staging_bytes = budget}}, 8 * fixture::usual_size};
  std::size_t most = 0;
  check_every_verb(r, [&] {
    most = std::max(most, r.via.staging_bytes(device{0}));
    r.via.release_staging();
    CHECK(r.via.staging_bytes(device{0}) == 0);
  });
  CHECK(most > 0);
  CHECK(most <= budget);
}

// A card's own waits spin, unless the program has asked for something else.
TEST_CASE("every blocking verb sleeps while its stream is stalled", "[alone]") {
  need_simulation();
  const auto is_quiet = [] {
    constexpr std::clock_t millisecond = CLOCKS_PER_SEC / 1000;
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds{30});
    return std::clock() - before < 8 * millisecond;
  };
  fixture r{{{storage::plain}, {storage::pageable}}, 4 * fixture::usual_size};
  for (const any_verb& verb : every_verb()) {
    if (verb.how != form::blocking) continue;
    CAPTURE(verb.name);
    gate late{r.s()};
    auto slept = std::async(std::launch::async, [&] {
      const bool quiet = eventually(is_quiet);
      late.open();
      return quiet;
    });
    verb.call(r);
    CHECK(slept.get());
  }
}

}  // namespace ferry::test
