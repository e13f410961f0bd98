# Stops with one message if a target that links tenweld has a compiler or a GPU architecture that is too old.
# base/config.hpp checks the same. Other targets are left alone, so a project's C++ files may use tenweld beside an old nvcc.

function(tenweld_require_version target language id least needed)
  get_target_property(folder ${target} SOURCE_DIR)
  get_directory_property(own_id DIRECTORY ${folder} DEFINITION CMAKE_${language}_COMPILER_ID)
  get_directory_property(version DIRECTORY ${folder} DEFINITION CMAKE_${language}_COMPILER_VERSION)
  if(own_id STREQUAL id AND version VERSION_LESS least)
    message(FATAL_ERROR "tenweld needs ${needed} or later, but ${target} has ${version}. Set CMAKE_${language}_COMPILER.")
  endif()
endfunction()

function(tenweld_check_target target)
  tenweld_require_version(${target} CXX GNU 12 "g++ 12")
  tenweld_require_version(${target} CXX Clang 14 "clang 14")

  get_target_property(folder ${target} SOURCE_DIR)
  get_property(sources TARGET ${target} PROPERTY SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
    get_source_file_property(language ${source} TARGET_DIRECTORY ${target} LANGUAGE)
    if(language STREQUAL "CUDA" OR (NOT language AND source MATCHES "\\.cu$"))
      tenweld_require_version(${target} CUDA NVIDIA 12.4 "nvcc 12.4")
      get_target_property(architectures ${target} CUDA_ARCHITECTURES)
      if(architectures MATCHES "(^|;)([1-6][0-9]|7[0-4])(-|;|$)")
        message(FATAL_ERROR "tenweld needs a GPU architecture of sm_75 or later, but ${target} has sm_${CMAKE_MATCH_2}. "
                            "Set CMAKE_CUDA_ARCHITECTURES to native, or to 75 or more.")
      endif()
      return()
    endif()
  endforeach()
endfunction()

function(tenweld_check_directory folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(libraries TARGET ${target} PROPERTY LINK_LIBRARIES)
    if(libraries MATCHES "(^|;)(tenweld::)?tenweld(_strict)?(;|$)")
      tenweld_check_target(${target})
    endif()
  endforeach()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    tenweld_check_directory(${child})
  endforeach()
endfunction()

# At the end, when all targets and their properties are known.
cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR} CALL tenweld_check_directory ${CMAKE_SOURCE_DIR})
