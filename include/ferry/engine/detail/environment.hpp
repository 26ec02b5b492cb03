#pragma once

#include <ferry/engine/options.hpp>
#include <ferry/runtime/detail/text.hpp>
#include <ferry/runtime/detail/units.hpp>

#include <charconv>
#include <cstdlib>
#include <optional>
#include <string_view>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline engine_options validated(const engine_options& options) {
  if (options.threads < 0 || options.threads > engine_options::max_threads) {
    reject("threads is ", options.threads, ", but must be from 0 to ", engine_options::max_threads);
  }
  if (options.staging_bytes < engine_options::min_staging_bytes ||
      options.staging_bytes > engine_options::max_staging_bytes) {
    reject("staging_bytes is ", options.staging_bytes, ", but must be from ", engine_options::min_staging_bytes, " to ",
           engine_options::max_staging_bytes);
  }
  if (options.max_paths < 1 || options.max_paths > engine_options::most_paths) {
    reject("max_paths is ", options.max_paths, ", but must be from 1 to ", engine_options::most_paths);
  }
  if (options.peer != peer_policy::automatic && options.peer != peer_policy::staged) {
    reject("peer is ", static_cast<int>(options.peer), ", which is no peer_policy");
  }
  return options;
}

/// Empty if the variable is unset or empty.
inline std::optional<std::size_t> number_in_environment(const char* name, std::size_t least, std::size_t most) {
  const char* const found = std::getenv(name);
  const std::string_view text = found != nullptr ? found : "";
  if (text.empty()) return std::nullopt;
  std::size_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || value < least || value > most) {
    reject(name, " is \"", text, "\", but must be a whole number from ", least, " to ", most);
  }
  return value;
}

/// Fills in what the program has left at its default.
inline engine_options with_environment(engine_options options) {
  const auto threads = number_in_environment("FERRY_THREADS", 0, engine_options::max_threads);
  const auto mebibytes = number_in_environment("FERRY_STAGING_MIB", 1, engine_options::max_staging_bytes / mebibyte);
  const engine_options defaults;
  if (threads && options.threads == defaults.threads) options.threads = static_cast<int>(*threads);
  if (mebibytes && options.staging_bytes == defaults.staging_bytes) options.staging_bytes = *mebibytes * mebibyte;
  return options;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
