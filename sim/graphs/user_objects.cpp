// Things of the program's that a graph keeps alive.

#include <climits>
#include <thread>

#include "../node/call.hpp"
#include "capture.hpp"

namespace ferry::sim::detail {

struct user_object {
  user_object(cudaHostFn_t function, void* argument) : destroy{function}, data{argument} {}
  user_object(const user_object&) = delete;
  user_object& operator=(const user_object&) = delete;

  // CUDA calls it later, on a thread of its own, and nothing waits for that.
  ~user_object() {
    std::thread{[function = destroy, argument = data] {
      this_thread.in_host_function = true;
      checker->observe_everything();
      function(argument);
    }}.detach();
  }

  cudaHostFn_t destroy;
  void* data;
};

namespace {

user_object_references& references_of(cudaGraph_t handle) {
  for (const std::shared_ptr<capture>& c : the_graphs().under_way) {
    if (handle_of<cudaGraph_t>(c->result.get()) == handle) return c->result->user_objects;
  }
  return look_up(the_graphs().graphs, handle, cudaErrorInvalidValue)->user_objects;
}

void add_references(user_object_references& holder, const std::shared_ptr<user_object>& object, unsigned count) {
  user_object_reference& held = holder[handle_of<cudaUserObject_t>(object.get())];
  held = {object, held.count + count};
}

std::shared_ptr<user_object> drop_references(user_object_references& holder, cudaUserObject_t handle, unsigned count) {
  const user_object_reference held = look_up(holder, handle, cudaErrorInvalidValue);
  require(count <= held.count);
  holder[handle].count -= count;
  if (count == held.count) holder.erase(handle);
  return held.object;
}

unsigned checked_count(unsigned count) {
  require(count > 0 && count <= INT_MAX);
  return count;
}

}  // namespace

extern "C" {

cudaError_t cudaUserObjectCreate(cudaUserObject_t* result, void* data, cudaHostFn_t destroy, unsigned count,
                                 unsigned flags) {
  return runtime_call(__func__, [&] {
    require(result != nullptr && destroy != nullptr && flags == cudaUserObjectNoDestructorSync);
    checked_count(count);
    const auto object = std::make_shared<user_object>(destroy, data);
    add_references(the_graphs().user_objects, object, count);
    *result = handle_of<cudaUserObject_t>(object.get());
  });
}

cudaError_t cudaUserObjectRetain(cudaUserObject_t handle, unsigned count) {
  return runtime_call(__func__, [&] {
    user_object_references& own = the_graphs().user_objects;
    add_references(own, look_up(own, handle, cudaErrorInvalidValue).object, checked_count(count));
  });
}

cudaError_t cudaUserObjectRelease(cudaUserObject_t handle, unsigned count) {
  return runtime_call(__func__, releases,
                      [&] { drop_references(the_graphs().user_objects, handle, checked_count(count)); });
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t holder, cudaUserObject_t handle, unsigned count, unsigned flags) {
  return runtime_call(__func__, [&] {
    require(flags <= cudaGraphUserObjectMove);
    checked_count(count);
    user_object_references& references = references_of(holder);
    const unsigned moved = flags == cudaGraphUserObjectMove ? count : 0;
    add_references(references, drop_references(the_graphs().user_objects, handle, moved), count);
  });
}

cudaError_t cudaGraphReleaseUserObject(cudaGraph_t holder, cudaUserObject_t handle, unsigned count) {
  return runtime_call(__func__, releases,
                      [&] { drop_references(references_of(holder), handle, checked_count(count)); });
}

}  // extern "C"
}  // namespace ferry::sim::detail
