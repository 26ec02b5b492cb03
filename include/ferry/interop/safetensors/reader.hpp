#pragma once

#include <ferry/interop/detail/safetensors/header.hpp>
#include <ferry/interop/detail/safetensors/index.hpp>

#include <list>

namespace ferry::inline FERRY_DETAIL_RELEASE::safetensors {

/// An open checkpoint, whose tensors are sources for any transfer. Move-only; threads may share one. Like a `file`, it
/// must be kept until its transfers have been waited for.
class reader {
 public:
  /// `path` is a file, an index (`*.json`), or a folder that has either. All headers are checked here. Throws
  /// `format_error` for what the format forbids, and `io_error`.
  ///
  /// In a folder it takes the first that there is of `model.safetensors`, `model.safetensors.index.json`, the only
  /// other index, and the only other safetensors file. It refuses tensors that overlap, leave a hole, lie outside the
  /// file, do not match their shape or come twice; a header or an index above 100 MB; and an index that lists a missing
  /// tensor, an absolute path or one with `..`. Symbolic links are followed.
  explicit reader(const std::string& path) {
    const std::string found = detail::is_folder(path) ? detail::checkpoint_in(path) : path;
    if (found.ends_with(".json")) {
      add_shards(found);
    } else {
      add_file(found);
    }
  }

  /// File by file, in the order in which they are stored.
  [[nodiscard]] const std::vector<tensor>& tensors() const noexcept { return tensors_; }
  /// Of all files. Where they disagree, the first counts.
  [[nodiscard]] const metadata_map& metadata() const noexcept { return metadata_; }

  /// Waits for the async transfers of all its files, and throws their first failure, as `file::sync` does.
  void sync() const { detail::sync_all(files_); }

 private:
  void add_file(const std::string& path) {
    for (tensor& each : detail::read_header(files_.emplace_back(path), path, metadata_))
      tensors_.push_back(std::move(each));
  }

  void add_shards(const std::string& index_path) {
    const detail::weight_map index = detail::read_index(index_path);
    const std::filesystem::path folder = std::filesystem::path{index_path}.parent_path();
    detail::weight_map found;
    for (const std::string& shard : detail::shards_of(index)) {
      const std::size_t first = tensors_.size();
      add_file(folder / shard);
      for (const tensor& each : std::span{tensors_}.subspan(first)) {
        if (found.emplace(each.name, shard).second) continue;
        detail::refuse_checkpoint(index_path, "the tensor ", detail::in_quotes(each.name), " comes twice: in ",
                                  found[each.name], " and in ", shard);
      }
    }
    for (const auto& [name, shard] : index) {
      if (found[name] != shard)
        detail::refuse_checkpoint(index_path, "the tensor ", detail::in_quotes(name), " is not in ", shard);
    }
  }

  std::list<file> files_;  // the tensors point to them
  std::vector<tensor> tensors_;
  metadata_map metadata_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::safetensors
