# ferry::compiled: the same code as ferry::ferry, with its bodies built once, by the host compiler and with this
# project's flags. Kernels are still built with the files that use them. It is built only if something links it.

if(NOT TARGET ferry_bodies)
  set(_ferry_source "${CMAKE_BINARY_DIR}/ferry_compiled/bodies.cpp")
  file(CONFIGURE OUTPUT "${_ferry_source}" CONTENT "#include <ferry/compiled.hpp>\n")
  # With no CUDA runtime of its own, so that a simulated program can link it too.
  add_library(ferry_bodies STATIC EXCLUDE_FROM_ALL "${_ferry_source}")
  target_link_libraries(ferry_bodies PUBLIC ferry::headers)
  target_compile_definitions(ferry_bodies INTERFACE FERRY_COMPILED)
  set_target_properties(ferry_bodies PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(ferry_bodies PRIVATE -ffunction-sections -fdata-sections) # so a linker can drop the unused
endif()

if(NOT TARGET ferry::compiled)
  add_library(ferry::compiled INTERFACE IMPORTED GLOBAL)
  target_link_libraries(ferry::compiled INTERFACE ferry_bodies ferry::ferry)
endif()
