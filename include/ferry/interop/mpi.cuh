#pragma once

// Lets the point-to-point calls of `mpi::communicator` take a `cuda::std::mdspan` with any strides. Its elements travel
// in row-major order with no gaps, so the other end may have another shape, or be a flat range. A message must fill an
// mdspan exactly.
//
// The two ends of a `sendrecv` may interleave, but must share no byte. Each takes a packed copy of its size, from
// ferry's pool on the stream's GPU, or from the heap if it is on the host.

#include <ferry/copy/detail/strided/strided_leg.hpp>
#include <ferry/ferry.cuh>
#include <ferry/interop/mpi.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging {

/// On the host, or from the pool of the stream's GPU.
class packed_view final : public packed_copy {
 public:
  packed_view(const layout& view, bool on_host, const strided_kernel_handle& kernel, const bound_stream& stream,
              engine_state& engine)
      : view_{view}, kernel_{kernel}, engine_{engine} {
    if (on_host) {
      host_ = std::make_unique_for_overwrite<std::byte[]>(view.bytes());
    } else {
      device_ = {view.bytes(), pools::of(stream), stream};
    }
  }

  packed_view(const packed_view&) = delete;
  packed_view& operator=(const packed_view&) = delete;
  ~packed_view() override {
    clean_up_quietly([&, this] { last_use_.sync(); });
  }

  [[nodiscard]] std::byte* data() const { return host_ ? host_.get() : static_cast<std::byte*>(device_.get()); }

  void pack(const bound_stream& on) {
    first_failure failure;  // a pack that fails may have queued a part
    failure.attempt([&, this] { queue({view_, view_.packed_at(address_at(data()))}, on.stream); });
    failure.attempt([&, this] { keep_until_now(on); });
    failure.rethrow();
  }

  /// Keeps it `in_use` until the stream has done what it has been given so far.
  void keep_until_now(const bound_stream& on) {
    if (on.absent()) return;
    try {
      last_use_.set(on);
    } catch (...) {
      clean_up_quietly([&] { on.sync(); });
      throw;
    }
  }

  bool in_use() override { return !last_use_.reached(); }

  void unpack(cudaStream_t on) override { queue({view_.packed_at(address_at(data())), view_}, on); }

 private:
  void queue(const layout_pair& ends, cudaStream_t on) {
    const bound_stream stream = detail::bind(on);
    const strided_leg rows{engine_, normalised(ends, leader::dst), kernel_, {&stream, 1}};
    execute(engine_, rows.simplest(), bound_order{{on, completion::queued}});
  }

  layout view_;
  strided_kernel_handle kernel_;
  engine_state& engine_;
  std::unique_ptr<std::byte[]> host_;
  device_block device_;
  checkpoint last_use_;
};

template <role Role, class Target>
void make_packed_view(message_end& end) {
  // Freeing plain memory would wait for the GPU, and hold up every message meanwhile.
  const bool on_host = end.on_host() || pools::of(end.stream) == nullptr;
  const auto packed =
      std::make_shared<packed_view>(end.view, on_host, strided_kernel_for<Target>(), end.stream, *end.engine);
  end.packed = packed;
  end.data = packed->data();
  end.kind = on_host ? memory_kind::pageable : memory_kind::device;
  end.pool = on_host ? nullptr : pools::of(end.stream);
  end.spans_mappings = end.unfit_for_mpi = false;
  end.gpu = end.stream;
  if constexpr (Role == role::source) {
    packed->pack(end.stream);
  } else if (!on_host && end.stream.stream == cudaStreamPerThread) {
    packed->keep_until_now(end.stream);  // another thread would free it on a stream that does not follow the allocation
  }
}

/// `view` is as `layout_of` made it.
inline message_end locate_view(layout view, role side, void (*make_packed)(message_end&), stream_ref stream,
                               engine& via) {
  if (is_empty(view)) return locate_end({}, side, stream, via);
  if (side == role::destination) require_no_aliasing(view, "the destination");
  std::reverse(view.axes().begin(), view.axes().end());  // the first axis is the innermost
  const layout rows = packing(view).src;
  message_end end = locate_end(rows, side, stream, via);
  end.exact = true;
  if (rows.rank == 0) return end;

  end.data = nullptr;

  end.view = view;
  end.make_packed = make_packed;
  return end;
}

template <mdspan_like View>
struct strided_message<View> {
  template <role Role>
  static message_end end(const View& view, stream_ref stream, engine& via) {
    using element = typename View::element_type;
    constexpr bool writes = Role == role::destination;
    if constexpr (check_view<View>() &&
                  check_elements<element, std::conditional_t<writes, element, std::remove_const_t<element>>>()) {
      return locate_view(detail::layout_of(view, writes ? "the destination" : "the source"), Role,
                         make_packed_view<Role, FERRY_DETAIL_TARGET>, stream, via);
    } else {
      return {};
    }
  }
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging
