// Every verb when its context, or its process, comes to an end.

#include <ferry/engine/detail/staging/staged.hpp>

#include <csignal>

#include "verbs.cuh"

namespace ferry::test {
namespace {

/// Ends a process that hangs, which a test of these things otherwise would for as long as it may run.
void limit_time() { alarm(120); }

// Destroyed only after everything that ferry and CUDA register to run at exit.
std::deque<fixture> global_fixtures;

void leave() {
  std::puts("leaving");
  std::exit(0);
}

/// Runs `program`, which must `leave`, in a process of its own.
void check_leaves_quietly(const std::function<void()>& program) {
  if (is_rerun()) {
    limit_time();
    return program();
  }
  need_gpus();
  const process_result child = rerun({"FERRY_SIM_NODE=pcie4"});
  INFO(child.output);
  CHECK(child.exit_code == 0);
  CHECK(child.output.ends_with("leaving\n"));
}

/// A host function, because a gate would be a thread that is never joined.
void stall_for_a_while(stream_ref s) {
  const auto nap = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds{600}); };
  check_cuda(cudaLaunchHostFunc(s.get(), nap, nullptr), "cudaLaunchHostFunc");
}

/// With the chunks before the third in flight, calls `interrupt`.
void interrupt_pipeline(fixture& r, const std::function<void()>& interrupt) {
  const std::size_t chunk_size = r.size / 4;
  const auto work = [&](chunk k, std::span<const std::uint8_t> from, std::span<std::uint8_t> to) {
    check_cuda(cudaMemcpyAsync(to.data(), from.data(), k.size, cudaMemcpyDefault, k.stream.get()), "the work");
    if (k.offset == 2 * chunk_size) interrupt();
  };
  pipeline(r.gpus, inputs(r.src), outputs(r.dst), work, {.chunk_size = chunk_size}, r.via);
}

constexpr route_case within_pageable{{storage::pageable}, {storage::pageable}};

pid_t fork_with_time_limit() {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) limit_time();
  return child;
}

}  // namespace

TEST_CASE("exit is clean and quiet with every async verb pending on global groups and buffers", "[alone]") {
  check_leaves_quietly([] {
    for (const route_case& route : routes_and_files()) check_every_verb(global_fixtures.emplace_back(route));
    stall_for_a_while(global_fixtures.front().s());
    for (fixture& r : global_fixtures) {
      r.s().wait(global_fixtures.front().s());
      for (const any_verb& verb : every_verb()) {
        if (verb.blocks()) continue;
        r.gpus.stream(1).wait(r.s());
        verb.call(r);
        r.s().wait(r.gpus.stream(1));
      }
    }
    leave();
  });
}

TEST_CASE("exit is clean and quiet in the middle of a pipeline", "[alone]") {
  check_leaves_quietly(
      [] { interrupt_pipeline(global_fixtures.emplace_back(within_pageable, 64 * fixture::usual_size), leave); });
}

TEST_CASE("a signal's handler can call exit in the middle of a blocking copy", "[alone]") {
#ifdef FERRY_SIM_CHECKS_RACES
  SKIP("exit lets the stream go on without the piece that was interrupted, which the race checker reports");
#endif
  check_leaves_quietly([] {
    // The fault comes while the piece is held. With no second CPU it is a worker's; else either thread's.
    constexpr std::size_t size = 32 * MiB;
    const detail::mapped_pages pages = detail::map_pages(size);
    const memory dst{{storage::plain}, size};
    const std::span src{reinterpret_cast<const std::uint8_t*>(pages.get()), size};
    const stream s{device{0}};
    engine via{{.threads = 1}};
    ferry::copy(src, dst, s, via);
    mprotect(pages.get() + size / 2, detail::page_bytes(), PROT_NONE);
    std::signal(SIGSEGV, [](int) { leave(); });  // NOLINT(bugprone-signal-handler)
    ferry::copy(src, dst, s, via);
  });
}

TEST_CASE("exit is clean and quiet from a thread that holds a piece and its lane's work", "[alone]") {
  check_leaves_quietly([] {
    static engine via{cramped};
    const stream s{device{0}};
    const auto leave_in_piece = [caller = std::this_thread::get_id()](std::size_t, std::size_t, std::byte*) {
      if (std::this_thread::get_id() == caller) leave();
      let_others_run();
    };
    detail::stage(
        detail::state_of(via), {detail::flow::on_host, 64 * MiB, detail::completion::finished}, detail::bind(s),
        [&](detail::host_side& work) { work.assign(leave_in_piece); }, [](auto&&...) {});
  });
}

TEST_CASE("a forked child gets an exception from every verb, and can destroy what it inherited", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=pcie4"})) return;
  need_gpus();
  for (const route_case& route : routes_and_files()) {
    CAPTURE(route);
    auto r = std::make_unique<fixture>(route);
    check_every_verb(*r);
    const pid_t child = fork_with_time_limit();
    if (child == 0) {
      const bool refused = std::ranges::all_of(
          every_verb(), [&](const any_verb& verb) { return is_refused_as_forked<cuda_error>([&] { verb.call(*r); }); });
      r.reset();
      end_child(refused);
    }
    CHECK(status_of(child) == 0);
    CHECK(every_verb().front().works(*r));
  }
}

TEST_CASE("a child that is forked in the middle of a pipeline gets an exception, and the parent its data", "[alone]") {
  if (ran_alone()) return;
  need_gpus();
  fixture r{within_pageable, 64 * fixture::usual_size};
  pid_t child = -1;
  const bool refused =
      is_refused_as_forked<cuda_error>([&] { interrupt_pipeline(r, [&] { child = fork_with_time_limit(); }); });
  if (child == 0) end_child(refused);
  CHECK(status_of(child) == 0);
  CHECK(first_difference(r.dst.read(), r.src.read()) == nowhere);
}

#ifdef FERRY_SIMULATED
namespace {

/// Kills the context of `member` while the verb waits behind it.
void check_fault_is_reported(const any_verb& verb, const route_case& route, std::size_t member) {
  fixture r{route, 4 * fixture::usual_size};
  REQUIRE(verb.works(r));
  const device_guard guard{r.gpus.device(member)};
  const stream_ref doomed = verb.how == form::no_stream ? stream_ref{nullptr} : r.gpus.stream(member);
  gate late{doomed};
  sim::fault(doomed.get());
  if (verb.how != form::no_stream && !verb.on_group) r.s().wait(doomed);
  const std::jthread opener{[&] { let_others_run(), late.open(); }};
  check_throws_saying<cuda_error>(
      [&] {
        verb.call(r);
        if (!verb.blocks()) r.gpus.sync();
      },
      {"cudaErrorIllegalAddress"});
}

}  // namespace

TEST_CASE("an engine can be destroyed after any fatal status", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=nvlink8"})) return;
  limit_time();
  int gpu = 0;
  for (const int status : {226, 721, 810, 911}) {
    CAPTURE(status);
    const device_guard guard{device{gpu}};
    fixture r{{{storage::pageable, gpu}, {storage::plain, gpu}}};
    gate late{r.s()};
    sim::fault(r.s().get(), static_cast<cudaError_t>(status));
    ferry::copy_async(r.src, r.dst, r.s(), r.via);
    late.open();
    // Nothing tells ferry of it before the engine's destructor asks.
    CHECK(eventually([&] { return cudaStreamQuery(r.s().get()) == status; }));
    ++gpu;
  }
}

TEST_CASE("a kernel that faults while any verb is being staged gives an exception, and no hang", "[alone]") {
  // A context stays dead, so each case needs GPUs of its own. A node of hundreds is slow, so each verb gets a process.
  if (!is_rerun()) {
    for (std::size_t i = 0; i < every_verb().size(); ++i) ran_alone({"FERRY_TEST_VERB=" + std::to_string(i)});
    return;
  }
  limit_time();
  sim::use_node({.gpus = std::vector<sim::gpu_description>(8)});
  int gpu = 0;
  const any_verb& verb = every_verb().at(std::stoul(std::getenv("FERRY_TEST_VERB")));
  for (std::size_t i = 0; i < staged_routes_on(0).size(); ++i) {
    const route_case route = staged_routes_on(gpu++)[i];
    CAPTURE(verb.name, route);
    const device_guard guard{device{route.from.gpu}};
    check_fault_is_reported(verb, route, 0);
  }
  for (const std::size_t member : {0, 1}) {
    // Through the host, and from the host on a stream of another GPU.
    const route_case route{{member == 0 ? storage::plain : storage::pageable, gpu}, {storage::plain, gpu + 1}};
    gpu += 2;
    CAPTURE(verb.name, route, member);
    if (verb.moves || member == 0) check_fault_is_reported(verb, route, member);
  }
}
#endif

}  // namespace ferry::test
