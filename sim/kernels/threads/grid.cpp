// Runs a kernel's blocks, one after another.

#include "grid.hpp"

#include <unwind.h>

#include <exception>

#include "../../node/symbols.hpp"
#include "../trial.hpp"

uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;

namespace ferry::sim::detail {
namespace {

uint3 index_in(dim3 size, std::size_t rank) {
  return {static_cast<unsigned>(rank % size.x), static_cast<unsigned>(rank / size.x % size.y),
          static_cast<unsigned>(rank / size.x / size.y)};
}

std::string about_kernel(const char* what) {
  return text("the kernel ", function_name(running_kernel->entry), ", in block (", blockIdx.x, ", ", blockIdx.y, ", ",
              blockIdx.z, ") on GPU ", running_on_gpu, ", ", what);
}

}  // namespace

block_progress this_block;

void run_grid(const bound_kernel& kernel, const thread_code& code) {
  static uint3 indices[max_block_threads];
  running_kernel = &kernel;
  gridDim = kernel.config.gridDim;
  blockDim = kernel.config.blockDim;
  const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
  for (unsigned rank = 0; rank < threads; ++rank) indices[rank] = index_in(blockDim, rank);

  const std::size_t blocks = std::size_t{gridDim.x} * gridDim.y * gridDim.z;
  const bool last_block_first = chosen().seed % 2 == 1;
  for (std::size_t i = 0; i < blocks; ++i) {
    blockIdx = index_in(gridDim, last_block_first ? blocks - 1 - i : i);
    this_block = {.indices = indices, .threads = threads, .last_at_end = threads};
    poison_shared_memory();
    run_block(code);
  }
  check_shared_memory();
  running_kernel = nullptr;
}

bool in_kernel() { return running_kernel != nullptr; }

void fail_kernel(const char* what) {
  if (in_trial()) std::abort();  // the real run reports it
  this_thread.in_runtime = true;
  fatal(running_kernel != nullptr ? about_kernel(what) : text("host code ", what));
}

void refuse_ptx(const char* file, int line) {
  fail_kernel(text("has inline PTX at ", file, ":", line, ", which the simulated node cannot run").c_str());
}

void remark_on_kernel(const char* what) {
  if (in_trial()) return;
  const scoped_flag unchecked{this_thread.in_runtime, true};
  if (immortal<std::set<const void*>>().insert(running_kernel->entry).second) note(about_kernel(what));
}

void* function_around(void* return_address) { return _Unwind_FindEnclosingFunction(return_address); }

launch_scope::launch_scope(const cudaLaunchConfig_t& given)
    : config{given}, outer{std::exchange(configured_launch, this)} {
  if (running_kernel != nullptr) fail_kernel("launches another, which the simulated node does not model");
}

launch_scope::~launch_scope() {
  if (configured_launch != this) return;
  configured_launch = outer;
  if (std::uncaught_exceptions() > 0) return;  // from one of the arguments
  fatal("<<<>>> called a function that is not __global__, or that no .cu file of a simulated executable defines");
}

}  // namespace ferry::sim::detail
