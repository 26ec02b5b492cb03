# The headers that a simulated program finds ahead of the toolkit's. Each has one line, so they are written here.

function(_ferry_write_headers folder line)
  foreach(header IN LISTS ARGN)
    string(CONFIGURE "${line}" text @ONLY)
    file(CONFIGURE OUTPUT "${folder}/${header}" CONTENT "${text}\n" @ONLY)
  endforeach()
endfunction()

function(_ferry_write_stand_ins folder toolkit_folders)
  _ferry_write_headers("${folder}" "#include <ferry/sim/detail/cooperative_groups.hpp>" cooperative_groups.h
                       cooperative_groups/reduce.h cooperative_groups/scan.h)

  set(copies assign_value copy get_value iter_swap)
  set(algorithms adjacent_difference copy_if for_each merge reduce reduce_by_key scan scan_by_key set_operations sort)
  foreach(part copies algorithms)
    list(TRANSFORM ${part} REPLACE ".+" "thrust/system/cuda/detail/\\0.h")
    _ferry_write_headers("${folder}" "#include <ferry/sim/detail/thrust/${part}.hpp>" ${${part}})
  endforeach()

  set(operators cub/thread/thread_operators.cuh)
  set(in_kernel cub/block/block_reduce.cuh cub/block/block_scan.cuh cub/warp/warp_reduce.cuh cub/warp/warp_scan.cuh)
  set(device_wide cub/device/device_reduce.cuh cub/device/device_scan.cuh)
  foreach(part operators in_kernel device_wide)
    _ferry_write_headers("${folder}" "#include <ferry/sim/detail/cub/${part}.hpp>" ${${part}})
  endforeach()
  _ferry_write_headers("${folder}" "#include <cub/block/block_reduce.cuh>\n#include <cub/device/device_reduce.cuh>"
                       cub/cub.cuh)

  # Those at the top of cub/ and in cub/detail/ are helpers that Thrust needs, and that a host compiler can read.
  set(refused curand.h curand_kernel.h cub/util_ptx.cuh thrust/per_device_resource.h)
  foreach(toolkit IN LISTS toolkit_folders)
    foreach(root "${toolkit}" "${toolkit}/cccl")
      file(GLOB found RELATIVE "${root}" "${root}/cub/*/*.cuh" "${root}/curand*.h" "${root}/thrust/async/*.h")
      list(APPEND refused ${found})
    endforeach()
  endforeach()
  list(FILTER refused EXCLUDE REGEX "^cub/detail/")
  list(REMOVE_ITEM refused ${operators} ${in_kernel} ${device_wide})
  _ferry_write_headers(
    "${folder}" "#error \"the simulated node has no <@header@>: leave it out where FERRY_SIMULATED is defined\""
    ${refused})
endfunction()
