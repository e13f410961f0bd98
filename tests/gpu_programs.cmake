# How the tests that need a GPU are built. What cannot run here need only be checked, which takes a quarter of the time.
option(TENWELD_OPTIMISE_GPU_TESTS "Build the gpu tests to be run; the default is on where there is a GPU" ${tenweld_found_gpu})

set(quick_kernels "")
if(NOT TENWELD_OPTIMISE_GPU_TESTS AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  set(quick_kernels $<$<COMPILE_LANGUAGE:CUDA>:--Ofast-compile=max>)
endif()

add_library(tenweld_gpu_test INTERFACE)
target_compile_definitions(tenweld_gpu_test INTERFACE TENWELD_TEST_ON_GPU)
target_link_libraries(tenweld_gpu_test INTERFACE tenweld_unoptimised tenweld_test_main)
target_compile_options(tenweld_gpu_test INTERFACE ${quick_kernels})
if(TENWELD_OPTIMISE_GPU_TESTS)
  # This is for the references on the host. nvcc optimises kernels fully at any level.
  target_compile_options(tenweld_gpu_test INTERFACE $<$<CONFIG:>:-O1>)
endif()

# Adds the test `name`, whose program `target` does nothing without a GPU. Where there is none, its kernels are compiled
# and assembled, but its host code is only checked, and it is not linked.
function(add_gpu_test name target)
  if(TENWELD_OPTIMISE_GPU_TESTS)
    add_executable(${target} ${ARGN})
    add_test(NAME ${name} COMMAND ${target})
  else()
    list(FILTER ARGN EXCLUDE REGEX needs_gpu)
    add_library(${target} OBJECT ${ARGN})
    target_compile_options(${target} PRIVATE ${quick_kernels} $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-fsyntax-only>)
    set_target_properties(${target} PROPERTIES CUDA_COMPILER_LAUNCHER ${PROJECT_SOURCE_DIR}/cmake/touch_output)
    add_test(NAME ${name} COMMAND sh -c "echo 'Skipped: built where there was no GPU' && exit ${skipped}")
  endif()
  set_tests_properties(${name} PROPERTIES LABELS gpu SKIP_RETURN_CODE ${skipped})
endfunction()
