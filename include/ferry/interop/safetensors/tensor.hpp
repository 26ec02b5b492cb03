#pragma once

#include <ferry/memory/file.hpp>

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::safetensors {

/// A file or an index breaks the format's rules. The message is one line, which names it.
class format_error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A tensor of a checkpoint. A `writer` is given the first three members, and fills in the rest.
struct tensor {
  std::string name;                  ///< Unique within the checkpoint.
  std::string dtype;                 ///< As the format spells it: "F32", "BF16", "F8_E4M3".
  std::vector<std::uint64_t> shape;  ///< Its extents.

  std::string path;                 ///< Of its file.
  std::uint64_t offset = 0;         ///< In its file.
  std::size_t size_bytes = 0;       ///< Of all its elements.
  const file* stored_in = nullptr;  ///< Belongs to the reader or writer.

  /// Its elements in row-major order, as either end of a transfer.
  template <class T = std::byte>
  [[nodiscard]] file_range<T> range() const {
    if (stored_in == nullptr) detail::reject("the tensor ", name, " is in no file");
    if (size_bytes % sizeof(T) != 0)
      detail::reject("the ", size_bytes, " bytes of the tensor ", name, " are not elements of ", sizeof(T), " bytes");
    return stored_in->range<T>(offset, size_bytes / sizeof(T));
  }
};

/// The free text that a file carries beside its tensors.
using metadata_map = std::map<std::string, std::string>;

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::safetensors
