enable_language(C)
ferry_add_program(round_trip round_trip.c)
foreach(program IN LISTS ferry_programs)
  target_link_libraries(${program} PRIVATE ferry::c)
endforeach()
if(FERRY_SANITIZERS OR FERRY_CHECK_RACES) # those flags are for the C++ compiler, and no test runs it in such a build
  set_target_properties(${ferry_programs} PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
