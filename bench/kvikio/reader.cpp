#include "reader.hpp"

#ifdef FERRY_BENCH_HAS_KVIKIO
#include <kvikio/defaults.hpp>
#include <kvikio/file_handle.hpp>
#endif

namespace ferry::bench {

#ifdef FERRY_BENCH_HAS_KVIKIO
std::function<void()> kvikio_reader(const std::string& path, std::size_t offset, byte_span dst, unsigned int threads) {
  kvikio::defaults::set_thread_pool_nthreads(threads);
  // Without GPUDirect Storage, which would not read the page cache.
  const auto in = std::make_shared<kvikio::FileHandle>(path, "r", kvikio::FileHandle::m644, kvikio::CompatMode::ON);
  return [=] { in->pread(dst.data(), dst.size(), offset).get(); };
}
#else
std::function<void()> kvikio_reader(const std::string&, std::size_t, byte_span, unsigned int) { return {}; }
#endif

}  // namespace ferry::bench
