include("${PROJECT_SOURCE_DIR}/cmake/mpi.cmake")
if(NOT MPI_CXX_FOUND)
  return()
endif()

add_executable(ferry_mpi_bench mpi_bench.cpp halo_step.cu)
target_link_libraries(ferry_mpi_bench PRIVATE bench_support)
ferry_link_mpi(ferry_mpi_bench)

if(FERRY_CAN_LAUNCH_MPI)
  ferry_mpi_launcher(launcher 2 shm)
  add_custom_target(
    run_mpi_bench
    COMMAND ${launcher} $<TARGET_FILE:ferry_mpi_bench> "--benchmark_out=${PROJECT_BINARY_DIR}/mpi_bench.json"
    USES_TERMINAL)
endif()
