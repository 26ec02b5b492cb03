# The native part of the Python package: `ferry_python` for pip, which pyproject.toml asks for, and `ferry_python_sim`,
# a whole package on the simulated node in <build>/python_sim.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The system's, or else the one that pip has fetched for the build.
find_package(nlohmann_json 3.10 QUIET HINTS "${PROJECT_BINARY_DIR}/nlohmann_json")
if(NOT nlohmann_json_FOUND)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import nlohmann_json as j; print(j.__path__[0])"
                  OUTPUT_VARIABLE json_dir OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)
  target_include_directories(nlohmann_json::nlohmann_json INTERFACE "${json_dir}/include")
endif()

# The project's checks are not for nanobind's own sources.
set(CMAKE_COMPILE_WARNING_AS_ERROR OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)

function(add_native_module name)
  nanobind_add_module(${name} STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN ferry native/module.cpp native/move.cu)
  target_link_libraries(${name} PRIVATE ferry_bodies nlohmann_json::nlohmann_json)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME _native EXPORT_COMPILE_COMMANDS ON
                                           COMPILE_WARNING_AS_ERROR "${FERRY_WARNINGS_AS_ERRORS}")
endfunction()

if(SKBUILD)
  add_native_module(ferry_python)
  target_link_libraries(ferry_python PRIVATE ferry::ferry)
  target_compile_options(ferry_python PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--threads=0>")
  # The frameworks in the process have CUDA runtimes of their own.
  target_link_options(ferry_python PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(ferry_python PROPERTIES CUDA_VISIBILITY_PRESET hidden)
  install(TARGETS ferry_python LIBRARY DESTINATION ferry COMPONENT python)

  # The program itself goes into the environment's bin, since a Python script would change its signals and its start.
  add_dependencies(ferry_python ferry-run)
  install(TARGETS ferry-run RUNTIME DESTINATION "${SKBUILD_SCRIPTS_DIR}" COMPONENT python)
  install(TARGETS ferry_preload ferry_engine LIBRARY DESTINATION "${SKBUILD_DATA_DIR}/${CMAKE_INSTALL_LIBDIR}/ferry"
                                                     COMPONENT python)
  return()
endif()

add_native_module(ferry_python_sim)
# The tests call the simulated runtime through the module, so that exports it.
_ferry_simulate(ferry_python_sim OFF)
target_link_options(ferry_python_sim PRIVATE LINKER:-Bsymbolic)

set(package_dir "${PROJECT_BINARY_DIR}/python_sim/ferry")
set_target_properties(ferry_python_sim PROPERTIES LIBRARY_OUTPUT_DIRECTORY "$<1:${package_dir}>" EXCLUDE_FROM_ALL ON)
file(MAKE_DIRECTORY "${package_dir}")
file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/ferry" ferry/*.py ferry/*.pyi ferry/py.typed)
foreach(source IN LISTS sources)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/ferry/${source}" "${package_dir}/${source}" SYMBOLIC)
endforeach()
