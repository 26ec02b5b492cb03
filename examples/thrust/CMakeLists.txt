# On the simulated node Thrust runs on the CPU, which cannot touch device memory.
if(FERRY_BUILD_NATIVE)
  add_executable(thrust_shards thrust_shards.cu)
  target_link_libraries(thrust_shards PRIVATE ferry::compiled)
else()
  message(STATUS "Skipping the example thrust_shards, which is for real GPUs only")
endif()
