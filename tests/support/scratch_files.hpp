#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "support/pattern.hpp"

namespace ferry::test {

/// A directory that goes with all that is in it.
class scratch_directory {
 public:
  scratch_directory() {
    std::string name = std::filesystem::temp_directory_path() / "ferry-test-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error{"mkdtemp failed"};
    path_ = name;
  }
  scratch_directory(const scratch_directory&) = delete;
  scratch_directory& operator=(const scratch_directory&) = delete;
  ~scratch_directory() { std::filesystem::remove_all(path_); }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

  /// Makes a file, and gives its path.
  [[nodiscard]] std::filesystem::path add(const std::string& name, const bytes& content) const {
    std::ofstream{path_ / name}.write(reinterpret_cast<const char*>(content.data()), std::ssize(content));
    return path_ / name;
  }

  [[nodiscard]] std::set<std::string> names() const {
    std::set<std::string> all;
    for (const auto& entry : std::filesystem::directory_iterator{path_}) all.insert(entry.path().filename());
    return all;
  }

 private:
  std::filesystem::path path_;
};

inline bytes content_of(const std::filesystem::path& path) {
  bytes content(std::filesystem::file_size(path));
  std::ifstream{path}.read(reinterpret_cast<char*>(content.data()), std::ssize(content));
  return content;
}

}  // namespace ferry::test
