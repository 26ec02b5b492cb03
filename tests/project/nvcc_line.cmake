# Builds the example NAME with the line in its first comment, beside nothing but the headers, and WITHOUT that flag.

set(work "${CMAKE_CURRENT_BINARY_DIR}/nvcc_line/${NAME}${WITHOUT}")
file(REMOVE_RECURSE "${work}")
file(COPY "${SOURCE_DIR}/examples/${NAME}.cu" DESTINATION "${work}/examples")
file(CREATE_LINK "${SOURCE_DIR}/include" "${work}/include" SYMBOLIC)

file(STRINGS "${work}/examples/${NAME}.cu" line REGEX "^// +nvcc ")
string(REGEX REPLACE "^// +nvcc " "" line "${line}")
separate_arguments(arguments UNIX_COMMAND "${line}")
list(REMOVE_ITEM arguments "${WITHOUT}")
execute_process(COMMAND "${NVCC}" ${arguments} WORKING_DIRECTORY "${work}" COMMAND_ERROR_IS_FATAL ANY)
if(NOT EXISTS "${work}/${NAME}")
  message(FATAL_ERROR "`nvcc ${line}` did not build ${NAME}")
endif()
