# Settings for building ferry's own examples, tests and benchmarks. Consumers never see them.

option(FERRY_BUILD_TESTS "Build the tests" OFF)
option(FERRY_BUILD_BENCHMARKS "Build the benchmarks" OFF)
set(FERRY_BUILD_NATIVE ON CACHE STRING "Build programs for real GPUs: ON, OFF, or AUTO for only if there is one")
option(FERRY_BUILD_SIMULATED "Build programs for the simulated node" ON)
option(FERRY_WARNINGS_AS_ERRORS "Treat warnings as errors" OFF)
option(FERRY_CHECK_RACES "Build the programs for the simulated node with CHECK_RACES" OFF)
set(FERRY_SANITIZERS "" CACHE STRING "The value of -fsanitize= for the host compiler")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_COMPILE_WARNING_AS_ERROR ${FERRY_WARNINGS_AS_ERRORS})

execute_process(COMMAND nvidia-smi --list-gpus OUTPUT_VARIABLE gpu_list ERROR_QUIET)
string(REGEX MATCH "GPU 0" FERRY_HAS_GPU "${gpu_list}")
if(FERRY_BUILD_NATIVE STREQUAL "AUTO")
  set(FERRY_BUILD_NATIVE "${FERRY_HAS_GPU}")
endif()

if(FERRY_BUILD_NATIVE)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    if(FERRY_HAS_GPU)
      set(CMAKE_CUDA_ARCHITECTURES native)
    else()
      set(CMAKE_CUDA_ARCHITECTURES 75)
    endif()
  endif()
  if(NOT DEFINED CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}")
  endif()
  enable_language(CUDA)
endif()

# Options are aggregates whose unnamed members keep their defaults, which -Wextra would report.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall$<COMMA>-Wextra$<COMMA>-Wno-missing-field-initializers>")

if(FERRY_SANITIZERS)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${FERRY_SANITIZERS};-fno-sanitize-recover=all;-g1>")
  add_link_options("-fsanitize=${FERRY_SANITIZERS}")
endif()

# Builds `name` for real GPUs and `name`_sim for the simulated node, as far as each is switched on.
# Both use the compiled form; the benchmarks and the linking and package tests use the headers alone.
# Leaves the names of the targets in `ferry_programs`.
function(ferry_add_program name)
  set(programs "")
  if(FERRY_BUILD_NATIVE)
    add_executable(${name} ${ARGN})
    target_link_libraries(${name} PRIVATE ferry::compiled)
    list(APPEND programs ${name})
  endif()
  if(FERRY_BUILD_SIMULATED)
    if(FERRY_CHECK_RACES)
      ferry_add_simulated_executable(${name}_sim CHECK_RACES ${ARGN})
      # Here the compiled form is built with the checks too, so it can be used.
      target_link_libraries(ferry_bodies PRIVATE ferry_race_checker)
      target_compile_options(${name}_sim PRIVATE -DFERRY_DETAIL_USES_LIBRARY)
    else()
      ferry_add_simulated_executable(${name}_sim ${ARGN})
    endif()
    target_link_libraries(${name}_sim PRIVATE ferry_bodies)
    list(APPEND programs ${name}_sim)
  endif()
  set(ferry_programs ${programs} PARENT_SCOPE)
endfunction()
