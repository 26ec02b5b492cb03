#pragma once

#include <ferry/engine/detail/tracer.hpp>

#include <nvtx3/nvToolsExt.h>

#include <array>
#include <locale>
#include <ostream>
#include <streambuf>

// Including this turns tracing on, from the start of the program.

namespace ferry::inline v1::detail::nvtx {

/// Text on the stack, since a transfer allocates nothing.
class label : public std::streambuf {
 public:
  label() { setp(text_.data(), text_.data() + text_.size() - 1); }

  [[nodiscard]] const char* c_str() const { return text_.data(); }

 private:
  std::array<char, 160> text_{};
};

inline nvtxDomainHandle_t domain() {
  static auto* const handle = nvtxDomainCreateA("ferry");
  return handle;
}

inline void begin(const traced_transfer& transfer) noexcept {
  label message;
  std::ostream out{&message};
  out.imbue(std::locale::classic());
  out << transfer.verb << ", " << transfer.bytes << " bytes, ";
  if (transfer.kind != route_kind::none) out << transfer.src << " -> " << transfer.dst << ": " << transfer.kind;
  if (transfer.kind == route_kind::none) out << transfer.dst;

  nvtxEventAttributes_t event{};
  event.version = NVTX_VERSION;
  event.size = sizeof event;
  event.messageType = NVTX_MESSAGE_TYPE_ASCII;
  event.message.ascii = message.c_str();
  event.payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
  event.payload.ullValue = transfer.bytes;
  nvtxDomainRangePushEx(domain(), &event);
}

inline void end() noexcept { nvtxDomainRangePop(domain()); }

inline bool install() noexcept {
  static constexpr tracer hooks{begin, end};
  stay_loaded();
  const tracer* none = nullptr;
  return tracer::current.compare_exchange_strong(none, &hooks);
}

[[maybe_unused]] static const bool installed = install();

}  // namespace ferry::inline v1::detail::nvtx
