#pragma once

#include <ferry/runtime/detail/contexts/context.hpp>
#include <ferry/runtime/detail/memo.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline CUresult ask_buffer_id(const void* data, unsigned long long& id) {
  CUpointer_attribute name = CU_POINTER_ATTRIBUTE_BUFFER_ID;
  void* value = &id;
  return driver().get_pointer_attributes.unchecked(1, &name, &value, reinterpret_cast<CUdeviceptr>(data));
}

/// Of the current context.
inline bool is_green(device gpu) {
  int version = 0;
  check(cudaDriverGetVersion(&version), "cudaDriverGetVersion");
  return version >= first_with_green_contexts && green_context_of(CU_STREAM_LEGACY, gpu.get()) != nullptr;
}

/// The context that memory, events and ferry's own streams belong to, and which takes them along when it ends. That is
/// the context in which they were made, except that a green context leaves them to the primary one.
class owning_context : public context {
 public:
  owning_context() = default;

  /// The owner of what is made in `maker`.
  FERRY_DETAIL_PER_PROCESS static owning_context of(const context& maker) {
    static auto* const by_maker = new memo<unsigned long long, owning_context>;
    return by_maker->get(maker.ask_id(), [&] { return find(maker); });
  }
  static owning_context of(device gpu) { return of(context_of(gpu)); }

  /// Unique for the life of the process, and still known when the context has ended.
  [[nodiscard]] unsigned long long id() const { return id_; }

  /// Whether it has been reset or destroyed. A query that fails for another reason means no: a wrong yes would leak,
  /// or give up transfers that are under way.
  [[nodiscard]] bool has_ended() const {
    unsigned long long value = 0;
    if (witness_ != nullptr) return ask_buffer_id(witness_, value) == CUDA_SUCCESS && value != witness_id_;
    const CUresult status = driver().get_context_id.unchecked(handle, &value);
    if (status == CUDA_SUCCESS) return value != id_;
    return status == CUDA_ERROR_CONTEXT_IS_DESTROYED || status == CUDA_ERROR_INVALID_CONTEXT;
  }

 private:
  explicit owning_context(const context& where) : context{where}, id_{where.ask_id()} {}

  static owning_context find(const context& maker) {
    const context_scope scope{maker};
    if (has_primary_context(maker.gpu)) {
      const context primary = primary_context_of(maker.gpu);
      if (primary.handle == maker.handle || is_green(maker.gpu)) return owning_context{primary};
    }
    owning_context owner{maker};
    check_allocation(cudaHostAlloc(&owner.witness_, 1, 0), "cudaHostAlloc", 1, "pinned host memory", no_gpu);
    check(ask_buffer_id(owner.witness_, owner.witness_id_), "cuPointerGetAttributes", maker.gpu.get());
    return owner;
  }

  unsigned long long id_ = 0;
  // Only a primary context's handle outlives it. Any other is watched through a byte that it owns, since the driver
  // may be asked about any address.
  void* witness_ = nullptr;
  unsigned long long witness_id_ = 0;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
