#include <ferry/interop/ipc.hpp>

#include "partner.hpp"
#include "support/capture.hpp"
#include "support/core.hpp"

namespace ferry::test {
namespace {

using shared_bytes = ipc::imported_buffer<std::uint8_t>;

static_assert(std::is_trivially_copyable_v<ipc::memory_handle> && std::is_trivially_copyable_v<ipc::event_handle>);
static_assert(std::has_unique_object_representations_v<ipc::memory_handle>);

bytes read_shared(const shared_bytes& shared) {
  bytes seen(shared.size());
  ferry::copy(shared, seen);
  return seen;
}

TEST_CASE("slices of one allocation keep their offsets and close in any order") {
  need_gpus();
  constexpr std::size_t slice = 70001;
  const bytes content = pattern(4 * slice + 3, 1);
  const partner other;
  if (other.is_first()) {
    const memory neighbour{{storage::plain}, 100};
    const memory owned{{storage::plain}, content};
    for (std::size_t i = 0; i < 4; ++i) other.tell(ipc::export_memory(owned.subspan(3 + i * slice, slice)));
    other.meet();
    CHECK(first_difference(std::span<const std::uint8_t>{owned.read()}.subspan(3 + slice, slice), pattern(slice, 2)) ==
          nowhere);
    return;
  }
  std::vector<shared_bytes> slices;
  slices.reserve(4);
  for (int i = 0; i < 4; ++i) slices.emplace_back(other.hear<ipc::memory_handle>());
  for (const std::size_t i : {0, 3, 2}) {
    CHECK(first_difference(read_shared(slices[i]), std::span{content}.subspan(3 + i * slice, slice)) == nowhere);
    slices[i] = {};
  }
  ferry::copy(pattern(slice, 2), slices[1]);
  slices.clear();
#ifdef FERRY_SIMULATED
  CHECK(sim::live_allocations().device == 0);
#endif
  other.meet();
}

TEST_CASE("memory that is freed and allocated again is never seen through an old mapping") {
  need_gpus();
  const partner other;
  for (std::uint64_t round = 0; round < 3; ++round) {
    const bytes content = pattern(64 * KiB, round);
    if (other.is_first()) {
      const memory owned{{storage::plain}, content};
      other.tell(ipc::export_memory(owned));
      other.meet();
    } else {
      CHECK(first_difference(read_shared(shared_bytes{other.hear<ipc::memory_handle>()}), content) == nowhere);
      other.meet();
    }
  }
}

TEST_CASE("imported memory is copied to and from another GPU whatever the link") {
  need_gpus(2);
  const bytes content = pattern(300 * KiB, 3);
  const partner other;
  if (other.is_first()) {
    const memory owned{{storage::plain, 1}, content};
    other.tell(ipc::export_memory(owned));
    other.meet();
    CHECK(first_difference(owned.read(), pattern(content.size(), 4)) == nowhere);
    return;
  }
  {
    engine via{cramped};
    shared_bytes shared{other.hear<ipc::memory_handle>()};
    CHECK(shared.device() == device{1});
#ifdef FERRY_SIMULATED
    CHECK(!sim::has_context(0));
#endif
    memory local{{storage::plain, 0}, content.size()};
    ferry::copy(shared, local, via);
    CHECK(first_difference(local.read(), content) == nowhere);
    local.write(pattern(content.size(), 4));
    ferry::copy(local, shared, via);
  }
  other.meet();
}

TEST_CASE("events order a reader after the writer in another process and the next writer after that") {
  need_gpus();
  constexpr std::size_t size = 64 * KiB;
  const partner other;
  const stream s{device{0}};
  if (other.is_first()) {
    memory owned{{storage::plain}, bytes(size, 1)};
    ipc::event written{s.device()};
    gate late{s};
    owned.set_in_order(2, s);
    written.record(s);
    other.tell(ipc::export_memory(owned));
    other.tell(written.handle());
    {
      const ipc::event read{other.hear<ipc::event_handle>(), s.device()};
      CHECK(!read.ready());
      late.open();
      s.wait(read);
      owned.set_in_order(3, s);
      s.sync();
    }
    other.meet();
    other.meet();
    return;
  }
  pinned_buffer<std::uint8_t> seen(size);
  ipc::event read{s.device()};
  {
    const shared_bytes shared{other.hear<ipc::memory_handle>()};
    const ipc::event written{other.hear<ipc::event_handle>(), s.device()};
    s.wait(written);
    ferry::copy_async(shared, seen, s);
    read.record(s);
    let_others_run();
    other.tell(read.handle());
    read.sync();
    CHECK(written.ready());
    CHECK(first_difference(seen, bytes(size, 2)) == nowhere);
    other.meet();
  }
  other.meet();
}

TEST_CASE("a process opens its own handles until the memory is freed") {
  need_gpus();
  auto owned = device_buffer<float>(1000, device{0});
  const ipc::memory_handle handle = ipc::export_memory(owned.subspan(10, 20));
  CHECK(handle.size_bytes() == 80);
  const ipc::imported_buffer<float> again{handle};
  CHECK(again.data() == owned.data() + 10);
  CHECK(again.size() == 20);
  owned = {};
  owned = device_buffer<float>(1000, device{0});
  check_throws_saying<std::invalid_argument>([&] { ipc::imported_buffer<float>{handle}; }, {"has been freed"});
  CHECK(shared_bytes{ipc::export_memory(std::span<float>{})}.empty());
}

TEST_CASE("what cannot be shared is refused by name") {
  need_gpus();
  for (const place where : all_places()) {
    if (where.kind == storage::plain) continue;
    const memory owned{where, 4096};
    const char* const name = where.kind == storage::pool ? "pool memory" : where.on_host() ? "host memory" : "managed";
    check_throws_saying<std::invalid_argument>([&] { return ipc::export_memory(owned); }, {"4096 bytes", name});
  }
  const memory owned{{storage::plain}, 4096};
  check_throws_saying<std::invalid_argument>(
      [&] { ipc::imported_buffer<float>{ipc::export_memory(owned.subspan(0, 6))}; }, {"6 bytes", "4 bytes"});
  check_throws_saying<std::invalid_argument>(
      [&] { ipc::imported_buffer<float>{ipc::export_memory(owned.subspan(1, 8))}; }, {"offset 1"});
  check_throws_saying<std::invalid_argument>([] { shared_bytes{ipc::memory_handle{}}; }, {"not a handle"});
  check_throws_saying<std::invalid_argument>([] { ipc::event{ipc::event_handle{}, device{0}}; }, {"not the handle"});
  const ipc::event own{device{0}};
  check_throws_saying<std::invalid_argument>([&] { ipc::event{own.handle(), device{0}}; }, {"use the original"});
}

TEST_CASE("a shared event refuses capture and leaves it intact") {
  need_gpus();
  const stream s{device{0}};
  ipc::event marked{s.device()};
  graph_capture capture{s};
  check_throws_saying<cuda_error>([&] { marked.record(s); }, {"cannot be captured"});
  capture.end();
}

#ifdef FERRY_SIMULATED
TEST_CASE("opening a handle leaks nothing whichever CUDA call fails") {
  need_gpus();
  const partner other;
  if (other.is_first()) {
    const memory owned{{storage::plain}, pattern(4096, 5)};
    const ipc::event marked{device{0}};
    other.tell(ipc::export_memory(owned));
    other.tell(marked.handle());
    return other.meet();
  }
  const auto handle = other.hear<ipc::memory_handle>();
  const auto event_name = other.hear<ipc::event_handle>();
  const device_guard guard{device{0}};
  const sim::allocations before = sim::live_allocations();
  for (std::uint64_t nth = 1; !sim::failure_pending(); ++nth) {
    CAPTURE(nth);
    std::optional<shared_bytes> shared;
    std::optional<ipc::event> opened;
    std::optional<ipc::event> made;
    sim::fail_call("", nth, cudaErrorUnknown);
    try {
      shared.emplace(handle);
      opened.emplace(event_name, device{0});
      made.emplace(device{0});
    } catch (const cuda_error& error) {
      CHECK(error.status() == cudaErrorUnknown);
    }
    if (sim::failure_pending()) {
      sim::clear_failures();
      break;
    }
    shared.reset(), opened.reset(), made.reset();
    CHECK(sim::live_allocations() == before);
    CHECK(cudaGetLastError() == cudaSuccess);
  }
  CHECK(first_difference(read_shared(shared_bytes{handle}), pattern(4096, 5)) == nowhere);
  other.meet();
}
#endif

}  // namespace
}  // namespace ferry::test
