# A stranger's project with CUDA libraries of several kinds, none of which knows of the simulated node.
cmake_minimum_required(VERSION 3.25)
project(libraries LANGUAGES CXX CUDA)

find_package(ferry CONFIG REQUIRED)
add_subdirectory(kernels)

ferry_add_simulated_executable(with_libraries main.cpp)
target_sources(with_libraries PRIVATE "$<$<BOOL:ON>:${PROJECT_SOURCE_DIR}/added.cu>")
target_link_libraries(with_libraries PRIVATE stranger::kernels later)

ferry_add_simulated_executable(with_races CHECK_RACES race.cpp)
target_link_libraries(with_races PRIVATE kernels)

add_subdirectory(later)

# Each of these must be refused.
add_library(prebuilt STATIC IMPORTED)
set_target_properties(prebuilt PROPERTIES IMPORTED_LOCATION "${PROJECT_BINARY_DIR}/libprebuilt.a")
foreach(library prebuilt cublas nccl)
  ferry_add_simulated_executable(with_${library} nothing.cpp)
  target_link_libraries(with_${library} PRIVATE ${library})
  set_target_properties(with_${library} PROPERTIES EXCLUDE_FROM_ALL ON)
endforeach()
