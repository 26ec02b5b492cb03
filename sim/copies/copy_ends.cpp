#include "copy_ends.hpp"

#include <algorithm>

namespace ferry::sim::detail {
namespace {

const char* role_of(int needs) { return needs == PROT_READ ? "source" : "destination"; }

[[noreturn]] void crash(int needs, const std::string& why) {
  fatal(text(this_thread.call, " would crash in the driver: the ", role_of(needs), " ", why));
}

void require_cpu_access(const allocation& memory, int needs) {
  if ((protection_for_cpu(memory) & needs) != 0) return;
  crash(needs, text("is copied by the CPU, which may not ", needs == PROT_READ ? "read " : "write ", describe(memory)));
}

// The driver checks nothing, and lets the CPU run over the range.
located as_pageable(const allocation& first, const void* address, std::size_t size, int needs) {
  const std::size_t offset = first.offset_of(address);
  std::size_t room = 0;
  while (room < offset + size) {
    const allocation_ptr next = find_allocation(first.base + room);
    if (!next) crash(needs, "runs out of bounds, past the end of " + describe(*find_allocation(first.base + room - 1)));
    require_cpu_access(*next, needs);
    room += next->size;
  }
  return {{}, nullptr, (room == first.size ? first.backing : first.base) + offset};
}

located locate_end(const context& copier, const void* address, std::size_t size, int needs) {
  const allocation_ptr first = find_allocation(address);
  if (first && first->host_located && protection_for_any_gpu(*first) == PROT_NONE) {
    return as_pageable(*first, address, size, needs);
  }
  located range = locate(address, size, role_of(needs));
  for (const allocation_ptr& part : range.parts) {
    const int own = protection_for(copier, *part);
    const int protection = own != PROT_NONE ? own : protection_for_any_gpu(*part);
    if ((protection & needs) != 0) continue;
    refuse(cudaErrorInvalidValue,
           text("the ", role_of(needs), " is in ", describe(*part),
                protection == PROT_NONE ? ", which awaits cuMemSetAccess" : ", which is read-only"));
  }
  return range;
}

void check_direction(const located& range, const void* address, bool said_on_device, int needs) {
  if (said_on_device ? range.memory || chosen().shape.reads_pageable_memory : !is_device(range)) return;
  const std::string end = text("the ", role_of(needs), ", ", address, ", is ");
  if (const allocation_ptr memory = find_allocation(address)) {
    refuse(cudaErrorInvalidValue,
           text("the cudaMemcpyKind is not the direction of the pointers: ", end, "in ", describe(*memory)));
  }
  const std::string stray = describe_stray(address);
  refuse(cudaErrorInvalidValue, end + (stray.empty() ? "in no allocation, and the call needs one on a GPU" : stray));
}

void check_for_crash(const located& range, const located& other, const void* address, extent size, int needs) {
  if (const std::string stray = range.memory ? "" : describe_stray(address); !stray.empty()) {
    crash(needs, text("at ", address, " is ", stray));
  }
  // A card survived only these.
  const bool may_be_mixed = is_device(other) && (needs == PROT_WRITE || size.height * size.depth > 1);
  if (is_mixed(range) && !may_be_mixed) crash(needs, text("at ", address, " has mappings on the host and on a GPU"));
  if (!is_host(range) || !is_host(other)) return;
  for (const allocation_ptr& part : range.parts) require_cpu_access(*part, needs);
}

// The rows of each end are in order, so one pass compares them all.
bool rows_overlap(const pitched& a, const pitched& b, extent size) {
  const auto row = [&](const pitched& p, std::size_t i) {
    return reinterpret_cast<std::uintptr_t>(row_of(p, i % size.height, i / size.height));
  };
  const std::size_t count = size.height * size.depth;
  if (row(a, count - 1) + size.width <= row(b, 0) || row(b, count - 1) + size.width <= row(a, 0)) return false;
  for (std::size_t i = 0, j = 0; i < count && j < count; ++(row(a, i) < row(b, j) ? i : j)) {
    if (row(a, i) < row(b, j) + size.width && row(b, j) < row(a, i) + size.width) return true;
  }
  return false;
}

}  // namespace

std::size_t span_of(const pitched& p, extent size) {
  const __uint128_t span = __uint128_t{p.slice_pitch} * (size.depth - 1) + __uint128_t{p.row_pitch} * (size.height - 1);
  require(span + size.width < SIZE_MAX / 2);
  return static_cast<std::size_t>(span) + size.width;
}

bool is_mixed(const located& range) {
  return std::ranges::any_of(range.parts,
                             [&](const allocation_ptr& part) { return part->on_host() != range.memory->on_host(); });
}

copy_ends check_ends(const copy_request& request, const context& copier) {
  const auto& [to, from, size, direction, names_gpus] = request;
  copy_ends ends{locate_end(copier, to.start, span_of(to, size), PROT_WRITE),
                 locate_end(copier, from.start, span_of(from, size), PROT_READ)};
  require(direction <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
  if (direction != cudaMemcpyDefault) {
    const bool both = direction == cudaMemcpyDeviceToDevice;
    check_direction(ends.to, to.start, both || direction == cudaMemcpyHostToDevice, PROT_WRITE);
    check_direction(ends.from, from.start, both || direction == cudaMemcpyDeviceToHost, PROT_READ);
  }
  check_for_crash(ends.to, ends.from, to.start, size, PROT_WRITE);
  check_for_crash(ends.from, ends.to, from.start, size, PROT_READ);
  if (rows_overlap({ends.to.bytes, to.row_pitch, to.slice_pitch}, {ends.from.bytes, from.row_pitch, from.slice_pitch},
                   size)) {
    refuse(cudaErrorInvalidValue, text("the destination at ", to.start, " overlaps the source at ", from.start,
                                       ": a card accepts that, and the result is undefined"));
  }
  if (!ends.to.memory || !ends.from.memory) watch_for_bad_access();
  return ends;
}

}  // namespace ferry::sim::detail
