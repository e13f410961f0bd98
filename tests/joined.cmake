# Test files are compiled a group at a time, since parsing the library and compiling the kernels that they share would
# otherwise be most of their cost. Each file gets a namespace of its own, and must include nothing conditionally.
option(TENWELD_JOIN_TESTS "Compile the test files in groups; turn it off to rebuild one quickly" ON)

# NAME=PATTERN. A file joins the first group whose pattern it matches. The slowest come first.
# With many cores the longest compilation matters more than their sum. .ci/sanitizers picks groups by their first word.
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
set(many_cores OFF)
if(cores GREATER_EQUAL 8)
  set(many_cores ON)
endif()
option(TENWELD_SMALL_TEST_GROUPS "Compile the tests in more and smaller groups; the default is on from 8 cores" ${many_cores})
if(TENWELD_SMALL_TEST_GROUPS)
  set(test_groups "conv_forward=conv_test" "conv_plans=conv_plans|conv_runtime" "conv_rest=conv" "matmul=matmul" "integers=integer_ops" "casts=cast"
                  "floats=float_ops" "accuracy=accuracy" "arrays_reduced=reduce_test" "arrays_gathered=reduce|gather" "arrays_mapped=map_fn|batch"
                  "arrays=array" "where=where|mask" "where_rest=huge|streams|threads|memory" "sort=sort_test" "sort_rest=sort|cub"
                  "scatter=scatter" "layouts=layout|functor" "rest_fused=fused" "rest_layers=layers"
                  "rest_numbers=mixed_numbers" "rest_programs=program_model" "rest=.")
else()
  set(test_groups "conv=conv" "matmul=matmul" "floats=accuracy|float_ops" "integers=cast|integer_ops"
                  "arrays=array|map_fn|batch|reduce|gather" "where=where|mask|huge|streams|threads|memory" "rest=.")
endif()

# Adds test files to `target`, as C++ if `extension` is cpp and as CUDA if it is cu.
function(add_test_files target extension)
  set(left ${ARGN})
  set(all_joined "")
  set(groups ${test_groups})
  if(NOT TENWELD_JOIN_TESTS)
    list(TRANSFORM left REPLACE "^(.+)/(.+)\\.(.+)$" "\\1_\\2=^\\1/\\2.\\3$" OUTPUT_VARIABLE groups)
  endif()
  foreach(group IN LISTS groups)
    string(REPLACE "=" ";" group ${group})
    list(POP_FRONT group group_name pattern)
    set(files ${left})
    list(FILTER files INCLUDE REGEX ${pattern})
    list(FILTER left EXCLUDE REGEX ${pattern})
    if(NOT files)
      continue()
    endif()
    set(includes "")
    set(bodies "")
    foreach(file IN LISTS files)
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
      file(STRINGS ${file} own REGEX "^#include")
      list(APPEND includes ${own})
      string(MAKE_C_IDENTIFIER ${file} name)
      string(APPEND bodies "namespace ${name} {\n#include \"${file}\"  // NOLINT(bugprone-suspicious-include)\n}\n")
    endforeach()
    list(REMOVE_DUPLICATES includes)
    list(JOIN includes "\n" includes)
    set(joined ${CMAKE_CURRENT_BINARY_DIR}/joined/${target}/${group_name}.${extension})
    file(CONFIGURE OUTPUT ${joined} CONTENT "${includes}\n${bodies}")
    list(APPEND all_joined ${joined})
  endforeach()
  target_sources(${target} PRIVATE ${all_joined})

  file(GLOB stale ${CMAKE_CURRENT_BINARY_DIR}/joined/${target}/*)
  list(REMOVE_ITEM stale ${all_joined})
  if(stale)
    file(REMOVE ${stale})
  endif()
endfunction()
