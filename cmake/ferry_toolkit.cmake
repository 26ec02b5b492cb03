# What ferry takes from the CUDA Toolkit of the machine that it is used on.

find_package(CUDAToolkit 12.6 REQUIRED)
find_package(Threads REQUIRED)

if(NOT TARGET ferry::toolkit_headers)
  add_library(ferry::toolkit_headers INTERFACE IMPORTED)
  foreach(directory IN LISTS CUDAToolkit_INCLUDE_DIRS)
    target_include_directories(ferry::toolkit_headers INTERFACE "${directory}")
    # CUDA 13 keeps CCCL in a folder of its own, which only nvcc searches unasked.
    if(EXISTS "${directory}/cccl")
      target_include_directories(ferry::toolkit_headers INTERFACE "${directory}/cccl")
    endif()
  endforeach()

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
