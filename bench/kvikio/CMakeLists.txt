# KvikIO is a baseline only where it is found. Its own package file would need CMake 4.
find_path(FERRY_KVIKIO_INCLUDE_DIR kvikio/file_handle.hpp)
find_library(FERRY_KVIKIO_LIBRARY kvikio PATH_SUFFIXES lib64)
find_path(FERRY_CUFILE_INCLUDE_DIR cufile.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_path(FERRY_RAPIDS_LOGGER_INCLUDE_DIR rapids_logger/logger.hpp)
find_library(FERRY_RAPIDS_LOGGER_LIBRARY rapids_logger PATH_SUFFIXES lib64)

add_library(bench_kvikio OBJECT reader.cpp)
target_link_libraries(bench_kvikio PRIVATE bench_support)
if(FERRY_KVIKIO_INCLUDE_DIR AND FERRY_KVIKIO_LIBRARY AND FERRY_RAPIDS_LOGGER_LIBRARY AND FERRY_CUFILE_INCLUDE_DIR)
  target_include_directories(bench_kvikio SYSTEM PRIVATE "${FERRY_KVIKIO_INCLUDE_DIR}" "${FERRY_KVIKIO_INCLUDE_DIR}/rapids"
                                                         "${FERRY_RAPIDS_LOGGER_INCLUDE_DIR}" "${FERRY_CUFILE_INCLUDE_DIR}")
  target_compile_definitions(bench_kvikio PRIVATE FERRY_BENCH_HAS_KVIKIO KVIKIO_CUFILE_FOUND KVIKIO_CUFILE_VERSION_API_FOUND)
  # Only KvikIO needs the second, and its own search path does not lead there.
  target_link_libraries(bench_kvikio PRIVATE "${FERRY_KVIKIO_LIBRARY}" -Wl,--no-as-needed "${FERRY_RAPIDS_LOGGER_LIBRARY}")
endif()
target_link_libraries(ferry_bench PRIVATE bench_kvikio)
