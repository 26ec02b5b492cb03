# The report that the docs show is the one that PROGRAM prints, apart from addresses and folders.
cmake_minimum_required(VERSION 3.25)

execute_process(COMMAND "${CMAKE_COMMAND}" -E env FERRY_SIM_SEED=3 "${PROGRAM}" RESULT_VARIABLE status ERROR_VARIABLE output)
string(REPLACE "${SOURCE_DIR}/tests/sim/" "" output "${output}")
string(REGEX REPLACE "0x[0-9a-f]+" "0x7f3c5a200f00" output "${output}")
if(NOT status EQUAL 66 OR NOT output MATCHES "ferry-sim: race .*  missing: [^\n]*")
  message(FATAL_ERROR "The program gave ${status}, and printed:\n${output}")
endif()

foreach(page README.md docs/simulation.md)
  file(READ "${SOURCE_DIR}/${page}" text)
  string(FIND "${text}" "${CMAKE_MATCH_0}" position)
  if(position EQUAL -1)
    message(SEND_ERROR "${page} does not show:\n${CMAKE_MATCH_0}")
  endif()
endforeach()
