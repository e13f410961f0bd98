# Tests that need a program of their own: other flags, several objects, or a process to watch.

function(add_program_test name)
  add_test(NAME programs/${name} COMMAND ${ARGN})
  set_tests_properties(programs/${name} PROPERTIES LABELS programs SKIP_RETURN_CODE ${skipped})
endfunction()

# Passes if what the command prints matches `pattern`.
function(add_output_test name pattern)
  add_program_test(${name} ${ARGN})
  set_tests_properties(programs/${name} PROPERTIES PASS_REGULAR_EXPRESSION "${pattern}")
endfunction()

function(add_object name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PUBLIC tenweld_unoptimised tenweld_test_main)
endfunction()

# Mixed compilers and flags: in either link order, and across two shared libraries.
add_object(plain_part mixed_part.cpp)
add_object(flagged_part mixed_part.cpp)
add_object(mixed_main mixed_test.cpp)
target_compile_definitions(flagged_part PRIVATE PART=flagged_part)
target_compile_options(flagged_part PRIVATE $<IF:$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>,-mavx2,-ffast-math>)
set(other_parts flagged_part)
if(tenweld_has_cuda)
  add_object(cuda_part)
  tenweld_add_as_cuda(cuda_part mixed_part.cpp)
  target_compile_definitions(cuda_part PRIVATE PART=cuda_part)
  target_compile_definitions(mixed_main PRIVATE WITH_CUDA_PART)
  list(APPEND other_parts cuda_part)
endif()
set_target_properties(plain_part ${other_parts} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
list(TRANSFORM other_parts REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
set(forward $<TARGET_OBJECTS:mixed_main> $<TARGET_OBJECTS:plain_part> ${other_parts})
set(backward ${forward})
list(REVERSE backward)
add_library(plain_library SHARED $<TARGET_OBJECTS:plain_part>)
add_library(other_library SHARED ${other_parts})
add_executable(mixed_forward ${forward})
add_executable(mixed_backward ${backward})
add_executable(mixed_shared $<TARGET_OBJECTS:mixed_main>)
target_link_libraries(mixed_shared PRIVATE plain_library other_library)
foreach(program mixed_forward mixed_backward mixed_shared)
  target_link_libraries(${program} PRIVATE tenweld::tenweld tenweld_test_main)
  add_program_test(${program} ${program})
endforeach()

add_object(exact_ops fast_math_ops.cpp)
add_object(fast_ops fast_math_ops.cpp)
target_compile_options(fast_ops PRIVATE -O2 -ffast-math)
add_executable(fast_math fast_math_test.cpp ../support/needs_simd_level.cpp)
target_link_libraries(fast_math PRIVATE exact_ops fast_ops)
foreach(level baseline avx2 avx512)
  add_program_test(fast_math/${level} fast_math)
  set_tests_properties(programs/fast_math/${level} PROPERTIES ENVIRONMENT TENWELD_SIMD=${level})
endforeach()

add_executable(no_exceptions no_exceptions.cpp)
target_link_libraries(no_exceptions PRIVATE tenweld_unoptimised)
target_compile_options(no_exceptions PRIVATE -fno-exceptions -fno-rtti)
add_output_test(no_exceptions/handled "^handled: tenweld::tensor_array::read: index 1" no_exceptions handle)
add_output_test(no_exceptions/unhandled "^tenweld::tensor_array::read: index 1.*status 134"
                sh -c "$<TARGET_FILE:no_exceptions> 2>&1 || echo status $?")

add_executable(pool_probe pool_probe.cpp)
target_link_libraries(pool_probe PRIVATE tenweld_unoptimised)
foreach(check float_mode signals pinning stacks exit_from_worker exit_in_child exit_in_use)
  add_program_test(pool/${check} pool_probe ${check})
  set_tests_properties(programs/pool/${check} PROPERTIES TIMEOUT 120)
endforeach()

# g++ marks a library whose symbols are visible as one that is never unloaded.
add_library(plugin MODULE plugin.cpp)
target_link_libraries(plugin PRIVATE tenweld_unoptimised)
target_compile_options(plugin PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fvisibility=hidden>)
add_executable(plugin_host plugin_host.cpp)
target_link_libraries(plugin_host PRIVATE tenweld_unoptimised ${CMAKE_DL_LIBS})
set_target_properties(plugin_host PROPERTIES ENABLE_EXPORTS ON)
add_program_test(pool/plugin plugin_host $<TARGET_FILE:plugin>)

add_output_test(verbose "a temporary of 3 elements" no_exceptions with_handler)
set_tests_properties(programs/verbose PROPERTIES ENVIRONMENT TENWELD_VERBOSE=1)

if(NOT tenweld_has_cuda)
  return()
endif()

add_executable(nvtx nvtx_test.cpp ../support/needs_simd_level.cpp)
target_include_directories(nvtx SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(nvtx PRIVATE tenweld_unoptimised tenweld_test_main)
add_program_test(nvtx nvtx)

add_executable(process_probe process_probe.cu)
target_link_libraries(process_probe PRIVATE tenweld_unoptimised)
add_program_test(globals_die_quietly process_probe globals)
add_output_test(no_usable_gpu "install an NVIDIA driver|check CUDA_VISIBLE_DEVICES" process_probe compute)
set_tests_properties(programs/no_usable_gpu PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)

# tensorflow#25946, and its control.
add_library(marking_driver SHARED marking_driver.cpp)
set_target_properties(marking_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY driver)
add_program_test(describing_does_not_load_the_driver process_probe describe)
add_output_test(counting_gpus_loads_the_driver "the driver was loaded" process_probe count)
set_tests_properties(programs/describing_does_not_load_the_driver programs/counting_gpus_loads_the_driver
                     PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/driver)
set_tests_properties(programs/describing_does_not_load_the_driver programs/globals_die_quietly
                     PROPERTIES FAIL_REGULAR_EXPRESSION ".")
