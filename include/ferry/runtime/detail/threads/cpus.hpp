#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <string>
#include <string_view>
#include <thread>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline constexpr int no_quota = std::numeric_limits<int>::max();

/// The CPU quota that one cgroup directory sets, rounded up, in either version's format.
inline int quota_in(const std::string& directory) {
  long long quota = 0;
  long long period = 0;
  if (std::ifstream limit{directory + "/cpu.max"}; limit) {
    limit >> quota >> period;  // "max" reads as 0
  } else {
    std::ifstream{directory + "/cpu.cfs_quota_us"} >> quota;
    std::ifstream{directory + "/cpu.cfs_period_us"} >> period;
  }
  return quota > 0 && period > 0 ? static_cast<int>((quota + period - 1) / period) : no_quota;
}

/// Calls `visit(directory)` for the cgroups of `controller` that `membership` lists, and for their ancestors.
template <class Visit>
void for_each_cgroup(const std::string& controller, const std::string& membership, const std::string& root,
                     Visit visit) {
  const std::string listed = "," + controller + ",";
  const std::string own_root = root + "/" + controller;
  std::ifstream list{membership};
  for (std::string id, controllers, path;
       std::getline(list, id, ':') && std::getline(list, controllers, ':') && std::getline(list, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(listed) == std::string::npos) continue;
    const std::string& mount = controllers.empty() ? root : own_root;
    for (path += '/'; path.find('/') != std::string::npos;) {
      path.erase(path.rfind('/'));
      visit(mount + path);
    }
  }
}

/// The tightest of them all.
inline int cpu_quota(const std::string& membership = "/proc/self/cgroup", const std::string& root = "/sys/fs/cgroup") {
  int quota = no_quota;
  for_each_cgroup("cpu", membership, root,
                  [&](const std::string& directory) { quota = std::min(quota, quota_in(directory)); });
  return quota;
}

/// A set of CPUs that threads may run on.
class cpu_set {
 public:
  /// Of a thread of this process; 0 is the calling one. Empty if it has ended.
  static cpu_set of_thread(pid_t thread = 0) {
    cpu_set set;
    sched_getaffinity(thread, sizeof set.bits_, &set.bits_);
    return set;
  }

  /// Those that any of the program's threads may run on. One thread that is bound, as OpenMP binds each of its own,
  /// says nothing of the process. Allocates nothing.
  static cpu_set of_process() {
    cpu_set all = of_thread();
    const int tasks = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    alignas(dirent64) char entries[4096];
    for (ssize_t size = 0; (size = getdents64(tasks, entries, sizeof entries)) > 0;) {
      for (const char* at = entries; at < entries + size; at += reinterpret_cast<const dirent64*>(at)->d_reclen) {
        const char* const number = at + offsetof(dirent64, d_name);
        const cpu_set own = of_thread(static_cast<pid_t>(std::strtol(number, nullptr, 10)));
        if (!all.contains(own) && !is_helper(tasks, number)) all |= own;
      }
    }
    close(tasks);
    return all;
  }

  cpu_set& operator|=(const cpu_set& other) {
    CPU_OR(&bits_, &bits_, &other.bits_);
    return *this;
  }

  [[nodiscard]] bool contains(cpu_set other) const { return (other |= *this).size() == size(); }
  [[nodiscard]] int size() const { return CPU_COUNT(&bits_); }

  /// How many of them the process can keep busy.
  [[nodiscard]] int usable() const {
    // The set is empty on a machine with more CPUs than it can hold.
    const int visible = size() != 0 ? size() : static_cast<int>(std::thread::hardware_concurrency());
    return std::max(1, std::min(visible, cpu_quota()));
  }

  void bind(pthread_t thread) const { pthread_setaffinity_np(thread, sizeof bits_, &bits_); }

 private:
  /// CUDA's threads and ferry's keep the CPUs that they began with when a program binds itself afterwards.
  static bool is_helper(int tasks, const char* number) {
    char path[32];
    std::snprintf(path, sizeof path, "%.20s/comm", number);
    char letters[16] = {};
    const int file = openat(tasks, path, O_RDONLY | O_CLOEXEC);
    const bool has_ended = read(file, letters, sizeof letters - 1) <= 0;
    close(file);
    const std::string_view name{letters};
    return has_ended || name.starts_with("cuda-") || name.starts_with("cuda0") || name.starts_with("ferry-");
  }

  cpu_set_t bits_{};
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
