#include "symbols.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <vector>

#include "report.hpp"

namespace ferry::sim::detail {
namespace {

struct frame {
  std::string function, line;
};

const link_map* module_of(const void* address) {
  Dl_info unused{};
  void* found = nullptr;
  return dladdr1(address, &unused, &found, RTLD_DL_LINKMAP) != 0 ? static_cast<link_map*>(found) : nullptr;
}

bool is_system_library(std::string_view path) { return path.starts_with("/lib") || path.starts_with("/usr/lib"); }

std::string for_shell(std::string_view word) {
  std::string out = "'";
  for (const char c : word) out += c == '\'' ? std::string{"'\\''"} : std::string{c};
  return out + "'";
}

// For addresses in one module. An inlined function is a frame of its own, ahead of its caller.
std::vector<frame> frames_at(std::span<void* const> addresses, std::size_t back) {
  const link_map* const in = module_of(addresses.front());
  char own[PATH_MAX]{};
  if (in == nullptr || is_system_library(in->l_name) || readlink("/proc/self/exe", own, sizeof own - 1) < 0) return {};
  std::string command = text(for_shell(FERRY_SIM_ADDR2LINE), " -Cfie ", for_shell(*in->l_name != 0 ? in->l_name : own));
  for (void* address : addresses)
    command += text(" ", static_cast<const void*>(static_cast<char*>(address) - in->l_addr - back));

  std::vector<frame> frames;
  std::FILE* const output = popen((command + " 2>/dev/null").c_str(), "r");  // NOLINT(bugprone-command-processor)
  if (output == nullptr) return frames;
  char* line = nullptr;
  std::size_t room = 0;
  for (bool is_name = true; getline(&line, &room, output) > 0; is_name = !is_name) {
    const std::string_view words{line, std::string_view{line}.find('\n')};
    if (is_name) frames.push_back({std::string{words}, {}});
    if (!is_name) frames.back().line = words.substr(0, words.find(" (discriminator"));
  }
  std::free(line);
  pclose(output);
  return frames;
}

bool has_line(const frame& f) {
  return !f.line.starts_with("??") && !f.line.ends_with(":?") && !f.line.ends_with(":0");
}

bool is_in_simulator(const frame& f) {
  constexpr std::string_view this_file = __FILE__;
  return f.line.starts_with(this_file.substr(0, this_file.rfind("node/"))) ||
         f.line.find("/include/ferry/sim/") != std::string::npos;
}

bool is_in_library(const frame& f) {
  for (const char* folder : {"/include/ferry/", "/include/c++/", "/include/cccl/", "/usr/include/", "/usr/lib/",
                             "/include/cuda/", "/include/thrust/", "/include/cuda_runtime.h"}) {
    if (f.line.find(folder) != std::string::npos) return true;
  }
  return false;
}

}  // namespace

std::string function_name(const void* entry) {
  void* const address = const_cast<void*>(entry);
  const std::vector<frame> frames = frames_at({&address, 1}, 0);
  return frames.empty() || frames.back().function == "??" ? text("at ", entry) : frames.back().function;
}

std::string own_line(std::span<void* const> returns) {
  std::string fallback;
  while (!returns.empty()) {
    std::size_t run = 1;
    while (run < returns.size() && module_of(returns[run]) == module_of(returns.front())) ++run;
    for (const frame& f : frames_at(returns.first(run), 1)) {
      if (!has_line(f) || is_in_simulator(f)) continue;
      if (!is_in_library(f)) return f.line;
      if (fallback.empty()) fallback = f.line;
    }
    returns = returns.subspan(run);
  }
  return fallback.empty() ? "an unknown line" : fallback;
}

std::string current_mpi_call() {
  constexpr int deepest = 128;
  void* returns[deepest];
  const int count = backtrace(returns, deepest);
  for (int i = count - 1; i >= 0; --i) {
    Dl_info found{};
    if (dladdr(returns[i], &found) == 0 || std::string_view{found.dli_fname}.find("/libmpi") == std::string::npos)
      continue;
    std::string_view name = found.dli_sname != nullptr ? found.dli_sname : "";
    if (name.starts_with("PMPI_")) name.remove_prefix(1);
    return text(name.starts_with("MPI_") ? name : "a call of MPI", " at ",
                own_line({returns + i + 1, returns + count}));
  }
  return {};
}

}  // namespace ferry::sim::detail
