#pragma once

// What the driver makes of the two ends of a copy.

#include "../memory/memory.hpp"
#include "transfer.hpp"

namespace ferry::sim::detail {

struct copy_ends {
  located to, from;
};

/// Refuses what the driver refuses or CUDA leaves undefined, and ends the program where the driver would crash.
/// Host memory that no GPU may touch comes back as pageable.
copy_ends check_ends(const copy_request& request, const context& copier);

/// From the first byte to the last.
std::size_t span_of(const pitched& p, extent size);

inline std::byte* row_of(const pitched& p, std::size_t y, std::size_t z) {
  return static_cast<std::byte*>(const_cast<void*>(p.start)) + z * p.slice_pitch + y * p.row_pitch;
}

/// The driver copies between two such ends with the CPU.
inline bool is_host(const located& range) {
  return !range.memory || (range.memory->on_host() && protection_for_cpu(*range.memory) != PROT_NONE);
}

inline bool is_device(const located& range) { return range.memory && range.memory->on_device(); }

/// Copies a run, and leaves without pages what has none in the source.
void copy_sparsely(const located& to, const located& from, std::size_t bytes);

/// Whether it has mappings on the host and on a GPU.
bool is_mixed(const located& range);

}  // namespace ferry::sim::detail
