# Compiles all_headers.cpp as C++ and as CUDA, and fails if a type differs between the two. An optimised program that
# has both kinds of file would pass one's closure to the other's function.

list(REMOVE_ITEM FOLDERS "")
list(TRANSFORM FOLDERS PREPEND -I)
foreach(language c++ cu)
  execute_process(
    COMMAND "${NVCC}" -ccbin g++ -std=c++20 -x ${language} ${FOLDERS} -DOMPI_SKIP_MPICXX
            -Xcompiler=-flto,-fkeep-inline-functions,-Wno-psabi -c all_headers.cpp -o ${language}.o
    COMMAND_ERROR_IS_FATAL ANY)
endforeach()
execute_process(COMMAND g++ -flto -Werror=odr -r c++.o cu.o -o both.o COMMAND_ERROR_IS_FATAL ANY)
