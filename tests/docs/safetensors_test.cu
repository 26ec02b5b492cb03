// The code that docs/files.md shows for safetensors.

#include <ferry/ferry.cuh>
#include <ferry/interop/safetensors.hpp>

#include "support/hardware.hpp"
#include "support/scratch_files.hpp"

TEST_CASE("the manual loads a checkpoint") {
  ferry::test::need_gpus();
  const ferry::test::scratch_directory folder;
  const std::string path = folder / "model.safetensors";
  const ferry::stream s{ferry::device{0}};
  ferry::safetensors::writer out{path, {{.name = "bias", .dtype = "U8", .shape = {3}}}};
  ferry::fill(out.tensors()[0].range(), std::byte{7}, s);
  out.commit();

  const ferry::safetensors::reader checkpoint{path};  // a file, or a folder of shards
  std::map<std::string, ferry::device_buffer<std::byte>> model;
  std::vector<ferry::piece> pieces;
  for (const ferry::safetensors::tensor& tensor : checkpoint.tensors()) {
    model[tensor.name] = {tensor.size_bytes, s};
    pieces.push_back({tensor.range().data(), model[tensor.name].data(), tensor.size_bytes});
  }
  ferry::copy_batch(pieces, s);

  std::vector<std::byte> bias(3);
  ferry::copy(model.at("bias"), bias, s);
  CHECK(bias.back() == std::byte{7});
}
