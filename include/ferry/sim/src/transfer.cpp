#include "transfer.hpp"

#include <sys/mman.h>

#include <climits>
#include <cstring>
#include <ferry/sim/counters.hpp>

#include "capture.hpp"
#include "memory.hpp"
#include "queue.hpp"

namespace ferry::sim::detail {
namespace {

// From the first byte to the last.
std::size_t span_of(const pitched& p, extent size) {
  const __uint128_t span = __uint128_t{p.slice_pitch} * (size.depth - 1) + __uint128_t{p.row_pitch} * (size.height - 1);
  require(span + size.width < SIZE_MAX / 2);
  return static_cast<std::size_t>(span) + size.width;
}

std::byte* row_of(const pitched& p, std::size_t y, std::size_t z) {
  return static_cast<std::byte*>(const_cast<void*>(p.start)) + z * p.slice_pitch + y * p.row_pitch;
}

void copy_rows(const pitched& to, const pitched& from, extent size) {
  for (std::size_t z = 0; z < size.depth; ++z) {
    for (std::size_t y = 0; y < size.height; ++y) std::memmove(row_of(to, y, z), row_of(from, y, z), size.width);
  }
}

bool is_host(const located& range) { return !range.memory || range.memory->on_host(); }
bool is_device(const located& range) { return range.memory && range.memory->on_device(); }

void check_direction(cudaMemcpyKind direction, const located& to, const located& from) {
  require(direction <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
  if (direction == cudaMemcpyDefault) return;
  const auto fits = [](const located& range, bool on_device) { return on_device ? !!range.memory : !is_device(range); };
  if (!fits(to, direction == cudaMemcpyHostToDevice || direction == cudaMemcpyDeviceToDevice) ||
      !fits(from, direction == cudaMemcpyDeviceToHost || direction == cudaMemcpyDeviceToDevice)) {
    refuse(cudaErrorInvalidValue, "the cudaMemcpyKind is not the direction of the pointers");
  }
}

struct path {
  int from, to;
  bool through_host = false;
  bool loses_data = false;
};

path path_between(const located& to, const located& from, int copier) {
  const auto place = [&](const located& range) {
    return is_host(range) ? host : is_device(range) ? range.memory->gpu : copier;
  };
  path p{place(from), place(to)};
  if (p.from == p.to || p.from == host || p.to == host) return p;
  p.through_host = find_link(p.from, p.to) == nullptr ||
                   ((!is_device(to) || protection_for(context_of(p.from), *to.memory) == PROT_NONE) &&
                    (!is_device(from) || protection_for(context_of(p.to), *from.memory) == PROT_NONE));
  const pool* const into = to.memory->from_pool.get();
  p.loses_data =
      (!p.through_host && writes_are_lost(p.from, *to.memory)) ||
      (chosen().shape.pool_peer_copies_vanish && into != nullptr && into->access_was_set && !into->is_default);
  return p;
}

void count_traffic(const path& p, std::size_t bytes) {
  const std::lock_guard lock{the_machine().mutex};
  auto& links = the_machine().link_bytes;
  links[{p.from, p.through_host ? host : p.to}] += bytes;
  if (p.through_host) links[{host, p.to}] += bytes;
}

// Reads the source now, into memory of its own.
std::shared_ptr<std::byte[]> stage(pitched& from, extent size) {
  std::shared_ptr<std::byte[]> bytes{new std::byte[size.bytes()]};
  const pitched packed{bytes.get(), size.width, size.width * size.height};
  copy_rows(packed, std::exchange(from, packed), size);
  return bytes;
}

}  // namespace

pitched rows(const void* start, std::size_t pitch, extent size) {
  require(size.width <= pitch && (pitch <= INT_MAX || size.height <= 1), cudaErrorInvalidPitchValue);
  return {start, pitch};
}

void copy(const copy_request& request, const stream_ptr& s, call_style style) {
  const extent size = request.size;
  if (size.empty()) return;
  const located to = locate(request.to.start, span_of(request.to, size), "destination");
  const located from = locate(request.from.start, span_of(request.from, size), "source");
  check_direction(request.direction, to, from);
  work task{.kind = work_kind::transfer};
  for (const allocation_ptr& memory : {to.memory, from.memory}) {
    if (!memory) continue;
    if (memory->kind == memory_kind::pool && !request.names_gpus && s->owner->home != current_context().home) {
      refuse(cudaErrorInvalidValue, "a copy of pool memory needs the stream's context to be current");
    }
    task.touches.push_back(memory);
  }
  if (style == call_style::blocking || request.names_gpus) forbid_in_capture(*s);

  const pitched target{to.bytes, request.to.row_pitch, request.to.slice_pitch};
  pitched source{from.bytes, request.from.row_pitch, request.from.slice_pitch};
  std::shared_ptr<std::byte[]> staged;
  const bool in_stream_order = style == call_style::async && chosen().shape.reads_pageable_memory;
  if (!from.memory && !is_host(to) && !s->capturing.into && !in_stream_order) {
    forbid_implicit_capture(*s);
    if (style == call_style::blocking) wait_for(pending_in(s));
    staged = stage(source, size);
  }
  task.run = [target, source, size, staged, p = path_between(to, from, s->owner->gpu)] {
    if (!p.loses_data) copy_rows(target, source, size);
    count_traffic(p, size.bytes());
  };
  const marker done = submit(s, std::move(task));

  const bool always_waits = (!to.memory && !in_stream_order) || (is_host(to) && is_host(from));
  const bool host_can_see = !is_device(to) || (from.memory && !is_device(from));
  if (always_waits || (style == call_style::blocking && host_can_see)) {
    wait_for({done});
    require_alive(*s->owner);
  }
}

void fill(pitched to, extent size, std::uint32_t value, std::size_t value_size, const stream_ptr& s, call_style style) {
  if (size.empty()) return;
  require(reinterpret_cast<std::uintptr_t>(to.start) % value_size == 0);
  const located range = locate(to.start, span_of(to, size), "destination");
  require(range.memory && protection_for(*s->owner, *range.memory) != PROT_NONE);
  to.start = range.bytes;
  const auto run = [=, lost = writes_are_lost(s->owner->gpu, *range.memory)] {
    for (std::size_t row = 0; row < size.height * size.depth && !lost; ++row) {
      std::byte* const bytes = row_of(to, row % size.height, row / size.height);
      std::memcpy(bytes, &value, value_size);
      for (std::size_t done = value_size; done < size.width; done *= 2) {
        std::memcpy(bytes + done, bytes, std::min(done, size.width - done));
      }
    }
  };
  const marker done = submit(s, {.kind = work_kind::transfer, .run = run, .touches = {range.memory}});
  if (style == call_style::blocking && !is_device(range)) wait_for({done});
}

}  // namespace ferry::sim::detail
