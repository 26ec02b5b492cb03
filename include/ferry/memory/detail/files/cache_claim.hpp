#pragma once

#include <ferry/runtime/detail/threads/cpus.hpp>
#include <ferry/runtime/detail/units.hpp>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <fstream>
#include <string>
#include <utility>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The memory that the page cache can have without pushing programs out. `proc` and `cgroups` are where those are
/// mounted.
inline std::uint64_t available_memory(const std::string& proc = "/proc",
                                      const std::string& cgroups = "/sys/fs/cgroup") {
  const auto field_of = [](const std::string& path, std::string_view name) {
    std::ifstream fields{path};
    std::string word;
    while (fields >> word && word != name) {
    }
    std::uint64_t value = 0;
    fields >> value;
    return value;
  };
  std::uint64_t bytes = field_of(proc + "/meminfo", "MemAvailable:") * kibibyte;
  for_each_cgroup("memory", proc + "/self/cgroup", cgroups, [&](const std::string& directory) {
    for (const auto& [limit_file, used_field] :
         {std::pair{"/memory.max", "anon"}, {"/memory.limit_in_bytes", "total_rss"}}) {
      std::uint64_t limit = 0;
      if (!(std::ifstream{directory + limit_file} >> limit)) continue;  // also for "max"
      bytes = std::min(bytes, limit - std::min(limit, field_of(directory + "/memory.stat", used_field)));
    }
  });
  return bytes;
}

/// A file's share of the page cache. All open files together get half of the available memory, so that of a checkpoint
/// that is far larger, the first shards stay cached and the others push nothing out.
class cache_claim {
 public:
  cache_claim(std::uint64_t bytes, std::uint64_t available) : bytes_{bytes} {
    if (claimed().fetch_add(bytes) + bytes > available / 2) claimed() -= std::exchange(bytes_, 0);
  }
  cache_claim(const cache_claim&) = delete;
  cache_claim& operator=(const cache_claim&) = delete;
  ~cache_claim() { claimed() -= bytes_; }

  [[nodiscard]] bool is_granted() const { return bytes_ != 0; }

 private:
  FERRY_DETAIL_PER_PROCESS static std::atomic<std::uint64_t>& claimed() {
    static constinit std::atomic<std::uint64_t> bytes{0};
    return bytes;
  }

  std::uint64_t bytes_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
