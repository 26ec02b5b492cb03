#include "support/processes.hpp"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iomanip>
#include <iostream>
#include <list>
#include <new>
#include <sstream>
#include <stdexcept>

// A child writes an empty message when it waits for its siblings, and its row at the end. A zero byte ends each.

namespace ferry::bench {
namespace {

constexpr std::string_view child_flag = "--isolated_case";

std::map<std::string, std::function<void(row&)>>& bodies() {
  static std::map<std::string, std::function<void(row&)>> by_name;
  return by_name;
}

class child {
 public:
  child(std::string name, isolation how) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) throw std::runtime_error{"socketpair failed"};
    socket_ = ends[0];
    std::string flag{child_flag};
    char* const arguments[] = {how.program.data(), flag.data(), name.data(), nullptr};
    std::vector<char*> environment;
    if (!how.variable.empty()) environment.push_back(how.variable.data());
    for (char** each = environ; *each != nullptr; ++each) environment.push_back(*each);
    environment.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const int standard : {STDIN_FILENO, STDOUT_FILENO})
      posix_spawn_file_actions_adddup2(&actions, ends[1], standard);
    if (posix_spawn(&id_, how.program.c_str(), &actions, nullptr, arguments, environment.data()) != 0) id_ = 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
  }
  child(const child&) = delete;
  child& operator=(const child&) = delete;
  ~child() {
    close(socket_);
    if (id_ != 0) waitpid(id_, nullptr, 0);
  }

  [[nodiscard]] std::string read_message() const {
    std::string message;
    for (char next = 0; read(socket_, &next, 1) == 1; message += next) {
      if (next == '\0') return message;
    }
    throw std::runtime_error{"the case's process gave no result"};
  }

  void release() const { send(socket_, "\n", 1, MSG_NOSIGNAL); }

 private:
  int socket_;
  pid_t id_ = 0;
};

void write_row(const row& result) {
  std::cout << result.wrong << ' ' << result.missed << ' ' << result.ferry_seconds << ' ' << std::quoted(result.text);
  for (const auto& [name, value] : result.counters) std::cout << ' ' << name << ' ' << value;
  std::cout << std::ends;
}

row read_row(const std::string& message) {
  row result;
  std::istringstream in{message};
  in >> result.wrong >> result.missed >> result.ferry_seconds >> std::quoted(result.text);
  for (std::string name; in >> name;) in >> result.counters[name];
  return result;
}

}  // namespace

void run_in_children(row& out, const std::string& name, const isolation& how) {
  std::list<child> children;
  for (int i = 0; i < how.processes; ++i) children.emplace_back(name, how);
  for (;;) {
    std::vector<row> results;
    for (const child& each : children) {
      if (const std::string message = each.read_message(); !message.empty()) results.push_back(read_row(message));
    }
    if (!results.empty()) {
      out = results.front();
      for (std::size_t i = 1; i < results.size(); ++i) out.require(!results[i].wrong, results[i].text);
      return out.require(results.size() == children.size(), "a process ended early");
    }
    for (const child& each : children) each.release();
  }
}

void add_isolated_case(const std::string& name, const isolation& how, std::function<void(row&)> body) {
  bodies()[name] = std::move(body);
  add_case(name, [=](row& out) { run_in_children(out, name, how); });
}

void meet_siblings() {
  std::cout << std::ends << std::flush;
  if (std::cin.get() != '\n') throw std::runtime_error{"the benchmark has ended"};
}

bool serve_parent(int argc, char** argv) {
  if (argc != 3 || argv[1] != child_flag) return false;
  row result;
  try {
    bodies().at(argv[2])(result);
  } catch (const std::bad_alloc& error) {
    result.skip(error.what());
  }
  write_row(result);
  return true;
}

}  // namespace ferry::bench
