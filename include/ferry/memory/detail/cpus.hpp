#pragma once

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>
#include <thread>

namespace ferry::inline v1::detail {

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

/// The tightest CPU quota of the cgroups that `membership` lists, and of their ancestors.
inline int cpu_quota(const std::string& membership = "/proc/self/cgroup", const std::string& root = "/sys/fs/cgroup") {
  int quota = no_quota;
  std::ifstream list{membership};
  for (std::string id, controllers, path;
       std::getline(list, id, ':') && std::getline(list, controllers, ':') && std::getline(list, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string mount = controllers.empty() ? root : root + "/cpu";
    for (path += '/'; path.find('/') != std::string::npos;) {
      path.erase(path.rfind('/'));
      quota = std::min(quota, quota_in(mount + path));
    }
  }
  return quota;
}

/// How many CPUs the calling thread, and threads that it starts, can keep busy.
inline int usable_cpus() {
  cpu_set_t allowed;
  const int visible = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                          ? CPU_COUNT(&allowed)
                          : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min(visible, cpu_quota()));
}

}  // namespace ferry::inline v1::detail
