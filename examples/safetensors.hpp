#pragma once

// The header of a safetensors file: its length in eight bytes, and then JSON that says where each tensor lies.

#include <ferry/ferry.hpp>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace safetensors {

struct tensor {
  std::string dtype;
  std::uint64_t offset;  // in the file
  std::size_t bytes;
};

inline constexpr std::uint64_t most_header_bytes = 100'000'000;  // the format's own limit

inline bool lists_sizes(const nlohmann::json& entry, const char* key) {
  const auto is_size = [](const nlohmann::json& each) { return each.is_number_unsigned(); };
  return entry.contains(key) && entry[key].is_array() && std::all_of(entry[key].begin(), entry[key].end(), is_size);
}

/// Returns what is wrong with a tensor's entry, or null.
inline const char* flaw_of(const nlohmann::json& entry, std::uint64_t data_bytes) {
  static const std::map<std::string, std::uint64_t> element_bits{
      {"F4", 4},      {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"BOOL", 8}, {"U8", 8},   {"I8", 8},    {"F8_E4M3", 8},
      {"F8_E5M2", 8}, {"F8_E8M0", 8}, {"U16", 16},    {"I16", 16}, {"F16", 16}, {"BF16", 16}, {"U32", 32},
      {"I32", 32},    {"F32", 32},    {"U64", 64},    {"I64", 64}, {"F64", 64}, {"C64", 64}};
  if (!entry.contains("dtype") || !entry["dtype"].is_string() || !lists_sizes(entry, "shape") ||
      !lists_sizes(entry, "data_offsets") || entry["data_offsets"].size() != 2) {
    return "lacks a dtype, a shape or two data_offsets";
  }
  const auto known = element_bits.find(entry["dtype"].get<std::string>());
  if (known == element_bits.end()) return "has an unknown dtype";
  const std::uint64_t begin = entry["data_offsets"][0];
  const std::uint64_t end = entry["data_offsets"][1];
  if (begin > end || end > data_bytes) return "lies outside the file";
  std::uint64_t bits = known->second;
  for (const std::uint64_t extent : entry["shape"]) {
    if (__builtin_mul_overflow(bits, extent, &bits)) bits = UINT64_MAX;
  }
  return bits == 8 * (end - begin) ? nullptr : "has a shape that does not match its bytes";
}

/// The tensors, in the order of the file. Throws one line if the header is damaged.
inline std::vector<tensor> read_header(const ferry::file& in, const std::string& path) {
  const auto damaged = [&](const std::string& why) { return std::runtime_error{path + ": " + why}; };
  std::uint64_t length = 0;
  if (in.size() < sizeof length) throw damaged("too short for a safetensors file");
  ferry::copy(in.range<std::uint64_t>(0, 1), std::span{&length, 1});
  const std::uint64_t rest = in.size() - sizeof length;
  const std::string claim = "the header claims " + std::to_string(length) + " bytes, but ";
  if (length > most_header_bytes) throw damaged(claim + "may have at most " + std::to_string(most_header_bytes));
  if (length > rest) throw damaged(claim + "only " + std::to_string(rest) + " follow");

  std::string text(length, ' ');
  ferry::copy(in.range<char>(sizeof length, length), text);
  const nlohmann::json header = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) throw damaged("the header is no JSON object");

  std::vector<tensor> tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    if (const char* flaw = flaw_of(entry, rest - length))
      throw damaged("the tensor " + nlohmann::json(name).dump().substr(0, 200) + " " + flaw);
    const std::uint64_t begin = entry["data_offsets"][0];
    const std::uint64_t end = entry["data_offsets"][1];
    tensors.push_back({entry["dtype"], sizeof length + length + begin, end - begin});
  }
  std::ranges::sort(tensors, {}, &tensor::offset);
  return tensors;
}

/// Writes a file of `count` fp32 tensors of mixed sizes.
inline void write_sample(const std::string& path, std::size_t count) {
  nlohmann::json header;
  std::size_t total = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t size = std::size_t{3} << (4 + i % 13);
    header["layer" + std::to_string(i)] = {
        {"dtype", "F32"}, {"shape", {size}}, {"data_offsets", {total * sizeof(float), (total + size) * sizeof(float)}}};
    total += size;
  }
  std::vector<float> values(total);
  for (std::size_t i = 0; i < total; ++i) values[i] = 1 / static_cast<float>(i + 1);
  const std::string text = header.dump();
  const std::uint64_t length = text.size();

  ferry::file out{path, ferry::file_mode::replace};
  ferry::copy(std::span{&length, 1}, out.range<std::uint64_t>(0, 1));
  ferry::copy(text, out.range<char>(sizeof length, length));
  ferry::copy(values, out.range<float>(sizeof length + length, total));
  out.commit();
}

}  // namespace safetensors
