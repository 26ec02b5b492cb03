// Files as ends of transfers. tests/verbs/ holds every verb to its promises with a file at either end.

#include <ferry/ferry.cuh>
#include <ferry/memory/detail/files/descriptor.hpp>

#include <deque>
#include <fstream>
#include <random>

#include "storage.hpp"
#include "support/core.hpp"
#include "support/scratch_files.hpp"

namespace ferry::test {
namespace {

using byte_matrix = cuda::std::mdspan<std::uint8_t, cuda::std::dextents<std::size_t, 2>>;

/// Room for tasks that are large enough to go around the page cache.
constexpr engine_options roomy{.threads = 3, .staging_bytes = 4 * MiB};

struct traffic {
  int count(const storage_call& call) {
    if (call.kind == storage_call::read || call.kind == storage_call::write)
      (call.is_direct() ? direct : cached) += call.bytes;
    return 0;
  }

  std::atomic<std::size_t> direct{0};
  std::atomic<std::size_t> cached{0};
};

void need_direct_io(const std::filesystem::path& path) {
  if (!detail::descriptor::open(path, O_RDONLY | O_DIRECT)) SKIP("the temporary directory refuses O_DIRECT");
}

bytes part_of(const bytes& all, std::size_t offset, std::size_t size) {
  return {all.begin() + static_cast<std::ptrdiff_t>(offset), all.begin() + static_cast<std::ptrdiff_t>(offset + size)};
}

/// Writes `content` at `offset` of a replacement from `where`, commits it, and reads it back there.
void check_round_trip(const scratch_directory& dir, place where, std::size_t offset, const bytes& content, engine& via,
                      cache_policy cache = cache_policy::bypass) {
  const stream s{device{0}};
  const std::size_t size = content.size();
  const memory src{where, content};
  file out{dir / "data", file_mode::replace, cache};
  ferry::copy_async(src, out.range<std::uint8_t>(offset, size), s, via);
  out.commit();
  bytes expected(offset);
  expected.insert(expected.end(), content.begin(), content.end());
  CHECK(first_difference(content_of(dir / "data"), expected) == nowhere);

  const memory dst{where, bytes(size + 2, 7)};
  const file in{dir / "data", file_mode::read, cache};
  ferry::copy_async(in.range<std::uint8_t>(offset, size), dst.subspan(1, size), s, via);
  in.sync();
  const bytes seen = dst.read();
  CHECK(first_difference(part_of(seen, 1, size), content) == nowhere);
  CHECK((seen.front() == 7 && seen.back() == 7));
}

}  // namespace

TEST_CASE("a file is loaded, and another replaced") {
  need_gpus();
  const scratch_directory dir;
  constexpr std::size_t count = 1000, byte_offset = 13;
  const std::string weights = dir.add("weights.bin", pattern(byte_offset + count * sizeof(float), 1));
  const std::string state = dir / "state.bin";
  const stream s{device{0}};
  device_buffer<float> gpu(count, s);

  ferry::file in{weights};
  ferry::copy_async(in.range<float>(byte_offset, count), gpu, s);
  in.sync();  // waits, and throws if a read has failed

  ferry::file out{state, ferry::file_mode::replace};
  ferry::copy_async(gpu, out.range<float>(0, count), s);
  out.commit();  // the old file was whole until now

  CHECK(content_of(state) == part_of(content_of(weights), byte_offset, count * sizeof(float)));
  CHECK(route_of(in.range<float>(0, count), gpu).kind == route_kind::staged);
}

TEST_CASE("what bypasses the page cache goes around it, at any offset and size", "[alone]") {
  need_gpus();
  const scratch_directory dir;
  need_direct_io(dir.add("data", {1}));
  engine via{roomy};
  std::mt19937 random{via.options().staging_bytes};
  for (const place where : {place{storage::plain}, place{storage::pageable}}) {
    for (const std::size_t offset : {0, 1, 4095, 4096, 70001}) {
      const std::size_t size = 2 * MiB + (offset == 4096 ? 0 : random() % (300 * KiB));
      CAPTURE(where, offset, size);
      traffic reads;
      traffic writes;
      const storage_hook hook{
          [&](storage_call& call) { return (call.kind == storage_call::read ? reads : writes).count(call); },
          storage_hook::cache::empty};
      check_round_trip(dir, where, offset, pattern(size, offset), via);
      CHECK(reads.cached < detail::least_direct_bytes);
      CHECK(reads.direct + reads.cached < size + size / 16);
      CHECK(writes.direct + writes.cached == size);
      if (!where.on_host()) CHECK(writes.direct > size / 8 * 7);
    }
  }
}

TEST_CASE("a cold file fills the page cache if it fits, unless its policy says otherwise", "[alone]") {
  need_gpus();
  const scratch_directory dir;
  const bytes content = pattern(2 * MiB, 1);
  need_direct_io(dir.add("data", content));
  engine via{roomy};
  const memory dst{{storage::plain}, content.size()};
  traffic seen;
  const storage_hook hook{[&](storage_call& call) { return seen.count(call); }, storage_hook::cache::empty};
  const auto bypasses = [&](const file& in) {
    seen.direct = 0;
    ferry::fill(dst, 0);
    ferry::copy(in.range<std::uint8_t>(0, content.size()), dst, via);
    CHECK(first_difference(dst.read(), content) == nowhere);
    return seen.direct != 0;
  };
  CHECK_FALSE(bypasses(file{dir / "data"}));
  CHECK(bypasses(file{dir / "data", file_mode::read, cache_policy::bypass}));
  CHECK(bypasses(file{detail::descriptor::open(dir / "data", O_RDONLY | O_DIRECT).get()}));

  std::filesystem::resize_file(dir / "data", 2 * detail::available_memory());  // with a hole
  CHECK(bypasses(file{dir / "data"}));
  CHECK_FALSE(bypasses(file{dir / "data", file_mode::read, cache_policy::use}));

  // Open files share the room.
  std::filesystem::resize_file(dir / "data", detail::available_memory() / 3);
  {
    const file first{dir / "data"};
    CHECK_FALSE(bypasses(first));
    CHECK(bypasses(file{dir / "data"}));
  }
  CHECK_FALSE(bypasses(file{dir / "data"}));

  seen.direct = 0;
  check_round_trip(dir, {storage::plain}, 0, content, via, cache_policy::use);
  CHECK(seen.direct == 0);
  check_throws_saying<std::invalid_argument>([&] { file{dir / "data", file_mode::read, cache_policy{3}}; },
                                             {"3", "cache_policy"});
}

TEST_CASE("threads read many short runs through descriptors of their own, which they close, or do without", "[alone]") {
  need_gpus();
  constexpr std::size_t rows = 2000, width = 600, pitch = 1001;
  const scratch_directory dir;
  const bytes content = pattern(rows * pitch, 1);
  const file in{dir.add("data", content)};
  const memory dst{{storage::plain}, rows * width};
  std::vector<piece> pieces;
  bytes expected;
  for (std::size_t row = 0; row < rows; ++row) {
    pieces.push_back({in.range<std::uint8_t>(row * pitch, width).data(), dst.data() + row * width, width});
    std::ranges::copy(std::span{content}.subspan(row * pitch, width), std::back_inserter(expected));
  }
  engine via{roomy};
  for (const int refusal : {0, EMFILE}) {
    std::atomic<int> opened{0};
    const storage_hook hook{[&](storage_call& call) {
      if (call.kind != storage_call::open) return 0;
      ++opened;
      return refusal;
    }};
    ferry::fill(dst, 0);
    ferry::copy_batch(pieces, via);
    CHECK(first_difference(dst.read(), expected) == nowhere);
    CHECK((opened >= 1 && opened <= roomy.threads + 1));
    const auto is_the_file = [&](const std::filesystem::directory_entry& each) {
      return detail::text_of_link(each.path()) == std::filesystem::canonical(dir / "data");
    };
    CHECK(std::ranges::count_if(std::filesystem::directory_iterator{"/proc/self/fd"}, is_the_file) == 1);
  }
}

TEST_CASE("the kernel tells what is cached, and that is read from the cache", "[alone]") {
  need_gpus();
  const scratch_directory dir;
  const bytes content = pattern(4 * MiB, 1);
  const file in{dir.add("data", content), file_mode::read, cache_policy::bypass};
  need_direct_io(dir / "data");
  const memory dst{{storage::plain}, content.size()};
  const auto direct_bytes = [&] {
    traffic seen;
    const storage_hook hook{[&](storage_call& call) { return seen.count(call); }};
    ferry::copy(in.range<std::uint8_t>(0, content.size()), dst);
    CHECK(first_difference(dst.read(), content) == nowhere);
    return seen.direct.load();
  };
  CHECK(direct_bytes() == 0);
  const detail::descriptor own = detail::descriptor::open(dir / "data", O_RDONLY);
  REQUIRE(own.flush() == 0);
  posix_fadvise(own.get(), 0, 0, POSIX_FADV_DONTNEED);
  if (detail::as_file(detail::address_at(in.range<char>(0, 1).data())).file->io().is_cached(0))
    SKIP("the temporary directory stays in memory");
  CHECK(direct_bytes() == content.size());
}

TEST_CASE("a file system may refuse O_DIRECT, move a few bytes at a time, and be interrupted", "[alone]") {
  need_gpus();
  const scratch_directory dir;
  engine via{roomy};
  for (const int refusal : {0, EINVAL, EFAULT}) {
    CAPTURE(refusal);
    std::atomic<unsigned int> calls{0};
    const auto misbehave = [&](storage_call& call) {
      if (call.is_direct()) return call.kind != storage_call::open ? refusal : refusal == 0 ? EINVAL : 0;
      call.bytes = std::min<std::size_t>(call.bytes, 30001);
      return ++calls % 2 == 0 ? EINTR : 0;
    };
    const storage_hook hook{misbehave, storage_hook::cache::empty};
    check_round_trip(dir, {storage::plain}, 3, pattern(staged_size, 1), via);
  }
}

TEST_CASE("a file has offsets past 4 GiB") {
  need_gpus();
  const scratch_directory dir;
  constexpr std::uint64_t offset = (std::uint64_t{1} << 32) - 1001;
  const memory src{{storage::plain}, pattern(staged_size, 1)};
  const memory dst{{storage::plain}, staged_size};
  const stream s{device{0}};
  const file out{dir / "sparse", file_mode::replace};
  ferry::copy_async(src, out.range<std::uint8_t>(offset, staged_size), s);
  CHECK(out.size() == offset + staged_size);
  ferry::copy(out.range<std::uint8_t>(offset, staged_size), dst, s);
  CHECK(first_difference(dst.read(), src.read()) == nowhere);
  bytes start(9, 1);
  ferry::copy(out.range<std::uint8_t>(0, start.size()), start);
  CHECK(start == bytes(9));
}

TEST_CASE("sync waits for each stream's transfers to land, and they outlive their file") {
  need_gpus();
  need_independent_streams();
  const scratch_directory dir;
  const bytes content = pattern(KiB, 1);
  std::optional<file> in{dir.add("data", content)};
  const memory first{{storage::plain}, KiB};
  const memory second{{storage::plain, last_gpu()}, bytes(KiB)};
  const memory third{{storage::plain}, bytes(KiB)};
  const stream a{device{0}};
  const stream b{device{0}};
  ferry::copy(in->range<std::uint8_t>(0, KiB), third);
  ferry::copy(in->range<std::uint8_t>(0, 1), second.subspan(0, 1), b);
  {
    gate late{b};
    ferry::copy_async(in->range<std::uint8_t>(0, KiB), second, b);
    ferry::copy_async(in->range<std::uint8_t>(0, KiB), first, a);
    const std::jthread opener = open_soon(late);
    in->sync();
    CHECK((first.read() == content && second.read() == content));
  }
  gate late{a};
  ferry::copy_async(in->range<std::uint8_t>(1, KiB - 1), third.subspan(0, KiB - 1), a);
  in.reset();
  const file other{dir.add("other", bytes(KiB))};
  late.open();
  a.sync();
  CHECK(part_of(third.read(), 0, KiB - 1) == part_of(content, 1, KiB - 1));
}

TEST_CASE("a batch that goes back and forth among files has one route for each") {
  need_gpus();
  constexpr std::size_t count = 12;
  const scratch_directory dir;
  const bytes content = pattern(2 * count, 1);
  const memory gpu{{storage::plain}, bytes(content.size())};
  std::vector<file> files;
  files.reserve(count);
  for (std::size_t i = 0; i < count; ++i)
    files.emplace_back(dir.add(std::to_string(i), {content[i], content[count + i]}));
  std::vector<piece> pieces;
  pieces.reserve(content.size());
  for (std::size_t i = 0; i < content.size(); ++i)
    pieces.push_back({files[i % count].range<std::uint8_t>(i / count, 1).data(), gpu.data() + i, 1});
  CHECK(route_of(pieces).size() == count);
  ferry::copy_batch(pieces);
  CHECK(gpu.read() == content);
}

TEST_CASE("a batch from a file asks for huge pages at its destination, and later batches do not", "[alone]") {
  need_gpus();
  constexpr std::size_t half = 2 * MiB;
  const auto new_pages = [](void* at = nullptr) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at != nullptr ? MAP_FIXED : 0);
    void* const mapped = mmap(at, 2 * half, PROT_READ | PROT_WRITE, flags, -1, 0);
    REQUIRE(mapped != MAP_FAILED);
    return static_cast<std::byte*>(mapped);
  };
  const auto is_advised = [](const std::byte* address) {
    std::ifstream mappings{"/proc/self/smaps"};
    std::string line;
    for (void *begin = nullptr, *end = nullptr; std::getline(mappings, line);) {
      if (std::sscanf(line.c_str(), "%p-%p", &begin, &end) == 2 && std::less<const void*>{}(address, end)) break;
    }
    while (std::getline(mappings, line) && !line.starts_with("VmFlags:")) {
    }
    return line.find(" hg") != std::string::npos;
  };
  const detail::mapped_pages first{new_pages(), {2 * half}};
  const detail::mapped_pages second{new_pages(), {2 * half}};
  madvise(second.get(), 2 * half, MADV_HUGEPAGE);
  if (!is_advised(second.get())) SKIP("the kernel shows no advice for huge pages");
  const scratch_directory dir;
  const file in{dir.add("data", pattern(2 * half, 1))};
  const memory gpu{{storage::plain}, 2 * half};
  engine via{roomy};
  const stream s{device{0}};
  const auto swap_halves = [&](const std::uint8_t* src, std::byte* dst) {
    ferry::copy_batch(std::vector<piece>{{src, dst + half, half}, {src + half, dst, half}}, s, via);
  };
  swap_halves(in.range<std::uint8_t>(0, 2 * half).data(), first.get());
  CHECK(is_advised(first.get()));
  new_pages(first.get());
  swap_halves(gpu.data(), second.get());
  CHECK(!is_advised(first.get()));
}

TEST_CASE("one batch reads and writes several files") {
  need_gpus();
  const scratch_directory dir;
  const file a{dir.add("a", pattern(KiB, 1))};
  const file b{dir.add("b", pattern(KiB, 2))};
  file out{dir / "out", file_mode::replace};
  const memory gpu{{storage::plain}, pattern(300, 3)};
  const auto in = [](const file& whole, std::size_t offset) { return whole.range<std::uint8_t>(offset, 100).data(); };
  std::vector<piece> pieces{{in(a, 5), gpu.data(), 100},
                            {in(b, 7), gpu.data() + 100, 100},
                            {gpu.data() + 200, in(out, 100), 100},
                            {in(a, 900), in(out, 0), 100}};
  pieces.push_back({in(a, 900) + 25, in(out, 200), 100});
  check_throws_saying<std::invalid_argument>([&] { ferry::copy_batch(pieces); }, {"piece 4", "past the end"});
  CHECK(out.size() == 0);
  pieces.pop_back();
  ferry::copy_batch(pieces);
  out.commit();
  CHECK(part_of(gpu.read(), 0, 100) == part_of(pattern(KiB, 1), 5, 100));
  CHECK(part_of(gpu.read(), 100, 100) == part_of(pattern(KiB, 2), 7, 100));
  CHECK(part_of(content_of(dir / "out"), 0, 100) == part_of(pattern(KiB, 1), 900, 100));
  CHECK(part_of(content_of(dir / "out"), 100, 100) == part_of(pattern(300, 3), 200, 100));
  check_throws_saying<std::invalid_argument>([&] { const pin_guard pin{a.range<char>(0, 1)}; }, {"a file"});
}

TEST_CASE("each byte of a file is read once, however many GPUs get it") {
  need_gpus();
  const scratch_directory dir;
  std::vector<device> members = devices();
  members.push_back(device{0});
  const group gpus{members};
  const std::size_t rows = 20;
  const std::size_t columns = 100 * gpus.size() + 1;
  const bytes content = pattern(rows * columns, 1);
  const file in{dir.add("matrix", content)};
  std::deque<memory> shards;
  for (const device gpu : members) shards.emplace_back(place{storage::plain, gpu.get()}, content.size());
  traffic seen;
  const storage_hook hook{[&](storage_call& call) { return seen.count(call); }};
  engine via{cramped};

  ferry::broadcast_async(in.range<std::uint8_t>(0, content.size()), shards, gpus, via);
  in.sync();
  for (const memory& shard : shards) CHECK(shard.read() == content);
  CHECK(seen.cached.exchange(0) == content.size());

  std::vector<byte_matrix> parts;
  parts.reserve(shards.size());
  for (const memory& shard : shards) parts.emplace_back(shard.data(), rows, parts.empty() ? 101 : 100);
  const cuda::std::mdspan matrix{in.range<std::uint8_t>(0, rows * columns).data(), rows, columns};
  ferry::scatter(matrix, parts, gpus, via);
  CHECK(seen.cached == content.size());
  for (std::size_t i = 0, first = 0; i < parts.size(); first += parts[i++].extent(1)) {
    const std::size_t width = parts[i].extent(1);
    const bytes got = shards[i].read();
    for (std::size_t row = 0; row < rows; ++row)
      REQUIRE(part_of(got, row * width, width) == part_of(content, row * columns + first, width));
  }

  file out{dir / "joined", file_mode::replace};
  ferry::gather_async(parts, byte_matrix{out.range<std::uint8_t>(0, content.size()).data(), rows, columns}, gpus, via);
  out.commit();
  CHECK(content_of(dir / "joined") == content);
}

TEST_CASE("a matrix that is transposed on its way from a file is still read in long runs") {
  const scratch_directory dir;
  constexpr std::size_t side = 100;
  const bytes content = pattern(side * side, 1);
  const file in{dir.add("matrix", content)};
  bytes turned(content.size());
  std::atomic<int> calls{0};
  const storage_hook hook{[&](storage_call&) { return ++calls, 0; }};
  using by_columns = cuda::std::mdspan<std::uint8_t, byte_matrix::extents_type, cuda::std::layout_left>;
  ferry::copy(byte_matrix{in.range<std::uint8_t>(0, content.size()).data(), side, side},
              by_columns{turned.data(), side, side});
  CHECK(calls == 1);
  for (std::size_t at = 0; at < content.size(); ++at) REQUIRE(turned[at % side * side + at / side] == content[at]);
}

}  // namespace ferry::test
