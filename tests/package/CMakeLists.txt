# These build projects of their own, which a sanitizer would not reach.
if(FERRY_SANITIZERS)
  return()
endif()

cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH toolkit)

function(add_consumer way app nvtx)
  add_test(
    NAME package.${way}
    COMMAND "${CMAKE_COMMAND}" -DWAY=${way} -DAPP=${app} -DNVTX=${nvtx} -DVERSION=${PROJECT_VERSION}
            "-DSOURCE=${PROJECT_SOURCE_DIR}" "-DGENERATOR=${CMAKE_GENERATOR}" "-DCXX=${CMAKE_CXX_COMPILER}"
            "-DTOOLKIT=${toolkit}" "-DNVCC=${CUDAToolkit_NVCC_EXECUTABLE}" -P "${CMAKE_CURRENT_SOURCE_DIR}/consume.cmake")
  set_tests_properties(package.${way} PROPERTIES LABELS package TIMEOUT 600)
endfunction()

if(FERRY_NVTX_INCLUDE_DIR)
  add_consumer(find_package app.cu ON)
else()
  add_consumer(find_package app.cu OFF)
endif()
add_consumer(add_subdirectory app.cpp OFF)
add_consumer(fetch_content app.cpp OFF)
