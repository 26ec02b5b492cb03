# How a target's sources reach the host compiler. This runs when the whole project has been read.

# Leaves in `wrapper` a file of `target` that includes `path`, with the properties which that has in `owner`. The
# file itself cannot be used, because it shares its properties with any target that gives it to nvcc.
function(_ferry_wrap_source target owner path extension)
  cmake_path(GET path FILENAME file_name)
  string(REGEX REPLACE "\\.cu$" "" file_name "${file_name}")
  string(MD5 hash "${target} ${path}")
  string(SUBSTRING "${hash}" 0 8 hash)
  get_property(folder TARGET ${target} PROPERTY BINARY_DIR)
  set(wrapper "${folder}/ferry_simulated/${hash}/${file_name}${extension}")
  set(wrapper "${wrapper}" PARENT_SCOPE)
  set(properties_of_wrapper SOURCE "${wrapper}" TARGET_DIRECTORY ${target})

  foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES)
    get_property(value SOURCE "${path}" TARGET_DIRECTORY ${owner} PROPERTY ${property})
    set_property(${properties_of_wrapper} PROPERTY ${property} "${value}")
  endforeach()
  set_property(${properties_of_wrapper} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
  if(NOT extension STREQUAL ".cu.cpp")
    file(CONFIGURE OUTPUT "${wrapper}" CONTENT "#include \"@path@\"\n" @ONLY)
    return()
  endif()

  file(CONFIGURE OUTPUT "${wrapper}" CONTENT "#include <ferry/sim/shim.hpp>\n#include \"@path@\"\n" @ONLY)
  # Kernels have `#pragma unroll`, and read memory as whatever type is widest. The compiler sees the file preprocessed,
  # so the warnings go that it would hold back inside a macro or beside a comment.
  set_property(
    ${properties_of_wrapper} APPEND
    PROPERTY COMPILE_OPTIONS -Wno-unknown-pragmas -fno-strict-aliasing -Wno-tautological-compare
             "$<$<CXX_COMPILER_ID:GNU>:-Wno-implicit-fallthrough;-Wno-address>"
             "$<$<CXX_COMPILER_ID:Clang>:-Wno-unused-command-line-argument;-Wno-gnu-line-marker;-Wno-parentheses-equality>"
             "$<$<CXX_COMPILER_ID:Clang>:-Wno-unused-value;-Wno-self-assign;-Wno-constant-logical-operand;-Wno-pass-failed>")

  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if("CUDA" IN_LIST languages)
    _ferry_list_nvcc_options("${wrapper}.$<CONFIG>.nvcc_options" ${owner} "${path}")
    set_property(${properties_of_wrapper} APPEND PROPERTY COMPILE_OPTIONS "-include${wrapper}.$<CONFIG>.nvcc_options")
  endif()
endfunction()

# Writes what nvcc would be given for a file of `owner`, for the rewriter to choose from.
function(_ferry_list_nvcc_options file owner path)
  get_property(folder TARGET ${owner} PROPERTY SOURCE_DIR)
  get_directory_property(flags DIRECTORY "${folder}" DEFINITION CMAKE_CUDA_FLAGS)
  separate_arguments(flags UNIX_COMMAND "${flags}")
  set(text "//$<JOIN:${flags},\n//>\n")
  set(properties COMPILE_OPTIONS COMPILE_DEFINITIONS INCLUDE_DIRECTORIES)
  set(starts // //-D //-I)
  foreach(property start IN ZIP_LISTS properties starts)
    get_property(own SOURCE "${path}" TARGET_DIRECTORY ${owner} PROPERTY ${property})
    string(APPEND text "${start}$<JOIN:$<TARGET_PROPERTY:${owner},${property}>;${own},\n${start}>\n")
  endforeach()
  file(GENERATE OUTPUT "${file}" CONTENT "${text}" CONDITION "$<COMPILE_LANGUAGE:CUDA>" TARGET ${owner})
endfunction()

# Reads one item of the sources of `owner`, which may be part of a generator expression. Leaves the name of its file in
# `written`, the whole path in `path`, and in `extension` that of its wrapper, or nothing if it needs none.
function(_ferry_read_source owner item)
  set(extension "")
  set(written "")
  if(NOT item MATCHES "TARGET_OBJECTS" AND item MATCHES "([^:,<>$]+\\.[A-Za-z0-9+]+)>*$")
    set(written "${CMAKE_MATCH_1}")
    get_property(source_dir TARGET ${owner} PROPERTY SOURCE_DIR)
    get_property(binary_dir TARGET ${owner} PROPERTY BINARY_DIR)
    cmake_path(ABSOLUTE_PATH written BASE_DIRECTORY "${source_dir}" NORMALIZE OUTPUT_VARIABLE path)
    if(NOT EXISTS "${path}") # it is generated
      cmake_path(ABSOLUTE_PATH written BASE_DIRECTORY "${binary_dir}" NORMALIZE OUTPUT_VARIABLE path)
    endif()
    get_property(language SOURCE "${path}" TARGET_DIRECTORY ${owner} PROPERTY LANGUAGE)
    get_property(is_header SOURCE "${path}" TARGET_DIRECTORY ${owner} PROPERTY HEADER_FILE_ONLY)
    if(is_header)
      set(extension "")
    elseif(language STREQUAL "CUDA" OR path MATCHES "\\.cu$")
      set(extension .cu.cpp)
    elseif(language STREQUAL "CXX")
      set(extension .cpp)
    elseif(language STREQUAL "C")
      set(extension .c)
    endif()
  endif()
  return(PROPAGATE written path extension)
endfunction()

# Gives `target` the sources that follow, which are those of `owner`, and all that they need on the simulated node.
function(_ferry_simulate_sources target owner)
  set(sources "")
  foreach(item IN LISTS ARGN)
    _ferry_read_source(${owner} "${item}")
    if(extension STREQUAL ".cu.cpp" OR (extension AND NOT target STREQUAL owner))
      _ferry_wrap_source(${target} ${owner} "${path}" ${extension})
      string(REPLACE "${written}" "${wrapper}" item "${item}")
      # A rule that generates the file is run only for a target that lists it.
      set_property(SOURCE "${wrapper}" TARGET_DIRECTORY ${target} PROPERTY OBJECT_DEPENDS "${path}")
    elseif(written AND NOT target STREQUAL owner)
      if(NOT EXISTS "${path}") # a header that is yet to be generated
        set(path "")
      endif()
      string(REPLACE "${written}" "${path}" item "${item}")
    endif()
    list(APPEND sources "${item}")
  endforeach()
  set_property(TARGET ${target} PROPERTY SOURCES "${sources}")

  target_compile_definitions(${target} PRIVATE FERRY_SIMULATED=1)
  target_include_directories(${target} BEFORE PRIVATE "${CMAKE_BINARY_DIR}/ferry_simulated/include")
  # The rewriter goes ahead of the launcher that the target has, such as ccache.
  get_property(launcher TARGET ${owner} PROPERTY CXX_COMPILER_LAUNCHER)
  set_property(TARGET ${target} PROPERTY CXX_COMPILER_LAUNCHER ${CMAKE_CROSSCOMPILING_EMULATOR}
                                         "$<TARGET_FILE:ferry_sim_rewriter>" ${launcher})
  add_dependencies(${target} ferry_sim_rewriter)
endfunction()
