#include "support/core.hpp"

#include <fstream>

namespace ferry::test {

TEST_CASE("devices() lists the GPUs that CUDA counts, and none where there is no driver") {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess) cudaGetLastError();
  const std::vector<device> all = devices();
  REQUIRE(std::ssize(all) == count);
  for (int i = 0; i < count; ++i) CHECK(all[i] == device{i});
}

TEST_CASE("a GPU that does not exist is refused by number") {
  need_gpus();
  check_throws_saying<std::invalid_argument>([] { const stream s{device{99}}; }, {"GPU 99", "does not exist"});
  check_throws_saying<std::invalid_argument>([] { const device_buffer<int> b(0, device{-1}); }, {"GPU -1"});
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("a guard makes a GPU current and puts the old one back") {
  need_gpus(2);
  const device before = current_device();
  {
    const device_guard guard{device{1}};
    CHECK(current_device() == device{1});
  }
  CHECK(current_device() == before);
}

TEST_CASE("a failed call is reported with its status, and leaves no error behind") {
  need_gpus();
  const cudaError_t status = cudaSetDevice(99);
  try {
    check_cuda(status, "cudaSetDevice");
    FAIL("nothing was thrown");
  } catch (const cuda_error& error) {
    CHECK(error.status() == cudaErrorInvalidDevice);
    CHECK(std::string_view{error.what()}.find("cudaSetDevice") != std::string_view::npos);
  }
  CHECK(cudaGetLastError() == cudaSuccess);
}

#ifdef FERRY_SIMULATED
TEST_CASE("there is no CUDA call or thread before first use", "[alone]") {
  if (ran_alone()) return;
  const auto threads = thread_count();
  const engine idle{{.threads = 4}};
  const device_buffer<int> nothing;
  std::vector<int> empty;
  ferry::copy(empty, empty);
  CHECK(idle.staging_bytes(device{0}) == 0);
  CHECK(sim::read_counters().total_calls() == 0);
  CHECK(thread_count() == threads);
}

TEST_CASE("a thread that uses only GPU 3 creates no context elsewhere", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=nvlink8"})) return;
  const bytes sent = pattern(staged_size, 1);
  bytes received(sent.size());
  location where;
  std::thread{[&] {
    const device gpu{3};
    engine own{cramped};
    const stream s{gpu};
    device_buffer<std::uint8_t> a(sent.size(), gpu);
    device_buffer<std::uint8_t> b(sent.size(), s);
    pinned_buffer<std::uint8_t> pinned(sent.size());
    managed_buffer<std::uint8_t> managed(sent.size());
    const std::vector<int, pinned_allocator<int>> allocated(3);
    const pin_guard pin{received};
    event done{gpu};
    where = location_of(a);
    ferry::fill(a, 1);
    ferry::copy(sent, a, own);
    ferry::copy_async(a, b, s, own);
    ferry::copy_async(b, managed, s, own);
    ferry::copy(managed, pinned, s, own);
    ferry::copy(pinned, received, own);
    ferry::keep_alive(std::vector<int>(3), s);
    done.record(s);
    done.sync();
  }}.join();
  CHECK(where.device == device{3});
  CHECK(first_difference(received, sent) == nowhere);
  for (const device gpu : devices()) CHECK(sim::has_context(gpu.get()) == (gpu.get() == 3));
}
#endif

TEST_CASE("every status that the toolkit says needs a new process is fatal") {
  std::ifstream header{FERRY_TEST_DRIVER_TYPES};
  if (!header) SKIP("needs the headers of the toolkit that built it");
  int found = 0;
  std::string comment;
  for (std::string word; header >> word;) {
    if (word == "/**") comment.clear();
    comment += word;
    std::string equals;
    int status = 0;
    if (!word.starts_with("cudaError") || !comment.ends_with("*/" + word) || !(header >> equals >> status)) continue;
    if (comment.find("relaunched") == std::string::npos) continue;
    CAPTURE(word);
    CHECK(detail::is_fatal(static_cast<cudaError_t>(status)));
    ++found;
  }
  CHECK(found >= 11);
  CHECK(!detail::is_fatal(cudaErrorInvalidValue));
}

}  // namespace ferry::test
