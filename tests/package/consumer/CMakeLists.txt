# A user's project. WAY says how it gets tenweld, and SOURCE from where.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES ${LANGUAGE})

set(program probe.cpp)
if(WAY STREQUAL "find_package")
  set(program main.cpp)
  find_package(tenweld ${VERSION} REQUIRED PATHS ${SOURCE} NO_DEFAULT_PATH)
elseif(WAY STREQUAL "add_subdirectory")
  add_subdirectory(${SOURCE} tenweld)
else()
  include(FetchContent)
  FetchContent_Declare(tenweld GIT_REPOSITORY ${SOURCE} GIT_TAG main)
  FetchContent_MakeAvailable(tenweld)
endif()

set_source_files_properties(${program} PROPERTIES LANGUAGE ${LANGUAGE})
add_executable(consumer ${program})
target_link_libraries(consumer PRIVATE tenweld::tenweld)
