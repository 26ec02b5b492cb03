# What ferry takes from the CUDA Toolkit of the machine that it is used on.

option(FERRY_ENABLE_NVTX "Show ferry's transfers in Nsight" OFF)
find_path(FERRY_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
mark_as_advanced(FERRY_NVTX_INCLUDE_DIR)

if(NOT TARGET ferry::toolkit_headers)
  add_library(ferry::toolkit_headers INTERFACE IMPORTED)
  foreach(directory IN LISTS CUDAToolkit_INCLUDE_DIRS)
    target_include_directories(ferry::toolkit_headers INTERFACE "${directory}")
    # CUDA 13 keeps CCCL in a folder of its own, which only nvcc searches unasked.
    if(EXISTS "${directory}/cccl")
      target_include_directories(ferry::toolkit_headers INTERFACE "${directory}/cccl")
    endif()
  endforeach()

  if(FERRY_ENABLE_NVTX)
    if(NOT FERRY_NVTX_INCLUDE_DIR)
      message(FATAL_ERROR "FERRY_ENABLE_NVTX needs nvtx3/nvToolsExt.h: set FERRY_NVTX_INCLUDE_DIR to its folder")
    endif()
    target_include_directories(ferry::toolkit_headers INTERFACE "${FERRY_NVTX_INCLUDE_DIR}")
    target_compile_definitions(ferry::toolkit_headers INTERFACE FERRY_ENABLE_NVTX=1)
  endif()

  # The same flavour of the runtime that CMake links for the consumer's .cu files.
  add_library(ferry::cuda_runtime INTERFACE IMPORTED)
  target_link_libraries(
    ferry::cuda_runtime
    INTERFACE "$<IF:$<STREQUAL:$<UPPER_CASE:$<TARGET_PROPERTY:CUDA_RUNTIME_LIBRARY>>,SHARED>,CUDA::cudart,CUDA::cudart_static>")
  # Before 3.25.2, CMake does not know nvcc's flag for C++20.
  if(CMAKE_VERSION VERSION_LESS 3.25.2)
    target_compile_options(ferry::cuda_runtime INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>")
  else()
    target_compile_features(ferry::cuda_runtime INTERFACE cuda_std_20)
  endif()
endif()
