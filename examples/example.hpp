#pragma once

// What the examples share: a size from the command line, one line for any error, and a stopwatch.

#include <ferry/ferry.hpp>

#include <charconv>
#include <chrono>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <random>
#include <string>
#include <string_view>

#ifdef FERRY_SIMULATED
#include <ferry/sim/sim.hpp>
#endif

namespace example {

#ifdef FERRY_SIMULATED
inline constexpr bool simulated = true;
#else
inline constexpr bool simulated = false;
#endif

/// Throws unless there is a GPU, and says so if it is not a real one.
inline void introduce_node(std::FILE* out = stdout) {
  const std::size_t gpus = ferry::devices().size();
  if (gpus == 0) throw std::runtime_error{"no CUDA GPU or driver was found"};
#ifdef FERRY_SIMULATED
  std::fprintf(out, "%zu GPU(s) of the simulated node %s: results are real, and nothing is timed\n", gpus,
               ferry::sim::current_node().name.c_str());
#else
  std::fprintf(out, "%zu GPU(s)\n", gpus);
#endif
}

inline std::size_t parse_size(std::string_view text) {
  std::size_t size = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), size);
  if (error != std::errc{} || end != text.end() || size == 0) {
    throw std::invalid_argument{"the size must be a whole number above 0, not '" + std::string{text} + "'"};
  }
  return size;
}

inline bool asks_for_help(int argc, char** argv) {
  return argc == 2 && (argv[1] == std::string_view{"--help"} || argv[1] == std::string_view{"-h"});
}

/// Runs `body`, which returns whether its result was right, and gives the exit code.
template <class Body>
int report(char** argv, Body body) try {
  const bool right = body();
  ferry::check_cuda(cudaGetLastError(), "a kernel's launch");
  std::puts(right ? "The result matches the CPU's." : "WRONG: the result differs from the CPU's.");
  return right ? 0 : 1;
} catch (const std::exception& error) {
  const std::string_view what = error.what();
  const bool too_large = what == std::bad_alloc{}.what() || dynamic_cast<const std::length_error*>(&error) != nullptr;
  std::fprintf(stderr, "%s: %s\n", argv[0], too_large ? "there is not enough host memory for this size" : what.data());
  return 2;
}

/// A whole `main`: `body(size)` returns whether its result was right.
template <class Body>
int run(int argc, char** argv, const char* purpose, std::size_t size, Body body) {
  if (asks_for_help(argc, argv)) {
    std::printf("usage: %s [size]\n%s\nThe default size is %zu.\n", argv[0], purpose, size);
    return 0;
  }
  return report(argv, [&] {
    if (argc > 2) throw std::invalid_argument{"too many arguments; see --help"};
    if (argc == 2) size = parse_size(argv[1]);
    introduce_node();
    return body(size);
  });
}

/// A path in the temporary directory, whose file is removed at the end.
struct temporary_path {
  ~temporary_path() { std::remove(path.c_str()); }

  std::string path = std::filesystem::temp_directory_path() / ("ferry-" + std::to_string(std::random_device{}()));
};

/// Runs `work` once to warm up, and prints the best of three more runs. On a simulated node it only runs it once.
template <class Work>
void timed(const char* label, Work&& work) {
  work();
  if (simulated) return;
  std::chrono::duration<double, std::milli> best{std::chrono::hours{1}};
  for (int run = 0; run < 3; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  std::printf("%-34s %9.3f ms\n", label, best.count());
}

}  // namespace example
