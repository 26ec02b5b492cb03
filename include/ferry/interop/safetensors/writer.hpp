#pragma once

#include <ferry/interop/detail/safetensors/header.hpp>
#include <ferry/interop/detail/safetensors/index.hpp>
#include <ferry/memory/detail/files/descriptor.hpp>

#include <list>

namespace ferry::inline FERRY_DETAIL_RELEASE::safetensors {

/// What a `writer` puts beside the tensors, and how it splits them.
struct writer_options {
  metadata_map metadata;  ///< Goes into every file.
  /// Unless it is 0, the path is a folder, which gets an index and shards of at most so many bytes of tensors. A larger
  /// tensor has a shard to itself.
  std::uint64_t shard_bytes = 0;
};

/// A new checkpoint, whose tensors are destinations for any transfer. The old one stays whole until `commit`.
/// Move-only. Like a `file`, it must be kept until its transfers have been waited for. Tensors with wider elements come
/// first, so that all are aligned. New shards never take the names of the old ones, so a second save gives names such
/// as `model-00001-of-00004.1.safetensors`.
class writer {
 public:
  /// Writes the headers. Throws `std::invalid_argument` for a tensor that the format cannot hold, and `io_error`.
  writer(const std::string& path, std::vector<tensor> tensors, const writer_options& options = {})
      : tensors_{std::move(tensors)} {
    measure_tensors();
    if (options.shard_bytes == 0) {
      add_file(path, tensors_, options.metadata);
    } else {
      add_shards(path, options);
    }
  }

  /// File by file, in the order in which they are stored. Each must be written before `commit`.
  [[nodiscard]] const std::vector<tensor>& tensors() const noexcept { return tensors_; }

  /// Waits for the async transfers of all its files, and throws their first failure, as `file::sync` does.
  void sync() const { detail::sync_all(files_); }

  /// Waits, flushes, and puts the checkpoint in the old one's place, as `file::commit` does. In a folder the index goes
  /// last, and the old checkpoint's files are then removed.
  void commit() {
    sync();
    for (file& each : files_) each.commit();
    for (const std::filesystem::path& each : outdated_) {
      std::error_code error;
      std::filesystem::remove(each, error);
      if (error) detail::fail_on_file(error.value(), "remove the old checkpoint's", each);
    }
    if (!outdated_.empty()) flush_folder_of(outdated_.front());
    outdated_.clear();
  }

 private:
  /// Or an old file could come back after a power cut, and be read in place of the index.
  static void flush_folder_of(const std::filesystem::path& removed) {
    const std::string folder = removed.parent_path() / ".";
    const detail::descriptor opened = detail::descriptor::open(folder, O_RDONLY | O_DIRECTORY);
    if (const int error = opened ? opened.flush() : errno) detail::fail_on_file(error, "flush", folder);
  }

  void measure_tensors() {
    std::set<std::string_view> names{detail::metadata_key};
    for (tensor& each : tensors_) {
      const auto refuse = [&](const auto&... why) {
        detail::reject("the tensor ", detail::in_quotes(each.name), why...);
      };
      if (!names.insert(each.name).second) refuse(" has a name that is taken");
      if (detail::element_bits(each.dtype) == 0) refuse(" has the unknown dtype ", detail::in_quotes(each.dtype));
      const std::optional<std::uint64_t> bytes = detail::bytes_by_shape(each);
      if (!bytes) refuse(" has a shape that overflows, or ends within a byte");
      each.size_bytes = bytes.value_or(0);
    }
  }

  void add_file(const std::string& path, std::span<tensor> tensors, const metadata_map& metadata) {
    detail::write_header(files_.emplace_back(path, file_mode::replace), path, tensors, metadata);
  }

  /// No new shard takes the name of an old one, so replacing the index changes all of them at once.
  void add_shards(const std::filesystem::path& folder, const writer_options& options) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) detail::fail_on_file(error.value(), "make the folder", folder);
    const std::set<std::string> old_shards = shards_in(folder);
    const std::vector<std::span<tensor>> shards = cut_up(options.shard_bytes);
    for (std::size_t i = 0; i < shards.size(); ++i)
      add_file(folder / detail::shard_name(i, shards.size(), old_shards), shards[i], options.metadata);
    detail::write_index(files_.emplace_back(folder / detail::usual_index_name, file_mode::replace), tensors_);

    outdated_.push_back(folder / detail::usual_file_name);  // readers prefer it to an index
    for (const std::string& name : old_shards) {
      if (name.ends_with(".safetensors") && name.find('/') == std::string::npos) outdated_.push_back(folder / name);
    }
  }

  static std::set<std::string> shards_in(const std::filesystem::path& folder) try {
    return detail::shards_of(detail::read_index(folder / detail::usual_index_name));
  } catch (const format_error&) {
    return {};
  } catch (const io_error& error) {
    if (error.code() != std::errc::no_such_file_or_directory) throw;
    return {};
  }

  std::vector<std::span<tensor>> cut_up(std::uint64_t shard_bytes) {
    std::vector<std::span<tensor>> shards;
    std::uint64_t filled = 0;
    for (tensor& each : tensors_) {
      if (shards.empty() || filled + each.size_bytes > shard_bytes) {
        shards.emplace_back(&each, 0);
        filled = 0;
      }
      shards.back() = {shards.back().data(), shards.back().size() + 1};
      filled += each.size_bytes;
    }
    return shards;
  }

  std::list<file> files_;  // the tensors point to them
  std::vector<tensor> tensors_;
  std::vector<std::filesystem::path> outdated_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::safetensors
