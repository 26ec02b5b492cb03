find_package(CUDAToolkit REQUIRED)

add_library(kernels STATIC scale.cu)
add_library(stranger::kernels ALIAS kernels)
target_include_directories(kernels PUBLIC .)
target_link_libraries(kernels PUBLIC CUDA::cudart_static)
target_compile_definitions(kernels PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:FACTOR=2>")
target_compile_options(kernels PRIVATE --extended-lambda "SHELL:--default-stream per-thread")
set_target_properties(kernels PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
