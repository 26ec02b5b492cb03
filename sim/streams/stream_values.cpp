// Streams that wait for a value in memory, and write one.

#include "../memory/memory.hpp"
#include "../node/call.hpp"
#include "queue.hpp"

namespace ferry::sim::detail {
namespace {

template <class Word>
located locate_word(const stream& s, CUdeviceptr address, int needs) {
  require_feature(chosen().shape.has_stream_values);
  require(address % sizeof(Word) == 0);
  located word = locate_for(*s.owner, pointer_at(address), sizeof(Word), needs);
  require(word.memory->kind != memory_kind::managed);
  require(word.memory->device_base + word.memory->offset_of(pointer_at(address)) == pointer_at(address));
  return word;
}

template <class Word>
bool satisfies(Word seen, Word wanted, unsigned comparison) {
  if (comparison == CU_STREAM_WAIT_VALUE_EQ) return seen == wanted;
  if (comparison == CU_STREAM_WAIT_VALUE_AND) return (seen & wanted) != 0;
  if (comparison == CU_STREAM_WAIT_VALUE_NOR) return ~(seen | wanted) != 0;
  return static_cast<std::make_signed_t<Word>>(seen - wanted) >= 0;
}

template <class Word>
work wait_value(const stream& s, CUdeviceptr address, Word wanted, unsigned flags) {
  require((flags & CU_STREAM_WAIT_VALUE_FLUSH) == 0, cudaErrorNotSupported);
  require(flags <= CU_STREAM_WAIT_VALUE_NOR);
  const located word = locate_word<Word>(s, address, PROT_READ);
  // Memory that has gone opens the gate, so that running the operation reports it.
  const auto gate = [=] {
    return !word.memory->usable ||
           satisfies(__atomic_load_n(reinterpret_cast<const Word*>(word.bytes), __ATOMIC_ACQUIRE), wanted, flags);
  };
  const auto run = [flag = word.memory->base + word.memory->offset_of(pointer_at(address))] {
    checker->await_flag(flag);
  };
  return {.run = run,
          .gate = gate,
          .gate_address = pointer_at(address),
          .touches = {word.memory},
          .flag = word.bytes,
          .flag_satisfies = [=](std::uint64_t value) { return satisfies(static_cast<Word>(value), wanted, flags); }};
}

template <class Word>
work write_value(const stream& s, CUdeviceptr address, Word value, unsigned flags) {
  require(flags <= CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER);
  const located word = locate_word<Word>(s, address, PROT_WRITE);
  const auto run = [=, lost = writes_are_lost(s.owner->gpu, *word.memory)] {
    const std::byte* const flag = word.memory->base + word.memory->offset_of(pointer_at(address));
    checker->touch(flag, sizeof value, access_kind::atomic_write);
    checker->raise_flag(flag);
    if (!lost) __atomic_store_n(reinterpret_cast<Word*>(word.bytes), value, __ATOMIC_RELEASE);
  };
  return {.run = run, .signals_host = true, .touches = {word.memory}, .flag = word.bytes, .flag_value = value};
}

work batch_entry(const stream& s, const CUstreamBatchMemOpParams& entry) {
  const auto& wait = entry.waitValue;
  const auto& write = entry.writeValue;
  switch (entry.operation) {
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
      return wait_value(s, wait.address, wait.value, wait.flags);
    case CU_STREAM_MEM_OP_WAIT_VALUE_64:
      return wait_value(s, wait.address, wait.value64, wait.flags);
    case CU_STREAM_MEM_OP_WRITE_VALUE_32:
      return write_value(s, write.address, write.value, write.flags);
    case CU_STREAM_MEM_OP_WRITE_VALUE_64:
      return write_value(s, write.address, write.value64, write.flags);
    default:
      not_modelled(text("stream memory operation ", static_cast<int>(entry.operation)));
  }
}

template <class Word>
CUresult submit_one(const char* call, work (*make)(const stream&, CUdeviceptr, Word, unsigned), CUstream where,
                    CUdeviceptr address, Word value, unsigned flags) {
  return driver_call(call, no_context, [&] {
    const stream_ptr s = find_stream(where);
    submit(s, make(*s, address, value, flags));
  });
}

}  // namespace

extern "C" {

CUresult cuStreamWaitValue32(CUstream where, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  return submit_one(__func__, wait_value, where, address, value, flags);
}

CUresult cuStreamWaitValue64(CUstream where, CUdeviceptr address, cuuint64_t value, unsigned flags) {
  return submit_one(__func__, wait_value, where, address, value, flags);
}

CUresult cuStreamWriteValue32(CUstream where, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  return submit_one(__func__, write_value, where, address, value, flags);
}

CUresult cuStreamWriteValue64(CUstream where, CUdeviceptr address, cuuint64_t value, unsigned flags) {
  return submit_one(__func__, write_value, where, address, value, flags);
}

CUresult cuStreamBatchMemOp(CUstream where, unsigned count, CUstreamBatchMemOpParams* entries, unsigned flags) {
  return driver_call(__func__, no_context, [&] {
    require(flags == 0 && count > 0 && count < 256 && entries != nullptr);
    const stream_ptr s = find_stream(where);
    std::vector<work> tasks;
    tasks.reserve(count);
    for (unsigned i = 0; i < count; ++i) tasks.push_back(batch_entry(*s, entries[i]));
    for (work& task : tasks) submit(s, std::move(task));
  });
}

}  // extern "C"
}  // namespace ferry::sim::detail
