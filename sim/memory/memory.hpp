#pragma once

// Device, pool and mapped memory is part of one sparse file, mapped twice: with only the CPU's access at the address
// that the program knows, and with all access at another, through which copies go.

#include <sys/mman.h>

#include <span>

#include "../node/machine.hpp"

namespace ferry::sim::detail {

enum class memory_kind { device, pool, mapped, imported, pinned, registered, managed };

struct graph;

/// A __device__ or __constant__ variable.
struct variable {
  std::byte* on_host;
  std::vector<std::byte> first_values;
  bool writable;
};

struct allocation {
  memory_kind kind = memory_kind::device;
  int gpu = 0;
  context* owner = nullptr;  ///< It is freed with this context. Pool and mapped memory, and variables, have none
  std::uint64_t id = 0;
  std::size_t size = 0;
  std::byte* base = nullptr;         ///< As the host knows it
  std::byte* device_base = nullptr;  ///< As a GPU knows it
  std::byte* backing = nullptr;      ///< Where the simulator reads and writes it
  std::size_t file_offset = 0;
  unsigned flags = 0;
  bool packed = false;  ///< It has no guard page, and may touch its neighbours

  const variable* of_variable = nullptr;  ///< It is a context's copy of this

  bool usable = true;  ///< In stream order: pool memory is not before its stream allocates it or after one frees it
  bool freed = false;  ///< By the program, whatever the streams have done so far

  std::shared_ptr<pool> from_pool;
  bool of_graph = false;  ///< Each launch allocates it again, so its addresses last as long as the graph
  std::weak_ptr<graph> from_graph;
  bool awaits_launch = false;     ///< Of its graph: until then, pointer queries do not know it
  bool host_located = false;      ///< For pool and mapped memory
  int cpu_access = PROT_NONE;     ///< For mapped memory
  int kernel_access = PROT_NONE;  ///< Of the kernel that is running
  std::map<int, int> access;      ///< For mapped and imported memory: the protection, by GPU
  int exporter = 0;               ///< For imported memory: the process
  int opens = 0;

  [[nodiscard]] bool in_file() const { return kind <= memory_kind::imported; }
  [[nodiscard]] bool on_device() const { return in_file() && !host_located; }
  [[nodiscard]] bool on_host() const {
    return host_located || kind == memory_kind::pinned || kind == memory_kind::registered;
  }
  [[nodiscard]] bool is_variables() const { return kind == memory_kind::managed && owner == nullptr; }
  [[nodiscard]] bool has_alias() const { return device_base != base; }
  [[nodiscard]] std::size_t offset_of(const void* address) const;  ///< Of either of its addresses
};

struct address_space {
  std::map<const std::byte*, allocation_ptr> by_address;               ///< An allocation with an alias is here twice
  std::deque<allocation> recently_freed;                               ///< Their addresses stay reserved, and trap
  std::map<std::pair<memory_kind, int>, std::span<std::byte>> arenas;  ///< Addresses left for packing, by GPU
  int file = -1;
  std::size_t file_size = 0;
};

inline address_space& the_memory() { return immortal<address_space>(); }

inline constexpr int poison = 0xff;  // a NaN, -1, and a wild pointer

// Pages.

std::size_t page_size();
std::size_t whole_pages(std::size_t bytes);
std::byte* page_of(const void* address);
std::size_t reserved_for(std::size_t bytes);
std::byte* reserve_addresses(std::size_t bytes);  ///< Followed by a guard page
void release_addresses(std::byte* base, std::size_t bytes);
void clear_addresses(std::byte* base, std::size_t bytes);  ///< Back to being only reserved
std::size_t take_from_file(std::size_t bytes);
void return_to_file(std::size_t offset, std::size_t bytes);
std::byte* map_file(std::byte* at, std::size_t bytes, int protection, int file, std::size_t offset);
void fill_with_poison(std::byte* bytes, std::size_t size);
void read_quietly(std::byte* to, const std::byte* from, std::size_t size);  ///< Unseen by the sanitizers

// Reservations.

inline constexpr std::size_t mapping_granularity = std::size_t{2} << 20;

std::span<std::byte> find_reservation(const void* address);  ///< Empty if there is none
std::byte* backing_of_reserved(const void* address);

// Allocations.

allocation_ptr allocate(memory_kind kind, int gpu, std::size_t size, bool host_located = false,
                        const variable* of_variable = nullptr);
void add_allocation(const allocation_ptr& memory);
void add_managed_variables();
void load_variables(const context& user);
void require_room(int gpu, std::size_t bytes);
void charge_device(int gpu, std::size_t bytes);
void charge_pinned(std::size_t bytes);
void require_numa_node(int id);
void stop_charging(allocation& memory);
void wait_until_unused(const allocation& memory);
void release(const allocation_ptr& memory);
std::vector<allocation_ptr> all_allocations();
void count_in_pool(const allocation& memory);
void free_pool_memory(allocation& memory);
void retire_pool_memory(const allocation_ptr& memory);  ///< When a stream reaches its free
void trim_pools();
std::size_t mapped_handle_count();

// Finding.

allocation_ptr find_allocation(const void* address);  ///< Null for pageable memory
const allocation* find_freed(const void* address);
allocation_ptr first_overlap(const void* address, std::size_t size);
bool is_in_variable(const void* address);  ///< In the host's copy of one, or at its end
std::string describe(const allocation& memory);

/// Host memory lies beside the GPU that it was pinned through. -1 for other memory, or if that GPU has no NUMA node.
inline int numa_node_of(const allocation& memory) {
  return memory.on_host() && !memory.host_located ? chosen().shape.gpus[memory.gpu].numa_node : -1;
}

/// What is wrong with an address that is in no allocation. Empty if it may be pageable memory.
std::string describe_stray(const void* address);

/// A range that a call was given, checked against the allocation that it starts in.
struct located {
  std::vector<allocation_ptr> parts;  ///< None for pageable memory; several for mappings side by side
  allocation_ptr memory;              ///< The first of them
  std::byte* bytes;                   ///< Where the simulator reads and writes it
};

located locate(const void* address, std::size_t size, const char* role);

// Who may touch what, as PROT_ flags.

inline constexpr int read_write = PROT_READ | PROT_WRITE;

int protection_for(const context& user, const allocation& memory);  ///< For its kernels
int protection_for_any_gpu(const allocation& memory);
int protection_for_cpu(const allocation& memory);
void apply_protection(const allocation& memory);  ///< At the address that a GPU knows
bool writes_are_lost(int from_gpu, const allocation& memory);
void require_usable(const allocation& memory, const stream& user);

/// Like locate, for a range that `user` must be able to read or write by itself.
located locate_for(const context& user, const void* address, std::size_t size, int needs);

// Kernels.

/// While it lasts, all that one GPU can reach is open at the addresses that the program knows.
class kernel_window {
 public:
  explicit kernel_window(const context& user);
  kernel_window(const kernel_window&) = delete;
  kernel_window& operator=(const kernel_window&) = delete;
  ~kernel_window();

  /// The same, unless it points into the GPU's copy of a variable, for which the host's stands in.
  static void* translate(void* pointer);

 private:
  struct opening {
    allocation_ptr memory;
    bool discards_writes;
    std::vector<std::byte> before;  ///< For an alias or a variable, of which the kernel has a copy
  };
  std::vector<opening> openings_, variables_;
  static inline const kernel_window* current_ = nullptr;
};

/// Maps memory that is in this process's file again. With MAP_PRIVATE, what is written to it is thrown away.
void remap(const allocation& memory, int protection, int sharing);

struct bound_kernel;

/// Inside a kernel_window, and without the lock.
void run_kernel(const context& user, const bound_kernel& kernel);

/// If set, where the kernel that this thread runs next is to leave what it moves over links.
inline constinit thread_local std::vector<crossing>* wanted_traffic = nullptr;

// Explaining a trap.

/// The GPU whose kernel this thread is running, or -1.
inline constinit thread_local int running_on_gpu = -1;

/// An argument of that kernel which points to pageable memory, and traps when it is followed.
inline constinit thread_local const void* tagged_argument = nullptr;

/// The call whose bytes this thread is copying, if any.
inline constinit thread_local std::string_view copying_for;

/// Test frameworks swap signal handlers in and out, so this is called whenever ours may soon be needed.
void watch_for_bad_access();

/// Explains a trap that is about to happen. Takes the lock.
void explain_ahead(const void* address);

}  // namespace ferry::sim::detail
