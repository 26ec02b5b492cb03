#include <fstream>

#include <ferry/engine/detail/workers/worker_count.hpp>
#include <ferry/memory/detail/files/cache_claim.hpp>

#include "support/core.hpp"

namespace ferry::test {

TEST_CASE("the CPU quota and the available memory are the tightest of a cgroup and its ancestors") {
  const auto root = std::filesystem::temp_directory_path() / ("ferry-cgroup-" + std::to_string(getpid()));
  const auto put = [&](const char* name, const char* text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream{root / name} << text;
  };
  const auto quota = [&](const char* membership) {
    put("membership", membership);
    return detail::cpu_quota(root / "membership", root);
  };
  put("pod/cpu.max", "150000 100000\n");
  put("pod/job/cpu.max", "max 100000\n");
  put("cpu/cpu.cfs_quota_us", "-1\n");
  put("cpu/old/cpu.cfs_quota_us", "400000\n");
  put("cpu/old/cpu.cfs_period_us", "100000\n");
  CHECK(quota("0::/pod/job\n") == 2);
  CHECK(quota("0::/\n") == detail::no_quota);
  CHECK(quota("5:cpuset:/pod\n4:cpu,cpuacct:/old\n") == 4);
  put("cpu.max", "100000 100000\n");
  CHECK(quota("0::/not/mounted/here\n") == 1);

  const auto memory = [&](const char* membership) {
    put("self/cgroup", membership);
    return detail::available_memory(root, root);
  };
  put("meminfo", "MemTotal: 900 kB\nMemAvailable: 800 kB\n");
  put("pod/memory.max", "500000\n");
  put("pod/memory.stat", "anon 100000\nfile 300000\n");
  put("pod/job/memory.max", "max\n");
  put("memory/old/memory.limit_in_bytes", "7000\n");
  put("memory/old/memory.stat", "rss 1\ntotal_rss 9000\n");
  CHECK(memory("0::/\n") == 800 * KiB);
  CHECK(memory("0::/pod/job\n") == 400000);
  CHECK(memory("3:memory:/old\n") == 0);
  std::filesystem::remove_all(root);
}

/// Binds the program's threads, among them a sanitizer's. CUDA's own keep their CPUs, as they do in most programs.
static void bind_program(const cpu_set_t& cpus) {
  for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
    std::string name;
    std::ifstream{task.path() / "comm"} >> name;
    if (!name.starts_with("cuda")) sched_setaffinity(std::stoi(task.path().filename()), sizeof cpus, &cpus);
  }
}

static cpu_set_t this_cpu() {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  return one;
}

TEST_CASE("the thread count follows the CPUs and the GPUs") {
  CHECK(detail::default_thread_count(1, 1) == 1);
  CHECK(detail::default_thread_count(4, 1) == 3);
  CHECK(detail::default_thread_count(96, 1) == 16);
  CHECK(detail::default_thread_count(208, 8) == 128);
}

TEST_CASE("an engine on one CPU starts one worker, which sleeps, and leaves the affinity alone", "[alone]") {
  if (ran_alone()) return;
  need_gpus();
  memory dst{{storage::plain}, staged_size};
  const cpu_set_t one = this_cpu();
  bind_program(one);
  const bytes sent = pattern(staged_size, 1);
  const stream s{device{0}};
  ferry::copy(sent, dst, s);
  CHECK(default_engine().staging_bytes(s.device()) == 0);  // a blocking copy is left to the driver
  ferry::copy_async(sent, dst, s);
  s.sync();

  std::vector<std::filesystem::path> workers;
  const auto word_in = [](const std::filesystem::path& file, int index) {
    std::string word;
    for (std::ifstream in{file}; index-- >= 0;) in >> word;
    return word;
  };
  CHECK(eventually([&] {
    workers.clear();
    for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
      if (word_in(task.path() / "comm", 0) == "ferry-stage") workers.push_back(task.path());
    }
    return workers.size() == 1 && word_in(workers[0] / "stat", 2) == "S";
  }));
  REQUIRE(workers.size() == 1);
  CHECK(eventually([&] {
    const std::string ran_for = word_in(workers[0] / "schedstat", 0);
    std::this_thread::sleep_for(std::chrono::milliseconds{50});
    return word_in(workers[0] / "schedstat", 0) == ran_for;
  }));
  cpu_set_t after;
  REQUIRE(sched_getaffinity(0, sizeof after, &after) == 0);
  CHECK(CPU_EQUAL(&one, &after));
}

TEST_CASE("a first caller that is bound to one CPU does not confine the engine", "[alone]") {
  if (ran_alone()) return;
  need_gpus();
  const detail::cpu_set all = detail::cpu_set::of_thread();
  if (all.usable() < 2) SKIP("needs two CPUs");
  const memory dst{{storage::plain}, staged_size};
  const bytes sent = pattern(staged_size, 1);
  const stream s{device{0}};
  const auto bind_to_one = [] {
    const cpu_set_t one = this_cpu();
    sched_setaffinity(0, sizeof one, &one);
  };
  const auto free_workers = [&] {
    int count = 0;
    for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
      std::string name;
      std::ifstream{task.path() / "comm"} >> name;
      count += name == "ferry-stage" && detail::cpu_set::of_thread(std::stoi(task.path().filename())).contains(all);
    }
    return count;
  };
  const int usual = detail::default_thread_count(all.usable(), last_gpu() + 1) + 1;  // with the spare one
  {
    engine beside_others;
    std::jthread{[&] { bind_to_one(), ferry::copy(sent, dst, s, beside_others); }}.join();
    CHECK(beside_others.staging_bytes(s.device()) != 0);
    CHECK(eventually([&] { return free_workers() == usual; }));
  }

  engine bound_at_first;
  bind_program(this_cpu());
  ferry::copy_async(sent, dst, s, bound_at_first);
  s.sync();
  CHECK(eventually([&] { return free_workers() == 0; }));
  all.bind(pthread_self());
  // For a while after its worker has had to wait for that CPU, the engine leaves such a copy to the driver.
  CHECK(eventually([&] {
    ferry::copy(sent, dst, s, bound_at_first);
    return free_workers() == usual;
  }));
}

}  // namespace ferry::test
