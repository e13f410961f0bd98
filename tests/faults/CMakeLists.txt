# The shim has CUDA 13's signatures, and needs a linker with --wrap.
if(NOT tenweld_has_cuda OR CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
  return()
endif()

add_library(other_architecture OBJECT other_architecture.cu)
target_link_libraries(other_architecture PRIVATE tenweld_gpu_test)
if(CMAKE_CUDA_ARCHITECTURES MATCHES "^75")
  set_target_properties(other_architecture PROPERTIES CUDA_ARCHITECTURES 90-real)
else()
  set_target_properties(other_architecture PROPERTIES CUDA_ARCHITECTURES 75-real)
endif()

add_executable(fault_tests op_families.cu runtime_shim.cu contracts_test.cu injection_test.cu span_map_test.cu
                           survival_test.cu)
target_link_libraries(fault_tests PRIVATE tenweld_gpu_test other_architecture)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS runtime_shim.cu)
file(READ runtime_shim.cu shim)
string(REGEX MATCHALL "\nWRAP[A-Z_]*\\(cuda[A-Za-z]+" wrapped "${shim}")
list(TRANSFORM wrapped REPLACE ".*\\(" "LINKER:--wrap=")
target_link_options(fault_tests PRIVATE ${wrapped})

function(add_fault_test runtime name filter)
  add_test(NAME faults/${runtime}/${name} COMMAND fault_tests ${filter})
  set_tests_properties(faults/${runtime}/${name} PROPERTIES LABELS ${runtime} SKIP_RETURN_CODE ${skipped}
                                                            ENVIRONMENT TENWELD_TEST_RUNTIME=${runtime})
endfunction()

add_fault_test(stand-in injected "[faults]~[gpu]")
add_fault_test(gpu injected_and_survived "~[alone]")
foreach(name opening second_gpu contracts no_pools)
  add_fault_test(stand-in ${name} "[${name}]")
endforeach()
foreach(name opening context fatal soak)
  add_fault_test(gpu ${name} "[${name}]")
endforeach()
set_tests_properties(faults/gpu/soak PROPERTIES RUN_SERIAL ON)

add_gpu_test(faults/gpu/per_thread per_thread_test legacy_stream_part.cu per_thread_test.cu ../support/needs_gpu.cu)
set_source_files_properties(per_thread_test.cu PROPERTIES COMPILE_OPTIONS --default-stream=per-thread)
target_link_libraries(per_thread_test PRIVATE tenweld_gpu_test)
