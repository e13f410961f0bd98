# Looks for MPI's C interface, for the MPI example and its test.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_FOUND)
  message(STATUS "Skipping the MPI example: MPI is not installed")
endif()
