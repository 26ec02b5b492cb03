// Addresses that the program reserves, to map memory at.

#include "../node/call.hpp"
#include "memory.hpp"

namespace ferry::sim::detail {
namespace {

// The addresses around a reservation, where others can be asked for by hint. They share one range of backing, so that
// a copy can cross from one to the next.
struct region {
  static constexpr std::size_t margin = std::size_t{256} << 20;

  explicit region(std::size_t bytes) : size{bytes + 2 * margin}, start{reserve_addresses(2 * size + margin)} {}
  region(const region&) = delete;
  region& operator=(const region&) = delete;
  ~region() { release_addresses(start, 2 * size + margin); }

  [[nodiscard]] std::byte* backing_of(const void* address) const {
    return pointer_at(address_of(address)) + size + margin;
  }

  std::size_t size;
  std::byte* start;
};

struct reservation {
  std::size_t size;
  std::shared_ptr<region> around;
};

using reservation_table = std::map<CUdeviceptr, reservation>;

reservation_table& the_reservations() { return immortal<reservation_table>(); }

const reservation_table::value_type* reservation_at(const void* address) {
  const auto next = the_reservations().upper_bound(address_of(address));
  if (next == the_reservations().begin()) return nullptr;
  const auto& entry = *std::prev(next);
  return address_of(address) - entry.first < entry.second.size ? &entry : nullptr;
}

std::shared_ptr<region> region_with_room(CUdeviceptr hint, std::size_t size) {
  std::shared_ptr<region> found;
  for (const auto& [start, r] : the_reservations()) {
    if (hint < start + r.size && start < hint + size) return nullptr;
    const std::size_t place = hint - address_of(r.around->start);
    if (place < r.around->size && size <= r.around->size - place) found = r.around;
  }
  return hint % mapping_granularity == 0 ? found : nullptr;
}

}  // namespace

std::span<std::byte> find_reservation(const void* address) {
  const auto* const entry = reservation_at(address);
  if (entry == nullptr) return {};
  return {pointer_at(entry->first), entry->second.size};
}

std::byte* backing_of_reserved(const void* address) {
  return reservation_at(address)->second.around->backing_of(address);
}

extern "C" {

CUresult cuMemAddressReserve(CUdeviceptr* result, std::size_t size, std::size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
  return driver_call(__func__, no_context, [&] {
    require(result != nullptr && flags == 0 && size > 0 && size % mapping_granularity == 0);
    require(size < SIZE_MAX / 8, cudaErrorMemoryAllocation);
    if (alignment > mapping_granularity) not_modelled("an alignment above the granularity");
    std::shared_ptr<region> around = region_with_room(hint, size);
    if (!around) {
      around = std::make_shared<region>(size);
      hint = address_of(around->start + region::margin);
    }
    the_reservations()[hint] = {size, std::move(around)};
    *result = hint;
    watch_for_bad_access();
  });
}

CUresult cuMemAddressFree(CUdeviceptr start, std::size_t size) {
  return driver_call(__func__, no_context | releases, [&] {
    require(look_up(the_reservations(), start, cudaErrorInvalidValue).size == size);
    require(!first_overlap(pointer_at(start), size));
    the_reservations().erase(start);
  });
}

}  // extern "C"
}  // namespace ferry::sim::detail
