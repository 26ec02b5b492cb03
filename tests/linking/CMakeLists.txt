# Each file is compiled once, without optimisation so that the linker has every inline function to choose, and linked
# in many ways. Sanitizers would keep the plug-ins from being linked and unloaded as they are in use.
if(FERRY_SANITIZERS)
  return()
endif()

set(CMAKE_POSITION_INDEPENDENT_CODE ON)

function(add_objects name source)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${source})
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(${name} PRIVATE ferry::ferry)
  # nvcc objects to a second level of optimisation.
  target_compile_options(${name} PRIVATE "$<IF:$<COMPILE_LANGUAGE:CUDA>,-Xcompiler=-O0,-O0>")
endfunction()

# add_run(name program arguments...): on the card, or on two simulated nodes if the program's name ends in _sim.
function(add_run name program)
  set(places card)
  if(program MATCHES "_sim$")
    set(places nvlink8 pcie2)
  endif()
  foreach(place IN LISTS places)
    set(test linking.${name}.${place})
    add_test(NAME ${test} COMMAND ${program} ${ARGN})
    set_tests_properties(${test} PROPERTIES SKIP_RETURN_CODE ${FERRY_SKIPPED} FAIL_REGULAR_EXPRESSION "." TIMEOUT 120)
    if(place STREQUAL "card")
      set_tests_properties(${test} PROPERTIES LABELS card RESOURCE_LOCK card)
    else()
      set_tests_properties(${test} PROPERTIES LABELS simulated ENVIRONMENT FERRY_SIM_NODE=${place})
    endif()
  endforeach()
endfunction()

add_objects(linking_plugin plugin.cpp)
set_target_properties(linking_plugin PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
# The same plug-in, as if it had been built with the next release. It hides nothing, so that every symbol could clash.
file(READ "${PROJECT_SOURCE_DIR}/include/ferry/version.hpp" text)
string(REGEX REPLACE "PATCH [0-9]+" "PATCH 999" text "${text}")
file(CONFIGURE OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/next_release/ferry/version.hpp" CONTENT "${text}" @ONLY)
add_objects(linking_next_release plugin.cpp)
target_include_directories(linking_next_release BEFORE PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/next_release")

add_objects(linking_main main.cpp)
set(main $<TARGET_OBJECTS:linking_main>)

ferry_add_program(plugin_host plugin_host.cpp)
foreach(host IN LISTS ferry_programs)
  # Simulated plug-ins find the runtime in their host. Real ones each have their own.
  set_target_properties(${host} PROPERTIES ENABLE_EXPORTS ON)
  foreach(engine shared separate)
    set(files "")
    foreach(which first second)
      set(plugin ${host}_${engine}_${which})
      add_library(${plugin} MODULE $<TARGET_OBJECTS:linking_plugin>)
      if(NOT host MATCHES "_sim$")
        target_link_libraries(${plugin} PRIVATE ferry::ferry)
      endif()
      if(engine STREQUAL "separate")
        target_link_options(${plugin} PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/only_entry.map")
      endif()
      list(APPEND files $<TARGET_FILE:${plugin}>)
    endforeach()
    add_run(plugins_with_${engine}_engine ${host} ${engine} ${files})
  endforeach()

  add_library(${host}_next_release MODULE $<TARGET_OBJECTS:linking_next_release>)
  if(NOT host MATCHES "_sim$")
    target_link_libraries(${host}_next_release PRIVATE ferry::ferry)
  endif()
  add_run(two_releases ${host} releases $<TARGET_FILE:${host}_next_release> $<TARGET_FILE:${host}_shared_second>)
endforeach()

add_test(NAME linking.release_in_every_symbol
         COMMAND "${CMAKE_COMMAND}" "-DNM=${CMAKE_NM}" "-DOBJECT=$<TARGET_OBJECTS:linking_next_release>" -P
                 "${CMAKE_CURRENT_SOURCE_DIR}/symbols.cmake")
set_tests_properties(linking.release_in_every_symbol PROPERTIES LABELS project)

if(FERRY_BUILD_SIMULATED)
  set(wrapper "${CMAKE_CURRENT_BINARY_DIR}/library.cu.cpp")
  file(CONFIGURE OUTPUT "${wrapper}" CONTENT
       "#include <ferry/sim/shim.hpp>\n#include \"${CMAKE_CURRENT_SOURCE_DIR}/library.cu\"\n")
  add_objects(linking_simulated "${wrapper}")
  target_compile_options(linking_simulated PRIVATE -Wno-unknown-pragmas)
  ferry_add_simulated_executable(cpp_first_sim ${main} $<TARGET_OBJECTS:linking_simulated>)
  ferry_add_simulated_executable(cu_first_sim $<TARGET_OBJECTS:linking_simulated> ${main})
  add_run(cpp_first cpp_first_sim)
  add_run(cu_first cu_first_sim)
endif()

if(FERRY_BUILD_NATIVE)
  # Machine code without PTX runs on one generation only.
  set(other_architecture 75-real)
  if(CMAKE_CUDA_ARCHITECTURES MATCHES "75")
    set(other_architecture 80-real)
  endif()
  foreach(gpu this_gpu other_gpu)
    add_objects(linking_${gpu} library.cu)
    target_compile_definitions(linking_${gpu} PRIVATE LIBRARY=${gpu})
    add_library(${gpu} SHARED $<TARGET_OBJECTS:linking_${gpu}>)
    target_link_libraries(${gpu} PRIVATE ferry::ferry)
  endforeach()
  set_target_properties(linking_other_gpu PROPERTIES CUDA_ARCHITECTURES ${other_architecture})

  add_executable(cpp_first ${main} $<TARGET_OBJECTS:linking_other_gpu> $<TARGET_OBJECTS:linking_this_gpu>)
  add_executable(cu_first $<TARGET_OBJECTS:linking_this_gpu> $<TARGET_OBJECTS:linking_other_gpu> ${main})
  add_executable(other_library_first ${main})
  target_link_libraries(other_library_first PRIVATE other_gpu this_gpu)
  add_executable(own_library_first ${main})
  target_link_libraries(own_library_first PRIVATE this_gpu other_gpu)
  foreach(program cpp_first cu_first other_library_first own_library_first)
    target_link_libraries(${program} PRIVATE ferry::ferry)
    target_link_options(${program} PRIVATE LINKER:--no-as-needed)
    add_run(${program} ${program})
  endforeach()
endif()

# GCC's link-time check compares what nvcc and g++ make of every header. MPI's are among them where it is found.
# It takes minutes, and is left to a release; clang-tidy reports the one cause that is known.
include("${PROJECT_SOURCE_DIR}/cmake/mpi.cmake")
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/include/*.hpp")
list(FILTER headers EXCLUDE REGEX "/sim/|/compiled.hpp")
if(NOT MPI_CXX_FOUND)
  list(FILTER headers EXCLUDE REGEX "/interop/(detail/)?mpi")
endif()
find_package(nlohmann_json 3.10 QUIET) # the examples have looked for it
set(json_folders "")
if(nlohmann_json_FOUND)
  get_target_property(json_folders nlohmann_json::nlohmann_json INTERFACE_INCLUDE_DIRECTORIES)
else()
  list(FILTER headers EXCLUDE REGEX "safetensors")
endif()
list(TRANSFORM headers REPLACE ".+" "#include <\\0>\n")
string(CONCAT text ${headers})
file(CONFIGURE OUTPUT all_headers.cpp CONTENT "${text}")
add_test(NAME linking.one_definition
         COMMAND "${CMAKE_COMMAND}" "-DNVCC=${CUDAToolkit_NVCC_EXECUTABLE}"
                 "-DFOLDERS=${PROJECT_SOURCE_DIR}/include;${MPI_CXX_INCLUDE_DIRS};${json_folders}" -P
                 "${CMAKE_CURRENT_SOURCE_DIR}/one_definition.cmake")
set_tests_properties(linking.one_definition PROPERTIES LABELS "package;matrix" TIMEOUT 300)
