set_source_files_properties(per_thread.cu PROPERTIES COMPILE_DEFINITIONS CUDA_API_PER_THREAD_DEFAULT_STREAM)

# It uses one GPU, so more nodes would add nothing.
set(FERRY_TEST_NODES single)
list(PREPEND FERRY_TEST_SEEDS 0)
ferry_add_test(conformance blocks.cu capture.cu contexts.cu graph_memory.cu host_memory.cu kernels.cu launches.cu
               mappings.cu memory.cu passes.cu per_thread.cu processes.cu streams.cu variables.cu)
