#pragma once

#include <ferry/interop/detail/safetensors/json.hpp>

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>

// The start of a safetensors file: a length in eight bytes, and then JSON that says where each tensor lies.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline constexpr const char* metadata_key = "__metadata__";
inline constexpr std::size_t length_bytes = sizeof(std::uint64_t);

/// 0 for a type that the format does not have.
inline std::uint64_t element_bits(std::string_view dtype) {
  static constexpr std::pair<std::string_view, std::uint64_t> types[] = {
      {"F4", 4},      {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"BOOL", 8},        {"U8", 8},          {"I8", 8},
      {"F8_E4M3", 8}, {"F8_E5M2", 8}, {"F8_E8M0", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8}, {"U16", 16},
      {"I16", 16},    {"F16", 16},    {"BF16", 16},   {"U32", 32},        {"I32", 32},        {"F32", 32},
      {"U64", 64},    {"I64", 64},    {"F64", 64},    {"C64", 64}};
  for (const auto& [name, bits] : types) {
    if (name == dtype) return bits;
  }
  return 0;
}

/// Empty if the count overflows, or the elements end within a byte.
inline std::optional<std::uint64_t> bytes_by_shape(const safetensors::tensor& stored) {
  std::uint64_t bits = element_bits(stored.dtype);
  for (const std::uint64_t extent : stored.shape) {
    if (extent != 0 && bits > UINT64_MAX / extent) return std::nullopt;
    bits *= extent;
  }
  return bits % 8 == 0 ? std::optional{bits / 8} : std::nullopt;
}

inline bool lists_sizes(const nlohmann::json& entry, const char* key) {
  const auto is_size = [](const nlohmann::json& each) { return each.is_number_unsigned(); };
  return entry.contains(key) && entry[key].is_array() && std::all_of(entry[key].begin(), entry[key].end(), is_size);
}

/// Its offset counts from the end of the header, after which the file has `data_bytes`.
inline safetensors::tensor tensor_of(const std::string& name, const nlohmann::json& entry, std::uint64_t data_bytes,
                                     const std::string& path) {
  const auto refuse = [&](const auto&... why) { refuse_checkpoint(path, "the tensor ", in_quotes(name), ' ', why...); };
  if (!entry.contains("dtype") || !entry["dtype"].is_string() || !lists_sizes(entry, "shape") ||
      !lists_sizes(entry, "data_offsets") || entry["data_offsets"].size() != 2) {
    refuse("lacks a dtype, a shape or two data_offsets");
  }
  const auto begin = entry["data_offsets"][0].get<std::uint64_t>();
  const auto end = entry["data_offsets"][1].get<std::uint64_t>();
  safetensors::tensor stored{
      name,       entry["dtype"].get<std::string>(), entry["shape"].get<std::vector<std::uint64_t>>(), path, begin,
      end - begin};
  if (element_bits(stored.dtype) == 0) refuse("has the unknown dtype ", in_quotes(stored.dtype));
  if (begin > end || end > data_bytes) refuse("lies outside the file");
  if (bytes_by_shape(stored) != stored.size_bytes) refuse("has a shape that does not match its bytes");
  return stored;
}

/// The format lets no byte hide between the tensors, or belong to two. They are sorted by offset.
inline void require_end_to_end(std::span<const safetensors::tensor> tensors, std::uint64_t data_bytes,
                               const std::string& path) {
  std::uint64_t end = 0;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const safetensors::tensor& each = tensors[i];
    if (each.offset < end)
      refuse_checkpoint(path, "the tensors ", in_quotes(tensors[i - 1].name), " and ", in_quotes(each.name),
                        " overlap");
    if (each.offset > end)
      refuse_checkpoint(path, "there is a hole of ", each.offset - end, " bytes before the tensor ",
                        in_quotes(each.name));
    end += each.size_bytes;
  }
  if (end != data_bytes) refuse_checkpoint(path, "there is a hole of ", data_bytes - end, " bytes at the end");
}

inline void add_metadata(const nlohmann::json& entry, const std::string& path, safetensors::metadata_map& metadata) {
  if (entry.is_null()) return;
  const auto is_text = [](const nlohmann::json& each) { return each.is_string(); };
  if (!entry.is_object() || !std::all_of(entry.begin(), entry.end(), is_text))
    refuse_checkpoint(path, "the metadata must map names to strings");
  metadata.merge(entry.get<safetensors::metadata_map>());
}

/// The tensors, in the order of the file. Adds to `metadata` what that does not have yet.
inline std::vector<safetensors::tensor> read_header(const file& in, const std::string& path,
                                                    safetensors::metadata_map& metadata) {
  const std::uint64_t size = in.size();
  if (size < length_bytes) refuse_checkpoint(path, "too short for a safetensors file");
  std::uint64_t length = 0;
  ferry::copy(in.range<std::uint64_t>(0, 1), std::span{&length, 1});
  if (length > most_json_bytes)
    refuse_checkpoint(path, "the header claims ", length, " bytes, but may have at most ", most_json_bytes);
  if (length > size - length_bytes)
    refuse_checkpoint(path, "the header claims ", length, " bytes, but only ", size - length_bytes, " follow");

  const nlohmann::json header = read_json_object(in.range<char>(length_bytes, length), path, "header");
  const std::uint64_t data_begin = length_bytes + length;
  std::vector<safetensors::tensor> tensors;
  for (auto each = header.begin(); each != header.end(); ++each) {
    if (each.key() == metadata_key) {
      add_metadata(each.value(), path, metadata);
    } else {
      tensors.push_back(tensor_of(each.key(), each.value(), size - data_begin, path));
    }
  }
  std::ranges::sort(tensors, {},
                    [](const safetensors::tensor& each) { return std::pair{each.offset, each.size_bytes}; });
  require_end_to_end(tensors, size - data_begin, path);
  for (safetensors::tensor& each : tensors) {
    each.offset += data_begin;
    each.stored_in = &in;
  }
  return tensors;
}

/// Gives each tensor its place. Those with wider elements come first, so that all are aligned.
inline void write_header(const file& out, const std::string& path, std::span<safetensors::tensor> tensors,
                         const safetensors::metadata_map& metadata) {
  for (std::size_t i = 0; i < tensors.size(); ++i) tensors[i].offset = i;  // equals keep their order
  std::ranges::sort(tensors, {}, [](const safetensors::tensor& each) {
    return std::pair{UINT64_MAX - element_bits(each.dtype), each.offset};
  });
  nlohmann::json header = nlohmann::json::object();
  if (!metadata.empty()) header[metadata_key] = metadata;
  std::uint64_t end = 0;
  for (safetensors::tensor& each : tensors) {
    each.offset = std::exchange(end, end + each.size_bytes);
    header[each.name] = {{"dtype", each.dtype}, {"shape", each.shape}, {"data_offsets", {each.offset, end}}};
  }
  std::string json = json_text(header);
  json.append(-json.size() % length_bytes, ' ');
  const std::uint64_t length = json.size();
  ferry::copy(std::span{&length, 1}, out.range<std::uint64_t>(0, 1));
  ferry::copy(json, out.range<char>(length_bytes, length));
  for (safetensors::tensor& each : tensors) {
    each.path = path;
    each.offset += length_bytes + length;
    each.stored_in = &out;
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
