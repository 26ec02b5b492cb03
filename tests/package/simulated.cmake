# The part of consume.cmake for the installed simulator. The consumer has built the projects `simulated` and `libraries`
# as its folders, so that all three share one build of the simulator.

# The second time, only a header has changed.
foreach(expected "2 1" "1 2")
  run("${CMAKE_COMMAND}" --build build --target reverse --parallel 1)
  run(build/simulated/reverse)
  file(GLOB_RECURSE launched "${work}/build/launched.txt")
  file(STRINGS "${launched}" compiled REGEX "-c .*app.cu")
  if(NOT output STREQUAL "reversed ${expected}\n" OR NOT compiled)
    fail("the launcher ran `${compiled}`, and the program printed: ${output}")
  endif()
  file(READ "${work}/simulated/reverse.cuh" text)
  string(REPLACE "1 - threadIdx.x" "threadIdx.x" text "${text}")
  file(WRITE "${work}/simulated/reverse.cuh" "${text}")
endforeach()

# Alone, that project does not enable CUDA. It needs the component `simulator`.
run(${configure} -S simulated -B only_cxx "-DCMAKE_PREFIX_PATH=${from}")
run_failing("installed without its component" ${configure} -S simulated -B only_cxx
            "-Dferry_DIR=${work}/without_simulator/share/cmake/ferry")
file(GLOB_RECURSE strays RELATIVE "${work}/without_simulator" "${work}/without_simulator/*")
list(FILTER strays INCLUDE REGEX "/sim/")
if(strays)
  fail("the component `library` has ${strays}")
endif()

run(build/libraries/with_libraries)
if(NOT output STREQUAL "42 142 -142 on device: 0, per thread: 1\n")
  fail("the program with libraries printed: ${output}")
endif()
run_failing("race on bytes.*scale.cu:5.*race.cpp:9" build/libraries/with_races)

file(COPY_FILE "${work}/build/libraries/kernels/libkernels.a" "${work}/build/libraries/libprebuilt.a")
foreach(library prebuilt cublas nccl)
  run_failing("ferry-sim: error: the simulated node cannot run [^\n]*${library}" "${CMAKE_COMMAND}" --build build
              --target with_${library})
endforeach()
