# The programs that must not compile.
function(check_compile_failures extension)
  file(GLOB sources CONFIGURE_DEPENDS compile_fail/*.${extension})
  foreach(source IN LISTS sources)
    cmake_path(GET source FILENAME name)
    add_test(NAME compile_fail/${name} COMMAND ${CMAKE_COMMAND} -DSOURCE=${source} "-DCOMPILE=${ARGN}"
                                               -P ${PROJECT_SOURCE_DIR}/cmake/expect_compile_error.cmake)
    set_tests_properties(compile_fail/${name} PROPERTIES LABELS compile_fail)
  endforeach()
endfunction()

set(flags -std=c++20 -I${PROJECT_SOURCE_DIR}/include)
check_compile_failures(cpp ${CMAKE_CXX_COMPILER} ${flags} -fsyntax-only)
if(tenweld_has_cuda)
  check_compile_failures(cu ${CMAKE_CUDA_COMPILER} ${flags} -arch=sm_75 -c -o /dev/null)
endif()
