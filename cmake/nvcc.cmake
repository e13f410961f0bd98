# Makes nvcc compile the users of `target` as C++20. CMake learnt the flag for that in 3.25.2.
function(tenweld_set_nvcc_standard target)
  if(CMAKE_VERSION VERSION_LESS 3.25.2)
    target_compile_options(${target} INTERFACE $<BUILD_INTERFACE:$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-std=c++20>>)
  else()
    target_compile_features(${target} INTERFACE $<BUILD_INTERFACE:cuda_std_20>)
  endif()
endfunction()

# CMake's `native` gives Hopper sm_90, which lacks wgmma. This puts sm_90a in its place, for targets that are made later.
macro(tenweld_prefer_sm90a)
  if(CMAKE_CUDA_ARCHITECTURES STREQUAL "native" AND "90-real" IN_LIST CMAKE_CUDA_ARCHITECTURES_NATIVE)
    string(REPLACE "90-real" "90a-real" CMAKE_CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES_NATIVE}")
    message(STATUS "tenweld: the native CUDA architectures are ${CMAKE_CUDA_ARCHITECTURES}")
    if(${ARGC})
      set(CMAKE_CUDA_ARCHITECTURES ${CMAKE_CUDA_ARCHITECTURES} ${ARGN})
    endif()
  endif()
endmacro()
