#pragma once

#include <ferry/interop/detail/identity.hpp>
#include <ferry/runtime/detail/contexts/bound_stream.hpp>
#include <ferry/runtime/detail/event_base.hpp>
#include <ferry/runtime/stream_ref.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::ipc {

/// Names an `ipc::event` for the other processes of the node. Trivially copyable, and holds nothing.
class event_handle {
 public:
  /// Names nothing: a place to receive one into.
  event_handle() = default;

 private:
  friend class event;

  static constexpr std::uint64_t this_format = 0x31657972'72656621;

  std::uint64_t format_ = 0;
  std::uint64_t process_ = 0;
  cudaIpcEventHandle_t handle_{};
};

/// An event that processes share. Move-only. `stream.wait(event)` waits for the latest record that any of them has
/// made so far, so the process that records must tell the one that waits when it has done so.
class event : public detail::event_base {
 public:
  /// A new event. It must outlive those that are opened from it.
  explicit event(ferry::device gpu) : event_base{gpu, cudaEventInterprocess | cudaEventDisableTiming} {
    const detail::context_scope scope{where()};
    detail::check(cudaIpcGetEventHandle(&name_.handle_, get()), "cudaIpcGetEventHandle", gpu.get());
    name_.format_ = event_handle::this_format;
    name_.process_ = detail::process_token();
  }

  /// Opens another process's event, to be recorded on streams of `gpu`. Streams of any GPU may wait for it.
  event(const event_handle& name, ferry::device gpu)
      : event_base{gpu, [&](cudaEvent_t* opened) { open(name, gpu, opened); }}, name_{name} {}

  /// What another process opens. This one cannot.
  [[nodiscard]] event_handle handle() const noexcept { return name_; }

  /// From now on the event stands, in every process, for all that `stream` has been given so far.
  void record(stream_ref stream) {
    const detail::bound_stream in = detail::bind(stream);
    in.refuse_capture("the record of an ipc::event");
    const detail::context_scope scope{in};
    record_on(stream);
  }

 private:
  static void open(const event_handle& name, ferry::device gpu, cudaEvent_t* opened) {
    if (name.format_ != event_handle::this_format) detail::reject("these bytes are not the handle of an ipc::event");
    if (name.process_ == detail::process_token()) {
      detail::reject("the event was made by this process, which cannot open it: use the original");
    }

    detail::check(cudaIpcOpenEventHandle(opened, name.handle_), "cudaIpcOpenEventHandle", gpu.get());
  }

  event_handle name_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::ipc
