# A stranger's project that has no use for nvcc, and a compiler launcher of its own.
cmake_minimum_required(VERSION 3.25)
project(simulated LANGUAGES CXX)

find_package(ferry CONFIG REQUIRED COMPONENTS simulator)
ferry_add_simulated_executable(reverse CHECK_RACES app.cu)
set_property(TARGET reverse PROPERTY CXX_COMPILER_LAUNCHER sh "${PROJECT_SOURCE_DIR}/launcher.sh")
target_precompile_headers(reverse PRIVATE <cstdio>)
