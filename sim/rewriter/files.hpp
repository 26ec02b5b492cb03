#pragma once

// Files as text.

#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>

namespace ferry::sim::rewriter {

using std::filesystem::path;

inline std::string read_file(const path& file) {
  std::ostringstream text;
  text << std::ifstream{file}.rdbuf();
  return std::move(text).str();
}

inline void write_file(const path& file, std::string_view text) {
  if (!(std::ofstream{file} << text << std::flush)) throw std::runtime_error{"cannot write " + file.string()};
}

inline std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string out;
  for (std::size_t at = 0; (at = text.find(from)) != text.npos; text.remove_prefix(at + from.size())) {
    out.append(text.substr(0, at)).append(to);
  }
  return out.append(text);
}

}  // namespace ferry::sim::rewriter
