#pragma once

// A compiler's command, and what becomes of the options that a project meant for nvcc.

#include <algorithm>
#include <vector>

#include "files.hpp"

namespace ferry::sim::rewriter {

using command = std::vector<std::string>;

inline bool has(const command& words, const std::string& word) { return std::ranges::find(words, word) != words.end(); }

/// Removes each run of `count` words that starts with `start`.
inline void drop(command& words, const command& start, int count) {
  for (auto at = words.begin();
       words.end() - (at = std::search(at, words.end(), start.begin(), start.end())) >= count;) {
    at = words.erase(at, at + count);
  }
}

/// A target that has only .cu files need not mark these as CUDA's.
inline void drop_options_of_nvcc(command& words) {
  for (const char* name : {"G", "lineinfo", "generate-line-info", "use_fast_math", "extended-lambda",
                           "expt-extended-lambda", "expt-relaxed-constexpr", "Wno-deprecated-gpu-targets"}) {
    for (const std::string dashes : {"-", "--"}) drop(words, {dashes + name}, 1);
  }
  for (const char* name : {"arch", "gencode", "generate-code", "rdc", "default-stream", "maxrregcount", "threads",
                           "diag-suppress", "Xcompiler", "compiler-options", "Xptxas", "ptxas-options", "Xcudafe"}) {
    for (const std::string dashes : {"-", "--"}) {
      drop(words, {dashes + name}, 2);
      std::erase_if(words, [&](const std::string& word) { return word.starts_with(dashes + name + "="); });
    }
  }
}

/// The options among those of nvcc that change what a file means. CMake lists them as the comments of a header, which
/// the command includes so that the object depends on it.
inline command options_from_nvcc(const command& words) {
  const auto list =
      std::ranges::find_if(words, [](const std::string& word) { return word.ends_with(".nvcc_options"); });
  if (list == words.end()) return {};
  command found;
  std::istringstream lines{read_file(list->substr(list->find('/')))};
  for (std::string line; std::getline(lines, line);) {
    const std::string option = line.substr(std::string_view{"//"}.size());
    if (option.starts_with("-D") || option.starts_with("-I")) {
      if (option.size() > 2 && !has(words, option)) found.push_back(option);
    } else if (option.find("per-thread") != option.npos) {
      found.emplace_back("-DCUDA_API_PER_THREAD_DEFAULT_STREAM=1");
    } else if (option.find("-fopenmp") != option.npos) {
      found.emplace_back("-fopenmp");
    }
  }
  return found;
}

}  // namespace ferry::sim::rewriter
