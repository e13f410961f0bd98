# The test passes if the file compiles. The compilers stop after their front ends, where templates go wrong.
function(check_every_op name)
  add_test(NAME every_op/${name} COMMAND ${ARGN} -std=c++20 -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/tests
                                         ${CMAKE_CURRENT_SOURCE_DIR}/every_op.cpp)
  set_tests_properties(every_op/${name} PROPERTIES LABELS every_op)
endfunction()

check_every_op(cpu ${CMAKE_CXX_COMPILER} ${tenweld_cxx_warnings} -fsyntax-only)
if(tenweld_has_cuda AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  check_every_op(nvcc ${CMAKE_CUDA_COMPILER} ${tenweld_nvcc_warnings} -DTENWELD_TEST_ON_GPU -x cu -arch=sm_90
                 -fdevice-syntax-only -Xcompiler=-fsyntax-only -c -o /dev/null)
endif()
