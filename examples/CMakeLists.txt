# nvcc compiles an example if CUDA is in use.
function(add_example name source)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE .)
  target_link_libraries(${name} PRIVATE tenweld_strict)
  if(tenweld_has_cuda)
    tenweld_add_as_cuda(${name} ${source})
  else()
    target_sources(${name} PRIVATE ${source})
  endif()
endfunction()

# Each folder with a main.cpp is a program of the folder's name.
file(GLOB mains CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */main.cpp)
foreach(main IN LISTS mains)
  cmake_path(GET main PARENT_PATH example)
  add_example(${example} ${main})
endforeach()

include(${PROJECT_SOURCE_DIR}/cmake/mpi.cmake)
if(MPI_FOUND)
  add_example(mpi mpi/ranks.cpp EXCLUDE_FROM_ALL)
  target_link_libraries(mpi PRIVATE MPI::MPI_CXX)
endif()

# It needs a voice, so it is built only when named.
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(piper_needs QUIET IMPORTED_TARGET espeak-ng libzip nlohmann_json)
endif()
if(piper_needs_FOUND)
  add_example(piper piper/speak.cpp EXCLUDE_FROM_ALL)
  target_link_libraries(piper PRIVATE PkgConfig::piper_needs)
endif()
