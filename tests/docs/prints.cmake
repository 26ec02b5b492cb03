# PROGRAM prints LINE, and nothing else, and ends well.
if(NEEDS_GPU)
  execute_process(COMMAND nvidia-smi --list-gpus OUTPUT_VARIABLE gpus ERROR_QUIET)
  if(NOT gpus MATCHES "GPU 0")
    message("skipped: there is no GPU")
    return()
  endif()
endif()

execute_process(COMMAND "${PROGRAM}" RESULT_VARIABLE status OUTPUT_VARIABLE output)
if(NOT status EQUAL 0 OR NOT output STREQUAL "${LINE}\n")
  message(FATAL_ERROR "${PROGRAM} gave status ${status}, and printed:\n${output}")
endif()
