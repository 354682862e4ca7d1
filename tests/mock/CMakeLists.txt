# A test that loads this by its path first makes libkiln's own dlopen of libcuda.so.1 find it.
add_library(mock_cuda SHARED cuda.c)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_compile_definitions(cuda_test PRIVATE MOCK_CUDA="$<TARGET_FILE:mock_cuda>")
add_dependencies(cuda_test mock_cuda)
