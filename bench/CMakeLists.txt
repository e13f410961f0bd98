set(BENCHMARK_ENABLE_TESTING OFF)
set(BENCHMARK_ENABLE_INSTALL OFF)
tenweld_require(benchmark https://github.com/google/benchmark/archive/refs/tags/v1.7.1.tar.gz)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS layers.csv)
file(READ layers.csv default_layer_table)
configure_file(layers/default_table.cpp.in default_table.cpp @ONLY)

add_library(bench_runner STATIC support/runner.cpp support/table.cpp
  layers/csv.cpp layers/random.cpp layers/table.cpp ${CMAKE_CURRENT_BINARY_DIR}/default_table.cpp)
target_include_directories(bench_runner PUBLIC .)
target_link_libraries(bench_runner PRIVATE tenweld_strict benchmark::benchmark)
if(benchmark_VERSION VERSION_GREATER_EQUAL 1.8)
  target_compile_definitions(bench_runner PRIVATE BENCH_TIMES_TAKE_UNITS)
endif()

# A shared Google Benchmark is copied beside the programs, so that their folder runs on another machine.
get_target_property(benchmark_type benchmark::benchmark TYPE)
if(benchmark_type STREQUAL SHARED_LIBRARY)
  set(CMAKE_BUILD_RPATH $ORIGIN)
  add_custom_command(TARGET bench_runner POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy
    $<TARGET_FILE:benchmark::benchmark> $<TARGET_SONAME_FILE_NAME:benchmark::benchmark>)
endif()

# Adds the files that match `pattern` to a program, built as a peer's own users would build it for speed.
function(add_peers program name pattern)
  file(GLOB sources CONFIGURE_DEPENDS ${pattern})
  add_library(${name}_peers OBJECT ${sources})
  target_include_directories(${name}_peers PRIVATE .)
  target_compile_definitions(${name}_peers PRIVATE NDEBUG)
  target_compile_options(${name}_peers PRIVATE -O3 $<$<COMPILE_LANGUAGE:CXX>:-march=native>)
  target_link_libraries(${name}_peers PRIVATE tenweld::tenweld ${ARGN})
  target_link_libraries(${program} PRIVATE ${name}_peers)
endfunction()

function(name_absent_peers program)
  if(ARGN)
    list(JOIN ARGN ", " names)
    target_compile_definitions(${program} PRIVATE BENCH_ABSENT_PEERS="${names}")
  endif()
endfunction()

file(GLOB generic_sources CONFIGURE_DEPENDS support/main.cpp families/*.cpp)

add_executable(cpu_bench ${generic_sources})
target_link_libraries(cpu_bench PRIVATE tenweld_strict bench_runner)
add_peers(cpu_bench standard cpu/peers/standard_*.cpp)

set(absent_peers "")
find_package(Eigen3 CONFIG QUIET)
if(Eigen3_FOUND)
  message(STATUS "Using Eigen ${Eigen3_VERSION}")
  add_peers(cpu_bench eigen cpu/peers/eigen_*.cpp Eigen3::Eigen)
else()
  list(APPEND absent_peers Eigen)
endif()

find_package(xtensor CONFIG QUIET)
if(TARGET xtensor::use_xsimd)
  message(STATUS "Using xtensor ${xtensor_VERSION} with xsimd ${xsimd_VERSION}")
  add_peers(cpu_bench xtensor cpu/peers/xtensor_*.cpp xtensor xtensor::use_xsimd)
else()
  list(APPEND absent_peers "xtensor with xsimd")
endif()

find_package(hwy CONFIG QUIET)
if(hwy_FOUND)
  message(STATUS "Using Highway ${hwy_VERSION}")
  add_peers(cpu_bench highway cpu/peers/highway_*.cpp)
  # Built for one instruction set, Highway needs only its headers.
  target_include_directories(highway_peers SYSTEM PRIVATE $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
else()
  list(APPEND absent_peers Highway)
endif()

# oneDNN's own package file may demand OpenCL. Only its OpenMP build lets a row choose the number of threads.
find_path(onednn_include oneapi/dnnl/dnnl_config.h)
find_library(onednn_library dnnl)
if(onednn_include AND onednn_library)
  file(STRINGS ${onednn_include}/oneapi/dnnl/dnnl_config.h onednn_uses_openmp
       REGEX "define DNNL_CPU_THREADING_RUNTIME DNNL_RUNTIME_OMP")
  find_package(OpenMP QUIET COMPONENTS CXX)
endif()
if(onednn_uses_openmp AND OpenMP_CXX_FOUND)
  message(STATUS "Using oneDNN at ${onednn_library}")
  add_peers(cpu_bench onednn cpu/peers/onednn_*.cpp ${onednn_library} ${OpenMP_CXX_FLAGS})
  target_include_directories(onednn_peers SYSTEM PRIVATE ${onednn_include})
  # A oneDNN from conda needs the newer C++ runtime that lies beside it.
  cmake_path(GET onednn_library PARENT_PATH onednn_folder)
  target_link_directories(cpu_bench PRIVATE ${onednn_folder})
else()
  list(APPEND absent_peers "oneDNN with OpenMP")
endif()

name_absent_peers(cpu_bench ${absent_peers})

if(tenweld_has_cuda)
  add_executable(gpu_bench)
  tenweld_add_as_cuda(gpu_bench ${generic_sources})
  target_link_libraries(gpu_bench PRIVATE tenweld_strict bench_runner)
  add_peers(gpu_bench cuda gpu/peers/*.cu)

  set(absent_peers "")
  find_library(cublas_library cublas HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES})
  if(cublas_library)
    message(STATUS "Using cuBLAS at ${cublas_library}")
    add_peers(gpu_bench cublas gpu/peers/cublas/*.cu ${cublas_library})
  else()
    list(APPEND absent_peers cuBLAS)
  endif()

  find_path(cudnn_include cudnn_graph.h HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})  # New in cuDNN 9.
  find_library(cudnn_library NAMES cudnn libcudnn.so.9 HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES})
  if(cudnn_include AND cudnn_library)
    message(STATUS "Using cuDNN at ${cudnn_library}")
    add_peers(gpu_bench cudnn gpu/peers/cudnn/*.cu ${cudnn_library})
    target_include_directories(cudnn_peers SYSTEM PRIVATE ${cudnn_include})
  else()
    list(APPEND absent_peers cuDNN)
  endif()
  name_absent_peers(gpu_bench ${absent_peers})
endif()
