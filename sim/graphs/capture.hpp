#pragma once

// Stream capture, as the other calls see it.

#include "../node/machine.hpp"

namespace ferry::sim::detail {

struct graph_step {
  work task;
  context* owner;
  std::uint64_t lane;  ///< The stream that it was captured from
  std::set<std::size_t> after;
};

struct user_object;

struct user_object_reference {
  std::shared_ptr<user_object> object;
  std::uint64_t count = 0;
};

using user_object_references = std::map<cudaUserObject_t, user_object_reference>;

struct graph {
  std::vector<graph_step> steps;
  std::vector<allocation_ptr> scratch;  ///< What it allocates and frees
  std::vector<allocation_ptr> leaves;   ///< What it allocates and does not free
  std::vector<allocation_ptr> frees;    ///< What it frees of other graphs
  user_object_references user_objects;
};

struct capture {
  std::uint64_t id = 0;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  std::uint64_t thread = 0;
  bool invalidated = false;
  bool ended = false;
  std::vector<stream_ptr> streams;  ///< The one that began it comes first
  std::shared_ptr<graph> result = std::make_shared<graph>();
};

struct graph_instance {
  std::shared_ptr<graph> body;
  marker last_launch;
  bool frees_on_launch = false;
};

struct graph_tables {
  std::vector<std::shared_ptr<capture>> under_way;
  std::map<cudaGraph_t, std::shared_ptr<graph>> graphs;
  std::map<cudaGraphExec_t, std::shared_ptr<graph_instance>> instances;
  user_object_references user_objects;  ///< The program's own
};

inline graph_tables& the_graphs() { return immortal<graph_tables>(); }

void add_captured_step(stream& s, work task);

/// A stream waits for an event, and at least one of them is in a capture.
void wait_within_capture(const stream_ptr& s, const event& e);

// Each of these refuses the current call, and invalidates the capture that is the reason.

void forbid_in_capture(const stream& s);        ///< `s` is being captured
void forbid_in_capture(const context& c);       ///< One of its streams is
void forbid_in_capture(const event& e);         ///< It was last recorded in a capture
void forbid_implicit_capture(const stream& s);  ///< `s` is the legacy stream, and a blocking stream is being captured
void forbid_as_unsafe();                        ///< This thread's capture mode bars calls that a graph cannot replay

// The memory that graphs own.

void capture_free(const allocation_ptr& memory, const stream_ptr& s);

/// Refuses a launch whose allocations are still live, or whose frees are not.
void check_graph_memory(const graph_instance& instance);

/// Makes a launch's allocations and frees take effect for the program, ahead of the streams.
void account_for_launch(const graph& launched);

/// Frees the memory of graphs that no longer exist.
void free_graph_memory();

}  // namespace ferry::sim::detail
