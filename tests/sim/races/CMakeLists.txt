set(FERRY_BUILD_NATIVE OFF)
set(FERRY_TEST_NODES nvlink8)
if(NOT FERRY_CHECK_RACES) # that build is for the other tests
  set(FERRY_TEST_SEEDS 0 1 2 3)
endif()
ferry_add_test(races CHECK_RACES cuda_orders.cu host_orders.cu pageable.cu removed_waits.cu reports.cu)
# Apart, because finding a line takes much longer in a file that has all of ferry.
ferry_add_test(races_with_ferry CHECK_RACES with_ferry.cu)
if(NOT FERRY_CHECK_RACES) # the checker's verdict hardly depends on the schedule
  set_property(TEST races.nvlink8.0 races.nvlink8.3 races_with_ferry.nvlink8.0 races_with_ferry.nvlink8.3 APPEND
               PROPERTY LABELS matrix)
endif()

# The checker knows GCC's OpenMP library.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  target_link_libraries(test_races_sim PRIVATE OpenMP::OpenMP_CXX)
endif()

# What the docs show.
ferry_add_simulated_executable(missing_wait_races CHECK_RACES ../missing_wait.cu)
add_test(NAME missing_wait.named COMMAND "${CMAKE_COMMAND}" "-DPROGRAM=$<TARGET_FILE:missing_wait_races>"
                                         "-DSOURCE_DIR=${PROJECT_SOURCE_DIR}" -P "${CMAKE_CURRENT_SOURCE_DIR}/shown.cmake")
add_test(NAME missing_wait.silent COMMAND missing_wait_races mended)
set_tests_properties(missing_wait.named missing_wait.silent PROPERTIES LABELS simulated)
