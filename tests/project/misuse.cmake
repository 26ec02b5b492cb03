# Each marked line of misuse.cpp gives exactly one error, and that says what is wrong.
cmake_minimum_required(VERSION 3.25)

set(source "${CMAKE_CURRENT_LIST_DIR}/misuse.cpp")
execute_process(COMMAND "${COMPILER}" -std=c++20 -fsyntax-only -DMISUSE -include ferry/sim/shim.hpp ${FLAGS} "${source}"
                ERROR_VARIABLE output)
string(REPLACE ";" "," output "${output}")
string(REGEX MATCHALL ": error: [^\n]*" errors "${output}")
file(READ "${source}" text)
string(REGEX MATCHALL "// error: [^\n]*" expectations "${text}")

# The compiler reports them in an order of its own.
foreach(expected IN LISTS expectations)
  string(REPLACE "// error: " "" expected "${expected}")
  set(matching ${errors})
  list(FILTER matching INCLUDE REGEX "ferry: .*${expected}")
  if(NOT matching)
    message(FATAL_ERROR "No error says '${expected}':\n${output}")
  endif()
  list(GET matching 0 error)
  list(FIND errors "${error}" index)
  list(REMOVE_AT errors ${index})
endforeach()
if(errors)
  message(FATAL_ERROR "More errors than mistakes: ${errors}")
endif()

# So does an older standard, whichever header comes first.
file(GLOB_RECURSE headers RELATIVE "${SOURCE_DIR}/include" "${SOURCE_DIR}/include/*.hpp" "${SOURCE_DIR}/include/*.cuh")
list(FILTER headers EXCLUDE REGEX "/(detail|sim)/|version")
foreach(header IN LISTS headers)
  execute_process(COMMAND "${COMPILER}" -std=c++17 -fsyntax-only ${FLAGS} -include ${header} -x c++ /dev/null
                  ERROR_VARIABLE output)
  string(REGEX MATCHALL "error: [^\n]*" errors "${output}")
  if(NOT errors MATCHES "^[^;]*ferry: this needs C\\+\\+20[^;]*$")
    message(FATAL_ERROR "Under C++17, ${header} gives:\n${output}")
  endif()
endforeach()
