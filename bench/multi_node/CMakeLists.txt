# The same cases are built twice: into ferry_bench, which measures them, and into ferry_model, which needs no GPU.
add_library(bench_multi_node OBJECT node_cases.cu measured.cpp)
target_link_libraries(bench_multi_node PRIVATE bench_support ${CMAKE_DL_LIBS})
target_link_libraries(ferry_bench PRIVATE bench_multi_node)

# NCCL is a baseline only where its header is found.
find_path(FERRY_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(FERRY_NCCL_INCLUDE_DIR)
  target_include_directories(bench_multi_node SYSTEM PRIVATE "${FERRY_NCCL_INCLUDE_DIR}")
  target_compile_definitions(bench_multi_node PRIVATE FERRY_BENCH_HAS_NCCL)
endif()

ferry_add_simulated_executable(ferry_model node_cases.cu modelled.cpp)
target_link_libraries(ferry_model PRIVATE bench_table $<$<CONFIG:Debug>:ferry_bodies>)
# ferry_bench runs it for the model's figures.
add_dependencies(ferry_bench ferry_model)

add_custom_target(run_model COMMAND ferry_model "--benchmark_out=${PROJECT_BINARY_DIR}/model.json" USES_TERMINAL)
