# MPI for ferry's own example, tests and benchmark. Without it MPI_CXX_FOUND is false, and they are left out.

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3.0 QUIET COMPONENTS CXX)

# The launch flags are Open MPI's.
set(FERRY_CAN_LAUNCH_MPI OFF)
if(MPI_CXX_FOUND AND MPIEXEC_EXECUTABLE)
  execute_process(COMMAND "${MPIEXEC_EXECUTABLE}" --version OUTPUT_VARIABLE launcher_version ERROR_QUIET)
  if(launcher_version MATCHES "Open MPI|OpenRTE")
    set(FERRY_CAN_LAUNCH_MPI ON)
  endif()
endif()

function(ferry_link_mpi)
  foreach(program IN LISTS ARGN)
    # Not MPI::MPI_CXX itself, whose flags for the host compiler nvcc may refuse.
    target_include_directories(${program} SYSTEM PRIVATE ${MPI_CXX_INCLUDE_DIRS})
    target_link_libraries(${program} PRIVATE ${MPI_CXX_LIBRARIES})
  endforeach()
endfunction()

# Sets `result` to a command that starts `ranks` ranks on this machine. `transport` is shm or tcp; nothing but the
# loopback interface is ever used.
function(ferry_mpi_launcher result ranks transport)
  set(command "${MPIEXEC_EXECUTABLE}" -n ${ranks} --oversubscribe --bind-to none --mca plm isolated --mca pml ob1
              --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo)
  if(transport STREQUAL "tcp")
    list(APPEND command --mca btl self,tcp)
  else()
    list(APPEND command --mca btl self,vader)
  endif()
  execute_process(COMMAND id -u OUTPUT_VARIABLE user OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(user STREQUAL "0")
    list(APPEND command --allow-run-as-root)
  endif()
  set(${result} ${command} PARENT_SCOPE)
endfunction()

# ferry_add_mpi_test(name label ranks transport environment program arguments...). Shown as skipped if it cannot run.
function(ferry_add_mpi_test name label ranks transport environment program)
  if(NOT FERRY_CAN_LAUNCH_MPI)
    set(reason "Open MPI was not found")
  elseif(FERRY_SANITIZERS MATCHES "thread")
    set(reason "Open MPI itself is not clean under ThreadSanitizer")
  endif()
  if(DEFINED reason)
    add_test(NAME ${name} COMMAND "${CMAKE_COMMAND}" -E echo "skipped: ${reason}")
    set_tests_properties(${name} PROPERTIES LABELS "${label};mpi" SKIP_REGULAR_EXPRESSION "skipped: ")
    return()
  endif()
  ferry_mpi_launcher(launcher ${ranks} ${transport})
  add_test(NAME ${name} COMMAND ${launcher} --mca mpi_yield_when_idle 1 $<TARGET_FILE:${program}> ${ARGN})
  # Open MPI leaks from plug-ins that it unloads, which no suppression can name.
  list(APPEND environment LSAN_OPTIONS=detect_leaks=0)
  set_tests_properties(${name} PROPERTIES LABELS "${label};mpi" ENVIRONMENT "${environment}" SKIP_RETURN_CODE 4
                                          TIMEOUT 300 PROCESSORS 2)
  if(label STREQUAL "card")
    set_tests_properties(${name} PROPERTIES RESOURCE_LOCK card)
  endif()
endfunction()
