#pragma once

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/interfaces/catch_interfaces_capture.hpp>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "hardware.hpp"

namespace ferry::test {

struct process_result {
  int exit_code;       // 128 + the signal, if one ended it
  std::string output;  // standard output and error
};

/// Waits for `child`, and gives its status as `waitpid` does.
inline int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

inline bool is_rerun() { return std::getenv("FERRY_TEST_RERUN") != nullptr; }

/// Runs the current test case again in a new process, with `settings` ("NAME=value") ahead of this one's environment.
inline process_result rerun(std::vector<std::string> settings = {}) {
  std::string name;
  // Catch2 ignores a filter that has only escaped characters, and would run every test.
  for (const char c : Catch::getResultCapture().getCurrentTestName()) {
    if (c < 'a' || c > 'z') name += '\\';
    name += c;
  }
  std::string program = "/proc/self/exe";
  const std::vector<char*> arguments{program.data(), name.data(), nullptr};

  settings.emplace_back("FERRY_TEST_RERUN=1");
  std::vector<char*> environment;
  environment.reserve(settings.size());
  for (auto& setting : settings) environment.push_back(setting.data());
  for (char** entry = environ; *entry != nullptr; ++entry) environment.push_back(*entry);
  environment.push_back(nullptr);

  int ends[2];
  REQUIRE(pipe(ends) == 0);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  pid_t child = 0;
  const int failure = posix_spawn(&child, program.c_str(), &actions, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  REQUIRE(failure == 0);

  process_result result{};
  char text[4096];
  for (ssize_t size = 0; (size = read(ends[0], text, sizeof text)) > 0;) result.output.append(text, size);
  close(ends[0]);
  const int status = status_of(child);
  result.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return result;
}

template <class Error, class Call>
bool is_refused_as_forked(const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    return std::string_view{error.what()}.find("forked") != std::string_view::npos;
  }
  return false;
}

/// Ends a forked child through `exit`, so that static destructors run, wherever the tools around it allow that.
[[noreturn]] inline void end_child(bool good) {
#ifdef __SANITIZE_ADDRESS__
  const bool skips_handlers = true;  // the leak check would miss what only the parent's threads point to
#else
  const bool skips_handlers = under_compute_sanitizer();  // under which they crash, and take the parent's GPU along
#endif
  if (skips_handlers) _exit(good ? 0 : 1);
  std::exit(good ? 0 : 1);
}

/// For a test case, tagged [alone] and without sections, that needs a process in which CUDA has not been used:
/// `if (ran_alone({"FERRY_SIM_NODE=lying2"})) return;` comes first, and the rest of it runs in the new process.
inline bool ran_alone(std::vector<std::string> settings = {}) {
  if (is_rerun()) return false;
  constexpr int all_skipped = 4;
  const process_result result = rerun(std::move(settings));
  if (result.exit_code == all_skipped) SKIP(result.output);
  INFO(result.output);
  REQUIRE(result.exit_code == 0);
  return true;
}

}  // namespace ferry::test
