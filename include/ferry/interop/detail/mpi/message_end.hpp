#pragma once

#include <ferry/copy/detail/ends.hpp>
#include <ferry/copy/detail/strided/layout_extent.hpp>
#include <ferry/copy/detail/strided/layout_overlap.hpp>
#include <ferry/engine/detail/planning/planner.hpp>
#include <ferry/engine/engine.hpp>
#include <ferry/interop/mpi/error.hpp>

#include <exception>
#include <memory>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging {

/// The contiguous copy in which a strided message travels. Its destructor waits while it is `in_use`.
struct packed_copy {
  virtual ~packed_copy() = default;
  /// Queues the copy from it to the user's elements.
  virtual void unpack(cudaStream_t on) = 0;
  /// Whether the user's stream has yet to do something that must come before it is freed.
  virtual bool in_use() = 0;
};

enum class role { source, destination };

/// This rank's end of a message: checked and located, with nothing sent yet.
struct message_end {
  std::byte* data = nullptr;
  std::size_t bytes = 0;
  engine_state* engine = nullptr;
  memory_kind kind = memory_kind::pageable;
  cudaMemPool_t pool = nullptr;
  bool spans_mappings = false;
  bool unfit_for_mpi = false;  // host memory that only a GPU may touch, which a CUDA-aware MPI gives to the CPU
  bound_stream stream;
  context gpu;         // the one that holds the memory, or else the stream's
  bool exact = false;  // a shorter message is an error too
  /// CUDA has failed already. The message still takes place, without its data, or the other rank would wait for ever.
  std::exception_ptr failure;
  // Only for a strided message, whose `data` is null until `pack_for` has made the copy.
  layout view;
  void (*make_packed)(message_end&) = nullptr;
  std::shared_ptr<packed_copy> packed;

  /// Where the user's elements lie.
  [[nodiscard]] layout elements() const { return view.rank != 0 ? view : layout{address_at(data), bytes}; }

  /// The first step that allocates or queues anything, so it follows all checks. It acts only once.
  void pack_for(int peer) {
    if (make_packed != nullptr && peer != MPI_PROC_NULL)
      prepare([&, this] { std::exchange(make_packed, nullptr)(*this); });
  }

  [[nodiscard]] bool on_host() const { return kind == memory_kind::pageable || kind == memory_kind::pinned; }

  [[nodiscard]] location where() const { return {kind, on_host() ? std::nullopt : std::optional{gpu.gpu}}; }

  [[nodiscard]] message_end part(std::size_t offset, std::size_t count) const {
    message_end result = *this;
    result.data += offset;
    result.bytes = count;
    result.exact = true;
    return result;
  }

  /// Runs a step of the preparation. Only the caller's own mistakes are thrown at once.
  template <class Step>
  void prepare(Step&& step) {
    try {
      if (!failure) step();
    } catch (const cuda_error& error) {
      if (error.status() == cudaErrorStreamCaptureUnsupported) throw;
      failure = std::current_exception();
    } catch (const std::bad_alloc&) {
      failure = std::current_exception();
    }
  }
};

/// `elements` has no bytes if the message is empty.
inline message_end locate_end(const layout& elements, role side, stream_ref stream, engine& via) {
  require_mpi();
  message_end end{pointer_to(elements.origin), elements.bytes(), &state_of(via)};
  end.prepare([&] {
    end.stream = detail::bind(stream);
    end.stream.refuse_capture("a message between ranks");
    end.gpu = end.stream;
    if (end.bytes == 0) return;
    const allocation found = elements.rank == 0 ? allocation_of(end.data, end.bytes) : allocation_of(elements);
    const allocation home = used_alone(found, side == role::source ? access::read : access::write, end.stream.gpu);
    require_proven_holders(*end.engine, home);
    end.kind = home.on_host() ? found.kind : home.kind;
    end.pool = home.pool;
    end.spans_mappings = home.spans_mappings;
    end.unfit_for_mpi = !home.on_host() && (found.on_host() || home.spans_mappings);
    if (home.kind == memory_kind::device && home.gpu != end.stream.gpu) end.gpu = context_of(home.gpu);
  });
  return end;
}

inline void require_apart(const message_end& src, const message_end& dst) {
  if (src.bytes == 0 || dst.bytes == 0) return;
  const layout from = src.elements();
  const layout to = dst.elements();
  if (!overlap(from, to)) return;
  reject("source (", src.bytes, " bytes at ", static_cast<const void*>(pointer_to(from.origin)), ") and destination (",
         dst.bytes, " bytes at ", static_cast<const void*>(pointer_to(to.origin)), ") overlap");
}

template <class View>
concept strided_view = requires { typename std::remove_cvref_t<View>::mapping_type; };

/// What a point-to-point message can be.
template <class Message>
concept message = memory_range<Message> || strided_view<Message>;

/// Packing takes kernels, so `mpi.cuh` specialises this.
template <class View>
struct strided_message {
  static_assert(sizeof(View) == 0, "ferry: include <ferry/interop/mpi.cuh> to send or receive a cuda::std::mdspan");
};

/// `Message` is as deduced from a forwarding reference.
template <role Role, class Message>
message_end end_of(Message& range, stream_ref stream, engine& via) {
  if constexpr (strided_view<Message>) {
    return strided_message<std::remove_cvref_t<Message>>::template end<Role>(range, stream, via);
  } else {
    using element = element_t<Message>;
    constexpr bool writes = Role == role::destination;
    if constexpr (check_elements<element, std::conditional_t<writes, element, std::remove_const_t<element>>>()) {
      const auto bytes = bytes_of(range, writes ? "the destination" : "the source");
      return locate_end({address_at(bytes.data()), bytes.size()}, Role, stream, via);
    } else {
      return {};
    }
  }
}

/// For `Message` deduced from a forwarding reference, which must still be there when the call has returned.
template <class Message>
consteval void check_outlives() {
  if constexpr (!strided_view<Message>) check_outlive_call<Message>();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging
