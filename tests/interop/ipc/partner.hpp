#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/interfaces/catch_interfaces_capture.hpp>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace ferry::test {

/// Runs the current test case, which must have no sections, in a second process too, and connects the two.
class partner {
 public:
  partner() {
    if (const char* const inherited = std::getenv(variable)) {
      socket_ = std::stoi(inherited);
      return;
    }
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    socket_ = ends[0];
    const std::string command = std::string{variable} + "=" + std::to_string(ends[1]) + " exec /proc/" +
                                std::to_string(getpid()) + "/exe '" + Catch::getResultCapture().getCurrentTestName() +
                                "' 2>&1";
    output_ = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor)
    close(ends[1]);
    REQUIRE(output_ != nullptr);
  }
  partner(const partner&) = delete;
  partner& operator=(const partner&) = delete;

  /// The first process fails if the second did.
  ~partner() {
    shutdown(socket_, SHUT_RDWR);
    close(socket_);
    if (!is_first()) return;
    std::string said;
    for (int c = 0; (c = std::fgetc(output_)) != EOF;) said += static_cast<char>(c);
    INFO(said);
    CHECK(pclose(output_) == 0);
  }

  [[nodiscard]] bool is_first() const { return output_ != nullptr; }

  template <class T>
  void tell(const T& value) const {
    REQUIRE(send(socket_, &value, sizeof value, MSG_NOSIGNAL) == sizeof value);
  }

  template <class T>
  [[nodiscard]] T hear() const {
    T value{};
    REQUIRE(recv(socket_, &value, sizeof value, MSG_WAITALL) == sizeof value);
    return value;
  }

  /// Returns once both have got here.
  void meet() const {
    tell('.');
    static_cast<void>(hear<char>());
  }

 private:
  static constexpr const char* variable = "FERRY_TEST_PARTNER";

  int socket_ = -1;
  std::FILE* output_ = nullptr;
};

}  // namespace ferry::test
