# Runs the example PROGRAM as a user would, mistakes included.

macro(run)
  execute_process(COMMAND "${PROGRAM}" ${ARGN} RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE errors)
  string(REGEX REPLACE "ferry-sim: [^\n]*\n" "" errors "${errors}")
  set(seen "`${PROGRAM} ${ARGN}` gave status ${status}:\n${output}${errors}")
endmacro()

run(--help)
if(NOT status EQUAL 0 OR NOT output MATCHES "^usage: ")
  message(FATAL_ERROR "${seen}")
endif()

foreach(mistake banana -1 0 12x 99999999999999999999999 "1;2")
  run(${mistake})
  if(NOT status EQUAL 2 OR NOT errors MATCHES "^[^\n]+\n$")
    message(FATAL_ERROR "Expected one line and status 2, but ${seen}")
  endif()
endforeach()

run()
if(NOT SIMULATED AND status EQUAL 2 AND errors MATCHES "^[^\n]*no CUDA GPU or driver was found\n$")
  message("skipped: there is no GPU")
elseif(NOT status EQUAL 0)
  message(FATAL_ERROR "${seen}")
elseif(SIMULATED AND (NOT "${output}${errors}" MATCHES "simulated" OR output MATCHES "[0-9] (ms|us|GB/s)"))
  message(FATAL_ERROR "A simulated run must say so and time nothing, but ${seen}")
endif()
