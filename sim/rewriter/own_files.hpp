#pragma once

// A program's own files must see nvcc's macros. The toolkit's and other libraries' must not, or they would ask for all
// of nvcc. So the preprocessor reads copies of the own files, in which those macros have other names.

#include <cstdlib>
#include <map>

#include "options.hpp"

namespace ferry::sim::rewriter {

/// What a copy has ahead of each macro's name.
inline const std::string renamed = "FERRY_SIM_OWN";
inline const command macros_of_both_passes{
    "-D" + renamed + "__CUDACC__=1",
    "-D" + renamed + "__CUDACC_EXTENDED_LAMBDA__=1",
    "-D" + renamed + "__CUDACC_VER_MAJOR__=(CUDART_VERSION / 1000)",
    "-D" + renamed + "__CUDACC_VER_MINOR__=(CUDART_VERSION % 1000 / 10)",
};
inline const std::string macro_of_device_pass = "-D" + renamed + "__CUDA_ARCH__=900";

inline bool asks_for_pass(std::string_view text) { return text.find("__CUDA_ARCH__") != text.npos; }
inline bool asks_for_nvcc(std::string_view text) { return asks_for_pass(text) || text.find("__CUDACC_") != text.npos; }

/// The source file, and all that it may include from beside itself or from a folder that is not a system's.
class own_files {
 public:
  /// Points `preprocess` at the copies, if any are needed.
  explicit own_files(command& preprocess, std::string& source) {
    for (const std::string& word : preprocess) {
      if (word.starts_with("-I")) add_folder(word.substr(2), preprocess);
    }
    std::vector<std::string*> roots{&source};
    for (std::size_t i = 2; i < preprocess.size(); ++i) {
      const bool is_included = preprocess[i - (preprocess[i - 1] == "-Xclang" ? 2 : 1)] == "-include";
      if (is_included && std::filesystem::is_regular_file(preprocess[i])) roots.push_back(&preprocess[i]);
    }
    for (const std::string* root : roots) read(*root);
    if (std::ranges::none_of(files_, [](const auto& entry) { return asks_for_nvcc(entry.second.text); })) return;

    copies_ = std::filesystem::temp_directory_path() / "ferry_sim_XXXXXX";
    if (mkdtemp(copies_.data()) == nullptr) throw std::runtime_error{"cannot create " + copies_};
    for (const auto& [identity, file] : files_) write_copy(identity, file);
    for (std::string* root : roots) *root = copies_ + identity_of(*root);
  }
  own_files(const own_files&) = delete;
  own_files& operator=(const own_files&) = delete;
  ~own_files() {
    std::error_code ignored;
    if (!copies_.empty()) std::filesystem::remove_all(copies_, ignored);
  }

  [[nodiscard]] bool need_device_pass() const {
    return std::ranges::any_of(files_, [](const auto& entry) { return asks_for_pass(entry.second.text); });
  }

  /// What the preprocessor has written, as if it had read the originals.
  [[nodiscard]] std::string restore(const std::string& text) const {
    return copies_.empty() ? text : replace_all(replace_all(text, copies_, ""), renamed, "");
  }

  /// Throws if the preprocessor has entered an own file that needed a copy, by a way that was not followed here.
  void check_entered(std::string_view output) const {
    for (std::size_t end = 0; (end = output.find("\" 1\n", end + 1)) != output.npos;) {
      const std::string_view start = output.substr(0, end);
      const std::string name{start.substr(start.rfind('"') + 1)};
      const auto holds = [&](const std::string& folder) { return !folder.empty() && name.starts_with(folder + "/"); };
      if (holds(copies_) || std::ranges::any_of(libraries_, holds) || !asks_for_nvcc(read_file(name))) continue;
      throw std::runtime_error{name + " asks for __CUDACC__ or __CUDA_ARCH__, so its #include must spell out its name"};
    }
  }

 private:
  struct include {
    std::size_t start, size;  ///< Of the name, with its quotes or brackets
    std::string identity;
  };
  struct own_file {
    std::string name, text;
    std::vector<include> includes;
  };

  static std::string identity_of(const path& file) { return std::filesystem::canonical(file); }

  void add_folder(const std::string& folder, const command& words) {
    bool is_library = has(words, folder);  // it follows -isystem too
    for (const char* sign : {"ferry/version.hpp", "cuda_runtime.h", "cuda/std/version", "thrust/version.h",
                             "cub/version.cuh", "stdio.h"}) {
      is_library = is_library || std::filesystem::exists(path{folder} / sign);
    }
    (is_library ? libraries_ : folders_).push_back(folder);
  }

  /// Empty if it is not an own file.
  [[nodiscard]] path find(const path& name, const path& beside) const {
    if (!beside.empty() && std::filesystem::is_regular_file(beside / name)) return beside / name;
    for (const std::string& folder : folders_) {
      if (std::filesystem::is_regular_file(folder / name)) return folder / name;
    }
    return {};
  }

  // Conditions are ignored, since they may depend on the macros.
  void read(const path& name) {
    const auto [entry, is_new] = files_.try_emplace(identity_of(name));
    if (!is_new) return;
    own_file& file = entry->second;
    file.name = name;
    file.text = read_file(name);
    if (file.text.starts_with("\xef\xbb\xbf")) file.text.erase(0, 3);  // only a file's start may have this mark
    const std::string& text = file.text;
    for (std::size_t at = 0; (at = text.find("include", at + 1)) != text.npos;) {
      const std::size_t before = text.find_last_not_of(" \t", at - 1);
      const std::size_t open = text.find_first_not_of(" \t(", at + std::string_view{"include"}.size());
      if (before == text.npos || open == text.npos || (text[open] != '"' && text[open] != '<')) continue;
      if (text[before] != '#' && !std::string_view{text}.substr(0, at).ends_with("__has_")) continue;
      const std::size_t close = text.find_first_of("\">\n", open + 1);
      const path beside = text[open] == '"' ? std::filesystem::absolute(name).parent_path() : path{};
      const path found = find(text.substr(open + 1, close - open - 1), beside);
      if (found.empty()) continue;
      file.includes.push_back({open, close + 1 - open, identity_of(found)});
      read(found);
    }
  }

  void write_copy(const std::string& identity, const own_file& file) const {
    std::string text = file.text;
    for (auto each = file.includes.rbegin(); each != file.includes.rend(); ++each) {
      text.replace(each->start, each->size, std::string{'"'}.append(copies_).append(each->identity).append("\""));
    }
    text = replace_all(text, "__CUDACC_", renamed + "__CUDACC_");
    text = replace_all(text, "__CUDA_ARCH__", renamed + "__CUDA_ARCH__");
    const path copy = copies_ + identity;
    std::filesystem::create_directories(copy.parent_path());
    write_file(copy, "#line 1 \"" + file.name + "\"\n" + text);
  }

  std::vector<std::string> folders_, libraries_;
  std::map<std::string, own_file> files_;
  std::string copies_;  // their folder, in which each has its original's whole path
};

}  // namespace ferry::sim::rewriter
