# What the example topology says of all pairs at once, on nodes whose behaviour is known.

macro(run_on node)
  set(ENV{FERRY_SIM_NODE} ${node})
  execute_process(COMMAND "${PROGRAM}" ${ARGN} 4096 OUTPUT_VARIABLE output ERROR_QUIET COMMAND_ERROR_IS_FATAL ANY)
endmacro()

function(expect node present absent)
  run_on(${node})
  if(NOT output MATCHES "${present}" OR output MATCHES "${absent}")
    message(SEND_ERROR "On ${node}, expected '${present}' and no '${absent}', but got:\n${output}")
  endif()
endfunction()

expect(collapsing4 "Modelled GB/s.*COLLAPSE: all writes" "COLLAPSE: all reads")
# Two peers gain least from running at once, and shared uplinks are no collapse.
expect(bare2 "Modelled GB/s.*writes.*reads" "COLLAPSE")
expect(pcie8 "Modelled GB/s.*writes.*reads" "COLLAPSE")
expect(single "no pairs to run at once" "GB/s|COLLAPSE")
expect(lying2 "no pairs to run at once" "GB/s|COLLAPSE")

run_on(collapsing4 --json)
string(JSON writes_collapse GET "${output}" all_pairs 0 collapses)
string(JSON reads_collapse GET "${output}" all_pairs 1 collapses)
if(NOT writes_collapse OR reads_collapse)
  message(SEND_ERROR "Expected only the writes to collapse, but got:\n${output}")
endif()
