#pragma once

#include <ferry/memory/detail/locating/extent.hpp>
#include <ferry/memory/detail/pinning/guarded_pins.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API opaque<> pin_bytes(std::span<const std::byte> bytes, bool is_const, std::optional<device> gpu) {
  if (gpu) require_exists(*gpu);
  if (bytes.empty()) return {};
  driver();  // turns a forked child away from the lock
  const auto is_pinned = [&] {
    const location where = location_of(bytes);
    if (!where.on_host() || where.kind == memory_kind::file)
      reject("only host memory can be pinned, and this range is in ", where);
    return where.kind == memory_kind::pinned;
  };
  const auto register_part = [&](std::uintptr_t begin, std::size_t size) {
    const auto* const data = reinterpret_cast<const void*>(begin);
    const context where = gpu ? context_of(*gpu) : any_context();
    try {
      return register_range(data, size, where);
    } catch (const std::exception&) {
      // Pages that cannot be written, such as a file's, need a flag that not every system has.
      if (!is_const || !features_of(where.gpu).registers_read_only) throw;
      return register_range(data, size, where, cudaHostRegisterReadOnly);
    }
  };
  const address_range range{bytes.data(), bytes.size()};
  return guarded_pins::instance().take(range.begin, range.end, is_pinned, register_part);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
