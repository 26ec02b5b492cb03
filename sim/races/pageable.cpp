// Pageable memory has no allocation that CUDA knows, so it has a shadow only while a copy may be using it.

#include "detector.hpp"

namespace ferry::sim::detail {

std::vector<std::uintptr_t> session::starts_in(std::span<const std::byte> range) const {
  const auto* const around = shadow_at(range.data());
  const std::uintptr_t end = number_of(range.data()) + range.size();
  std::vector<std::uintptr_t> starts;
  auto entry = all.shadows.lower_bound(around != nullptr ? around->first : number_of(range.data()));
  for (; entry != all.shadows.end() && entry->first < end; ++entry) starts.push_back(entry->first);
  return starts;
}

void session::watch_pageable(std::span<const std::byte> range, history& copy) {
  const auto fill_gap = [&](std::uintptr_t begin, std::uintptr_t end) {
    if (begin >= end) return;
    std::string name = text("the ", end - begin, " bytes of pageable memory at ", reinterpret_cast<const void*>(begin));
    // Its address is a number that no allocation has.
    auto made = std::make_shared<shadow>(begin, end - begin, std::move(name), nullptr, all.states);
    made->pageable = pageable_users{};
    add_shadow(begin, std::move(made));
  };
  std::uintptr_t covered = number_of(range.data());
  for (const std::uintptr_t start : starts_in(range)) {
    fill_gap(covered, start);
    covered = start + all.shadows.at(start)->size;
  }
  fill_gap(covered, number_of(range.data()) + range.size());

  for (const std::uintptr_t start : starts_in(range)) {
    const std::shared_ptr<shadow>& memory = all.shadows.at(start);
    if (!memory->pageable) continue;
    ++memory->pageable->unfinished;
    memory->pageable->queued_by = &me;
    copy.pageable.push_back(memory);
  }
}

void session::finish_pageable(history& copy) {
  for (const std::weak_ptr<shadow>& watched : std::exchange(copy.pageable, {})) {
    const std::shared_ptr<shadow> memory = watched.lock();
    if (!memory || !memory->pageable) continue;
    --memory->pageable->unfinished;
    memory->pageable->finished.join(me.clock);
  }
}

// Another thread's wait does not count: a library may poll the stream while the program forgets to.
void session::forget_awaited_pageable() {
  for (auto next = all.pageable.begin(); next != all.pageable.end();) {
    const std::uintptr_t start = *next++;
    const std::optional<pageable_users>& users = all.shadows.at(start)->pageable;
    if (users && users->unfinished == 0 && users->queued_by == &me && me.clock.includes(users->finished)) {
      remove_shadow(start);
    }
  }
}

void session::forget_pageable(std::span<const std::byte> range) {
  for (const std::uintptr_t start : starts_in(range)) {
    if (all.pageable.contains(start)) remove_shadow(start);
  }
}

bool session::free_pageable(std::span<const std::byte> block, const void* instruction) {
  const std::uintptr_t begin = number_of(block.data());
  const std::uintptr_t end = begin + block.size();
  bool is_needed = false;
  for (const std::uintptr_t start : starts_in(block)) {
    shadow& memory = *all.shadows.at(start);
    if (!memory.pageable) continue;
    const std::uintptr_t first = std::max(begin, start);
    const std::size_t count = std::min(end, start + memory.size) - first;
    close_segment();  // all frees come from one instruction, and each needs a stack of its own
    touch(reinterpret_cast<const void*>(first), count, access_kind::write, instruction);
    if (memory.pageable->unfinished != 0) {
      is_needed = true;
    } else if (count == memory.size) {
      remove_shadow(start);
    } else {
      memory.update(first - start, count, [](state_id, std::size_t, std::size_t) { return state_id{0}; });
    }
  }
  return !is_needed;
}

}  // namespace ferry::sim::detail
