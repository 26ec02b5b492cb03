# Thrust and CUB. One program with the race checker shows both their results and their order.
set(FERRY_BUILD_NATIVE OFF)
set(FERRY_TEST_NODES pcie2)
set(FERRY_TEST_SEEDS 1)
ferry_add_test(toolkit CHECK_RACES cub.cu thrust.cu)

ferry_add_test(thrust_on_cpu thrust_on_cpu.cpp)
target_compile_definitions(test_thrust_on_cpu_sim PRIVATE THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
