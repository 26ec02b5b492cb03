#include "plugin.hpp"

#include <ferry/copy/copy.hpp>
#include <ferry/memory/device_buffer.hpp>
#include <ferry/memory/pinned_buffer.hpp>
#include <ferry/runtime/stream.hpp>

#include "support/pattern.hpp"

namespace {

using namespace ferry::test;

constexpr std::size_t size = 3 * MiB + 1;  // large enough to be staged

struct parcel {
  bytes sent = pattern(size, 1);
  ferry::engine own{{.threads = 2, .staging_bytes = MiB}};
  ferry::stream s{ferry::device{0}};
  ferry::device_buffer<std::uint8_t> plain{size, s.device()};
  ferry::device_buffer<std::uint8_t> pooled{size, s};
  ferry::pinned_buffer<std::uint8_t> pinned{size};
};

void* allocate() {
  auto* const made = new parcel;
  ferry::copy_async(made->sent, made->plain, made->s);
  ferry::copy_async(made->sent, made->pooled, made->s, made->own);
  ferry::copy_async(made->pooled, made->pinned, made->s);
  return made;
}

bool copy_and_free(void* handle) {
  const std::unique_ptr<parcel> theirs{static_cast<parcel*>(handle)};
  ferry::device_buffer<std::uint8_t> far(size, ferry::devices().back());
  bytes from_plain(size);
  bytes from_pool(size);
  ferry::copy_async(theirs->pooled, far, theirs->s);
  ferry::copy_async(theirs->plain, from_plain, theirs->s, theirs->own);
  ferry::copy(far, from_pool, theirs->s);
  return from_plain == theirs->sent && from_pool == theirs->sent && std::ranges::equal(theirs->pinned, theirs->sent);
}

void leave_copy_pending() {
  static const bytes sent = pattern(size, 2);
  static const ferry::stream s{ferry::device{0}};
  static ferry::device_buffer<std::uint8_t> on_gpu(size, s.device());
  ferry::copy_async(sent, on_gpu, s);
}

const void* default_engine() { return &ferry::default_engine(); }

}  // namespace

extern "C" [[gnu::visibility("default")]] const plugin plugin_entry{default_engine, allocate, copy_and_free,
                                                                    leave_copy_pending};
