include_guard(GLOBAL)

# Adds the .cpp files of the folders that follow to a static library, as one translation unit, which builds several
# times faster than its parts. The library is built once in a build tree, and only if something uses it.
function(_ferry_add_simulator_folders library optimisation)
  if(NOT TARGET ${library})
    add_library(${library} STATIC EXCLUDE_FROM_ALL)
    target_link_libraries(${library} PRIVATE ferry::headers)
    set_target_properties(${library} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET default
                                                INTERPROCEDURAL_OPTIMIZATION OFF)
  endif()

  get_target_property(source_dir ferry::headers FERRY_SIMULATOR_DIR)
  list(TRANSFORM ARGN REPLACE ".+" "${source_dir}/\\0/*.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  set(text "#undef CUDA_API_PER_THREAD_DEFAULT_STREAM\n") # the runtime defines both flavours of the default stream
  foreach(source IN LISTS sources)
    string(APPEND text "#include \"${source}\"  // NOLINT(bugprone-suspicious-include)\n")
  endforeach()
  string(MAKE_C_IDENTIFIER "sim/${ARGV2}" name)
  set(whole "${CMAKE_BINARY_DIR}/ferry_simulated/${name}.cpp")
  file(CONFIGURE OUTPUT "${whole}" CONTENT "${text}" @ONLY)
  target_sources(${library} PRIVATE "${whole}")
  # Without the last flag, GCC inlines few functions in position-independent code.
  set_property(SOURCE "${whole}" PROPERTY COMPILE_OPTIONS ${optimisation} -fno-semantic-interposition)
endfunction()

# The stand-in for the CUDA runtime, and the launcher that rewrites CUDA's syntax for the host compiler.
function(_ferry_add_simulated_runtime source_dir)
  # The time of the calls goes into memcpy and system calls, so more optimisation would only slow the build.
  _ferry_add_simulator_folders(ferry_simulated_runtime -Og node devices memory copies streams graphs kernels)
  _ferry_add_simulator_folders(ferry_simulated_runtime -O2 kernels/threads)
  _ferry_add_simulator_folders(ferry_simulated_runtime -O1 timing)
  target_compile_definitions(ferry_simulated_runtime PRIVATE "FERRY_SIM_ADDR2LINE=\"${CMAKE_ADDR2LINE}\"")

  add_executable(ferry_sim_rewriter EXCLUDE_FROM_ALL "${source_dir}/rewriter/main.cpp")
  target_compile_features(ferry_sim_rewriter PRIVATE cxx_std_20)
  target_compile_options(ferry_sim_rewriter PRIVATE -O1)
endfunction()

# What -fsanitize=thread calls, in place of ThreadSanitizer.
function(_ferry_add_race_checker)
  _ferry_add_simulator_folders(ferry_race_checker -O2 races)
  _ferry_add_simulator_folders(ferry_race_checker -Og races/openmp)
  target_link_libraries(ferry_race_checker PRIVATE ferry_simulated_runtime)

  # Nothing that is checked may hide: in a built-in function, or from the stack of a report.
  target_compile_definitions(ferry_race_checker INTERFACE FERRY_SIM_CHECKS_RACES=1)
  target_compile_options(
    ferry_race_checker
    INTERFACE -fsanitize=thread -g -fno-lto -fno-optimize-sibling-calls -U_FORTIFY_SOURCE 
              -fno-builtin-memcpy -fno-builtin-memmove -fno-builtin-memset -fno-builtin-memcmp
              "$<$<CXX_COMPILER_ID:GNU>:--param=tsan-distinguish-volatile=1;--param=tsan-instrument-func-entry-exit=0;-Wno-tsan>"
              "$<$<CXX_COMPILER_ID:Clang>:SHELL:-mllvm -tsan-distinguish-volatile=1>"
              "$<$<CXX_COMPILER_ID:Clang>:SHELL:-mllvm -tsan-instrument-read-before-write=1>")
  # GCC does not report a struct that a call takes or returns, as in `p[i] = make_float4(...)`, unless it is inlined.
  target_compile_options(ferry_race_checker INTERFACE 
    "$<$<AND:$<CXX_COMPILER_ID:GNU>,$<OR:$<CONFIG:Debug>,$<CONFIG:>>>:-O1;-finline-small-functions;-finline-functions>")

  set(wrapped static dynamic guided runtime nonmonotonic_dynamic nonmonotonic_guided nonmonotonic_runtime
              maybe_nonmonotonic_runtime)
  list(TRANSFORM wrapped PREPEND parallel_loop_)
  list(APPEND wrapped parallel parallel_sections barrier loop_end sections_end critical_start critical_end
       critical_name_start critical_name_end)
  list(TRANSFORM wrapped PREPEND GOMP_)
  list(APPEND wrapped memcpy memmove memset memcmp __cxa_guard_acquire __cxa_guard_release)
  list(TRANSFORM wrapped PREPEND "LINKER:--wrap=")
  target_link_options(ferry_race_checker INTERFACE ${wrapped})
endfunction()

# A .cu file for the host compiler. Leaves in `wrapper` a file that includes it, because its own properties are shared
# with any target that gives it to nvcc.
function(_ferry_wrap_cuda_source source)
  cmake_path(ABSOLUTE_PATH source NORMALIZE OUTPUT_VARIABLE path)
  cmake_path(GET path FILENAME file_name)
  string(MD5 hash "${path}")
  string(SUBSTRING "${hash}" 0 8 hash)
  set(wrapper "${CMAKE_CURRENT_BINARY_DIR}/ferry_simulated/${hash}/${file_name}.cpp")
  file(CONFIGURE OUTPUT "${wrapper}" CONTENT "#include <ferry/sim/shim.hpp>\n#include \"@path@\"\n" @ONLY)
  get_property(definitions SOURCE "${path}" PROPERTY COMPILE_DEFINITIONS)
  set_property(SOURCE "${wrapper}" PROPERTY COMPILE_DEFINITIONS ${definitions})
  # Kernels have `#pragma unroll`, and read memory as whatever type is widest. The compiler sees the file preprocessed,
  # so the warnings go that it would hold back inside a macro or beside a comment.
  set_property(
    SOURCE "${wrapper}"
    PROPERTY COMPILE_OPTIONS -Wno-unknown-pragmas -fno-strict-aliasing -Wno-tautological-compare
             "$<$<CXX_COMPILER_ID:GNU>:-Wno-implicit-fallthrough;-Wno-address>"
             "$<$<CXX_COMPILER_ID:Clang>:-Wno-unused-command-line-argument;-Wno-gnu-line-marker;-Wno-parentheses-equality>"
             "$<$<CXX_COMPILER_ID:Clang>:-Wno-unused-value;-Wno-self-assign;-Wno-constant-logical-operand;-Wno-pass-failed>")
  set(wrapper "${wrapper}" PARENT_SCOPE)
endfunction()

# Puts the rewriter ahead of the launcher that the target has, such as ccache.
function(_ferry_launch_through_rewriter name)
  get_property(own TARGET ${name} PROPERTY CXX_COMPILER_LAUNCHER)
  set_property(TARGET ${name} PROPERTY CXX_COMPILER_LAUNCHER ${CMAKE_CROSSCOMPILING_EMULATOR}
                                       "$<TARGET_FILE:ferry_sim_rewriter>" ${own})
  add_dependencies(${name} ferry_sim_rewriter)
endfunction()

# ferry_add_simulated_executable(name [CHECK_RACES] sources...): a program that the host compiler builds from unchanged
# .cu and .cpp files, and that runs on a simulated node. It needs the toolkit's headers, but no GPU, driver or nvcc.
# With CHECK_RACES, it reports accesses that nothing orders.
function(ferry_add_simulated_executable name)
  cmake_parse_arguments(arg CHECK_RACES "" "" ${ARGN})
  if(NOT arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "ferry_add_simulated_executable(${name}) needs at least one source file")
  endif()
  get_target_property(source_dir ferry::headers FERRY_SIMULATOR_DIR)
  if(NOT TARGET ferry_simulated_runtime)
    _ferry_add_simulated_runtime("${source_dir}")
  endif()

  set(sources "")
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    if(source MATCHES "\\.cu$")
      _ferry_wrap_cuda_source("${source}")
      set(source "${wrapper}")
    endif()
    list(APPEND sources "${source}")
  endforeach()

  add_executable(${name} ${sources})
  target_compile_definitions(${name} PRIVATE FERRY_SIMULATED=1)
  target_include_directories(${name} PRIVATE "${source_dir}/include")
  # gold and lld drop what the shim's __launch_bounds__ leaves behind under GCC 12 only when they collect sections.
  target_link_options(${name} PRIVATE LINKER:--gc-sections)
  # At the end of the folder, when the project has set its own launcher.
  cmake_language(EVAL CODE "cmake_language(DEFER CALL _ferry_launch_through_rewriter [[${name}]])")

  if(arg_CHECK_RACES)
    get_property(options TARGET ${name} PROPERTY COMPILE_OPTIONS)
    if("${CMAKE_CXX_FLAGS};${options}" MATCHES "-fsanitize=[a-z,]*(address|thread)")
      message(FATAL_ERROR "${name}: CHECK_RACES cannot be combined with ${CMAKE_MATCH_0}")
    endif()
    if(NOT TARGET ferry_race_checker)
      _ferry_add_race_checker()
    endif()
    target_link_libraries(${name} PRIVATE ferry_race_checker)
    # ferry's own locks must be seen, so it is compiled with the program.
    target_compile_options(${name} PRIVATE -UFERRY_DETAIL_USES_LIBRARY)
  endif()
  target_link_libraries(${name} PRIVATE ferry::headers ferry_simulated_runtime)
endfunction()
