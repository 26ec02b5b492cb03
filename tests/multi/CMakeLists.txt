# A checker would have to shadow their tens of GiB.
set(modelled "")
if(NOT FERRY_SANITIZERS AND NOT FERRY_CHECK_RACES)
  set(modelled modelled_speed_test.cu)
endif()

ferry_add_test(
  multi
  group_test.cpp
  collective_test.cpp
  order_test.cpp
  links_test.cpp
  paths_test.cpp
  topology_test.cpp
  failure_test.cpp
  movers_test.cu
  pipeline_test.cu
  shuffle_test.cu
  ${modelled})
