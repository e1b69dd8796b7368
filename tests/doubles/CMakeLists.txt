# Doubles of the CUDA libraries, under the real file names, for the agent to load as it would those.
function(add_double target source file)
  add_library(${target} SHARED ${source})
  target_link_libraries(${target} PRIVATE profrun_cuda_headers ${ARGN})
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME ${file} SUFFIX "" CXX_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/doubles)
endfunction()

add_double(fake_gpu fake_gpu.cpp libfake_gpu.so)
add_double(fake_cuda fake_cuda.cpp libcuda.so.1 fake_gpu)
add_double(fake_cudart fake_cudart.cpp libcudart.so.13 fake_gpu)
add_double(fake_nvtx_tool fake_nvtx_tool.cpp libfake_nvtx_tool.so fake_gpu)
add_double(fake_cupti fake_cupti.cpp libcupti.so.13 fake_gpu Threads::Threads ${CMAKE_DL_LIBS})
add_double(fake_cupti_12 fake_cupti.cpp libcupti.so.12 fake_gpu Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(fake_cupti_12 PRIVATE FAKE_CUPTI_12)
add_double(fake_nvml fake_nvml.cpp libnvidia-ml.so.1 fake_gpu)
