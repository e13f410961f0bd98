cmake_minimum_required(VERSION 3.25)

file(READ include/tenweld/base/config.hpp config)
string(REGEX MATCH "MAJOR ([0-9]+).*MINOR ([0-9]+).*PATCH ([0-9]+)" version "${config}")
project(tenweld VERSION ${CMAKE_MATCH_1}.${CMAKE_MATCH_2}.${CMAKE_MATCH_3} LANGUAGES CXX
        DESCRIPTION "Header-only C++20 tensor ops for CPUs and CUDA")

find_package(Threads REQUIRED)

add_library(tenweld INTERFACE)
add_library(tenweld::tenweld ALIAS tenweld)
target_include_directories(tenweld INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# A project that enables only CUDA knows no C++ features.
target_compile_features(tenweld INTERFACE $<$<NOT:$<CXX_COMPILER_ID:>>:cxx_std_20>)
target_link_libraries(tenweld INTERFACE Threads::Threads)
include(cmake/nvcc.cmake)
tenweld_set_nvcc_standard(tenweld)
# g++ cannot align the stack for AVX on Windows, yet spills as if it had (GCC bug 54412).
target_compile_options(tenweld INTERFACE
  $<$<AND:$<PLATFORM_ID:Windows>,$<COMPILE_LANG_AND_ID:CXX,GNU>>:-Wa$<COMMA>-muse-unaligned-vector-move>)
include(cmake/requirements.cmake)

option(TENWELD_INSTALL "Install the headers and the CMake package" ${PROJECT_IS_TOP_LEVEL})
if(TENWELD_INSTALL)
  include(cmake/install.cmake)
endif()

if(NOT PROJECT_IS_TOP_LEVEL)
  tenweld_prefer_sm90a(PARENT_SCOPE)
  return()
endif()

option(TENWELD_BUILD_TESTS "Build the tests" OFF)
option(TENWELD_BUILD_EXAMPLES "Build the examples" OFF)
option(TENWELD_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(TENWELD_USE_CUDA "Build their GPU parts too, if nvcc is found" ON)
option(TENWELD_DOWNLOAD "Download Catch2 or Google Benchmark if it is not installed" OFF)

if(TENWELD_BUILD_TESTS OR TENWELD_BUILD_EXAMPLES OR TENWELD_BUILD_BENCHMARKS)
  include(cmake/cuda.cmake)
  include(cmake/programs.cmake)
  include(cmake/unoptimised.cmake)
endif()
if(TENWELD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TENWELD_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(TENWELD_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
