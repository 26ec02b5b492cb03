# The example load_model converts its own file, and answers each damaged one with one line.

execute_process(COMMAND "${PROGRAM}" --bf16 RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
if(NOT status EQUAL 0 OR NOT output MATCHES "100%")
  message(FATAL_ERROR "--bf16 gave status ${status}:\n${output}")
endif()

# `content` is a format for printf, since CMake cannot write a null character.
function(expect_refusal content cause)
  set(path "${CMAKE_CURRENT_BINARY_DIR}/damaged.safetensors")
  execute_process(COMMAND printf "${content}" OUTPUT_FILE "${path}")
  execute_process(COMMAND "${PROGRAM}" "${path}" RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE errors)
  string(REGEX REPLACE "ferry-sim: [^\n]*\n" "" errors "${errors}")
  if(NOT status EQUAL 2 OR NOT errors MATCHES "^[^\n]*damaged.safetensors[^\n]*${cause}[^\n]*\n$")
    message(FATAL_ERROR "Expected one line with '${cause}' for ${content}, but got status ${status}:\n${errors}")
  endif()
endfunction()

# With eight bytes of data after it.
function(expect_bad_header header cause)
  string(LENGTH "${header}" length)
  math(EXPR length "${length}" OUTPUT_FORMAT HEXADECIMAL)
  string(REPLACE "0x" "\\x" length "${length}")
  string(REPLACE "\\" "\\\\" header "${header}")
  expect_refusal("${length}\\0\\0\\0\\0\\0\\0\\0${header}12345678" "${cause}")
endfunction()

expect_refusal("abc" "too short")
expect_refusal("\\377\\377\\377\\377\\377\\377\\377\\377{}" "at most 100000000")
expect_refusal("\\77\\0\\0\\0\\0\\0\\0\\0{}" "only 2 follow")
expect_bad_header([=[{"a":]=] "no JSON object")
expect_bad_header([=[[1]]=] "no JSON object")
expect_bad_header([=[{"a\nb":7}]=] "lacks a dtype")
expect_bad_header([=[{"a":{"dtype":"F99","shape":[2],"data_offsets":[0,8]}}]=] "unknown dtype")
expect_bad_header([=[{"a":{"dtype":"F32","shape":[-2],"data_offsets":[0,8]}}]=] "lacks a dtype")
expect_bad_header([=[{"a":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}}]=] "does not match")
expect_bad_header([=[{"a":{"dtype":"F32","shape":[4611686018427387906],"data_offsets":[0,8]}}]=] "does not match")
expect_bad_header([=[{"a":{"dtype":"F32","shape":[2],"data_offsets":[4,12]}}]=] "outside")
expect_bad_header([=[{"a":{"dtype":"F32","shape":[1],"data_offsets":[4,0]}}]=] "outside")
