// Memory that is allocated under capture. It lives from each launch until it is freed: in the same graph, in another,
// or outside any.

#include <algorithm>

#include "../memory/memory.hpp"
#include "../streams/queue.hpp"
#include "capture.hpp"

namespace ferry::sim::detail {
namespace {

bool is_live(const allocation& memory) { return !memory.freed && !memory.awaits_launch; }

}  // namespace

void capture_free(const allocation_ptr& memory, const stream_ptr& s) {
  graph& captured = *s->capturing.into->result;
  const std::shared_ptr<graph> maker = memory->from_graph.lock();
  const auto lists = [&](const std::vector<allocation_ptr>& all) { return std::ranges::count(all, memory) > 0; };
  require(memory->of_graph && !lists(captured.frees) && !(maker && lists(maker->scratch)));
  submit(s, {.run = [memory] { retire_pool_memory(memory); }, .touches = {memory}});
  if (maker.get() != &captured) return captured.frees.push_back(memory);
  std::erase(captured.leaves, memory);
  captured.scratch.push_back(memory);
  free_pool_memory(*memory);
}

void check_graph_memory(const graph_instance& instance) {
  for (const allocation_ptr& memory : instance.body->leaves) {
    if (!is_live(*memory) || instance.frees_on_launch) continue;
    refuse(cudaErrorInvalidValue, text("the graph allocates ", describe(*memory), ", not freed since its last launch"));
  }
  for (const allocation_ptr& memory : instance.body->frees) {
    if (is_live(*memory)) continue;
    refuse(cudaErrorInvalidValue, text("the graph frees ", describe(*memory), ", which is not allocated"));
  }
}

void account_for_launch(const graph& launched) {
  for (const allocation_ptr& memory : launched.leaves) {
    memory->awaits_launch = false;
    if (!std::exchange(memory->freed, false)) continue;
    context_of(memory->gpu).used_bytes += memory->size;
    count_in_pool(*memory);
  }
  for (const allocation_ptr& memory : launched.frees) free_pool_memory(*memory);
}

void free_graph_memory() {
  for (const allocation_ptr& memory : all_allocations()) {
    if (!memory->of_graph || !memory->from_graph.expired() || is_live(*memory) || memory->usable) continue;
    free_pool_memory(*memory);
    release(memory);
  }
}

}  // namespace ferry::sim::detail
