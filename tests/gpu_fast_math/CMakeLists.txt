if(NOT tenweld_has_cuda)
  return()
endif()

add_gpu_test(gpu/fast_math gpu_fast_math_tests ../support/needs_gpu.cu denormals_test.cu)
if(TENWELD_OPTIMISE_GPU_TESTS)
  tenweld_add_as_cuda(gpu_fast_math_tests ../ops/accuracy_test.cpp)
endif()
target_compile_options(gpu_fast_math_tests PRIVATE --use_fast_math)
target_link_libraries(gpu_fast_math_tests PRIVATE tenweld_gpu_test)

# Without a GPU, the instructions still show whether the flag's approximations got in.
add_test(NAME fast_math_instructions
         COMMAND ${CMAKE_CUDA_COMPILER} -std=c++20 -I${PROJECT_SOURCE_DIR}/include -arch=sm_90 --use_fast_math -ptx
                 -o - ${CMAKE_CURRENT_SOURCE_DIR}/instructions.cu)
set_tests_properties(fast_math_instructions PROPERTIES LABELS programs PASS_REGULAR_EXPRESSION "sqrt\\.rn\\.f32"
                     FAIL_REGULAR_EXPRESSION "[ \t](sin|cos|lg2|tanh|sqrt|div)\\.(approx|full)")
