# Enables CUDA for the project's own programs if a fit nvcc is found, and says so in tenweld_has_cuda.
set(tenweld_has_cuda OFF)
if(NOT TENWELD_USE_CUDA)
  return()
endif()

find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc PATHS $ENV{CUDA_HOME}/bin /usr/local/cuda/bin)
set(nvcc_banner "")
if(CMAKE_CUDA_COMPILER)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_banner)
endif()
if(NOT nvcc_banner MATCHES "release ([0-9.]+)" OR CMAKE_MATCH_1 VERSION_LESS 12.4)
  message(STATUS "No nvcc 12.4 or later: building for the CPU only")
  return()
endif()

execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader OUTPUT_VARIABLE capabilities ERROR_QUIET)
set(tenweld_found_gpu OFF)
set(architecture 90)
if(capabilities MATCHES "^([0-9]+)\\.([0-9])" AND CMAKE_MATCH_0 VERSION_GREATER_EQUAL 7.5)
  set(tenweld_found_gpu ON)
  set(architecture ${CMAKE_MATCH_1}${CMAKE_MATCH_2})
endif()

# One architecture, since each costs a whole compilation: that of the first GPU, or the one that tenweld is tuned on.
if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  if(architecture EQUAL 90 AND NOT TENWELD_BUILD_TESTS)  # The tests build the GEMMs for both.
    set(architecture 90a)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architecture} CACHE STRING "The GPU architectures to compile for")
endif()

set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CUDA)
set(tenweld_has_cuda ON)
message(STATUS "Building for the CPU and for CUDA architecture ${CMAKE_CUDA_ARCHITECTURES}")
