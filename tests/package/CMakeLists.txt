# These build projects of their own, which a sanitizer would not reach.
if(FERRY_SANITIZERS)
  return()
endif()

cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH toolkit)

function(add_consumer way app form nvtx)
  add_test(
    NAME package.${way}
    COMMAND "${CMAKE_COMMAND}" -DWAY=${way} -DAPP=${app} -DFORM=${form} -DNVTX=${nvtx} -DVERSION=${PROJECT_VERSION}
            "-DSOURCE=${PROJECT_SOURCE_DIR}" "-DGENERATOR=${CMAKE_GENERATOR}" "-DCXX=${CMAKE_CXX_COMPILER}"
            "-DTOOLKIT=${toolkit}" "-DNVCC=${CUDAToolkit_NVCC_EXECUTABLE}" -P "${CMAKE_CURRENT_SOURCE_DIR}/consume.cmake")
  set_tests_properties(package.${way} PROPERTIES LABELS package TIMEOUT 600 COST 3)
endfunction()

if(FERRY_NVTX_INCLUDE_DIR)
  add_consumer(find_package app.cu compiled ON)
else()
  add_consumer(find_package app.cu compiled OFF)
endif()
add_consumer(add_subdirectory app.cpp ferry OFF)
add_consumer(fetch_content app.cpp ferry OFF)
# Each builds the simulator anew, so these two are left to a release.
set_property(TEST package.add_subdirectory package.fetch_content APPEND PROPERTY LABELS matrix)
