set_source_files_properties(conformance_per_thread.cu PROPERTIES COMPILE_DEFINITIONS CUDA_API_PER_THREAD_DEFAULT_STREAM)

block()
  # It uses one GPU, so more nodes would add nothing.
  set(FERRY_TEST_NODES single)
  set(FERRY_TEST_SEEDS 0 1 2 3)
  ferry_add_test(conformance conformance_capture.cu conformance_memory.cu conformance_per_thread.cu
                 conformance_processes.cu conformance_streams.cu)
endblock()
