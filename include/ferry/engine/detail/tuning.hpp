#pragma once

#include <ferry/runtime/detail/units.hpp>

#include <chrono>

// Every value by which transfers are tuned. Unless it says otherwise, each is from sweeps on H100s with Sapphire and
// Emerald Rapids hosts. docs/architecture.md explains the words.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

// Whether the workers take part

/// A blocking pageable copy below this size is left to the driver, whose own staging is quicker than waking workers.
inline constexpr std::size_t small_blocking_bytes = mebibyte;
/// So is a blocking download below this size, unless the workers are awake. With them it was up to a third slower.
inline constexpr std::size_t small_lone_download_bytes = 2 * mebibyte;
/// An async pageable upload below this size is left to the driver, which then holds the caller for under 50 µs.
inline constexpr std::size_t small_async_bytes = 384 * kibibyte;
/// A blocking download below this size goes to the driver without asking whether its stream is idle, since asking takes
/// 2 µs.
inline constexpr std::size_t tiny_bytes = 128 * kibibyte;
/// What the CPU writes for a transfer below this size stays in the cache, for the program that is about to read it.
inline constexpr std::size_t cached_download_bytes = 2 * mebibyte;
/// In a larger transfer, a run of at least this many bytes is written around the cache. Shorter ones have too few whole
/// lines.
inline constexpr std::size_t streamed_write_bytes = 4 * cache_line_bytes;
/// A run of untouched memory from this size on is faulted in by one system call, in place of a fault for each page. For
/// runs of 256 KiB or less that was a tenth slower, since the call takes a lock that all threads share.
inline constexpr std::size_t prefaulted_bytes = 512 * kibibyte;
/// A pageable batch of up to this many small pieces is uploaded by the driver, one by one, before workers could have
/// begun.
inline constexpr std::size_t few_uploads = 8;
/// A blocking pageable batch of up to this many small pieces is downloaded by the driver, one by one.
inline constexpr std::size_t few_downloads = 2;
/// Each row of a strided copy costs the driver's own staging as much as this many contiguous bytes: 7 to 50 ns.
inline constexpr std::size_t row_cost_bytes = 256;
/// With less staging memory than this, a copy that may be left to the driver is. Not measured.
inline constexpr std::size_t least_gainful_staging = 2 * mebibyte;
/// This many workers fill one PCIe 5 link.
inline constexpr int workers_per_link = 12;
/// So many may work on a transfer that converts, collects narrow rows or reads a file. With fifteen, all that the host
/// had, fp32 went up as bf16 an eighth faster than with twelve.
inline constexpr int heavy_workers_per_link = 16;

// How many workers are awake

/// One worker is woken for each so many bytes that are ready: about 100 µs of copying. Waking it costs 20 µs of CPU,
/// and it starts up to 60 µs later.
inline constexpr std::size_t bytes_per_worker = mebibyte;
/// The same while transfers come back to back, and the workers stay awake between them.
inline constexpr std::size_t bytes_per_lingering_worker = 64 * kibibyte;
/// Workers stay awake between transfers of at least this size. One thread moves smaller ones as fast.
inline constexpr std::size_t least_lingering_bytes = 256 * kibibyte;
/// They do not between transfers above this size, beside which waking them takes no time.
inline constexpr std::size_t most_lingering_bytes = 256 * mebibyte;
/// They do from this transfer of a series on, and so not for one upload and one download.
inline constexpr int least_streak = 3;
/// Transfers are back to back if the workers' pause between them is no longer than this, plus the link's time for one.
inline constexpr std::chrono::microseconds back_to_back_gap{100};
/// The longest pause that counts, which is the time that PCIe 4 takes for the staging memory of one upload.
inline constexpr std::chrono::microseconds longest_gap{1600};
/// A byte that must be faulted in, or must cross to or from storage, takes as long as this many others.
inline constexpr std::size_t page_fault_effort = 4;
/// Rows and pieces add at most this much to a transfer's effort. It wakes all workers, and lets them linger.
inline constexpr std::size_t most_extra_effort = 32 * mebibyte;
/// How long a worker waits for the next chunk before it sleeps: about what sleeping and waking cost.
inline constexpr std::chrono::microseconds worker_spin_time{20};
/// In an upload from this size on, some workers stay awake between chunks. Without them it was up to a tenth slower.
inline constexpr std::size_t least_steady_bytes = 64 * mebibyte;
/// So many do. Others join them whenever they fall behind.
inline constexpr int steady_workers = 9;
/// A watcher whose naps are longer than this is woken for a new transfer.
inline constexpr std::chrono::microseconds dozing_nap{40};
/// The watcher's shortest nap while workers are awake, since they see new work themselves.
inline constexpr std::chrono::microseconds nap_beside_workers{100};
/// A worker has lost its core if another thread has had it for this long.
inline constexpr std::chrono::microseconds lost_core_time{300};
/// The cores count as crowded after so many losses in a row. One or two may only be threads that were put on one core.
inline constexpr int losses_when_crowded = 4;
/// They do for this long, which is also the longest between two losses in a row.
inline constexpr std::chrono::microseconds least_crowded_time{10'000};
/// Crowding that comes back within this time has never ended.
inline constexpr std::chrono::microseconds crowding_memory{200'000};
/// While that goes on, the time grows to this, since each new try costs some copy several milliseconds.
inline constexpr std::chrono::microseconds most_crowded_time{1'000'000};
/// On crowded cores, a blocking copy below this size is left to the driver.
inline constexpr std::size_t small_crowded_bytes = 4 * mebibyte;
/// The calling thread moves a transfer below this effort itself if its stream is idle, which spares waking a worker.
inline constexpr std::size_t eager_bytes = 256 * kibibyte;
/// An async call waits this long at most for the bytes of such a download.
inline constexpr std::chrono::microseconds eager_time{30};

// How a staged transfer is cut up

/// Staging memory is given out in multiples of this.
inline constexpr std::size_t smallest_window = 64 * kibibyte;
/// A window of this size keeps most of the link's speed, so a transfer that can have one does not share a lane.
inline constexpr std::size_t fair_window = 8 * mebibyte;
/// The ring that a large upload keeps in the CPU's shared cache. With 16 MiB the GPU read lines that the workers' own
/// caches still held, and was up to a fifth slower. With 48 MiB the ring fell out of the shared cache, and was an
/// eighth slower.
inline constexpr std::size_t cached_ring = 24 * mebibyte;
/// That ring while a second large upload runs. This size was 7% faster on a host whose shared cache was short.
inline constexpr std::size_t cached_ring_beside_rival = 18 * mebibyte;
/// Chunks in one lap of that ring. With 2 or 4, a large upload was up to 5% slower.
inline constexpr std::size_t chunks_per_cached_ring = 3;
/// An upload goes through the shared cache only with this many workers. With five it was up to a quarter slower.
inline constexpr int cached_ring_workers = 8;
/// So much of the start of a large upload goes around the cached ring, because the GPU reads it as soon as it is
/// written.
inline constexpr std::size_t upload_head = 4 * mebibyte;
/// So much of its end does too, because nothing would push it out of the workers' caches. Without this, 64 MiB took a
/// tenth longer.
inline constexpr std::size_t upload_tail = 16 * mebibyte;
/// The most staging memory that one upload takes. Its head has left the window long before its tail takes that place.
inline constexpr std::size_t largest_upload_window = upload_tail + cached_ring;
/// The most that one download takes. With less, the GPU wrote to lines that the workers' caches still held, and was up
/// to 60% slower.
inline constexpr std::size_t largest_download_window = 64 * mebibyte;
/// Chunks in one lap of an ordinary ring. With two the link waited for the workers, and more than four only added gaps.
inline constexpr std::size_t chunks_per_window = 4;
/// The least that a worker copies at a time. With 128 KiB, a copy of 1 MiB was 25% slower.
inline constexpr std::size_t smallest_task = 32 * kibibyte;
/// The most that a worker copies at a time. From 128 to 512 KiB, a copy of 1 GiB ran alike.
inline constexpr std::size_t largest_task = 256 * kibibyte;
/// The least that the copy engine is given at a time. Each chunk costs the stream about 5 µs, in which the link would
/// move half of this.
inline constexpr std::size_t smallest_chunk = 512 * kibibyte;
/// The smallest chunk of an upload that its caller paces. From 128 to 512 KiB, copies of 1 to 16 MiB ran alike.
inline constexpr std::size_t least_paced_chunk = 256 * kibibyte;
/// That caller queues the next chunk this long before the link would idle. From 5 to 16 µs, copies ran alike.
inline constexpr std::chrono::microseconds copy_start_time{8};
/// It reckons with PCIe 5. A slower link only gets its chunks early.
inline constexpr std::size_t fastest_link_bytes_per_ns = 55;
/// The usual chunk. It is still in the cache when it is taken out again, and keeps both sides busy from the start.
inline constexpr std::size_t preferred_chunk = 4 * mebibyte;
/// Chunks grow so that a transfer has about this many, because each takes 3 µs to queue.
inline constexpr std::size_t preferred_chunk_count = 128;
/// An async transfer has at most this many chunks if it can: each takes three of the 1,000 places in a stream's queue.
inline constexpr std::size_t most_queued_chunks = 300;

// Beside other work

/// A larger upload has no lead-in, which would keep its workers from filling the ring while another upload has the
/// link. With one, a pipeline was a tenth slower.
inline constexpr std::size_t most_led_in_bytes = 2 * mebibyte;
/// What a kernel that reads the host's memory has under way at a time.
inline constexpr std::size_t reads_in_flight = 224 * kibibyte;
/// The same for one that writes it. With 112 KiB, blocks moved 5% slower and kernels beside them 3% faster.
inline constexpr std::size_t writes_in_flight = 160 * kibibyte;
/// A background transfer's kernel has this much, either way.
inline constexpr std::size_t background_in_flight = 64 * kibibyte;
/// Thread blocks of a background transfer's kernel between GPUs, or within one.
inline constexpr std::size_t background_thread_blocks = 8;
/// A background copy lets others have the copy engine after so many bytes: 0.3 ms on PCIe 5. Each pause costs 8 µs.
inline constexpr std::size_t background_chunk = 16 * mebibyte;
/// Between two copies of one stream the copy engine pauses for about 2 µs, in which it would move this.
inline constexpr std::size_t copy_gap_bytes = 128 * kibibyte;

// Files and conversions

/// The most that a worker asks of the storage at a time. Each request costs some tens of microseconds of CPU time.
inline constexpr std::size_t largest_storage_task = 2 * mebibyte;
/// The least, which is still enough to go around the page cache.
inline constexpr std::size_t smallest_storage_task = 256 * kibibyte;
/// So many workers may wait for the storage at once, however few CPUs there are.
inline constexpr int storage_workers = 12;
/// What a thread keeps for a file's bytes that are converted, or go to another file. It stays in the core's own cache.
inline constexpr std::size_t bounce_bytes = 512 * kibibyte;
/// A worker converts so many bytes of memory at a time, counted in the wider type. They stay in its first cache.
/// With 4 KiB, bf16 came down as fp32 a fifth slower.
inline constexpr std::size_t converted_block_bytes = 16 * kibibyte;

// Between GPUs

/// The chunk of a copy through the host. It was 8% faster than 512 KiB, and than 4 MiB or more.
inline constexpr std::size_t relay_chunk = 2 * mebibyte;
/// A smaller copy through the host is cut into this many chunks, since its first download and last upload overlap
/// nothing.
inline constexpr std::size_t relay_chunks = 64;
/// The chunk of a copy through a peer. At 50 GB/s, the few microseconds between two copies are a twentieth of it. Not
/// measured.
inline constexpr std::size_t largest_relay_slot = 4 * mebibyte;
/// A flat copy up to this size between GPUs that have no link is left to the driver. Modelled, as are all that follow.
inline constexpr std::size_t most_driver_relay_bytes = mebibyte;
/// So is such a copy of a collective up to this size, whose other copies fill the links meanwhile.
inline constexpr std::size_t most_accompanied_driver_bytes = 8 * mebibyte;

/// Up to this size, that is also quicker than queueing a relay through a peer.
inline constexpr std::size_t most_unrelayed_bytes = 512 * kibibyte;

/// A copy takes one path for each so many bytes. Setting a path up takes as long as a tenth of that.
inline constexpr std::size_t least_path_bytes = 8 * mebibyte;
/// A borrowed path has this many chunks if its slots allow, since the first and the last overlap nothing.
inline constexpr std::size_t chunks_per_path = 16;
/// Its smallest chunk. A smaller one would cross a link sooner than its two copies are queued.
inline constexpr std::size_t least_path_chunk = mebibyte;
/// Each of a relay's two streams holds 1,000 operations, and a chunk is two. The rest is for waits and records.
inline constexpr std::size_t most_queued_relay_chunks = 600;
/// A collective's copy from this size on gets a helper stream, whose events cost about as long as such a copy.
inline constexpr std::size_t helper_bytes = 256 * kibibyte;
/// The most streams that carry one member's copies, with its own: one for each copy of an all-to-all among eight.
inline constexpr std::size_t streams_per_member = 8;
/// More GPUs than this that are all linked to each other are taken to be on a switch.
inline constexpr std::size_t most_without_switch = 4;
/// On a switch or on PCIe one copy takes all that a GPU can send, and a second stream fills the gaps between copies.
inline constexpr std::size_t streams_on_one_port = 2;
/// A collective's copies up to this size share a kernel, within a GPU or over NVLink. Larger ones take longer than
/// their calls, and need take no multiprocessor.
inline constexpr std::size_t most_joint_bytes = 8 * mebibyte;
/// On a switch, one GPU makes all copies of a collective of up to this size. They cross its port in less time than it
/// takes to start and end a kernel on every member.
inline constexpr std::size_t most_single_kernel_bytes = 8 * mebibyte;
/// From this size on, the members of a broadcast pass parts on to each other. Below it, queueing a copy for each pair
/// takes longer than the source's link would.
inline constexpr std::size_t passed_on_bytes = mebibyte;
/// The same for a source that sends through an NVLink switch.
inline constexpr std::size_t passed_on_switch_bytes = 4 * mebibyte;
/// From this size on, a broadcast through the host goes from island to island. Below it the hops would not overlap.
inline constexpr std::size_t chained_bytes = 16 * mebibyte;
/// Rounds of a broadcast, which let the passing on overlap the fetching. Each takes a call for every two members.
inline constexpr std::size_t broadcast_rounds = 4;
inline constexpr std::size_t least_broadcast_round = 16 * mebibyte;
/// The same from island to island, where each hop starts a round after the one before.
inline constexpr std::size_t chained_rounds = 16;
inline constexpr std::size_t least_chained_round = 2 * mebibyte;
/// Rounds of a collective's copy that passes through a peer or the host.
inline constexpr std::size_t relayed_rounds = 4;
inline constexpr std::size_t least_relayed_round = 4 * mebibyte;

// Batches

/// A run from this size on crosses a link faster by the copy engine than by a kernel, in spite of the gap after each of
/// its copies.
inline constexpr std::size_t large_over_link = 2 * mebibyte;
/// A run within one GPU goes to the copy engine from this size on. There the gap costs 50 times as many bytes.
inline constexpr std::size_t large_within_gpu = 128 * mebibyte;
/// One route of a batch gives the copy engine at most this many runs. Many more would fill a stalled stream's queue,
/// and block the caller.
inline constexpr std::size_t most_large_runs = 256;
/// Thread blocks of a batch's kernel that crosses a peer link. Not measured.
inline constexpr std::size_t peer_link_thread_blocks = 64;
/// A batch's table of up to this size reaches an idle stream sooner by the driver's own staging than by workers.
inline constexpr std::size_t small_table_bytes = mebibyte;

// Strided copies

/// Within a GPU the kernel beat the driver, except for rows from this width on that are not aligned to 4 bytes.
inline constexpr std::size_t unaligned_row_bytes = 128;
/// Rows from this width on cross a peer link by the copy engine, which takes no multiprocessor. Not measured.
inline constexpr std::size_t peer_row_bytes = 256;
/// With fewer pinned rows than this the driver's call is used, since a kernel takes 3 µs longer to start on PCIe.
inline constexpr std::size_t rows_for_kernel = 8192;
/// With rows from this width on, the copy engine kept up with the link wherever the rows ended.
inline constexpr std::size_t link_speed_row_bytes = 512;
/// The kernel read pinned rows of up to this width faster than the copy engine, if they shared cache lines or lay far
/// apart.
inline constexpr std::size_t narrow_row_bytes = 32;
/// Rows count as far apart from this pitch on.
inline constexpr std::size_t sparse_pitch = 2048;
/// From this many narrow pinned rows on, the workers write them. They wrote parts of cache lines twice as fast as the
/// kernel did.
inline constexpr std::size_t rows_for_workers = 32768;
/// From this many narrow pinned rows on, the workers and a kernel each read half. That was up to 1.7 times as fast as
/// the kernel alone for 200,000 rows, and no faster for 131,072.
inline constexpr std::size_t rows_to_share = 196608;
/// The widest rows for which that paid.
inline constexpr std::size_t shared_row_bytes = 8;
/// The workers help with pinned rows only if there are this many. It was measured with twelve; this third of them is a
/// guess.
inline constexpr int threads_for_rows = 4;
/// Rows from this width on are written around the cache, since few of their lines are partial. Not measured.
inline constexpr std::size_t streamed_row_bytes = 2 * kibibyte;
/// The CPU fetches this many rows ahead, since its hardware follows no stride that leaves the page. That was up to
/// twice as fast as none; 4 and 8 gained less, and 64 no more.
inline constexpr std::size_t rows_prefetched = 16;

// Pipelines, measured from pageable memory. Bytes are those of all arrays together

/// Chunks that a member holds at a time: one for each stream that copies. Eight were no faster.
inline constexpr std::size_t pipeline_slots = 4;
/// Streams that upload, and streams that download, for each member. A second fills the gaps where a staged copy starts
/// and ends, and was a fifth faster; four were no better.
inline constexpr std::size_t pipeline_streams_each_way = 2;
/// Chunks for each member, since its first upload and last download overlap nothing. For 192 MiB, 4 to 16 ran alike,
/// and 32 slower.
inline constexpr std::size_t wanted_chunks = 16;
/// The smallest chunk that ferry chooses. With 4 MiB a pipeline took 40% longer.
inline constexpr std::size_t least_chunk_bytes = 8 * mebibyte;
/// The largest chunk that ferry chooses. With 16 MiB a pipeline was up to 7% slower, and with 64 MiB up to a tenth.
inline constexpr std::size_t most_chunk_bytes = 32 * mebibyte;

// Messages, measured by ping-pong between two ranks over Open MPI's shared memory

/// The chunk of a staged message. Cutting smaller messages up gained nothing, and with 4 MiB a message of 64 MiB was a
/// tenth slower.
inline constexpr std::size_t largest_staged_chunk = mebibyte;
/// The most staging memory that one message takes. With half, the GPU wrote to lines that the sender's core still held,
/// and was a quarter slower; with twice, a tenth slower.
inline constexpr std::size_t largest_ring = 8 * mebibyte;
/// A received chunk is uploaded once this many later bytes have pushed it out of the core's own cache. Without the lag,
/// 64 MiB took a fifth longer.
inline constexpr std::size_t upload_lag_bytes = 2 * mebibyte;
/// Chunks that a receiver has posted at a time. With one, MPI idled between chunks, and was 4% slower.
inline constexpr std::size_t posted_receives = 2;
/// Chunks that a sender has under way: those that the receiver has posted, and as many being downloaded.
inline constexpr std::size_t sends_ahead = 2 * posted_receives;
/// The chunk of a message over IPC. Ranks that share a GPU pay a time slice for each: with 4 MiB a message took twelve
/// times as long.
inline constexpr std::size_t ipc_chunk = 16 * mebibyte;
/// The chunk that a CUDA-aware MPI is given. It has a pipeline of its own; this keeps counts within an int, and a
/// discarded chunk affordable.
inline constexpr std::size_t cuda_aware_chunk = 64 * mebibyte;

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
