ferry_add_test(interop thrust_test.cu resource_test.cu nvtx_test.cu)

if(FERRY_NVTX_INCLUDE_DIR)
  add_library(test_profiler OBJECT EXCLUDE_FROM_ALL profiler.cpp with_nvtx.cpp)
  target_include_directories(test_profiler SYSTEM PRIVATE "${FERRY_NVTX_INCLUDE_DIR}")
  target_link_libraries(test_profiler PRIVATE ferry::headers)
endif()
foreach(program IN LISTS ferry_programs)
  # Before version 3.1, CCCL hides its resources otherwise.
  target_compile_definitions(${program} PRIVATE LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE)
  # Thrust's references on the CPU are made from null pointers.
  target_compile_options(${program} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize=null>")
  if(FERRY_NVTX_INCLUDE_DIR)
    target_compile_definitions(${program} PRIVATE FERRY_TEST_HAS_NVTX)
    target_link_libraries(${program} PRIVATE test_profiler)
  endif()
endforeach()

# RMM's library has a CUDA runtime of its own inside, so it cannot run on the simulated node.
if(FERRY_BUILD_NATIVE)
  find_package(rmm CONFIG QUIET)
  if(rmm_FOUND)
    add_executable(test_rmm rmm_test.cpp)
    target_include_directories(test_rmm PRIVATE "${PROJECT_SOURCE_DIR}/tests")
    target_link_libraries(test_rmm PRIVATE rmm::rmm ferry::ferry ferry_test_main)
    add_test(NAME rmm.card COMMAND test_rmm)
    set_tests_properties(rmm.card PROPERTIES LABELS card SKIP_RETURN_CODE ${FERRY_SKIPPED} TIMEOUT 600
                                             RESOURCE_LOCK card)
  else()
    add_test(NAME rmm.card COMMAND "${CMAKE_COMMAND}" -E echo "skipped: RMM was not found")
    set_tests_properties(rmm.card PROPERTIES LABELS card SKIP_REGULAR_EXPRESSION "skipped: ")
  endif()
endif()
