#include "transfer.hpp"

#include <climits>
#include <cstring>
#include <ferry/sim/counters.hpp>
#include <optional>

#include "../graphs/capture.hpp"
#include "../streams/queue.hpp"
#include "../timing/recorder.hpp"
#include "copy_ends.hpp"

namespace ferry::sim::detail {
namespace {

void copy_rows(std::string_view call, const pitched& to, const pitched& from, extent size) {
  copying_for = call;
  for (std::size_t z = 0; z < size.depth; ++z) {
    for (std::size_t y = 0; y < size.height; ++y) std::memmove(row_of(to, y, z), row_of(from, y, z), size.width);
  }
  copying_for = {};
}

// `rows` has the addresses that the program gave.
void report_rows(const pitched& rows, extent size, access_kind kind) {
  for (std::size_t row = 0; row < size.height * size.depth; ++row) {
    checker->touch(row_of(rows, row % size.height, row / size.height), size.width, kind);
  }
}

struct path {
  int from, to;
  int host_numa_node = -1;
  bool through_host = false;
  bool loses_data = false;
};

path path_between(const located& to, const located& from, int copier) {
  const auto place = [&](const located& range) {
    return !range.memory || range.memory->on_host() ? host : is_device(range) ? range.memory->gpu : copier;
  };
  path p{place(from), place(to)};
  if (const allocation_ptr& on_host = p.from == host ? from.memory : to.memory)
    p.host_numa_node = numa_node_of(*on_host);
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

void check_pool_rule(const allocation& memory, const stream& s) {
  if (memory.kind != memory_kind::pool || !memory.on_device()) return;
  if (s.owner->home != current_context().home) {
    refuse(cudaErrorInvalidValue, "a copy of pool memory needs the stream's context to be current");
  }
  if (protection_for(*s.owner, memory) == PROT_NONE) {
    refuse(cudaErrorInvalidValue, text("the stream is of GPU ", s.owner->gpu,
                                       ", to which cudaMemPoolSetAccess has not ", "opened ", describe(memory)));
  }
}

step load_of(const path& p, std::size_t bytes, int copier, bool by_cpu) {
  step load{.bytes = bytes, .crossings = {{p.from, p.through_host ? host : p.to, bytes, p.host_numa_node}}};
  if (p.through_host) load.crossings.push_back({host, p.to, bytes, chosen().shape.gpus[p.from].numa_node});
  load.relayed_by_driver = p.through_host;
  if (p.from != p.to) load.engine_gpu = copier == p.to || p.from == host ? p.to : p.from;
  load.crossings.front().is_read = load.engine_gpu == p.to;
  if (by_cpu) load.cpu = {&this_thread, 1};
  return load;
}

// Reads the source now, into memory of its own.
std::shared_ptr<std::byte[]> stage(pitched& from, extent size) {
  std::shared_ptr<std::byte[]> bytes{new std::byte[size.bytes()]};
  const pitched packed{bytes.get(), size.width, size.width * size.height};
  copy_rows(this_thread.call, packed, std::exchange(from, packed), size);
  return bytes;
}

}  // namespace

void count_traffic(const crossing& way) {
  const std::lock_guard lock{the_machine().mutex};
  the_machine().link_bytes[{way.from, way.to}] += way.bytes;
}

pitched rows(const void* start, std::size_t pitch, extent size) {
  require(size.width <= pitch && (pitch <= INT_MAX || size.height <= 1), cudaErrorInvalidPitchValue);
  return {start, pitch};
}

void copy(const copy_request& request, const stream_ptr& s, call_style style) {
  const extent size = request.size;
  if (size.empty()) return;
  const auto [to, from] = check_ends(request, *s->owner);
  work task{.kind = work_kind::transfer, .touches = to.parts};
  task.touches.insert(task.touches.end(), from.parts.begin(), from.parts.end());
  if (style == call_style::async && !request.names_gpus) {
    for (const allocation_ptr& memory : task.touches) check_pool_rule(*memory, *s);
  }
  if (style == call_style::blocking || request.names_gpus) forbid_in_capture(*s);

  const pitched target{to.bytes, request.to.row_pitch, request.to.slice_pitch};
  pitched source{from.bytes, request.from.row_pitch, request.from.slice_pitch};
  std::shared_ptr<std::byte[]> staged;
  const bool in_stream_order = style == call_style::async && chosen().shape.reads_pageable_memory;
  if (!from.memory && !is_host(to) && !s->capturing.into && !in_stream_order) {
    forbid_implicit_capture(*s);
    if (style == call_style::blocking) wait_for(pending_in(s));
    report_rows(request.from, size, access_kind::read);
    staged = stage(source, size);
  }
  const bool always_waits = (!to.memory && !in_stream_order) || (is_host(to) && is_host(from));
  if (checks_races() && !staged && (!always_waits || s->capturing.into)) {
    if (!from.memory) task.pageable.emplace_back(row_of(request.from, 0, 0), span_of(request.from, size));
    if (!to.memory) task.pageable.emplace_back(row_of(request.to, 0, 0), span_of(request.to, size));
  }
  const path p = path_between(to, from, s->owner->gpu);
  const bool by_cpu = !to.memory || !from.memory || (is_host(to) && is_host(from));
  if (!this_thread.leg.is_signal) task.load = load_of(p, size.bytes(), s->owner->gpu, by_cpu);
  std::optional<copy_ends> sparse;
  if (recording != nullptr && !staged && size.bytes() == size.width && to.memory != from.memory) sparse = {to, from};
  task.run = [call = this_thread.call, target, source, size, staged, request, p, sparse, ways = task.load.crossings] {
    if (!staged) report_rows(request.from, size, access_kind::read);
    report_rows(request.to, size, access_kind::write);
    if (!p.loses_data)
      sparse ? copy_sparsely(sparse->to, sparse->from, size.width) : copy_rows(call, target, source, size);
    for (const crossing& way : ways) count_traffic(way);
  };
  const marker done = submit(s, std::move(task));

  const bool host_can_see = !is_device(to) || (from.memory && !is_device(from));
  if (always_waits || (style == call_style::blocking && host_can_see)) {
    wait_for({done});
    require_alive(*s->owner);
  } else if (staged && recording != nullptr) {
    recording->waited({&done, 1}, true);  // the driver stages on the calling thread
  }
}

void fill(pitched to, extent size, std::uint32_t value, std::size_t value_size, const stream_ptr& s, call_style style) {
  if (size.empty()) return;
  require(reinterpret_cast<std::uintptr_t>(to.start) % value_size == 0);
  const located range = locate_for(*s->owner, to.start, span_of(to, size), PROT_WRITE);
  if (is_mixed(range)) refuse(cudaErrorInvalidValue, "the range has mappings on the host and on a GPU");
  const pitched given = to;
  to.start = range.bytes;
  const auto run = [=, lost = writes_are_lost(s->owner->gpu, *range.memory)] {
    report_rows(given, size, access_kind::write);
    for (std::size_t row = 0; row < size.height * size.depth && !lost; ++row) {
      std::byte* const bytes = row_of(to, row % size.height, row / size.height);
      std::memcpy(bytes, &value, value_size);
      for (std::size_t done = value_size; done < size.width; done *= 2) {
        std::memcpy(bytes + done, bytes, std::min(done, size.width - done));
      }
    }
  };
  const int gpu = s->owner->gpu;
  const path p{gpu,
               range.memory->on_host() ? host
               : is_device(range)      ? range.memory->gpu
                                       : gpu,
               numa_node_of(*range.memory)};
  const marker done = submit(
      s,
      {.kind = work_kind::transfer, .run = run, .touches = range.parts, .load = load_of(p, size.bytes(), gpu, false)});
  if (style == call_style::blocking && !is_device(range)) wait_for({done});
}

}  // namespace ferry::sim::detail
