# Every name of ferry's in OBJECT, which was built as release x.y.999, has that release in it.
cmake_minimum_required(VERSION 3.25)

execute_process(COMMAND "${NM}" "${OBJECT}" OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "N[K]?5ferry[0-9]+[a-z0-9_]+" names "${symbols}")
if(NOT names MATCHES "_999")
  message(FATAL_ERROR "${OBJECT} has no symbol of that release")
endif()
list(FILTER names EXCLUDE REGEX "5ferry([0-9]+v[0-9]+_[0-9]+_999|4test)")
if(names)
  message(FATAL_ERROR "These have no release in their names: ${names}")
endif()
