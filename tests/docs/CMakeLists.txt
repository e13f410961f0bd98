# Compiles and runs the C++ samples of README.md and docs/. extract.awk states how a sample must be written.
find_program(TENWELD_AWK awk REQUIRED)
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
list(FILTER pages EXCLUDE REGEX "/tutorial.md$")
file(GLOB givens CONFIGURE_DEPENDS given/*.inc)

function(extract_samples compiler source)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/extract.awk)
  add_custom_command(OUTPUT ${source} DEPENDS ${script} ${pages} ${givens} VERBATIM
    COMMAND ${TENWELD_AWK} -v compiler=${compiler} -v given=${CMAKE_CURRENT_SOURCE_DIR}/given -v output=${source}
            -f ${script} ${pages})
endfunction()

include_directories(..)
link_libraries(tenweld::tenweld)
add_compile_definitions(TENWELD_UNOPTIMISED_KERNELS)

extract_samples(cpu samples.cpp)
add_executable(cpu_samples samples.cpp)
add_test(NAME docs/cpu COMMAND cpu_samples)
set_tests_properties(docs/cpu PROPERTIES LABELS "docs;cpu" SKIP_RETURN_CODE ${skipped})

if(tenweld_has_cuda)
  extract_samples(cuda samples.cu)
  add_gpu_test(docs/cuda cuda_samples samples.cu)
  set_property(TEST docs/cuda APPEND PROPERTY LABELS docs)
endif()

# The tutorial's programs are complete, so each is built alone, and must print the text block that follows it.
set(tutorial ${PROJECT_SOURCE_DIR}/docs/tutorial.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tutorial})
file(READ ${tutorial} rest)
set(step 0)
while(rest MATCHES "```cpp\n([^`]*)```[^`]*(```sh[^`]*```[^`]*)?```text\n([^`]*)```(.*)")
  math(EXPR step "${step} + 1")
  set(program "${CMAKE_MATCH_1}")
  set(rest "${CMAKE_MATCH_4}")
  string(REGEX REPLACE "[][.*+?^$()|]" "\\\\\\0" printed "${CMAKE_MATCH_3}")
  string(REPLACE ";" "." printed "${printed}")  # The property is a list.
  file(CONFIGURE OUTPUT tutorial_${step}.cpp CONTENT "@program@" @ONLY)
  add_executable(tutorial_${step} ${CMAKE_CURRENT_BINARY_DIR}/tutorial_${step}.cpp)
  add_test(NAME docs/tutorial/${step} COMMAND tutorial_${step})
  set_tests_properties(docs/tutorial/${step} PROPERTIES LABELS "docs;cpu" PASS_REGULAR_EXPRESSION "^${printed}$")
  if(tenweld_has_cuda AND program MATCHES "tw::gpu")
    file(CONFIGURE OUTPUT tutorial_${step}.cu CONTENT "@program@" @ONLY)
    add_gpu_test(docs/tutorial/${step}/cuda cuda_tutorial_${step} ${CMAKE_CURRENT_BINARY_DIR}/tutorial_${step}.cu)
    set_tests_properties(docs/tutorial/${step}/cuda PROPERTIES PASS_REGULAR_EXPRESSION "^${printed}$")
  endif()
endwhile()
if(rest MATCHES "```cpp")
  message(FATAL_ERROR "A program in ${tutorial} is not followed by its output")
endif()
