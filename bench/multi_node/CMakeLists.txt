# NCCL is a baseline only where its header is found.
find_path(FERRY_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})

add_library(bench_multi_node OBJECT node.cpp)
target_link_libraries(bench_multi_node PRIVATE bench_support ${CMAKE_DL_LIBS})
if(FERRY_NCCL_INCLUDE_DIR)
  target_include_directories(bench_multi_node SYSTEM PRIVATE "${FERRY_NCCL_INCLUDE_DIR}")
  target_compile_definitions(bench_multi_node PRIVATE FERRY_BENCH_HAS_NCCL)
endif()
target_link_libraries(ferry_bench PRIVATE bench_multi_node)
