# The speed of the simulated node itself, on the CPU. It needs no GPU.
set(sources kernels.cu ../support/comparison.cpp ../support/table.cpp)
ferry_add_simulated_executable(ferry_sim_bench ${sources})
ferry_add_simulated_executable(ferry_races_bench CHECK_RACES ${sources})
foreach(program ferry_sim_bench ferry_races_bench)
  target_include_directories(${program} PRIVATE ..)
  target_link_libraries(${program} PRIVATE benchmark::benchmark)
endforeach()

add_custom_target(run_sim_bench COMMAND ferry_sim_bench COMMAND ferry_races_bench USES_TERMINAL)
