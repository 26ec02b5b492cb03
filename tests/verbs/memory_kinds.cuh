#pragma once

// Every kind of memory that CUDA has, and every way in which a range can run out of one. None of it is ever freed.

#include <sys/mman.h>

#include <functional>

#include "fixture.cuh"
#include "support/mappings.hpp"

namespace ferry::test {

/// What ferry is to do with a kind of memory.
enum class verdict {
  as_cuda,   // whatever `cudaMemcpy` does
  copies,    // the driver crashes on it, or refuses a range that is only partly registered
  refuses,   // the driver crashes on it
  from_gpu,  // it is read, but written only from a GPU's memory; from the host's, the driver crashes
};

struct memory_kind_case {
  std::string name;
  storage lies;  // `plain` on a GPU, `pinned` on the host
  std::function<foreign_memory()> make;
  verdict expected = verdict::as_cuda;
};

class memory_kind_list : public std::vector<memory_kind_case> {
 public:
  static constexpr std::size_t size = fixture::usual_size;
  /// Where a range passes from one part into the next: within a row, block or piece of every verb.
  static constexpr std::size_t cut = size / 8 + 123;

  memory_kind_list() {
    add_allocations();
    add_registrations();
    add_mappings();
    add_pools();
  }

 private:
  using byte = std::uint8_t;
  using allocate = std::function<byte*(std::size_t)>;

  /// The last `cut` bytes before `seam`, and the rest after it.
  static foreign_memory around(byte* seam, byte* door_before, byte* door_after) {
    return {{seam - cut, size}, {{door_before - cut, cut}, {door_after, size - cut}}};
  }

  /// In blocks of 2 MiB that nothing else shares: a batch takes all of a block for pageable if one of its pieces is.
  static byte* pages(std::size_t bytes) {
    return reinterpret_cast<byte*>(
        detail::map_pages(detail::round_up(bytes, granule), -1, detail::in_child::absent).release());
  }

  template <class Call>
  static allocate allocator(const Call& call) {
    return [call](std::size_t bytes) {
      void* data = nullptr;
      check_cuda(call(&data, bytes), "an allocation");
      check_cuda(cudaStreamSynchronize(nullptr), "cudaStreamSynchronize");
      return static_cast<byte*>(data);
    };
  }

  /// A range within one block, and one that runs on into the block that touches it.
  void add_blocks(const std::string& name, storage lies, const allocate& block) {
    push_back({name, lies, [=] { return foreign_memory{{block(size + 256) + 3, size}}; }});
    push_back({name + ", too long", lies, [=] {
                 constexpr std::size_t bytes = 4 * MiB;
                 std::array<byte*, 8> all{};
                 for (byte*& each : all) each = block(bytes);
                 std::ranges::sort(all);
                 const auto* touching =
                     std::ranges::adjacent_find(all, [](byte* a, byte* b) { return a + bytes == b; });
                 byte* const seam = (touching != all.end() ? *touching : all[0]) + bytes;
                 return around(seam, seam, touching != all.end() ? seam : block(bytes));
               }});
  }

  void add_allocations() {
    const auto pinned = [](unsigned int flags) {
      return allocator([flags](void** data, std::size_t n) { return cudaHostAlloc(data, n, flags); });
    };
    push_back({"pageable", storage::pinned, [] { return foreign_memory{{pages(size + 8) + 3, size}}; }});
    add_blocks("cudaMalloc", storage::plain, allocator([](void** data, std::size_t n) { return cudaMalloc(data, n); }));
    add_blocks("cudaHostAlloc", storage::pinned, pinned(cudaHostAllocDefault));
    push_back({"write-combined", storage::pinned,
               [=] { return foreign_memory{{pinned(cudaHostAllocWriteCombined)(size), size}}; }});
    add_blocks("pinned_buffer", storage::pinned, [](std::size_t n) { return pinned_allocator<byte>{}.allocate(n); });
    if (!simulated) return;
    add_blocks("managed", storage::plain,
               allocator([](void** data, std::size_t n) { return cudaMallocManaged(data, n); }));
  }

  void add_registrations() {
    constexpr std::size_t half = granule;
    const auto add = [&](const std::string& name, verdict expected, const std::function<void(byte*)>& prepare) {
      push_back({name, storage::pinned,
                 [=] {
                   byte* const all = pages(2 * half);
                   prepare(all);
                   return foreign_memory{{all + half - cut, size}};
                 },
                 expected});
    };
    const auto pin = [](byte* data, std::size_t bytes, unsigned int flags = 0) {
      check_cuda(cudaHostRegister(data, bytes, flags), "cudaHostRegister");
    };
    add("registered", verdict::as_cuda, [=](byte* all) { pin(all, 2 * half); });
    add("registered read-only", verdict::as_cuda, [=](byte* all) { pin(all, 2 * half, cudaHostRegisterReadOnly); });
    add("registered at its end", simulated ? verdict::copies : verdict::as_cuda,
        [=](byte* all) { pin(all + half, half); });
    add("registered at its start", verdict::copies, [=](byte* all) { pin(all, half); });
    add("registered in two parts", verdict::copies, [=](byte* all) { pin(all, half), pin(all + half, half); });
    add("under guards that overlap", verdict::copies, [](byte* all) {
      static auto* const guards = new std::vector<pin_guard>;
      const pin_guard first{std::span{all, half}};
      guards->emplace_back(std::span{all + half / 2, half});
    });
    push_back({"registered, too long", storage::pinned, [=] {
                 byte* const all = pages(2 * half);
                 mprotect(all + half, half, PROT_NONE);
                 pin(all, half);
                 return around(all + half, all + half, pages(half));
               }});
    push_back({"the GPU's address for registered memory", storage::pinned, [=] {
                 byte* const all = pages(half);
                 void* alias = nullptr;
                 pin(all, half, cudaHostRegisterMapped);
                 check_cuda(cudaHostGetDevicePointer(&alias, all, 0), "cudaHostGetDevicePointer");
                 return foreign_memory{{static_cast<byte*>(alias) + 3, size}, {{all + 3, size}}};
               }});
  }

  void add_mappings() {
    const auto add = [&](const std::string& name, mapping first, mapping second, verdict expected = verdict::as_cuda) {
      push_back({name, first.on_host && second.on_host ? storage::pinned : storage::plain,
                 [=] {
                   const foreign_memory all = map_granules({first, second});
                   return around(&all.range[granule], all.doors[1].data(), all.doors[1].data());
                 },
                 expected});
    };
    const auto add_alike = [&](const std::string& name, mapping both, verdict expected = verdict::as_cuda) {
      add(name, both, both, expected);
    };
    constexpr mapping open = host_mapping(may::write, may::write);
    constexpr mapping gpu_only = host_mapping(may::write, may::nothing);
    add_alike("device mappings", {});
    add_alike("read-only device mappings", {.by_gpu = may::read});
    add_alike("device mappings with no access", {.by_gpu = may::nothing});
    add("a device mapping, then a hole", {}, hole);
    add("a device mapping, then a read-only one", {}, {.by_gpu = may::read});
    add("a device mapping, then one with no access", {}, {.by_gpu = may::nothing});
    add("a hole, then a device mapping", hole, {}, verdict::refuses);
    add_alike("host mappings", open);
    add_alike("host mappings for the GPU alone", gpu_only);
    add_alike("host mappings for the CPU alone", host_mapping(may::nothing, may::write));
    add_alike("host mappings that the GPU only reads", host_mapping(may::read, may::write));
    add_alike("host mappings that all only read", host_mapping(may::read, may::read));
    add_alike("host mappings that the CPU only reads", host_mapping(may::write, may::read), verdict::from_gpu);
    add_alike("host mappings with no access", host_mapping(may::nothing, may::nothing), verdict::refuses);
    add("a host mapping, then a hole", open, hole);
    add("a host mapping, then one for the GPU alone", open, gpu_only, verdict::copies);
    add("a device mapping, then a host mapping", {}, open, verdict::copies);
    add("a host mapping, then a device mapping", open, {}, verdict::copies);
  }

  void add_pools() {
    add_blocks("cudaMallocAsync", storage::plain,
               allocator([](void** data, std::size_t n) { return cudaMallocAsync(data, n, nullptr); }));
    const auto host_pool = [](bool open_to_gpu) {
      return allocator([open_to_gpu, pool = std::make_shared<cudaMemPool_t>()](void** data, std::size_t n) {
        if (*pool == nullptr) {
          const cudaMemPoolProps properties{.allocType = cudaMemAllocationTypePinned,
                                            .location = {cudaMemLocationTypeHostNuma, 0}};
          const cudaMemAccessDesc access{{cudaMemLocationTypeDevice, 0}, cudaMemAccessFlagsProtReadWrite};
          check_cuda(cudaMemPoolCreate(pool.get(), &properties), "cudaMemPoolCreate");
          if (open_to_gpu) check_cuda(cudaMemPoolSetAccess(*pool, &access, 1), "cudaMemPoolSetAccess");
        }
        return cudaMallocFromPoolAsync(data, n, *pool, nullptr);
      });
    };
    add_blocks("a host pool", storage::pinned, host_pool(true));
    push_back({"a host pool for the CPU alone", storage::pinned,
               [=] { return foreign_memory{{host_pool(false)(size), size}}; }});
    push_back({"a graph's memory", storage::plain, [] {
                 const stream s{device{0}};
                 void* data = nullptr;
                 cudaGraph_t graph = nullptr;
                 cudaGraphExec_t runnable = nullptr;
                 check_cuda(cudaStreamBeginCapture(s.get(), cudaStreamCaptureModeGlobal), "cudaStreamBeginCapture");
                 check_cuda(cudaMallocAsync(&data, size, s.get()), "cudaMallocAsync");
                 check_cuda(cudaStreamEndCapture(s.get(), &graph), "cudaStreamEndCapture");
                 check_cuda(cudaGraphInstantiate(&runnable, graph, 0), "cudaGraphInstantiate");
                 check_cuda(cudaGraphLaunch(runnable, s.get()), "cudaGraphLaunch");
                 s.sync();
                 return foreign_memory{{static_cast<byte*>(data), size}};
               }});
  }
};

}  // namespace ferry::test
