// Programs that use ferry, whose staging is checked like the rest.

#include <ferry/ferry.cuh>

#include "verdict.cuh"

using namespace plain;

namespace with_ferry {

constexpr std::size_t count = 1 << 18;

constexpr int upload_line = __LINE__ + 6;
void staged_upload(bool waits) {
  ferry::engine small{{.threads = 2, .staging_bytes = 256 << 10}};
  const ferry::stream upload{ferry::device{0}}, compute{ferry::device{0}};
  std::vector<int> host(count, 1);
  ferry::device_buffer<int> cells(count, ferry::device{0});
  ferry::copy_async(host, cells, upload, small);
  if (waits) compute.wait(upload);
  increment<<<1, 32, 0, compute.get()>>>(cells.data() + count - 32);
  compute.sync();
  upload.sync();
  ferry::copy(cells, host, compute, small);
}

constexpr int gather_line = __LINE__ + 7;
void gather_from_members(bool waits) {
  const ferry::group gpus{ferry::device{0}, ferry::device{1}};
  ferry::sharded_buffer<int> shards(64, gpus);
  ferry::pinned_buffer<int> host(64);
  gpus.sync();
  increment<<<1, 32, 0, gpus.stream(0).get()>>>(shards.shard(0).data());
  ferry::gather_async(shards, host, gpus);
  waits ? gpus.sync() : gpus.stream(0).sync();
  use(host[0] + host[63]);
  gpus.sync();
}

// Each later call hands the workers an order, which must not excuse the refill.
constexpr int refill_line = __LINE__ + 6;
void refill(bool waits) {
  const ferry::stream s{ferry::device{0}};
  ferry::device_buffer<int> cells(count, ferry::device{0});
  std::vector<int> earlier(count), host(count), later(count);
  ferry::copy_async(earlier, cells, s);
  ferry::copy_async(host, cells, s);
  if (waits) s.sync();
  host.back() = 1;
  ferry::copy_async(later, cells, s);
  s.sync();
}

// So small a copy on an idle stream has arrived when its call returns, but the rule does not promise that.
void early_read(bool waits) {
  const ferry::stream s{ferry::device{0}};
  const ferry::device_buffer<int> cells(4, ferry::device{0});
  std::vector<int> host(4);
  ferry::copy_async(cells, host, s);
  if (waits) s.sync();
  use(host[2]);
  s.sync();
}

void destroyed(bool keeps) {
  const ferry::stream s{ferry::device{0}};
  ferry::device_buffer<int> cells(count, ferry::device{0});
  {
    std::vector<int> host(count);
    ferry::copy_async(host, cells, s);
    if (keeps) ferry::keep_alive(std::move(host), s);
  }
  s.sync();
}

void blocking_copy_beside(bool waits) {
  const ferry::stream s{ferry::device{0}}, other{ferry::device{0}};
  ferry::device_buffer<int> from(count, ferry::device{0}), to(count, ferry::device{0});
  std::vector<int> host(count);
  ferry::copy_async(from, host, s);
  if (waits) other.wait(s);
  ferry::copy(host, to, other);
  s.sync();
}

void behind_gate(bool in_time) {
  const ferry::stream s{ferry::device{0}};
  ferry::device_buffer<int> cells(count, ferry::device{0});
  std::vector<int> host(count);
  ferry::copy(host, cells, s);  // the first copy pins memory
  gate stall{s.get()};
  ferry::copy_async(host, cells, s);
  if (in_time) host[0] = 1;
  stall.open();
  if (!in_time) host[0] = 1;
  s.sync();
}

/// One cell of `host` is used by a verb, and one beside it is not.
struct shape {
  static constexpr std::size_t rows = 64, pitch = 32, width = 16;
  static constexpr std::size_t used = 5 * pitch + 3, beside = 5 * pitch + width;

  std::vector<float> host = std::vector<float>(rows * pitch);
  ferry::stream s{ferry::device{0}};
  ferry::device_buffer<float> cells{rows * width, ferry::device{0}};
  ferry::device_buffer<double> wide{rows * width, ferry::device{0}};

  auto host_rows() {
    using extents = cuda::std::dextents<std::size_t, 2>;
    const cuda::std::layout_stride::mapping<extents> layout{extents{rows, width},
                                                            cuda::std::array{pitch, std::size_t{1}}};
    return cuda::std::mdspan{host.data(), layout};
  }
  template <class T>
  static auto packed(ferry::device_buffer<T>& buffer) {
    return cuda::std::mdspan{buffer.data(), rows, width};
  }
};

constexpr int batch_line = __LINE__ + 7;
void batch(shape& ends, bool uploads) {
  std::vector<ferry::piece> pieces;
  for (std::size_t row = 0; row < shape::rows; ++row) {
    float *from = &ends.host[row * shape::pitch], *to = ends.cells.data() + row * shape::width;
    pieces.push_back({uploads ? from : to, uploads ? to : from, shape::width * sizeof(float)});
  }
  ferry::copy_batch_async(pieces, ends.s);
}

constexpr int strided_line = __LINE__ + 2;
void strided(shape& ends, bool uploads) {
  if (uploads) return ferry::copy_async(ends.host_rows(), shape::packed(ends.cells), ends.s);
  ferry::copy_async(shape::packed(ends.cells), ends.host_rows(), ends.s);
}

constexpr int conversion_line = __LINE__ + 2;
void conversion(shape& ends, bool uploads) {
  if (uploads) return ferry::convert_async(ends.host_rows(), shape::packed(ends.wide), ends.s);
  ferry::convert_async(shape::packed(ends.wide), ends.host_rows(), ends.s);
}

constexpr int misuse_line = __LINE__ + 6;
void touch_too_early(void (*verb)(shape&, bool), bool uploads, bool waits) {
  shape ends;
  verb(ends, uploads);
  ends.host[shape::beside] = 1;
  if (waits) ends.s.sync();
  if (uploads) ends.host[shape::used] = 1;
  use(static_cast<int>(ends.host[shape::used]));
  ends.s.sync();
}

/// Waits other than for the whole stream, after each of which the memory is the program's again.
void other_waits() {
  const ferry::device gpu{0};
  const ferry::stream s{gpu};
  ferry::device_buffer<int> cells(count, gpu);
  std::vector<int> first(count), second(count);

  ferry::event done{gpu};
  ferry::copy_async(first, cells, s);
  done.record(s);
  ferry::copy_async(cells, second, s);
  use(first[0]);  // an upload only reads it too
  done.sync();
  first[0] = 1;
  ferry::copy(second, cells, s);
  second[0] = 1;

  ferry::copy_blocks_async({{first, cells}}, {0}, {0}, {.block_bytes = 4096, .layer_done = std::span{&done, 1}}, s);
  done.sync();
  first[0] = 2;

  const ferry::group gpus{ferry::device{0}, ferry::device{1}};
  ferry::pipeline(gpus, ferry::inputs(first), ferry::outputs(second),
                  [](ferry::chunk part, auto in, auto out) { ferry::copy_async(in, out, part.stream); });
  ferry::sharded_buffer<int> shards(count, gpus);
  ferry::scatter(second, shards, gpus);
  ferry::gather(shards, first, gpus);
  second[0] = first[0] + 1;
  CHECK(second[0] == 3);
}

}  // namespace with_ferry

TEST_CASE("a wait that is missing around ferry's calls is named at the program's own lines", "[alone]") {
  check_scenarios({{"a staged upload",
                    with_ferry::staged_upload,
                    {"cudaEventRecord after " __FILE__ ":" + std::to_string(with_ferry::upload_line)}},
                   {"a gather",
                    with_ferry::gather_from_members,
                    {"bytes 252 to 255", "between " __FILE__ ":" + std::to_string(with_ferry::gather_line)}}});
}

TEST_CASE("pageable memory belongs to a transfer until its stream has passed it", "[alone]") {
  using namespace with_ferry;
  const auto at = [](int line) { return __FILE__ ":" + std::to_string(line); };
  const std::vector<std::string> both_lines{"pageable memory", "read by ferry's transfer in stream",
                                            "between " + at(refill_line) + " and " + at(refill_line + 2)};
  check_scenarios({{"a refill", refill, both_lines},
                   {"a read", early_read, {"bytes 8 to 11", "written by ferry's transfer", "read by the main thread"}},
                   {"a vector's end", destroyed, {"pageable memory"}},
                   {"a blocking copy", blocking_copy_beside, {"pageable memory"}},
                   {"a stalled stream", behind_gate, {"pageable memory"}}});
}

TEST_CASE("a batch, a strided copy and a conversion own just their own pageable bytes", "[alone]") {
  using namespace with_ferry;
  const auto at = [](int line) { return __FILE__ ":" + std::to_string(line); };
  std::vector<scenario> all;
  const auto add = [&](const std::string& name, void (*verb)(shape&, bool), int upload_at, int download_at) {
    all.push_back({name + " up",
                   std::bind_front(touch_too_early, verb, true),
                   {"between " + at(upload_at) + " and " + at(misuse_line)}});
    all.push_back({name + " down",
                   std::bind_front(touch_too_early, verb, false),
                   {"between " + at(download_at) + " and " + at(misuse_line + 1)}});
  };
  add("a batch", batch, batch_line, batch_line);
  add("a strided copy", strided, strided_line, strided_line + 1);
  add("a conversion", conversion, conversion_line, conversion_line + 1);
  check_scenarios(all);
}

TEST_CASE("an event, a blocking verb and a pipeline each give pageable memory back", "[alone]") {
  if (is_rerun()) return with_ferry::other_waits();
  const ferry::test::process_result whole = rerun();
  CHECK_THAT(whole.output, !ContainsSubstring("ferry-sim"));
  CHECK(whole.exit_code == 0);
}
