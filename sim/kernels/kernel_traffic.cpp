// What a kernel moves over links: it runs in a trial, where each page that is not on its own GPU traps once when it is
// first read, and once more when it is first written.

#include <sys/syscall.h>
#include <unistd.h>

#include "trial.hpp"

namespace ferry::sim::detail {
namespace {

enum class page_use : unsigned char { none, read, written };

struct far_range {
  std::byte* start;
  std::size_t pages;
  int place;
  int numa_node;
  bool may_be_shared;  ///< With the process that the trial is a copy of
  page_use* uses;
};

// In a mapping of their own, which the trial shares and never protects.
std::span<far_range> far_ranges;

bool protect(std::byte* start, std::size_t pages, int protection) {
  return syscall(SYS_mprotect, start, pages * page_size(), long{protection}) == 0;
}

void count_page(int number, siginfo_t* info, void* /*unused*/) {
  if (number != SIGSEGV) end_trial();
  std::byte* const page = page_of(info->si_addr);
  for (const far_range& range : far_ranges) {
    if (page < range.start || page >= range.start + range.pages * page_size()) continue;
    page_use& use = range.uses[(page - range.start) / page_size()];
    if (use == page_use::written) break;
    use = use == page_use::none ? page_use::read : page_use::written;
    if (use == page_use::written && range.may_be_shared) return make_private(page, page_size());
    if (protect(page, 1, use == page_use::read ? PROT_READ : read_write)) return;
    // Scattered pages have used up the process's mappings. All of the range counts as used in that way.
    for (std::size_t i = 0; i < range.pages; ++i) range.uses[i] = std::max(range.uses[i], use);
    if (!range.may_be_shared && protect(range.start, range.pages, read_write)) return;
  }
  end_trial();
}

// A registered range shares its first and last pages with whatever else the program keeps there, so those are `edges`,
// which are not watched. An import on the kernel's own GPU is watched only to keep the trial's writes to itself.
std::vector<far_range> far_ranges_of(const context& user, std::vector<std::byte*>& edges) {
  std::vector<far_range> ranges;
  for (const auto& [address, memory] : the_memory().by_address) {
    const bool is_far =
        memory->on_host() || memory->kind == memory_kind::imported || (memory->on_device() && memory->gpu != user.gpu);
    if (!is_far || !memory->usable || address != memory->device_base || protection_for(user, *memory) == PROT_NONE)
      continue;
    const bool is_registered = memory->kind == memory_kind::registered;
    std::byte* const start = page_of(address + (is_registered ? page_size() - 1 : 0));
    std::byte* const end = page_of(address + memory->size + (is_registered ? 0 : page_size() - 1));
    if (is_registered && start != address) edges.push_back(page_of(address));
    if (is_registered && end != address + memory->size) edges.push_back(end);
    if (end <= start) continue;
    ranges.push_back({start, static_cast<std::size_t>(end - start) / page_size(),
                      memory->on_host() ? host : memory->gpu, numa_node_of(*memory),
                      is_registered || memory->kind == memory_kind::imported, nullptr});
  }
  return ranges;
}

void close_far_ranges() {
  for (const far_range& range : far_ranges) {
    if (protect(range.start, range.pages, PROT_NONE)) continue;
    // The range is one that a child does not inherit.
    syscall(SYS_mmap, range.start, range.pages * page_size(), long{PROT_NONE},
            long{MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED}, -1L, 0L);
  }
}

}  // namespace

std::vector<crossing> measure_traffic(const context& user, const std::function<void()>& kernel,
                                      std::unique_lock<std::mutex>& lock) {
  std::vector<std::byte*> edges;
  const std::vector<far_range> found = far_ranges_of(user, edges);
  if (found.empty()) return {};
  std::size_t size = found.size() * sizeof(far_range);
  for (const far_range& range : found) size += range.pages;
  const shared_bytes shared{size};
  const std::span ranges{static_cast<far_range*>(shared.get()), found.size()};
  auto* uses = reinterpret_cast<page_use*>(ranges.data() + ranges.size());
  for (std::size_t i = 0; i < found.size(); uses += found[i++].pages) {
    ranges[i] = found[i];
    ranges[i].uses = uses;
  }
  const auto watched_kernel = [&] {
    far_ranges = ranges;
    for (std::byte* page : edges) make_private(page, page_size());
    close_far_ranges();
    kernel();
  };
  run_in_copy(user, count_page, watched_kernel, lock);
  lock.lock();

  std::map<std::tuple<int, int, int>, std::size_t> by_ends;
  for (const far_range& range : ranges) {
    const std::span all{range.uses, range.pages};
    by_ends[{range.place, user.gpu, range.numa_node}] += std::ranges::count(all, page_use::read) * page_size();
    by_ends[{user.gpu, range.place, range.numa_node}] += std::ranges::count(all, page_use::written) * page_size();
  }
  std::vector<crossing> traffic;
  for (const auto& [ends, bytes] : by_ends) {
    const auto [from, to, numa_node] = ends;
    if (bytes != 0 && from != to) traffic.push_back({from, to, bytes, numa_node, to == user.gpu});
  }
  return traffic;
}

}  // namespace ferry::sim::detail
