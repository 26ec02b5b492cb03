# Checks of the project as a whole. Sanitizers would add nothing to them.
if(FERRY_SANITIZERS)
  return()
endif()

function(add_script_test name)
  add_test(NAME ${name} COMMAND "${CMAKE_COMMAND}" "-DSOURCE_DIR=${PROJECT_SOURCE_DIR}" ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS project)
endfunction()

add_script_test(project.folders -P "${CMAKE_CURRENT_SOURCE_DIR}/folders.cmake")
add_script_test(project.docs -P "${CMAKE_CURRENT_SOURCE_DIR}/docs.cmake")

find_program(FERRY_DOXYGEN doxygen)
if(FERRY_DOXYGEN)
  add_script_test(project.reference "-DDOXYGEN=${FERRY_DOXYGEN}" "-DWORK_DIR=${CMAKE_CURRENT_BINARY_DIR}/reference" -P
                  "${CMAKE_CURRENT_SOURCE_DIR}/reference.cmake")
else()
  ferry_add_skipped_test(project.reference project "doxygen was not found")
endif()

set(includes ${CUDAToolkit_INCLUDE_DIRS} "${PROJECT_SOURCE_DIR}/include")
list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE cccl) # where CUDA 13 keeps it
list(APPEND includes ${cccl})
list(TRANSFORM includes PREPEND -I)
list(JOIN includes "$<SEMICOLON>" includes)
add_script_test(project.misuse "-DCOMPILER=${CMAKE_CXX_COMPILER}" "-DFLAGS=${includes}" -P
                "${CMAKE_CURRENT_SOURCE_DIR}/misuse.cmake")

set(single_files simple_multi_gpu vector_add)
set(nvcc_line "-DNVCC=${CUDAToolkit_NVCC_EXECUTABLE}" -P "${CMAKE_CURRENT_SOURCE_DIR}/nvcc_line.cmake")
# Optimising takes most of the time, so the whole lines are left to a release.
add_script_test(example.simple_multi_gpu.nvcc_line_unoptimised -DNAME=simple_multi_gpu -DWITHOUT=-O2 ${nvcc_line})
foreach(name IN LISTS single_files)
  add_script_test(example.${name}.nvcc_line -DNAME=${name} ${nvcc_line})
  set_property(TEST example.${name}.nvcc_line APPEND PROPERTY LABELS matrix)
endforeach()

file(GLOB examples CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/examples/*.cu" "${PROJECT_SOURCE_DIR}/examples/c/*.c")
foreach(source IN LISTS examples)
  cmake_path(GET source STEM name)
  if(NOT TARGET ${name} AND NOT TARGET ${name}_sim)
    ferry_add_skipped_test(example.${name} project "what it needs was not found")
    continue()
  endif()
  set(script -P "${CMAKE_CURRENT_SOURCE_DIR}/example.cmake")
  if(name IN_LIST single_files OR source MATCHES "[.]c$")
    list(PREPEND script -DBARE=ON)
  endif()
  if(FERRY_BUILD_NATIVE)
    add_script_test(example.${name}.card "-DPROGRAM=$<TARGET_FILE:${name}>" ${script})
    set_tests_properties(example.${name}.card PROPERTIES LABELS card RESOURCE_LOCK card SKIP_REGULAR_EXPRESSION
                                                         "skipped: there is no GPU")
  endif()
  if(FERRY_BUILD_SIMULATED)
    foreach(node pcie4 lying2)
      add_script_test(example.${name}.${node} "-DPROGRAM=$<TARGET_FILE:${name}_sim>" -DSIMULATED=ON ${script})
      set_tests_properties(example.${name}.${node} PROPERTIES LABELS simulated ENVIRONMENT FERRY_SIM_NODE=${node})
    endforeach()
  endif()
endforeach()

if(TARGET topology_sim)
  add_script_test(example.topology.all_pairs "-DPROGRAM=$<TARGET_FILE:topology_sim>" -P
                  "${CMAKE_CURRENT_SOURCE_DIR}/topology.cmake")
endif()

if(TARGET load_model_sim)
  add_script_test(example.load_model.headers "-DPROGRAM=$<TARGET_FILE:load_model_sim>" -P
                  "${CMAKE_CURRENT_SOURCE_DIR}/load_model.cmake")
endif()
