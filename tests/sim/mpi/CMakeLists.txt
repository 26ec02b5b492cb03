include("${PROJECT_SOURCE_DIR}/cmake/mpi.cmake")

if(FERRY_CAN_LAUNCH_MPI)
  ferry_add_simulated_executable(gpu_pointer gpu_pointer.cpp)
  target_compile_options(gpu_pointer PRIVATE -g)
  ferry_link_mpi(gpu_pointer)
endif()

function(expect_mpi_report side transport call line)
  set(name simulator.mpi_${side}.${transport})
  ferry_add_mpi_test(${name} simulated 2 ${transport} "" gpu_pointer ${side})
  set_tests_properties(
    ${name} PROPERTIES PASS_REGULAR_EXPRESSION
                       "bytes of device memory[^\n]*\n  in ${call} at [^\n]*gpu_pointer.cpp:${line}: MPI was given a GPU pointer")
endfunction()

# The first faults, and the second fails in a system call.
expect_mpi_report(receive shm MPI_Recv 19)
expect_mpi_report(send tcp MPI_Send 18)
