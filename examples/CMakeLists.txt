# Each file here is one example. The demo runs them on the machine's GPUs, or on a simulated node if it has none.
if(FERRY_HAS_GPU AND FERRY_BUILD_NATIVE)
  set(demo_suffix "")
else()
  set(demo_suffix _sim)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cu)
set(demo_commands "")
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  ferry_add_program(${name} "${source}")
  if(FERRY_SANITIZERS) # no test runs them in such a build
    set_target_properties(${ferry_programs} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  list(APPEND demo_commands COMMAND "${CMAKE_COMMAND}" -E echo "-- ${name}" COMMAND ${name}${demo_suffix})
endforeach()
add_custom_target(demo ${demo_commands} USES_TERMINAL VERBATIM)

# Examples with dependencies of their own.
file(GLOB others CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(other IN LISTS others)
  cmake_path(GET other PARENT_PATH directory)
  add_subdirectory("${directory}")
endforeach()
