#pragma once

#include <catch2/catch_test_macros.hpp>
#include <initializer_list>
#include <string>
#include <string_view>

namespace ferry::test {

/// Checks that `call` throws an `Error` whose message has all of `words`.
template <class Error, class Call>
void check_throws_saying(Call&& call, std::initializer_list<std::string_view> words) {
  try {
    call();
    FAIL_CHECK("nothing was thrown; expected a message with: " << *words.begin());
  } catch (const Error& error) {
    const std::string message = error.what();
    INFO(message);
    for (const std::string_view word : words) CHECK(message.find(word) != std::string::npos);
  }
}

}  // namespace ferry::test
