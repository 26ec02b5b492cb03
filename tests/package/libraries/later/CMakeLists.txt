# A shared library that is added after the program. It hides an object library, and a target that only this folder sees.
add_library(offset INTERFACE IMPORTED)
target_compile_definitions(offset INTERFACE OFFSET=100)

add_library(objects OBJECT shift.cu)
target_link_libraries(objects PRIVATE offset)
set_target_properties(objects PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_library(later SHARED later.cpp)
target_link_libraries(later PRIVATE objects)
