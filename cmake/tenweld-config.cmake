include(CMakeFindDependencyMacro)
if(NOT CMAKE_C_COMPILER_LOADED AND NOT CMAKE_CXX_COMPILER_LOADED)
  enable_language(CXX)  # FindThreads needs one of them, and a project may have enabled only CUDA.
endif()
find_dependency(Threads)

include(${CMAKE_CURRENT_LIST_DIR}/tenweld-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/nvcc.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/requirements.cmake)
tenweld_set_nvcc_standard(tenweld::tenweld)
tenweld_prefer_sm90a()
