#pragma once

#include <ferry/copy/copy.hpp>
#include <ferry/interop/safetensors/tensor.hpp>

#include <nlohmann/json.hpp>

// The JSON of a checkpoint's headers and of its index, which may come from anyone.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The format's own limit for a header. An index gets the same.
inline constexpr std::uint64_t most_json_bytes = 100'000'000;

template <class... Parts>
[[noreturn, gnu::cold]] void refuse_checkpoint(const std::string& path, const Parts&... parts) {
  throw safetensors::format_error{text("ferry: ", path, ": ", parts...)};
}

/// A name for a message: on one line, and of a bearable length.
inline std::string in_quotes(const std::string& name) {
  constexpr std::size_t longest = 200;
  return nlohmann::json(name.substr(0, longest)).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Builds a value as the library's own parser does, but refuses a name that comes twice, and nesting that only wastes
/// memory.
class strict_json final : public nlohmann::json::json_sax_t {
 public:
  strict_json(nlohmann::json& result, const std::string& path) : next_{&result}, path_{path} {}

  bool key(std::string& name) override {
    const auto [member, is_new] = open_.back()->get_ref<nlohmann::json::object_t&>().try_emplace(name);
    if (!is_new) refuse_checkpoint(path_, "the name ", in_quotes(name), " comes twice");
    next_ = &member->second;
    return true;
  }
  bool start_object(std::size_t) override { return enter(nlohmann::json::value_t::object); }
  bool start_array(std::size_t) override { return enter(nlohmann::json::value_t::array); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool parse_error(std::size_t, const std::string&, const nlohmann::json::exception&) override { return false; }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const std::string&) override { return add(value); }
  bool string(std::string& value) override { return add(value); }
  bool binary(binary_t&) override { return false; }

 private:
  bool add(nlohmann::json value) {
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    return true;
  }
  bool enter(nlohmann::json::value_t kind) {
    constexpr std::size_t deepest = 64;
    if (open_.size() == deepest) refuse_checkpoint(path_, "the JSON is nested more than ", deepest, " deep");
    add(kind);
    open_.push_back(next_);
    return true;
  }
  bool leave() {
    open_.pop_back();
    return true;
  }

  nlohmann::json* next_;               // where a value goes, unless that is in an array
  std::vector<nlohmann::json*> open_;  // the objects and arrays that have not ended
  const std::string& path_;
};

/// `what` is "header" or "index".
inline nlohmann::json read_json_object(file_range<char> stored, const std::string& path, const char* what) {
  std::string json(stored.size(), ' ');
  ferry::copy(stored, json);
  nlohmann::json parsed;
  strict_json builder{parsed, path};
  // The parser would take a null character for the end, and skip a byte order mark.
  const bool is_json =
      json.find('\0') == std::string::npos && !json.starts_with('\xEF') && nlohmann::json::sax_parse(json, &builder);
  if (!is_json || !parsed.is_object()) refuse_checkpoint(path, "the ", what, " is no JSON object");
  return parsed;
}

/// Throws `std::invalid_argument` if no reader would take it.
inline std::string json_text(const nlohmann::json& value, int indent = -1) try {
  std::string json = value.dump(indent);
  if (json.size() > most_json_bytes) reject("the names and metadata take more than ", most_json_bytes, " bytes");
  return json;
} catch (const nlohmann::json::type_error&) {
  reject("the names of tensors, and the metadata, must be UTF-8");
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
