# Compiles and runs the C++ samples of README.md and docs/. extract.awk states how a sample must be written.
find_program(TENWELD_AWK awk REQUIRED)
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
file(GLOB givens CONFIGURE_DEPENDS given/*.inc)

function(add_samples compiler extension label)
  set(source samples.${extension})
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/extract.awk)
  add_custom_command(OUTPUT ${source} DEPENDS ${script} ${pages} ${givens} VERBATIM
    COMMAND ${TENWELD_AWK} -v compiler=${compiler} -v given=${CMAKE_CURRENT_SOURCE_DIR}/given -v output=${source}
            -f ${script} ${pages})
  add_executable(${compiler}_samples ${source})
  target_include_directories(${compiler}_samples PRIVATE ..)
  target_link_libraries(${compiler}_samples PRIVATE tenweld::tenweld)
  add_test(NAME docs/${compiler} COMMAND ${compiler}_samples)
  set_tests_properties(docs/${compiler} PROPERTIES LABELS "docs;${label}" SKIP_RETURN_CODE ${skipped})
endfunction()

add_samples(cpu cpp cpu)
if(tenweld_has_cuda)
  add_samples(cuda cu gpu)
endif()
