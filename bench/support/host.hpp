#pragma once

#include <sched.h>
#include <sys/mman.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>

#include "support/workspace.hpp"

// The host's memory and cores, arranged as a case needs them.

namespace ferry::bench {

/// A GiB that can be mapped anew, at the same address.
class fresh_mapping {
 public:
  fresh_mapping(int protection, int flags, int file = -1) : protection_{protection}, flags_{flags}, file_{file} {
    renew();
  }
  fresh_mapping(const fresh_mapping&) = delete;
  fresh_mapping& operator=(const fresh_mapping&) = delete;
  ~fresh_mapping() { munmap(data_, GiB); }

  void renew() {
    data_ = mmap(data_, GiB, protection_, flags_ | (data_ != nullptr ? MAP_FIXED : 0), file_, 0);
    if (data_ == MAP_FAILED) throw std::runtime_error{"mmap failed"};
  }
  [[nodiscard]] byte_span bytes() const { return {static_cast<std::uint8_t*>(data_), GiB}; }

 private:
  int protection_;
  int flags_;
  int file_;
  void* data_ = nullptr;
};

/// Null if none can be made.
inline std::unique_ptr<std::FILE, int (*)(std::FILE*)> temporary_file() { return {std::tmpfile(), std::fclose}; }

inline cpu_set_t allowed_cores() {
  cpu_set_t all;
  sched_getaffinity(0, sizeof all, &all);
  return all;
}

inline int core_count() {
  const cpu_set_t all = allowed_cores();
  return CPU_COUNT(&all);
}

/// While it lives, all threads but CUDA's own are bound to a few cores.
class confinement {
 public:
  explicit confinement(int cores) : cores_{cores} {
    cpu_set_t few;
    CPU_ZERO(&few);
    for (int cpu = 0; cpu < CPU_SETSIZE && CPU_COUNT(&few) < cores; ++cpu) {
      if (CPU_ISSET(cpu, &all_)) CPU_SET(cpu, &few);
    }
    bind_threads(few);
  }
  confinement(const confinement&) = delete;
  confinement& operator=(const confinement&) = delete;
  ~confinement() { bind_threads(all_); }

  /// Whether there were that many.
  [[nodiscard]] bool holds() const { return core_count() == cores_; }

 private:
  /// Earlier cases leave threads behind, such as OpenMP's, and workers may run wherever any thread may.
  static void bind_threads(const cpu_set_t& cores) noexcept {
    std::error_code ignored;
    for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task", ignored}) {
      std::string name;
      std::ifstream{task.path() / "comm"} >> name;
      if (!name.starts_with("cuda")) sched_setaffinity(std::stoi(task.path().filename()), sizeof cores, &cores);
    }
  }

  int cores_;
  cpu_set_t all_ = allowed_cores();
};

/// Calls `body` with a new engine that has only so many cores.
inline void on_cores(row& out, int cores, const std::function<void(engine&)>& body) {
  workspace::get();
  const confinement bound{cores};
  if (!bound.holds()) return out.skip("too few cores");
  engine confined;
  body(confined);
}

}  // namespace ferry::bench
