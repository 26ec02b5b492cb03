// The reader and the writer by themselves. The Python package's tests compare them with the format's own library.

#include <ferry/ferry.cuh>
#include <ferry/interop/safetensors.hpp>

#include "support/core.hpp"
#include "support/scratch_files.hpp"

namespace ferry::test {
namespace {

void write_text(const std::filesystem::path& path, const std::string& text) { std::ofstream{path} << text; }

void write_checkpoint(const std::filesystem::path& path, const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  write_text(path, std::string{reinterpret_cast<const char*>(&length), sizeof length} + header + data);
}

std::string byte_tensor(const std::string& name, int begin, int end) {
  return detail::text('"', name, R"(":{"dtype":"U8","shape":[)", end - begin, R"(],"data_offsets":[)", begin, ',', end,
                      "]}");
}

std::string refusal_of(const std::filesystem::path& path) try {
  const safetensors::reader in{path};
  return "it was accepted";
} catch (const safetensors::format_error& error) {
  return error.what();
}

bool says(const std::string& message, const std::string& cause) {
  UNSCOPED_INFO(message);
  return message.find(cause) != std::string::npos && message.find('\n') == std::string::npos;
}

/// Three tensors, all of whose bytes are `value`.
safetensors::writer fill_shards(const std::filesystem::path& folder, std::uint8_t value) {
  safetensors::writer out{folder, {{"a", "U8", {6}}, {"b", "U8", {2, 2}}, {"c", "U8", {30}}}, {.shard_bytes = 10}};
  for (const safetensors::tensor& each : out.tensors()) ferry::fill(each.range<std::uint8_t>(), value);
  return out;
}

std::vector<std::uint8_t> all_bytes_of(const std::filesystem::path& path) {
  const safetensors::reader in{path};
  std::vector<std::uint8_t> all;
  for (const safetensors::tensor& each : in.tensors()) {
    all.resize(all.size() + each.size_bytes);
    ferry::copy(each.range<std::uint8_t>(), std::span{all}.last(each.size_bytes));
  }
  return all;
}

TEST_CASE("a safetensors checkpoint goes from a GPU to a file and back") {
  need_gpus();
  const scratch_directory folder;
  const std::string path = folder / "model.safetensors";
  const stream s{device{0}};
  device_buffer<float> weights(6, s);
  ferry::fill_async(weights, 1.5F, s);

  ferry::safetensors::writer out{path, {{.name = "weights", .dtype = "F32", .shape = {2, 3}}}};
  ferry::copy_async(weights, out.tensors()[0].range<float>(), s);
  out.commit();

  const ferry::safetensors::reader in{path};  // or a folder of shards
  std::map<std::string, ferry::device_buffer<std::byte>> model;
  std::vector<ferry::piece> pieces;
  for (const ferry::safetensors::tensor& each : in.tensors()) {
    model[each.name] = {each.size_bytes, s};
    pieces.push_back({each.range().data(), model[each.name].data(), each.size_bytes});
  }
  ferry::copy_batch(pieces, s);

  std::vector<float> seen(6);
  ferry::copy(model.at("weights"), std::as_writable_bytes(std::span{seen}), s);
  CHECK(seen == std::vector(6, 1.5F));
  CHECK(in.tensors()[0].shape == std::vector<std::uint64_t>{2, 3});
}

TEST_CASE("a safetensors writer and reader wait for their async transfers") {
  need_gpus();
  const scratch_directory folder;
  const stream s{device{0}};
  device_buffer<float> weights(6, s);
  ferry::fill(weights, 1.5F, s);
  std::vector<float> seen(6);
  safetensors::writer out{folder / "model.safetensors", {{"weights", "F32", {6}}}};
  const auto behind_gate = [&](const auto& src, auto&& dst, const auto& checkpoint) {
    gate late{s};
    ferry::copy_async(src, dst, s);
    std::atomic<bool> may_end{false};
    const std::jthread opener{[&] {
      for (int i = 0; i < 4; ++i) let_others_run();
      may_end = true;
      late.open();
    }};
    checkpoint.sync();
    CHECK(may_end);
  };
  behind_gate(weights, out.tensors()[0].range<float>(), out);
  out.commit();
  const safetensors::reader in{folder / "model.safetensors"};
  behind_gate(in.tensors()[0].range<float>(), seen, in);
  CHECK(seen == std::vector(6, 1.5F));
}

TEST_CASE("a safetensors writer aligns every tensor, and keeps the metadata") {
  const scratch_directory folder;
  const safetensors::metadata_map notes{{"step", "7"}};
  safetensors::writer out{folder / "x",
                          {{"odd", "U8", {3}}, {"none", "F32", {0, 5}}, {"six", "F6_E2M3", {4}}, {"one", "F64", {}}},
                          {notes}};
  for (const safetensors::tensor& each : out.tensors()) ferry::fill(each.range(), std::byte{1});
  out.commit();
  const safetensors::reader in{folder / "x"};
  CHECK(in.metadata() == notes);
  REQUIRE(in.tensors().size() == 4);
  CHECK(in.tensors()[0].name == "one");
  CHECK(in.tensors()[0].offset % 8 == 0);
  CHECK(in.tensors()[3].size_bytes == 3);
  CHECK_THROWS_AS(in.tensors()[3].range<float>(), std::invalid_argument);
}

TEST_CASE("a safetensors writer refuses what the format cannot hold") {
  const scratch_directory folder;
  const std::vector<safetensors::tensor> lists[] = {
      {{"a", "U8", {1}}, {"a", "U8", {1}}},     {{"__metadata__", "U8", {1}}}, {{"a", "F99", {1}}}, {{"a", "F4", {3}}},
      {{"a", "F32", {1ULL << 40, 1ULL << 40}}}, {{"\xff", "U8", {1}}}};
  for (const auto& tensors : lists) CHECK_THROWS_AS(safetensors::writer(folder / "x", tensors), std::invalid_argument);
  CHECK(folder.names().empty());
}

TEST_CASE("a folder of shards changes all at once") {
  const scratch_directory folder;
  fill_shards(folder.path(), 1).commit();
  const std::set<std::string> first = folder.names();
  CHECK(first == std::set<std::string>{"model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors",
                                       "model.safetensors.index.json"});
  safetensors::writer second = fill_shards(folder.path(), 2);
  for (const safetensors::tensor& each : second.tensors())
    CHECK_FALSE(first.contains(std::filesystem::path{each.path}.filename()));
  CHECK(all_bytes_of(folder.path()) == std::vector<std::uint8_t>(40, 1));
  second.commit();
  CHECK(all_bytes_of(folder.path()) == std::vector<std::uint8_t>(40, 2));
  CHECK(folder.names().size() == first.size());
}

TEST_CASE("a safetensors reader refuses what the format forbids") {
  const scratch_directory folder;
  const std::pair<std::string, const char*> cases[] = {
      {byte_tensor("a", 0, 5) + ',' + byte_tensor("b", 4, 8), R"("a" and "b" overlap)"},
      {byte_tensor("a", 0, 3) + ',' + byte_tensor("b", 4, 8), R"(hole of 1 bytes before the tensor "b")"},
      {byte_tensor("a", 0, 6), "hole of 2 bytes at the end"},
      {byte_tensor("a", 0, 8) + ',' + byte_tensor("a", 0, 8), R"("a" comes twice)"},
      {byte_tensor("a", 0, 8) + R"(,"__metadata__":{"a":1})", "metadata"},
      {R"("a":)" + std::string(1000, '['), "nested"},
      {byte_tensor("a", 0, 8) + std::string{"}\0", 2}, "no JSON object"}};
  for (const auto& [entries, cause] : cases) {
    write_checkpoint(folder / "x", '{' + entries + '}', "12345678");
    CHECK(says(refusal_of(folder / "x"), cause));
  }
}

TEST_CASE("a safetensors index must agree with its shards, and keep to its folder") {
  const scratch_directory folder;
  write_checkpoint(folder / "1.safetensors", '{' + byte_tensor("a", 0, 1) + '}', "1");
  write_checkpoint(folder / "2.safetensors", '{' + byte_tensor("a", 0, 1) + '}', "2");
  CHECK(says(refusal_of(folder.path()), "there are 2 files"));
  const std::pair<std::string, const char*> cases[] = {
      {R"({"a":"../1.safetensors"})", "outside the folder"},
      {R"({"a":")" + (folder / "1.safetensors").string() + R"("})", "outside the folder"},
      {R"({"a":"1.safetensors","b":"1.safetensors"})", R"("b" is not in 1.safetensors)"},
      {R"({"a":"1.safetensors","b":"2.safetensors"})", R"("a" comes twice)"},
      {R"({"a":7})", "no file name"},
      {"[]", "no weight_map"}};
  for (const auto& [map, cause] : cases) {
    write_text(folder / "other.safetensors.index.json", R"({"weight_map":)" + map + '}');
    CHECK(says(refusal_of(folder.path()), cause));
  }
}

}  // namespace
}  // namespace ferry::test
