#pragma once

#include <ferry/engine/detail/executing/trace.hpp>
#include <ferry/runtime/detail/process.hpp>

#include <nvtx3/nvToolsExt.h>

// Including this turns tracing on, from the start of the program.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::nvtx {

inline nvtxDomainHandle_t domain() {
  static auto* const handle = nvtxDomainCreateA("ferry");
  return handle;
}

inline nvtxEventAttributes_t event_of(const trace_label& label) {
  nvtxEventAttributes_t event{};
  event.version = NVTX_VERSION;
  event.size = sizeof event;
  event.messageType = NVTX_MESSAGE_TYPE_ASCII;
  event.message.ascii = label.text();
  event.payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
  event.payload.ullValue = label.bytes();
  return event;
}

inline void push(const trace_label& label) noexcept {
  const nvtxEventAttributes_t event = event_of(label);
  nvtxDomainRangePushEx(domain(), &event);
}

inline void pop() noexcept { nvtxDomainRangePop(domain()); }

inline std::uint64_t start(const trace_label& label) noexcept {
  const nvtxEventAttributes_t event = event_of(label);
  return nvtxDomainRangeStartEx(domain(), &event);
}

inline void end(std::uint64_t range) noexcept { nvtxDomainRangeEnd(domain(), range); }

inline bool install() noexcept {
  static constexpr tracer hooks{push, pop, start, end};
  stay_loaded();
  const tracer* none = nullptr;
  return tracer::current.compare_exchange_strong(none, &hooks);
}

[[maybe_unused]] static const bool installed = install();

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail::nvtx
