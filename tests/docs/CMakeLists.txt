# Compiles and runs the C++ samples of README.md and docs/. extract.awk states how a sample must be written.
find_program(TENWELD_AWK awk REQUIRED)
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
file(GLOB givens CONFIGURE_DEPENDS given/*.inc)

function(extract_samples compiler source)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/extract.awk)
  add_custom_command(OUTPUT ${source} DEPENDS ${script} ${pages} ${givens} VERBATIM
    COMMAND ${TENWELD_AWK} -v compiler=${compiler} -v given=${CMAKE_CURRENT_SOURCE_DIR}/given -v output=${source}
            -f ${script} ${pages})
endfunction()

include_directories(..)
link_libraries(tenweld::tenweld)

extract_samples(cpu samples.cpp)
add_executable(cpu_samples samples.cpp)
add_test(NAME docs/cpu COMMAND cpu_samples)
set_tests_properties(docs/cpu PROPERTIES LABELS "docs;cpu" SKIP_RETURN_CODE ${skipped})

if(tenweld_has_cuda)
  extract_samples(cuda samples.cu)
  add_gpu_test(docs/cuda cuda_samples samples.cu)
  set_property(TEST docs/cuda APPEND PROPERTY LABELS docs)
endif()
