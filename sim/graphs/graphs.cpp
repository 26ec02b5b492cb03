// Graphs made by capture. Building or editing one by hand is not modelled.

#include "../node/call.hpp"
#include "../streams/queue.hpp"
#include "capture.hpp"

namespace ferry::sim::detail {
namespace {

// Each captured stream gets a fresh one, so that branches are reordered as streams are.
void replay(graph_instance& instance, const stream_ptr& s) {
  for (const graph_step& step : instance.body->steps) forbid_destroyed(*step.owner);
  check_graph_memory(instance);
  const marker start = submit(s, {}, {instance.last_launch});
  account_for_launch(*instance.body);
  std::map<std::uint64_t, stream_ptr> lanes;
  std::vector<marker> done;
  for (const graph_step& step : instance.body->steps) {
    stream_ptr& lane = lanes[step.lane];
    if (!lane) lane = make_stream(*step.owner, stream_kind::non_blocking);
    std::vector<marker> after{start};
    for (const std::size_t earlier : step.after) after.push_back(done[earlier]);
    done.push_back(enqueue(lane, step.task, std::move(after)));
  }
  std::vector<marker> ends;
  ends.reserve(lanes.size());
  for (const auto& [id, lane] : lanes) ends.push_back(tail(lane));
  instance.last_launch = enqueue(s, {.run = [keep = instance.body] {}, .call = this_thread.call}, std::move(ends));
}

cudaError_t instantiate(const char* call, cudaGraphExec_t* result, cudaGraph_t source, unsigned long long flags) {
  return runtime_call(call, [&] {
    if ((flags & ~cudaGraphInstantiateFlagAutoFreeOnLaunch) != 0)
      not_modelled(text("instantiating with flags ", flags));
    auto instance = std::make_shared<graph_instance>();
    instance->body = look_up(the_graphs().graphs, source, cudaErrorInvalidValue);
    instance->frees_on_launch = flags != 0;
    out(result) = handle_of<cudaGraphExec_t>(instance.get());
    the_graphs().instances[*result] = std::move(instance);
  });
}

}  // namespace

extern "C" {

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* result, cudaGraph_t source, unsigned long long flags) {
  return instantiate(__func__, result, source, flags);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* result, cudaGraph_t source, unsigned long long flags) {
  return instantiate(__func__, result, source, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t handle, cudaStream_t where) {
  return runtime_call(__func__, [&] {
    const stream_ptr s = find_stream(where);
    forbid_in_capture(*s);
    replay(*look_up(the_graphs().instances, handle, cudaErrorInvalidValue), s);
  });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t handle, cudaGraphNode_t* nodes, std::size_t* count) {
  return runtime_call(__func__, [&] {
    if (nodes != nullptr) not_modelled("listing a graph's nodes, rather than counting them,");
    out(count) = look_up(the_graphs().graphs, handle, cudaErrorInvalidValue)->steps.size();
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t handle) {
  return runtime_call(__func__, releases, [&] {
    require(the_graphs().instances.erase(handle) == 1);
    free_graph_memory();
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t handle) {
  return runtime_call(__func__, releases, [&] {
    require(the_graphs().graphs.erase(handle) == 1);
    free_graph_memory();
  });
}

}  // extern "C"
}  // namespace ferry::sim::detail
