find_package(benchmark 1.6 QUIET)
if(NOT benchmark_FOUND)
  include(FetchContent)
  set(BENCHMARK_ENABLE_TESTING OFF)
  set(BENCHMARK_ENABLE_INSTALL OFF)
  FetchContent_Declare(benchmark GIT_REPOSITORY https://github.com/google/benchmark.git GIT_TAG v1.8.3 GIT_SHALLOW ON SYSTEM)
  FetchContent_MakeAvailable(benchmark)
endif()

# With no CUDA runtime, so that a simulated program can link it too.
add_library(bench_table STATIC support/comparison.cpp support/processes.cpp support/table.cpp)
target_include_directories(bench_table PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_features(bench_table PUBLIC cxx_std_20)
target_link_libraries(bench_table PUBLIC benchmark::benchmark)

add_library(bench_support INTERFACE)
# What is measured is the default form. A debug build only checks that they compile, so it takes the quicker one.
target_link_libraries(bench_support INTERFACE bench_table $<IF:$<CONFIG:Debug>,ferry::compiled,ferry::ferry>)

file(GLOB cases CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" main.cpp baselines/*.cu cases/*.cpp cases/*.cu)
ferry_merge_sources(cases bench ${cases})
add_executable(ferry_bench ${cases})
find_package(OpenMP REQUIRED COMPONENTS CXX)
target_link_libraries(ferry_bench PRIVATE bench_support OpenMP::OpenMP_CXX)

add_custom_target(
  run_bench
  COMMAND ferry_bench "--benchmark_out=${PROJECT_BINARY_DIR}/bench.json"
  USES_TERMINAL)

# Benchmarks with dependencies of their own.
file(GLOB others CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(other IN LISTS others)
  cmake_path(GET other PARENT_PATH directory)
  add_subdirectory("${directory}")
endforeach()
