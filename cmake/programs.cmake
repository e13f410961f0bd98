# What the tests, examples and benchmarks share.
include(FetchContent)

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

set(tenweld_cxx_warnings -Wall -Wextra -Wpedantic -Wconversion -Wshadow)
# The host compiler sees what nvcc generates, which is neither pedantic nor free of conversions.
set(tenweld_nvcc_warnings -Xcompiler=-Wall,-Wextra)

# Each new compiler brings false alarms of its own, which must not stop a user's build.
option(TENWELD_WARNINGS_AS_ERRORS "Fail on any warning, as CI does" OFF)
if(TENWELD_WARNINGS_AS_ERRORS)
  list(APPEND tenweld_cxx_warnings -Werror)
  set(tenweld_nvcc_warnings --Werror=all-warnings -Xcompiler=-Wall,-Wextra,-Werror)
endif()

# tenweld with many warnings, at -O2 unless a build type says otherwise.
add_library(tenweld_strict INTERFACE)
target_link_libraries(tenweld_strict INTERFACE tenweld::tenweld)
target_compile_definitions(tenweld_strict INTERFACE $<$<CONFIG:None>:TENWELD_UNOPTIMISED_KERNELS>)
target_compile_options(tenweld_strict INTERFACE
  $<$<CONFIG:>:-O2>
  "$<$<COMPILE_LANGUAGE:CXX>:${tenweld_cxx_warnings}>"
  "$<$<COMPILE_LANGUAGE:CUDA>:${tenweld_nvcc_warnings}>")

# Adds C++ files to `target`, to be compiled by nvcc. A file has one language in a directory, and other targets may
# want it as C++, so each is included from a .cu file of its own.
function(tenweld_add_as_cuda target)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE wrapper)
    cmake_path(REPLACE_EXTENSION wrapper .cu)
    file(CONFIGURE OUTPUT cuda/${wrapper} CONTENT "#include \"${source}\"\n")
    target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/cuda/${wrapper})
  endforeach()
endfunction()

# Finds an installed package, or builds it from the archive at `url` if TENWELD_DOWNLOAD allows.
function(tenweld_require package url)
  find_package(${package} CONFIG QUIET)
  if(${package}_FOUND)
    message(STATUS "Using ${package} ${${package}_VERSION}")
  elseif(TENWELD_DOWNLOAD)
    FetchContent_Declare(${package} URL ${url} SYSTEM)
    FetchContent_MakeAvailable(${package})
  else()
    message(FATAL_ERROR "${package} is not installed. Install it, or pass -DTENWELD_DOWNLOAD=ON.")
  endif()
endfunction()
