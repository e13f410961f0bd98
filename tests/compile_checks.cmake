# The tests that run a compiler: each public header alone, and the programs that must not compile.
set(include_dir ${PROJECT_SOURCE_DIR}/include)
set(cxx_flags -std=c++20 -I${include_dir} -fsyntax-only)
set(nvcc_flags -std=c++20 -I${include_dir} -arch=sm_75 -c -o /dev/null)

# Checks that each header compiles as the only include of a file, with no warning.
function(check_headers compiler_name extension headers)
  foreach(header IN LISTS headers)
    set(source ${CMAKE_CURRENT_BINARY_DIR}/headers/${header}.${extension})
    file(CONFIGURE OUTPUT ${source} CONTENT "#include <tenweld/${header}>\n")
    add_test(NAME headers/${compiler_name}/${header} COMMAND ${ARGN} ${source})
    set_tests_properties(headers/${compiler_name}/${header} PROPERTIES LABELS headers)
  endforeach()
endfunction()

function(check_compile_failures extension)
  file(GLOB sources CONFIGURE_DEPENDS compile_fail/*.${extension})
  foreach(source IN LISTS sources)
    cmake_path(GET source FILENAME name)
    add_test(NAME compile_fail/${name} COMMAND ${CMAKE_COMMAND} -DSOURCE=${source} "-DCOMPILE=${ARGN}"
                                               -P ${PROJECT_SOURCE_DIR}/cmake/expect_compile_error.cmake)
    set_tests_properties(compile_fail/${name} PROPERTIES LABELS compile_fail)
  endforeach()
endfunction()

file(GLOB public_headers CONFIGURE_DEPENDS RELATIVE ${include_dir}/tenweld
     ${include_dir}/tenweld/*.hpp ${include_dir}/tenweld/interop/*.hpp)
set(host_headers ${public_headers})
list(REMOVE_ITEM host_headers interop/cub.hpp interop/half.hpp interop/nvtx.hpp interop/thrust.hpp)
# nvcc is slow to take these one by one. tests/interop includes them, and first those that no other check takes alone.
set(cuda_headers ${public_headers})
list(FILTER cuda_headers EXCLUDE REGEX "interop/(dlpack|half|iterator|mdspan|print|span|thrust)")

find_program(TENWELD_GCC NAMES g++-12 g++ DOC "The g++ that checks the headers")
find_program(TENWELD_CLANG NAMES clang++-14 clang++ DOC "The clang that checks the headers")
if(TENWELD_GCC)
  check_headers(gcc cpp "${host_headers}" ${TENWELD_GCC} ${cxx_flags} ${tenweld_cxx_strictest})
endif()
if(TENWELD_CLANG)
  check_headers(clang cpp "${host_headers}" ${TENWELD_CLANG} ${cxx_flags} ${tenweld_cxx_strictest})
endif()
check_compile_failures(cpp ${CMAKE_CXX_COMPILER} ${cxx_flags})

if(tenweld_has_cuda)
  check_headers(nvcc cu "${cuda_headers}" ${CMAKE_CUDA_COMPILER} ${nvcc_flags} ${tenweld_nvcc_strictest})
  check_compile_failures(cu ${CMAKE_CUDA_COMPILER} ${nvcc_flags})
endif()
