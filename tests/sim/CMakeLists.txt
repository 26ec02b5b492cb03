set_source_files_properties(conformance_per_thread.cu PROPERTIES COMPILE_DEFINITIONS CUDA_API_PER_THREAD_DEFAULT_STREAM)

block()
  # It uses one GPU, so more nodes would add nothing.
  set(FERRY_TEST_NODES single)
  set(FERRY_TEST_SEEDS 0 1 2 3)
  ferry_add_test(conformance conformance_capture.cu conformance_contexts.cu conformance_graph_memory.cu
                 conformance_host_memory.cu conformance_kernels.cu conformance_mappings.cu conformance_memory.cu
                 conformance_per_thread.cu conformance_processes.cu conformance_streams.cu)
endblock()

if(NOT FERRY_BUILD_SIMULATED)
  return()
endif()

block()
  set(FERRY_BUILD_NATIVE OFF)
  set(FERRY_TEST_NODES mesh8)
  set(FERRY_TEST_SEEDS 0 1 2 3)
  ferry_add_test(simulator access_reports.cu context_reports.cu controls.cu features.cu kernels.cu nodes.cu
                 reports.cu schedules.cu)
endblock()

ferry_add_simulated_executable(missing_wait missing_wait.cu)
add_test(NAME missing_wait.shows COMMAND missing_wait)
add_test(NAME missing_wait.mended COMMAND missing_wait mended)
set_tests_properties(missing_wait.shows missing_wait.mended PROPERTIES LABELS simulated ENVIRONMENT FERRY_SIM_SEED=2)
set_tests_properties(missing_wait.shows PROPERTIES PASS_REGULAR_EXPRESSION "status 1.*FERRY_SIM_SEED=2")

# A sanitizer adds nothing to a program that does not build.
if(FERRY_SANITIZERS)
  return()
endif()

function(expect_build_error feature message)
  ferry_add_simulated_executable(lacks_${feature} out_of_scope.cu)
  string(TOUPPER ${feature} definition)
  target_compile_definitions(lacks_${feature} PRIVATE ${definition})
  set_target_properties(lacks_${feature} PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
  add_test(NAME simulator.lacks_${feature} COMMAND ${CMAKE_COMMAND} --build "${PROJECT_BINARY_DIR}" --target lacks_${feature})
  set_tests_properties(simulator.lacks_${feature} PROPERTIES LABELS simulated RUN_SERIAL ON PASS_REGULAR_EXPRESSION "${message}")
endfunction()

expect_build_error(barrier "has no barriers or warp intrinsics")
expect_build_error(large_parameters "at most 32,764 bytes")
expect_build_error(shared_memory "has no __shared__ memory")
expect_build_error(unmodelled_call "undefined .*cudaFreeArray")
