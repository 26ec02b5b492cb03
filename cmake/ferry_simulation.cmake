include_guard(GLOBAL)

set_property(GLOBAL PROPERTY FERRY_TOOLKIT_INCLUDE_DIRS ${CUDAToolkit_INCLUDE_DIRS})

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
function(_ferry_add_simulated_runtime)
  get_target_property(source_dir ferry::headers FERRY_SIMULATOR_DIR)
  if(NOT EXISTS "${source_dir}")
    message(FATAL_ERROR "ferry was installed without its component `simulator`")
  endif()
  foreach(part stand_ins sources libraries)
    include("${source_dir}/project/${part}.cmake")
  endforeach()
  get_property(toolkit_folders GLOBAL PROPERTY FERRY_TOOLKIT_INCLUDE_DIRS)
  _ferry_write_stand_ins("${CMAKE_BINARY_DIR}/ferry_simulated/include" "${toolkit_folders}")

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

function(_ferry_check_races target)
  target_link_libraries(${target} PRIVATE ferry_race_checker)
  # ferry's own locks must be seen, so it is compiled with the program.
  target_compile_options(${target} PRIVATE -UFERRY_COMPILED)
endfunction()

function(_ferry_finish_simulated_target target checks_races)
  get_property(sources TARGET ${target} PROPERTY SOURCES)
  _ferry_inherited_cuda_files(inherited ${target})
  _ferry_simulate_sources(${target} ${target} "${sources}" ${inherited})
  _ferry_link_twins(${target} "${checks_races}")
endfunction()

# Builds an executable or a module for the simulated node, with whatever the project goes on to give it.
function(_ferry_simulate target checks_races)
  if(NOT TARGET ferry_simulated_runtime)
    _ferry_add_simulated_runtime()
  endif()
  if(checks_races)
    if(NOT TARGET ferry_race_checker)
      _ferry_add_race_checker()
    endif()
    _ferry_check_races(${target})
  endif()
  target_link_libraries(${target} PRIVATE ferry::headers ferry_simulated_runtime)
  cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [[${CMAKE_SOURCE_DIR}]]
                                           CALL _ferry_finish_simulated_target [[${target}]] ${checks_races})")
endfunction()

# ferry_add_simulated_executable(name [CHECK_RACES] sources...): a program that the host compiler builds from unchanged
# .cu and .cpp files, and that runs on a simulated node. It needs the toolkit's headers, but no GPU, driver or nvcc.
# With CHECK_RACES, it reports accesses that nothing orders.
function(ferry_add_simulated_executable name)
  cmake_parse_arguments(arg CHECK_RACES "" "" ${ARGN})
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  # gold and lld drop what the shim's __launch_bounds__ leaves behind under GCC 12 only when they collect sections.
  target_link_options(${name} PRIVATE LINKER:--gc-sections)

  get_property(options TARGET ${name} PROPERTY COMPILE_OPTIONS)
  if(arg_CHECK_RACES AND "${CMAKE_CXX_FLAGS};${options}" MATCHES "-fsanitize=[a-z,]*(address|thread)")
    message(FATAL_ERROR "${name}: CHECK_RACES cannot be combined with ${CMAKE_MATCH_0}")
  endif()
  _ferry_simulate(${name} ${arg_CHECK_RACES})
endfunction()
