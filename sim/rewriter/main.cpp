// A compiler launcher. It preprocesses a .cu file's wrapper, rewrites CUDA's syntax, and compiles the result.
// Its arguments are the compiler's whole command, which may start with another launcher.

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>

#include "rewrite.hpp"

namespace {

using command = std::vector<std::string>;

int run(command words) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ)) {
    std::fprintf(stderr, "ferry-sim: cannot run %s: %s\n", arguments[0], std::strerror(error));
    return 1;
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

/// Removes each run of `count` words that starts with `start`.
void drop(command& words, const command& start, int count) {
  for (auto at = words.begin();
       words.end() - (at = std::search(at, words.end(), start.begin(), start.end())) >= count;) {
    at = words.erase(at, at + count);
  }
}

bool rewrite_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream{path}.rdbuf();
  if (std::ofstream{path} << ferry::sim::rewriter::file_rewriter{text.view()}.run() << std::flush) return true;
  std::fprintf(stderr, "ferry-sim: cannot write %s\n", path.c_str());
  return false;
}

}  // namespace

int main(int argc, char** argv) {
  command compile(argv + 1, argv + argc);
  if (compile.empty()) return std::fputs("usage: ferry_sim_rewriter compiler arguments...\n", stderr), 2;
  // CMake ends the command with `-o object -c source`.
  if (compile.size() < 5 || !compile.back().ends_with(".cu.cpp")) return run(compile);
  const std::string rewritten = compile.end()[-3] + ".ii";
  drop(compile, {"-Xclang", "-include-pch"}, 4);  // the header itself is included too

  command preprocess = compile;
  preprocess.end()[-3] = rewritten;
  preprocess.end()[-2] = "-E";
  for (const std::string_view marker : ferry::sim::rewriter::markers) {
    preprocess.push_back(std::string{"-D"}.append(marker).append("=").append(marker));
  }

  compile.back() = rewritten;
  drop(compile, {"-MD"}, 1);
  for (const char* option : {"-MT", "-MF"}) drop(compile, {option}, 2);
  drop(compile, {"-Xclang", "-include"}, 4);

  int status = run(preprocess);
  if (status == 0) status = rewrite_file(rewritten) ? run(compile) : 1;
  std::remove(rewritten.c_str());
  return status;
}
