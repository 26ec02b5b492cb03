// Programs that use ferry, whose staging is checked like the rest.

#include <ferry/ferry.hpp>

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

}  // namespace with_ferry

TEST_CASE("a wait that is missing around ferry's calls is named at the program's own lines", "[alone]") {
  check_scenarios({{"a staged upload",
                    with_ferry::staged_upload,
                    {"cudaEventRecord after " __FILE__ ":" + std::to_string(with_ferry::upload_line)}},
                   {"a gather",
                    with_ferry::gather_from_members,
                    {"bytes 252 to 255", "between " __FILE__ ":" + std::to_string(with_ferry::gather_line)}}});
}
