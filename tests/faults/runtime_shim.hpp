// Stands between this program and the CUDA runtime, by the linker's --wrap. It fails chosen calls, and counts what is
// held.
//
// With TENWELD_TEST_RUNTIME=stand-in it also takes the runtime's place, with two pretended GPUs. Kernels then do not
// run, so tests can check errors, leaks and calls, but no values.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <set>
#include <string>

namespace test::shim {

bool is_stand_in();

/// For its lifetime, fails one call, or with `times` that many in a row.
class fault {
 public:
  /// After `skipped` calls of any function, or of the one named.
  explicit fault(int skipped, cudaError_t code = cudaErrorUnknown, std::string only = {}, int times = 1);
  fault(const fault&) = delete;
  fault& operator=(const fault&) = delete;
  ~fault();

  /// The function that failed, or nothing if none has yet.
  [[nodiscard]] std::string victim() const;

  /// Whether this call fails, and how.
  cudaError_t decide(const char* function);

 private:
  int skipped_;
  cudaError_t code_;
  std::string only_;
  int times_;
  std::string victim_;
};

/// What the stand-in pretends.
struct machine {
  bool has_pools = true;
  bool reuses_streams = false;  ///< gives a destroyed stream's handle to the next
  bool is_busy = false;         ///< so a copy from the host reads its source only at the next wait
  int largest_cluster = 8;
};
machine& pretend();

/// Calls of the stand-in on destroyed streams, and sources that changed before they were copied.
int contracts_broken();

/// Blocks of device memory, events and pools that exist.
int resources_held();
int trims();
std::set<cudaDeviceAttr> attributes_asked();
/// Of the stand-in.
bool has_context(int ordinal);

}  // namespace test::shim
