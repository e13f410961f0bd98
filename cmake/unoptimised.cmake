# tenweld_strict without optimisation, for programs whose speed does not matter: they compile several times faster.
add_library(tenweld_unoptimised INTERFACE)
target_link_libraries(tenweld_unoptimised INTERFACE tenweld::tenweld)
target_compile_definitions(tenweld_unoptimised INTERFACE TENWELD_UNOPTIMISED_KERNELS)
target_compile_options(tenweld_unoptimised INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:${tenweld_cxx_warnings}>"
  "$<$<COMPILE_LANGUAGE:CUDA>:${tenweld_nvcc_warnings}>")
