// Loading from files and saving to them. They are made in the temporary directory, which TMPDIR chooses.

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <ferry/ferry.cuh>
#include <ferry/memory/detail/files/descriptor.hpp>

#include <filesystem>
#include <fstream>
#include <future>
#include <random>

#include "kvikio/reader.hpp"
#include "support/workspace.hpp"

namespace ferry::bench {
namespace {

using namespace std::chrono_literals;
using detail::descriptor;

constexpr unsigned int baseline_threads = 12;
constexpr std::size_t odd_offset = 12'345;

void require_call(bool succeeded, const char* call) {
  if (!succeeded) throw std::system_error{errno, std::generic_category(), call};
}

void write_all(const descriptor& to, byte_span bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(to.get(), bytes.data(), bytes.size());
    require_call(written > 0, "write");
    bytes = bytes.subspan(static_cast<std::size_t>(written));
  }
}

struct scratch_path {
  ~scratch_path() { std::remove(path.c_str()); }

  [[nodiscard]] static bool is_on_disk() {
    struct statfs system{};
    return statfs(std::filesystem::temp_directory_path().c_str(), &system) == 0 && system.f_type != TMPFS_MAGIC;
  }

  const std::string path = std::filesystem::temp_directory_path() / ("ferry-bench-" + std::to_string(getpid()));
};

/// A file of up to 4 GiB, and as much memory on the GPU. Each of its parts begins at another place of the sources.
class large_file : public scratch_path {
 public:
  large_file(std::size_t offset, std::size_t bytes) : on_gpu{bytes, workspace::get().gpu} {
    const descriptor out = descriptor::open(path, O_WRONLY | O_CREAT | O_EXCL);
    write_all(out, w_.pinned_src.first(offset));
    for (std::size_t at = 0; at < bytes; at += part_bytes)
      write_all(out, w_.pinned_src.subspan(source_of(at), part_bytes));
    require_call(out.flush() == 0, "fsync");
  }

  /// ferry loads it from `offset` on.
  comparison loading(const file& in, std::size_t offset) {
    return {.bytes = on_gpu.size(),
            .contenders = {{"ferry",
                            [this, &in, offset] {
                              ferry::copy(in.range<std::uint8_t>(offset, on_gpu.size()), on_gpu, w_.on);
                            }}},
            .spoil = [this] { w_.spoil(on_gpu.subspan(0)); },
            .verify = [this] { return has_arrived(); },
            .seconds_each = 0.5,
            .pause = 3ms};
  }

  void upload_from_pinned() {
    for (std::size_t at = 0; at < on_gpu.size(); at += part_bytes)
      w_.driver_copy(&w_.pinned_src[source_of(at)], on_gpu.data() + at, part_bytes);
  }

  device_buffer<std::uint8_t> on_gpu;

 private:
  static constexpr std::size_t part_bytes = 512 * MiB;

  static std::size_t source_of(std::size_t offset) { return offset / 8; }

  bool has_arrived() {
    bool right = true;
    for (std::size_t at = 0; at < on_gpu.size(); at += part_bytes)
      right &= w_.holds_source(on_gpu.subspan(at, part_bytes), source_of(at));
    return right;
  }

  workspace& w_ = workspace::get();
};

void report_cpu(row& out, double at_most = 0) {
  out.figure("cpu", out.counters.at("ferry_cpu_us") * 1e3 / out.counters.at("bytes"), "s/GB", at_most);
}

void cached(row& out) {
  large_file data{odd_offset, 4 * GiB};
  const file in{data.path};
  comparison what = data.loading(in, odd_offset);
  what.contenders.push_back({"pinned", [&] { data.upload_from_pinned(); }});
  what.targets = {{"pinned", 0.9}};
  const std::function<void()> peer = kvikio_reader(data.path, odd_offset, data.on_gpu.subspan(0), baseline_threads);
  if (peer) {
    what.contenders.push_back({"kvikio", peer});
    what.targets.push_back({"kvikio", 1});
  }
  out.compare(what);
  report_cpu(out);
  if (!peer) out.skip("KvikIO was not found");
}

/// As in a model, most are small and most bytes are in the large ones. Each has an allocation of its own.
void tensors(row& out) {
  workspace& w = workspace::get();
  const scratch_path data;
  write_all(descriptor::open(data.path, O_WRONLY | O_CREAT | O_EXCL), w.pinned_src);
  const file in{data.path};
  std::mt19937 random{in.size()};
  std::vector<device_buffer<std::uint8_t>> loaded;
  std::vector<piece> pieces;
  std::vector<std::size_t> offsets{8};
  for (std::size_t i = 0; i < 700; ++i) {
    const std::size_t bytes = (256 + random() % 256) << (1 + i % 14);
    pieces.push_back(
        {in.range<std::uint8_t>(offsets.back(), bytes).data(), loaded.emplace_back(bytes, w.gpu).data(), bytes});
    offsets.push_back(offsets.back() + bytes);
  }
  const std::size_t total = offsets.back() - offsets.front();
  const auto one_by_one = [&] {
    for (std::size_t i = 0; i < loaded.size(); ++i)
      ferry::copy_async(in.range<std::uint8_t>(offsets[i], loaded[i].size()), loaded[i], w.on);
    w.on.sync();
  };
  const auto have_arrived = [&] {
    bool right = true;
    for (std::size_t i = 0; i < loaded.size(); ++i) right &= w.holds_source(loaded[i].subspan(0), offsets[i]);
    return right;
  };
  const byte_span flat = first(w.device_dst, total);
  out.compare({.bytes = total,
               .contenders = {{"ferry", [&] { ferry::copy_batch(pieces, w.on); }},
                              {"calls", one_by_one},
                              {.name = "pinned",
                               .run = [&] { w.driver_copy(w.pinned_src.data(), flat.data(), total); },
                               .spoil = [&] { w.spoil(flat); },
                               .verify = [&] { return w.holds_source(flat); }}},
               .spoil =
                   [&] {
                     for (device_buffer<std::uint8_t>& each : loaded) w.spoil(each.subspan(0));
                   },
               .verify = have_arrived,
               .targets = {{"pinned", 0.85}},
               .seconds_each = 0.3});
}

/// Each thread reads into one half of its pinned memory while the other is uploaded.
void read_on_threads(const descriptor& in, byte_span dst, std::span<const stream> streams) {
  constexpr std::size_t block = 4 * MiB;
  std::atomic<std::size_t> next{0};
  std::vector<std::future<void>> threads(streams.size());
  for (std::size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::async(std::launch::async, [&, i] {
      for (std::size_t turn = 0, at = 0; (at = next.fetch_add(block)) < dst.size(); ++turn) {
        std::uint8_t* const half = &workspace::get().pinned_dst[(2 * i + turn % 2) * block];
        require_call(pread(in.get(), half, block, static_cast<off_t>(at)) == block, "pread");
        streams[i].sync();
        check_cuda(cudaMemcpyAsync(&dst[at], half, block, cudaMemcpyDefault, streams[i].get()), "cudaMemcpyAsync");
      }
      streams[i].sync();
    });
  }
  for (std::future<void>& each : threads) each.get();
}

/// One rank's share of the columns of a matrix. Each load opens the file, as a new process would.
void columns(row& out, std::size_t width, double of_pinned) {
  constexpr std::size_t ranks = 8;
  workspace& w = workspace::get();
  const scratch_path data;
  write_all(descriptor::open(data.path, O_WRONLY | O_CREAT | O_EXCL), w.pinned_src);
  const std::size_t pitch = ranks * width;
  const std::size_t rows = (GiB - odd_offset) / pitch;
  const byte_span dst = first(w.device_dst, rows * width);
  const auto load = [&] {
    using extents = cuda::std::dextents<std::size_t, 2>;
    using view = cuda::std::mdspan<std::uint8_t, extents, cuda::std::layout_stride>;
    const file in{data.path};
    const view::mapping_type share{extents{rows, width}, cuda::std::array<std::size_t, 2>{pitch, 1}};
    ferry::copy(view{in.range<std::uint8_t>(odd_offset, rows * pitch).data(), share}, dst, w.on);
  };
  const auto has_arrived = [&] {
    w.driver_copy(dst.data(), w.pinned_dst.data(), dst.size());
    bool right = true;
    for (std::size_t i = 0; i < rows; ++i)
      right &= std::memcmp(&w.pinned_dst[i * width], &w.pinned_src[odd_offset + i * pitch], width) == 0;
    return right;
  };
  out.compare({.bytes = dst.size(),
               .contenders = {{"ferry", load},
                              {.name = "pinned",
                               .run = [&] { w.driver_copy(w.pinned_src.data(), dst.data(), dst.size()); },
                               .verify = [&] { return w.holds_source(dst); }}},
               .spoil = [&] { w.spoil(dst); },
               .verify = has_arrived,
               .targets = {{"pinned", of_pinned}},
               .seconds_each = 0.1});
}

/// Beside threads that read it in the same way: around the cache, or through it.
void from_disk(row& out, bool around_cache) {
  if (!scratch_path::is_on_disk()) return out.skip("the temporary directory is in memory");
  large_file data{0, around_cache ? 2 * GiB : GiB};
  const descriptor plain = descriptor::open(data.path, around_cache ? O_RDONLY | O_DIRECT : O_RDONLY);
  if (!plain) return out.skip("the temporary directory refuses O_DIRECT");
  std::vector<stream> streams;
  while (streams.size() < baseline_threads) streams.emplace_back(workspace::get().gpu);
  const auto open = [&] {
    return file{data.path, file_mode::read, around_cache ? cache_policy::bypass : cache_policy::automatic};
  };
  const file in = open();
  const char* const baseline = around_cache ? "direct" : "pread";
  comparison what = data.loading(in, 0);
  what.contenders.push_back({baseline, [&] { read_on_threads(plain, data.on_gpu.subspan(0), streams); }});
  what.before_each = [&] { posix_fadvise(plain.get(), 0, 0, POSIX_FADV_DONTNEED); };
  what.targets = {{baseline, around_cache ? 0.95 : 1}};
  out.compare(what);
  report_cpu(out, around_cache ? 0.3 : 0);
  if (around_cache) return;

  what.before_each();
  what.contenders[0].run();
  what.spoil();
  const file reopened = open();
  const double again = seconds_of(data.loading(reopened, 0).contenders[0].run);
  out.require(what.verify(), "the second load");
  out.figure("again", again * 1e3, "ms");
  // Linux takes longer over the second read of a page than over later ones.
  what.before_each();
  read_on_threads(plain, data.on_gpu.subspan(0), streams);
  out.figure("after_pread", seconds_of(what.contenders[0].run) * 1e3, "ms");
  out.figure("cached", seconds_of(what.contenders[0].run) * 1e3, "ms");
}

void to_disk(row& out) {
  if (!scratch_path::is_on_disk()) return out.skip("the temporary directory is in memory");
  workspace& w = workspace::get();
  const scratch_path data;
  const auto commit = [&] {
    file saved{data.path, file_mode::replace};
    ferry::copy_async(w.device_src, saved.range<std::uint8_t>(0, GiB), w.on);
    saved.commit();
  };
  const auto by_hand = [&] {
    const descriptor saved = descriptor::open(data.path, O_WRONLY | O_CREAT | O_EXCL);
    w.driver_copy(w.device_src.data(), w.pageable_dst.data(), GiB);
    write_all(saved, w.pageable_dst);
    require_call(saved.flush() == 0, "fsync");
  };
  const auto is_saved = [&] {
    std::ifstream in{data.path};
    return in.read(reinterpret_cast<char*>(w.pageable_dst.data()), GiB) && w.holds_source(w.pageable_dst);
  };
  out.compare({.bytes = GiB,
               .contenders = {{"ferry", commit}, {"write", by_hand}},
               .spoil = [&] { w.spoil(w.pageable_dst); },
               .verify = is_saved,
               .before_each = [&] { std::remove(data.path.c_str()); },
               .targets = {{"write", 1.3}},
               .pause = 3ms});
  report_cpu(out);
}

const bool files_rows = [] {
  add_case("file/cached/4GiB", cached);
  add_case("file/cached/700_tensors", tensors);
  add_case("file/cached/columns/7KiB", [](row& out) { columns(out, 7 * KiB, 0.65); });
  add_case("file/cached/columns/2KiB", [](row& out) { columns(out, 2 * KiB, 0.5); });
  add_case("file/disk/up/2GiB", [](row& out) { from_disk(out, true); });
  add_case("file/disk/up_and_again/1GiB", [](row& out) { from_disk(out, false); });
  add_case("file/disk/down/1GiB", to_disk);
  return true;
}();

}  // namespace
}  // namespace ferry::bench
