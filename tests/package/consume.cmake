# cmake -P: builds and runs the consumer in a temporary folder, where it gets ferry by WAY from a copy of SOURCE.
cmake_minimum_required(VERSION 3.25)

execute_process(COMMAND mktemp -d OUTPUT_VARIABLE work OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

function(fail message)
  message(FATAL_ERROR "${message}\nThe files are left in ${work}")
endfunction()

# Leaves what the command printed in `output`.
function(run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY "${work}" RESULT_VARIABLE status OUTPUT_VARIABLE output
                  ERROR_VARIABLE output)
  if(NOT status EQUAL 0)
    fail("${ARGN} gave ${status}:\n${output}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

set(from "${work}/ferry")
foreach(part CMakeLists.txt bench cmake examples include sim tests)
  file(COPY "${SOURCE}/${part}" DESTINATION "${from}")
endforeach()
file(COPY "${CMAKE_CURRENT_LIST_DIR}/consumer" DESTINATION "${work}")
set(configure "${CMAKE_COMMAND}" -G "${GENERATOR}" "-DCMAKE_CXX_COMPILER=${CXX}" "-DCUDAToolkit_ROOT=${TOOLKIT}")

if(WAY STREQUAL "find_package")
  run(${configure} -S ferry -B packing -DFERRY_BUILD_NATIVE=OFF -DFERRY_BUILD_SIMULATED=OFF)
  run("${CMAKE_CPACK_COMMAND}" --config packing/CPackConfig.cmake -B tarball)
  file(REMOVE_RECURSE "${from}" "${work}/packing")
  file(ARCHIVE_EXTRACT INPUT "${work}/tarball/ferry-${VERSION}.tar.gz" DESTINATION "${work}")
  file(REMOVE_RECURSE "${work}/tarball")
  set(from "${work}/moved elsewhere")
  file(RENAME "${work}/ferry-${VERSION}" "${from}")
  file(GLOB scripts "${from}/share/cmake/ferry/*")
  foreach(script IN LISTS scripts)
    file(READ "${script}" text)
    foreach(path "${work}" "${TOOLKIT}/")
      string(FIND "${text}" "${path}" position)
      if(NOT position EQUAL -1)
        fail("${script} names ${path}")
      endif()
    endforeach()
  endforeach()
elseif(WAY STREQUAL "fetch_content")
  # A git hook that runs the tests would otherwise point these commands at its own repository.
  foreach(variable GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE)
    unset(ENV{${variable}})
  endforeach()
  set(ENV{GIT_CONFIG_GLOBAL} /dev/null)
  run(git -C ferry init --initial-branch=release)
  run(git -C ferry add .)
  run(git -C ferry -c user.name=test -c user.email=test@example.invalid commit -m Release)
endif()

# Even a project whose own switches happen to have these names gets none of ferry's programs.
run(${configure} -S consumer -B build "-DWAY=${WAY}" "-DFROM=${from}" "-DAPP=${APP}" "-DFORM=${FORM}" "-DVERSION=${VERSION}"
    -DFERRY_BUILD_TESTS=ON -DFERRY_BUILD_BENCHMARKS=ON "-DFERRY_ENABLE_NVTX=${NVTX}"
    "-DCMAKE_CUDA_COMPILER=${NVCC}" -DCMAKE_CUDA_ARCHITECTURES=75)
file(STRINGS "${work}/build/CMakeCache.txt" sought REGEX "^(Catch2|benchmark|MPI|rmm|CPACK)_")
if(sought)
  fail("the consumer looked for ferry's own dependencies: ${sought}")
endif()
run("${CMAKE_COMMAND}" --build build --parallel 1)

run(build/app)
if(NOT output MATCHES "works|no GPU")
  fail("the program printed: ${output}")
endif()
run(build/nested/app_sim)
if(NOT output MATCHES "works" OR (NVTX AND NOT output MATCHES "with NVTX"))
  fail("the simulated program printed: ${output}")
endif()

run("${CMAKE_COMMAND}" --install build --prefix installed)
if(EXISTS "${work}/installed")
  fail("installing the consumer installed ferry")
endif()
file(REMOVE_RECURSE "${work}")
