# Catch2 3: the system's; else conda-forge's, where a conda client is on PATH; else from its sources.

set(conda_prefix "${PROJECT_BINARY_DIR}/catch2")
find_package(Catch2 3.3 QUIET HINTS "${conda_prefix}")

find_program(FERRY_CONDA_CLIENT NAMES micromamba mamba conda)
if(NOT Catch2_FOUND AND FERRY_CONDA_CLIENT)
  message(STATUS "Installing Catch2 from conda-forge")
  # Later builds of this package crash at start, or need conda's own libstdc++.
  execute_process(COMMAND "${FERRY_CONDA_CLIENT}" create --yes --quiet --prefix "${conda_prefix}" --override-channels
                          --channel conda-forge catch2=3.6.0)
  find_package(Catch2 3.3 QUIET HINTS "${conda_prefix}")
endif()

if(NOT Catch2_FOUND)
  include(FetchContent)
  FetchContent_Declare(Catch2 GIT_REPOSITORY https://github.com/catchorg/Catch2.git GIT_TAG v3.6.0 GIT_SHALLOW ON SYSTEM)
  FetchContent_MakeAvailable(Catch2)
endif()
