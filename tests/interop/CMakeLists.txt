# The cases share one translation unit for each compiler, unoptimised, since parsing the library is most of their cost.
add_executable(interop_tests cpu_test.cpp ../support/needs_simd_level.cpp)
target_link_libraries(interop_tests PRIVATE tenweld_unoptimised tenweld_test_main)
add_test(NAME interop/cpu COMMAND interop_tests)
set_tests_properties(interop/cpu PROPERTIES LABELS "cpu;interop" SKIP_RETURN_CODE ${skipped})

find_path(TENWELD_DLPACK_DIR dlpack/dlpack.h)
if(TENWELD_DLPACK_DIR)
  include_directories(SYSTEM ${TENWELD_DLPACK_DIR})
else()
  message(STATUS "Skipping the DLPack tests: dlpack/dlpack.h is not installed")
endif()

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(libzip QUIET IMPORTED_TARGET libzip)
endif()
if(libzip_FOUND)
  target_link_libraries(interop_tests PRIVATE PkgConfig::libzip)
  target_compile_definitions(interop_tests PRIVATE TENWELD_TEST_LIBZIP)
else()
  message(STATUS "Skipping the .npz tests: libzip is not installed")
endif()

find_package(nlohmann_json CONFIG QUIET)
if(nlohmann_json_FOUND)
  target_link_libraries(interop_tests PRIVATE nlohmann_json::nlohmann_json)
else()
  message(STATUS "Skipping the safetensors tests: nlohmann/json is not installed")
endif()

if(tenweld_has_cuda)
  # cuda::std::mdspan and CUDA's half types also serve files that nvcc does not compile.
  list(TRANSFORM CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES APPEND /cccl OUTPUT_VARIABLE cccl_directories)
  target_include_directories(interop_tests SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${cccl_directories})

  add_gpu_test(interop/gpu gpu_interop_tests gpu_test.cu ../support/needs_gpu.cu)
  target_compile_definitions(gpu_interop_tests PRIVATE TENWELD_TEST_ON_GPU)
  target_link_libraries(gpu_interop_tests PRIVATE tenweld_unoptimised tenweld_test_main)
  set_property(TEST interop/gpu APPEND PROPERTY LABELS interop)
endif()

# The example compares its ranks' result with that of one rank.
include(${PROJECT_SOURCE_DIR}/cmake/mpi.cmake)
if(MPI_FOUND)
  set(examples ${PROJECT_SOURCE_DIR}/examples)
  add_executable(mpi_test ${examples}/mpi/ranks.cpp)
  target_include_directories(mpi_test PRIVATE ${examples})
  target_link_libraries(mpi_test PRIVATE tenweld_unoptimised MPI::MPI_CXX)
  add_test(NAME interop/mpi COMMAND ${examples}/mpi/launch ${MPIEXEC_EXECUTABLE} 2 $<TARGET_FILE:mpi_test>)
  set_tests_properties(interop/mpi PROPERTIES LABELS interop TIMEOUT 120
                       PASS_REGULAR_EXPRESSION "2 ranks clipped [1-9][0-9]* values; .* equal those")
endif()
