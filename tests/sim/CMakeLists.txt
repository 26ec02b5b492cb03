add_subdirectory(conformance)

if(NOT FERRY_BUILD_SIMULATED)
  return()
endif()

block()
  set(FERRY_BUILD_NATIVE OFF)
  set(FERRY_TEST_NODES mesh8)
  list(PREPEND FERRY_TEST_SEEDS 0)
  ferry_add_test(simulator access_reports.cu context_reports.cu controls.cu features.cu kernel_reports.cu
                 kernels.cu nodes.cu reports.cu schedules.cu)
  # The model does not depend on the seed, and under ThreadSanitizer its sizes take minutes.
  set(FERRY_TEST_SEEDS 1)
  if(NOT FERRY_SANITIZERS MATCHES "thread")
    ferry_add_test(timing timing.cu)
  endif()
endblock()

ferry_add_simulated_executable(missing_wait missing_wait.cu)
add_test(NAME missing_wait.shows COMMAND missing_wait)
add_test(NAME missing_wait.mended COMMAND missing_wait mended)
set_tests_properties(missing_wait.shows missing_wait.mended PROPERTIES LABELS simulated ENVIRONMENT FERRY_SIM_SEED=2)
set_tests_properties(missing_wait.shows PROPERTIES PASS_REGULAR_EXPRESSION "status 1.*FERRY_SIM_SEED=2")

# The race checker takes a sanitizer's place, and a sanitizer adds nothing to a program that does not build.
if(FERRY_SANITIZERS)
  return()
endif()

add_subdirectory(mpi)
add_subdirectory(races)
add_subdirectory(toolkit)

function(expect_build_error mistake message)
  ferry_add_simulated_executable(${mistake} does_not_build.cu)
  string(TOUPPER ${mistake} definition)
  target_compile_definitions(${mistake} PRIVATE ${definition})
  set_target_properties(${mistake} PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
  add_test(NAME simulator.${mistake} COMMAND ${CMAKE_COMMAND} --build "${PROJECT_BINARY_DIR}" --target ${mistake})
  set_tests_properties(simulator.${mistake} PROPERTIES LABELS simulated RUN_SERIAL ON PASS_REGULAR_EXPRESSION "${message}")
endfunction()

expect_build_error(sorts_with_cub "error: [^\n]*has no <cub/device/device_radix_sort.cuh>")
expect_build_error(uses_curand "error: [^\n]*has no <curand_kernel.h>")
expect_build_error(type_by_pass "does_not_build.cu:14: this declaration depends on __CUDA_ARCH__")
expect_build_error(large_parameters "at most 32,764 bytes")
expect_build_error(unmodelled_call "undefined .*cudaFreeArray")
expect_build_error(misspelt_name "does_not_build.cu:39:[0-9]+: error: [^\n]*misspelt")
