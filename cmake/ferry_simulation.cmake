include_guard(GLOBAL)

# The stand-in for the CUDA runtime, built once in a build tree and only if something uses it.
function(_ferry_add_simulated_runtime)
  get_target_property(source_dir ferry::headers FERRY_SIMULATOR_DIR)
  file(GLOB sources CONFIGURE_DEPENDS "${source_dir}/*.cpp")
  # One translation unit builds several times faster than its parts. It defines both flavours of the default stream.
  set(text "#undef CUDA_API_PER_THREAD_DEFAULT_STREAM\n")
  foreach(source IN LISTS sources)
    string(APPEND text "#include \"${source}\"  // NOLINT(bugprone-suspicious-include)\n")
  endforeach()
  set(whole "${CMAKE_BINARY_DIR}/ferry_simulated/runtime.cpp")
  file(CONFIGURE OUTPUT "${whole}" CONTENT "${text}" @ONLY)

  add_library(ferry_simulated_runtime STATIC EXCLUDE_FROM_ALL "${whole}")
  target_link_libraries(ferry_simulated_runtime PRIVATE ferry::headers)
  set_target_properties(ferry_simulated_runtime PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET default)
  # Its time goes into memcpy and system calls, so more optimisation only slows the build.
  target_compile_options(ferry_simulated_runtime PRIVATE -Og)
endfunction()

# ferry_add_simulated_executable(name sources...): a program that the host compiler builds from unchanged .cu and .cpp
# files, and that runs on a simulated node. It needs the toolkit's headers, but no GPU, driver or nvcc.
function(ferry_add_simulated_executable name)
  if(NOT ARGN)
    message(FATAL_ERROR "ferry_add_simulated_executable(${name}) needs at least one source file")
  endif()
  if(NOT TARGET ferry_simulated_runtime)
    _ferry_add_simulated_runtime()
  endif()

  set(sources "")
  foreach(source IN LISTS ARGN)
    if(source MATCHES "\\.cu$")
      # A wrapper, because the file's own properties are shared with any target that gives it to nvcc.
      cmake_path(ABSOLUTE_PATH source NORMALIZE OUTPUT_VARIABLE path)
      cmake_path(GET path FILENAME file_name)
      string(MD5 hash "${path}")
      string(SUBSTRING "${hash}" 0 8 hash)
      set(wrapper "${CMAKE_CURRENT_BINARY_DIR}/ferry_simulated/${hash}/${file_name}.cpp")
      file(CONFIGURE OUTPUT "${wrapper}" CONTENT "#include <ferry/sim/shim.hpp>\n#include \"@path@\"\n" @ONLY)
      get_property(definitions SOURCE "${path}" PROPERTY COMPILE_DEFINITIONS)
      set_property(SOURCE "${wrapper}" PROPERTY COMPILE_DEFINITIONS ${definitions})
      # Kernels have `#pragma unroll`, and read memory as whatever type is widest.
      set_property(SOURCE "${wrapper}" PROPERTY COMPILE_OPTIONS -Wno-unknown-pragmas -fno-strict-aliasing)
      set(source "${wrapper}")
    endif()
    list(APPEND sources "${source}")
  endforeach()

  add_executable(${name} ${sources})
  target_compile_definitions(${name} PRIVATE FERRY_SIMULATED=1)
  target_link_libraries(${name} PRIVATE ferry::headers ferry_simulated_runtime)
  # gold and lld drop what the shim's __launch_bounds__ leaves behind under GCC 12 only when they collect sections.
  target_link_options(${name} PRIVATE LINKER:--gc-sections)
endfunction()
