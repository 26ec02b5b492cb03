#pragma once

#include <ferry/interop/detail/safetensors/json.hpp>
#include <ferry/runtime/detail/first_failure.hpp>

#include <algorithm>
#include <filesystem>
#include <list>
#include <set>
#include <span>

// A folder of shards, and the index that says which of them has each tensor.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline constexpr const char* usual_index_name = "model.safetensors.index.json";
inline constexpr const char* usual_file_name = "model.safetensors";

/// From the name of each tensor to that of its shard.
using weight_map = std::map<std::string, std::string>;

inline bool is_folder(const std::string& path) {
  std::error_code ignored;  // opening it will tell
  return std::filesystem::is_directory(path, ignored);
}

/// By the name alone, since a model hub's cache has links to files elsewhere.
inline bool stays_in_folder(const std::string& name) {
  const std::filesystem::path path{name};
  const auto is_control = [](unsigned char each) { return each < ' '; };
  return !name.empty() && path.is_relative() && std::find(path.begin(), path.end(), "..") == path.end() &&
         std::ranges::none_of(name, is_control);
}

/// What has a usual name; or else the folder's one index, or its one safetensors file.
inline std::string checkpoint_in(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator each{folder, error}, end; !error && each != end; each.increment(error))
    names.push_back(each->path().filename().string());
  if (error) fail_on_file(error.value(), "list", folder);

  for (const char* usual : {usual_file_name, usual_index_name}) {
    if (std::ranges::count(names, usual) != 0) return std::filesystem::path{folder} / usual;
  }
  for (const char* ending : {".safetensors.index.json", ".safetensors"}) {
    std::vector<std::string> found = names;
    std::erase_if(found, [&](const std::string& name) { return !name.ends_with(ending); });
    if (found.size() == 1) return std::filesystem::path{folder} / found.front();
    if (!found.empty()) refuse_checkpoint(folder, "there are ", found.size(), " files *", ending, ", so name one");
  }
  fail_on_file(ENOENT, "find a safetensors file or an index in", folder);
}

inline weight_map read_index(const std::string& path) {
  const file in{path};
  const std::uint64_t size = in.size();
  if (size > most_json_bytes)
    refuse_checkpoint(path, "the index has ", size, " bytes, but may have at most ", most_json_bytes);
  const nlohmann::json index = read_json_object(in.range<char>(0, size), path, "index");
  const auto listed = index.find("weight_map");
  if (listed == index.end() || !listed->is_object()) refuse_checkpoint(path, "the index has no weight_map");
  weight_map shards;
  for (auto each = listed->begin(); each != listed->end(); ++each) {
    if (!each->is_string()) refuse_checkpoint(path, "the tensor ", in_quotes(each.key()), " has no file name");
    const auto& shard = each->get_ref<const std::string&>();
    if (!stays_in_folder(shard)) {
      refuse_checkpoint(path, "the tensor ", in_quotes(each.key()), " is in ", in_quotes(shard),
                        ", which is outside the folder");
    }
    shards.emplace(each.key(), shard);
  }
  return shards;
}

inline std::set<std::string> shards_of(const weight_map& index) {
  std::set<std::string> names;
  for (const auto& [tensor, shard] : index) names.insert(shard);
  return names;
}

inline void write_index(const file& out, std::span<const safetensors::tensor> tensors) {
  weight_map shards;
  std::uint64_t total = 0;
  for (const safetensors::tensor& each : tensors) {
    shards[each.name] = std::filesystem::path{each.path}.filename();
    total += each.size_bytes;
  }
  const std::string json = json_text({{"metadata", {{"total_size", total}}}, {"weight_map", shards}}, 2) + '\n';
  ferry::copy(json, out.range<char>(0, json.size()));
}

/// The usual name of a shard, or a variant of it if that is `taken`.
inline std::string shard_name(std::size_t index, std::size_t count, const std::set<std::string>& taken) {
  char stem[64];
  std::snprintf(stem, sizeof stem, "model-%05zu-of-%05zu", index + 1, count);
  std::string name = text(stem, ".safetensors");
  for (int variant = 1; taken.contains(name); ++variant) name = text(stem, '.', variant, ".safetensors");
  return name;
}

/// Waits for every file, and then throws the first failure.
inline void sync_all(const std::list<file>& files) {
  first_failure failure;
  for (const file& each : files) failure.attempt([&] { each.sync(); });
  failure.rethrow();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
