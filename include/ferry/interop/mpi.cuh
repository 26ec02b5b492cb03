#pragma once

// Lets the point-to-point calls of `mpi::communicator` take a `cuda::std::mdspan` with any strides. Its elements travel
// in row-major order with no gaps, so the other end may have another shape, or be a flat range. A message must fill an
// mdspan exactly.

#include <ferry/ferry.cuh>
#include <ferry/interop/mpi.hpp>

namespace ferry::inline v1::detail::messaging {

/// On the host for a view of the host, and otherwise from the pool of the stream's GPU.
class packed_view final : public packed_copy {
 public:
  packed_view(const layout& view, bool on_host, const bound_stream& stream, engine_state& engine)
      : view_{view}, engine_{engine} {
    if (on_host) {
      host_ = std::make_unique_for_overwrite<std::byte[]>(view.bytes());
    } else {
      device_ = {view.bytes(), pools::of(stream), stream};
    }
  }

  [[nodiscard]] std::byte* data() const { return host_ ? host_.get() : static_cast<std::byte*>(device_.get()); }

  void pack(cudaStream_t on) { queue({view_, view_.packed_at(address_at(data()))}, on); }
  void unpack(cudaStream_t on) override { queue({view_.packed_at(address_at(data())), view_}, on); }

 private:
  void queue(const layout_pair& ends, cudaStream_t on) {
    run(engine_, route_strided(engine_, normalised(ends, leader::dst)), detail::bind(on), completion::queued);
  }

  layout view_;
  engine_state& engine_;
  std::unique_ptr<std::byte[]> host_;
  device_block device_;
};

/// `view` is as `layout_of` made it.
inline message_end locate_view(layout view, role side, stream_ref stream, engine& via) {
  if (is_empty(view)) return locate_end({}, stream, via);
  if (side == role::destination) require_no_aliasing(view, "the destination");
  std::ranges::reverse(view.axes());  // the first axis is the innermost
  message_end end = locate_end({pointer_to(view.begin()), view.end() - view.begin()}, stream, via);
  end.exact = true;
  if (packing(view).src.rank == 0) return end;

  const bool on_host = end.on_host();
  end.data = nullptr;
  end.bytes = view.bytes();
  end.prepare([&] {
    const auto packed = std::make_shared<packed_view>(view, on_host, end.stream, *end.engine);
    end.packed = packed;
    end.data = packed->data();
    end.kind = on_host ? memory_kind::pageable : memory_kind::device;
    end.pool = on_host ? nullptr : pools::of(end.stream);
    end.gpu = end.stream;
    if (side == role::source) packed->pack(end.stream.stream);
  });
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
      return locate_view(detail::layout_of(view, writes ? "the destination" : "the source"), Role, stream, via);
    } else {
      return {};
    }
  }
};

}  // namespace ferry::inline v1::detail::messaging
