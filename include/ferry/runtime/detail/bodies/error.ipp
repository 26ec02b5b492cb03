#pragma once

#include <ferry/runtime/detail/process.hpp>

#include <sstream>

namespace ferry::inline FERRY_DETAIL_RELEASE {

FERRY_DETAIL_API out_of_memory::out_of_memory(std::size_t bytes, const std::string& memory)
    : message_{detail::text("ferry: cannot allocate ", bytes, " bytes of ", memory)} {}

namespace detail {

FERRY_DETAIL_API std::string joined(std::initializer_list<text_part> parts) {
  std::ostringstream message;
  text_part::print(message, parts);
  return message.str();
}

FERRY_DETAIL_API bool is_fatal(cudaError_t status) {
  switch (static_cast<int>(status)) {
    case 226:  // cudaErrorContained, and
    case 721:  // cudaErrorTensorMemoryLeak, which older toolkits have no names for
    case cudaErrorMpsClientTerminated:
    case cudaErrorExternalDevice:
    case cudaErrorIllegalAddress:
    case cudaErrorLaunchTimeout:
    case cudaErrorAssert:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalInstruction:
    case cudaErrorMisalignedAddress:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorECCUncorrectable:
    case cudaErrorNvlinkUncorrectable:
      return true;
    default:
      return false;
  }
}

FERRY_DETAIL_API void fail(cudaError_t status, const char* call, int gpu) {
  forget_error();
  if (is_fatal(status)) {
    process::fault = status;
    if (auto* const listener = process::on_context_lost.load()) listener();
  }
  throw cuda_error{status, text("ferry: ", call, " failed", gpu == no_gpu ? "" : text(" on GPU ", gpu), ": ",
                                cudaGetErrorString(status), " (", cudaGetErrorName(status), ")")};
}

}  // namespace detail

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
