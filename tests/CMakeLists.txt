include("${PROJECT_SOURCE_DIR}/cmake/catch2.cmake")

set(FERRY_TEST_NODES single pcie2 pcie4 nvlink8 mesh8 lying2 crowded10 dgx1 CACHE STRING "Simulated nodes to test on")
set(FERRY_TEST_SEEDS 1 2 3 CACHE STRING "Schedules to test each node with; 3 runs all streams as one queue")

# What Catch2 exits with when it skipped every test.
set(FERRY_SKIPPED 4)

add_library(ferry_test_main STATIC support/main.cpp)
target_link_libraries(ferry_test_main PUBLIC Catch2::Catch2)

# ferry_add_test(name sources...): one body of Catch2 tests, as `test_<name>` for the card and `test_<name>_sim` for
# every simulated node and seed. Tests tagged [alone] choose their own node, so they run once for each seed.
function(ferry_add_test name)
  ferry_merge_sources(sources ${name} ${ARGN})
  ferry_add_program(test_${name} ${sources})
  foreach(program IN LISTS ferry_programs)
    target_include_directories(${program} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
    target_link_libraries(${program} PRIVATE ferry_test_main)
  endforeach()
  set(ferry_programs ${ferry_programs} PARENT_SCOPE)

  if(FERRY_BUILD_NATIVE)
    add_test(NAME ${name}.card COMMAND test_${name})
    set_tests_properties(${name}.card PROPERTIES LABELS card SKIP_RETURN_CODE ${FERRY_SKIPPED} TIMEOUT 600
                                                 RESOURCE_LOCK card)
  endif()
  if(NOT FERRY_BUILD_SIMULATED)
    return()
  endif()
  list(LENGTH FERRY_TEST_NODES nodes)
  list(LENGTH FERRY_TEST_SEEDS seeds)
  foreach(node IN LISTS FERRY_TEST_NODES)
    list(FIND FERRY_TEST_NODES ${node} row)
    set(filter "~[alone]")
    set(cost 1)
    if(row EQUAL 0)
      set(filter "")
      set(cost 2) # these take longest, so they start first and no core idles at the end
    endif()
    foreach(seed IN LISTS FERRY_TEST_SEEDS)
      # A diagonal has every node and every seed. The other pairs are left to the preset `matrix`.
      list(FIND FERRY_TEST_SEEDS ${seed} column)
      math(EXPR off_diagonal "${row} % ${seeds} - ${column} % ${nodes}")
      set(labels simulated)
      if(NOT off_diagonal EQUAL 0)
        list(APPEND labels matrix)
      endif()
      add_test(NAME ${name}.${node}.${seed} COMMAND test_${name}_sim ${filter})
      set_tests_properties(
        ${name}.${node}.${seed} PROPERTIES LABELS "${labels}" SKIP_RETURN_CODE ${FERRY_SKIPPED} TIMEOUT 600 COST ${cost}
                                           ENVIRONMENT "FERRY_SIM_NODE=${node};FERRY_SIM_SEED=${seed}")
    endforeach()
  endforeach()
endfunction()

# ferry_add_skipped_test(name label reason): shows that a test was left out.
function(ferry_add_skipped_test name label reason)
  add_test(NAME ${name} COMMAND "${CMAKE_COMMAND}" -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES LABELS ${label} SKIP_REGULAR_EXPRESSION "skipped: ")
endfunction()

if(NOT FERRY_BUILD_NATIVE)
  ferry_add_skipped_test(all_tests_on_real_gpus card "they are built where there is a GPU, or by the preset card")
endif()

set_source_files_properties(copy/per_thread_stream_test.cpp PROPERTIES COMPILE_DEFINITIONS
                                                                       CUDA_API_PER_THREAD_DEFAULT_STREAM)

# These folders share a program, because compiling the library is most of what each would cost.
ferry_add_test(
  core
  runtime/device_test.cpp
  runtime/stream_test.cu
  runtime/waiting_test.cu
  runtime/process_test.cpp
  memory/buffer_test.cpp
  memory/cpus_test.cpp
  memory/pinning_test.cpp
  memory/graph_memory_test.cpp
  engine/planning_test.cpp
  engine/staging_test.cu
  engine/shape_test.cpp
  engine/peer_test.cpp
  engine/failure_test.cpp
  engine/control_test.cpp
  engine/neighbour_test.cpp
  engine/scheduling_test.cpp
  copy/copy_test.cpp
  copy/order_test.cpp
  copy/fill_test.cpp
  copy/prefetcher_test.cpp
  copy/capture_test.cpp
  copy/legacy_stream_test.cpp
  copy/per_thread_stream_test.cpp
  copy/stress/stress_test.cu)

find_file(FERRY_DRIVER_TYPES driver_types.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
foreach(program IN LISTS ferry_programs)
  target_compile_definitions(${program} PRIVATE FERRY_TEST_DRIVER_TYPES="${FERRY_DRIVER_TYPES}")
endforeach()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder IN LISTS folders)
  cmake_path(GET folder PARENT_PATH directory)
  add_subdirectory("${directory}")
endforeach()
