ferry_add_test(ipc ipc_test.cpp)

include("${PROJECT_SOURCE_DIR}/cmake/mpi.cmake")

if(FERRY_CAN_LAUNCH_MPI AND NOT FERRY_SANITIZERS MATCHES "thread")
  # Always one translation unit, which fixes the order of the tests: it must be the same on every rank.
  ferry_add_program(test_mpi all_mpi_tests.cu)
  ferry_link_mpi(${ferry_programs})
  foreach(program IN LISTS ferry_programs)
    target_include_directories(${program} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
    target_link_libraries(${program} PRIVATE Catch2::Catch2)
  endforeach()
endif()

if(FERRY_BUILD_NATIVE)
  ferry_add_mpi_test(mpi.card.shm card 2 shm "" test_mpi)
  ferry_add_mpi_test(mpi.card.tcp card 2 tcp "" test_mpi)
  ferry_add_mpi_test(mpi.card.threads card 2 shm "" test_mpi "[threads]")
  ferry_add_mpi_test(mpi.card.huge card 2 shm "" test_mpi "[huge]")
endif()

function(add_simulated_ranks name node seed ranks transport)
  ferry_add_mpi_test(${name}.${node}.${seed}.${transport} simulated ${ranks} ${transport}
                     "FERRY_SIM_NODE=${node};FERRY_SIM_SEED=${seed}" ${ARGN})
endfunction()

if(FERRY_BUILD_SIMULATED)
  add_simulated_ranks(mpi single 1 2 shm test_mpi_sim)
  add_simulated_ranks(mpi nvlink8 2 4 shm test_mpi_sim)
  add_simulated_ranks(mpi lying2 3 2 tcp test_mpi_sim)
  add_simulated_ranks(mpi pcie2 4 3 tcp test_mpi_sim)
  add_simulated_ranks(mpi_threads nvlink8 1 2 shm test_mpi_sim "[threads]")
  add_simulated_ranks(mpi_fresh crowded10 1 2 shm test_mpi_sim "[fresh]")
  add_simulated_ranks(mpi_ring pcie4 2 4 shm mpi_ring_sim)
  if(NOT FERRY_SANITIZERS)
    add_simulated_ranks(mpi_huge nvlink8 2 2 shm test_mpi_sim "[huge]")
  endif()
endif()
