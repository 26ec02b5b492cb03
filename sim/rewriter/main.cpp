// A compiler launcher. It preprocesses a .cu file's wrapper, rewrites CUDA's syntax, and compiles the result.
// Its arguments are the compiler's whole command, which may start with another launcher.

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <optional>

#include "merge.hpp"
#include "own_files.hpp"
#include "rewrite.hpp"

namespace ferry::sim::rewriter {
namespace {

int run(command words) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ)) {
    throw std::runtime_error{"cannot run " + words[0] + ": " + std::strerror(error)};
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

void drop_dependency_options(command& words) {
  drop(words, {"-MD"}, 1);
  for (const char* option : {"-MT", "-MF"}) drop(words, {option}, 2);
}

/// The text for both the host and the device, or none if the preprocessor has failed. `output` is its scratch file.
std::optional<std::string> preprocess(command words, std::string source, const std::string& output) {
  const own_files own{words, source};
  for (const std::string_view marker : markers)
    words.push_back(std::string{"-D"}.append(marker).append("=").append(marker));
  words.insert(words.end(), macros_of_both_passes.begin(), macros_of_both_passes.end());
  words.insert(words.end(), {"-o", output, "-E", source});

  // The object depends on what either pass has included.
  const auto depfile_option = std::ranges::find(words, "-MF");
  const std::string depfile = depfile_option == words.end() ? "" : depfile_option[1];
  std::string dependencies;
  std::vector<std::string> passes;
  for (int left = own.need_device_pass() ? 2 : 1; left > 0; --left) {
    if (run(words) != 0) return std::nullopt;
    const std::string text = read_file(output);
    own.check_entered(text);
    passes.push_back(own.restore(text));
    dependencies += own.restore(read_file(depfile));
    words.push_back(macro_of_device_pass);
  }
  if (!depfile.empty()) write_file(depfile, dependencies);
  return passes.front() == passes.back() ? passes.front() : pass_merger{passes.front(), passes.back()}.run();
}

int compile_cuda(command words) {
  // CMake ends the command with `-o object -c source`.
  const std::string source = words.back(), object = words.end()[-3], rewritten = object + ".ii";
  words.resize(words.size() - 4);
  drop(words, {"-Xclang", "-include-pch"}, 4);  // the header itself is included too
  for (const std::string& option : options_from_nvcc(words)) words.push_back(option);

  const std::optional<std::string> text = preprocess(words, source, rewritten);
  if (!text) return 1;
  write_file(rewritten, file_rewriter{*text}.run());
  drop_dependency_options(words);
  drop(words, {"-Xclang", "-include"}, 4);
  words.insert(words.end(), {"-o", object, "-c", rewritten});
  const int status = run(words);
  std::remove(rewritten.c_str());
  return status;
}

}  // namespace
}  // namespace ferry::sim::rewriter

int main(int argc, char** argv) {
  using namespace ferry::sim::rewriter;
  command words(argv + 1, argv + argc);
  if (words.empty()) {
    std::fputs("usage: ferry_sim_rewriter compiler arguments...\n", stderr);
    return 2;
  }
  drop_options_of_nvcc(words);
  try {
    return words.size() >= 5 && words.back().ends_with(".cu.cpp") ? compile_cuda(words) : run(words);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "ferry-sim: error: %s\n", failure.what());
    return 1;
  }
}
