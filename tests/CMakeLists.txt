tenweld_require(Catch2 https://github.com/catchorg/Catch2/archive/refs/tags/v3.8.1.tar.gz)
include(joined.cmake)

set(skipped 77)  # What a test program exits with when this machine cannot run it.

add_library(tenweld_test_main STATIC support/main.cpp)
target_include_directories(tenweld_test_main PUBLIC .)
target_link_libraries(tenweld_test_main PUBLIC Catch2::Catch2)
target_compile_features(tenweld_test_main PUBLIC cxx_std_20)
target_compile_options(tenweld_test_main PRIVATE -fno-sanitize=all)  # Catch2 is not under test, and is slow to instrument.

file(GLOB host_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     base/*_test.cpp plan/*_test.cpp cpu/*_test.cpp io/*_test.cpp)
file(GLOB generic_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ops/*_test.cpp)
file(GLOB gpu_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} gpu/*_test.cu)

add_executable(cpu_tests support/heap_calls.cpp support/needs_simd_level.cpp)
add_test_files(cpu_tests cpp ${host_tests} ${generic_tests})
target_link_libraries(cpu_tests PRIVATE tenweld_strict tenweld_test_main)
foreach(level baseline avx2 avx512)
  add_test(NAME cpu/${level} COMMAND cpu_tests)
  set_tests_properties(cpu/${level} PROPERTIES LABELS cpu ENVIRONMENT TENWELD_SIMD=${level} SKIP_RETURN_CODE ${skipped})
endforeach()

if(tenweld_has_cuda)
  include(gpu_programs.cmake)
  add_gpu_test(gpu gpu_tests support/needs_gpu.cu gpu/plain_file.cpp)
  add_test_files(gpu_tests cu ${gpu_tests} ${generic_tests})
  target_link_libraries(gpu_tests PRIVATE tenweld_gpu_test)
  add_custom_target(gpu_only)  # Nothing builds these groups. .ci/lint reads them, having seen the other tests as C++.
  add_test_files(gpu_only cu ${gpu_tests})
  if(TENWELD_OPTIMISE_GPU_TESTS)
    # These watch the whole GPU's memory, so nothing may run beside them.
    add_test(NAME gpu/memory_use COMMAND gpu_tests [memory_use])
    set_tests_properties(gpu/memory_use PROPERTIES LABELS gpu SKIP_RETURN_CODE ${skipped} RUN_SERIAL ON)
  endif()

  # On Hopper, builds for sm_90a and for sm_80 have other GEMM kernels than the one above.
  if(CMAKE_CUDA_ARCHITECTURES STREQUAL 90)
    set(gemm_tests gpu/conv_plans_test.cu gpu/tf32x3_conv_test.cu gpu/tf32x3_matmul_test.cu)
    if(TENWELD_OPTIMISE_GPU_TESTS)
      set(gemm_tests ${gpu_tests} ${generic_tests})
      list(FILTER gemm_tests INCLUDE REGEX "conv|matmul")
    endif()
    add_gpu_test(gpu/wgmma wgmma_tests support/needs_gpu.cu)
    add_test_files(wgmma_tests cu ${gemm_tests})
    set_target_properties(wgmma_tests PROPERTIES CUDA_ARCHITECTURES 90a)
    target_compile_definitions(wgmma_tests PRIVATE TENWELD_TEST_WGMMA)
    target_link_libraries(wgmma_tests PRIVATE tenweld_gpu_test)

    list(FILTER gemm_tests INCLUDE REGEX conv)
    add_gpu_test(gpu/sm80 sm80_tests support/needs_gpu.cu)
    add_test_files(sm80_tests cu ${gemm_tests})
    set_target_properties(sm80_tests PROPERTIES CUDA_ARCHITECTURES OFF)
    target_compile_options(sm80_tests PRIVATE -gencode=arch=compute_80,code=sm_90)
    target_compile_definitions(sm80_tests PRIVATE TENWELD_TEST_SM80)
    target_link_libraries(sm80_tests PRIVATE tenweld_gpu_test)
  endif()
endif()

include(compile_checks.cmake)

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
list(TRANSFORM folders REPLACE "/CMakeLists.txt$" "")
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()
