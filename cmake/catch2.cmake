# Catch2 3: the system's; else conda-forge's, where a conda client is on PATH; else from its sources.

include("${CMAKE_CURRENT_LIST_DIR}/packages.cmake")
# Later builds of this package crash at start, or need conda's own libstdc++.
ferry_find_or_install(Catch2 3.3 catch2=3.6.0)

if(NOT Catch2_FOUND)
  include(FetchContent)
  FetchContent_Declare(Catch2 GIT_REPOSITORY https://github.com/catchorg/Catch2.git GIT_TAG v3.6.0 GIT_SHALLOW ON SYSTEM)
  FetchContent_MakeAvailable(Catch2)
endif()
