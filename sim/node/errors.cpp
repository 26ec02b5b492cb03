// The last-error slot, and the words for errors.

#include "call.hpp"

namespace ferry::sim::detail {
namespace {

struct error_words {
  cudaError_t status;
  const char* name;
  const char* meaning;
};

#define FERRY_SIM_ERROR(status, meaning) {status, #status, meaning}
constexpr error_words known_errors[]{
    FERRY_SIM_ERROR(cudaSuccess, "no error"),
    FERRY_SIM_ERROR(cudaErrorInvalidValue, "invalid argument"),
    FERRY_SIM_ERROR(cudaErrorMemoryAllocation, "out of memory"),
    FERRY_SIM_ERROR(cudaErrorInitializationError, "initialization error"),
    FERRY_SIM_ERROR(cudaErrorCudartUnloading, "driver shutting down"),
    FERRY_SIM_ERROR(cudaErrorInvalidConfiguration, "invalid configuration argument"),
    FERRY_SIM_ERROR(cudaErrorInvalidPitchValue, "invalid pitch argument"),
    FERRY_SIM_ERROR(cudaErrorInvalidMemcpyDirection, "invalid copy direction for memcpy"),
    FERRY_SIM_ERROR(cudaErrorInsufficientDriver, "CUDA driver version is insufficient for CUDA runtime version"),
    FERRY_SIM_ERROR(cudaErrorDevicesUnavailable, "CUDA-capable device(s) is/are busy or unavailable"),
    FERRY_SIM_ERROR(cudaErrorInvalidDeviceFunction, "invalid device function"),
    FERRY_SIM_ERROR(cudaErrorNoDevice, "no CUDA-capable device is detected"),
    FERRY_SIM_ERROR(cudaErrorInvalidDevice, "invalid device ordinal"),
    FERRY_SIM_ERROR(cudaErrorDeviceUninitialized, "invalid device context"),
    FERRY_SIM_ERROR(cudaErrorMapBufferObjectFailed, "mapping of buffer object failed"),
    FERRY_SIM_ERROR(cudaErrorNoKernelImageForDevice, "no kernel image is available for execution on the device"),
    FERRY_SIM_ERROR(cudaErrorECCUncorrectable, "uncorrectable ECC error encountered"),
    FERRY_SIM_ERROR(cudaErrorPeerAccessUnsupported, "peer access is not supported between these two devices"),
    FERRY_SIM_ERROR(cudaErrorOperatingSystem, "OS call failed or operation not supported on this OS"),
    FERRY_SIM_ERROR(cudaErrorInvalidResourceHandle, "invalid resource handle"),
    FERRY_SIM_ERROR(cudaErrorIllegalState, "the operation cannot be performed in the present state"),
    FERRY_SIM_ERROR(cudaErrorSymbolNotFound, "named symbol not found"),
    FERRY_SIM_ERROR(cudaErrorNotReady, "device not ready"),
    FERRY_SIM_ERROR(cudaErrorIllegalAddress, "an illegal memory access was encountered"),
    FERRY_SIM_ERROR(cudaErrorLaunchOutOfResources, "too many resources requested for launch"),
    FERRY_SIM_ERROR(cudaErrorLaunchTimeout, "the launch timed out and was terminated"),
    FERRY_SIM_ERROR(cudaErrorPeerAccessAlreadyEnabled, "peer access is already enabled"),
    FERRY_SIM_ERROR(cudaErrorPeerAccessNotEnabled, "peer access has not been enabled"),
    FERRY_SIM_ERROR(cudaErrorContextIsDestroyed, "context is destroyed"),
    FERRY_SIM_ERROR(cudaErrorAssert, "device-side assert triggered"),
    FERRY_SIM_ERROR(cudaErrorTooManyPeers, "peer mapping resources exhausted"),
    FERRY_SIM_ERROR(cudaErrorHostMemoryAlreadyRegistered,
                    "part or all of the requested memory range is already mapped"),
    FERRY_SIM_ERROR(cudaErrorHostMemoryNotRegistered, "pointer does not correspond to a registered memory region"),
    FERRY_SIM_ERROR(cudaErrorMisalignedAddress, "misaligned address"),
    FERRY_SIM_ERROR(cudaErrorLaunchFailure, "unspecified launch failure"),
    FERRY_SIM_ERROR(cudaErrorNotPermitted, "operation not permitted"),
    FERRY_SIM_ERROR(cudaErrorNotSupported, "operation not supported"),
    FERRY_SIM_ERROR(cudaErrorStreamCaptureUnsupported, "operation not permitted when stream is capturing"),
    FERRY_SIM_ERROR(cudaErrorStreamCaptureInvalidated, "operation failed due to a previous error during capture"),
    FERRY_SIM_ERROR(cudaErrorStreamCaptureMerge, "operation would result in a merge of separate capture sequences"),
    FERRY_SIM_ERROR(cudaErrorStreamCaptureUnmatched, "capture was not ended in the same stream as it began"),
    FERRY_SIM_ERROR(cudaErrorStreamCaptureUnjoined, "capturing stream has unjoined work"),
    FERRY_SIM_ERROR(cudaErrorStreamCaptureIsolation, "dependency created on uncaptured work in another stream"),
    FERRY_SIM_ERROR(cudaErrorStreamCaptureImplicit,
                    "operation would make the legacy stream depend on a capturing blocking stream"),
    FERRY_SIM_ERROR(cudaErrorCapturedEvent, "operation not permitted on an event last recorded in a capturing stream"),
    FERRY_SIM_ERROR(cudaErrorStreamCaptureWrongThread,
                    "attempt to terminate a thread-local capture sequence from another thread"),
    FERRY_SIM_ERROR(cudaErrorHardwareStackError, "hardware stack error"),
    FERRY_SIM_ERROR(cudaErrorIllegalInstruction, "an illegal instruction was encountered"),
    FERRY_SIM_ERROR(cudaErrorInvalidAddressSpace, "operation not supported on global/shared address space"),
    FERRY_SIM_ERROR(cudaErrorInvalidPc, "invalid program counter"),
    FERRY_SIM_ERROR(cudaErrorMpsClientTerminated, "the MPS client has been terminated by the server"),
    FERRY_SIM_ERROR(cudaErrorExternalDevice, "an async error has occured in external entity outside of CUDA"),
#if CUDART_VERSION >= 12080
    FERRY_SIM_ERROR(cudaErrorContained, "Invalid access of peer GPU memory over nvlink or a hardware error"),
    FERRY_SIM_ERROR(cudaErrorTensorMemoryLeak, "tensor memory not completely freed"),
#endif
    FERRY_SIM_ERROR(cudaErrorUnknown, "unknown error"),
};
#undef FERRY_SIM_ERROR

error_words words_for(cudaError_t status) {
  for (const error_words& words : known_errors) {
    if (words.status == status) return words;
  }
  return {status, "unrecognized error code", "unrecognized error code"};
}

// Not through runtime_call: these must neither fail nor store an error.
cudaError_t read_last_error(const char* call) {
  if (current_phase == phase::running && !this_thread.in_host_function) {
    const std::lock_guard lock{the_machine().mutex};
    ++the_machine().calls[call];
  }
  return chosen().shape.has_driver ? this_thread.last_error : cudaErrorInsufficientDriver;
}

}  // namespace

extern "C" {

cudaError_t cudaPeekAtLastError() { return read_last_error(__func__); }

cudaError_t cudaGetLastError() {
  const cudaError_t status = read_last_error(__func__);
  this_thread.last_error = cudaSuccess;
  return status;
}

const char* cudaGetErrorName(cudaError_t status) { return words_for(status).name; }

const char* cudaGetErrorString(cudaError_t status) { return words_for(status).meaning; }

}  // extern "C"
}  // namespace ferry::sim::detail
