// NVTX ranges, as a profiler that is injected into NVTX sees them.
#include "tenweld/interop/nvtx.hpp"

#include <string>

#include "support/catch.hpp"
#include "tenweld/tensor.hpp"

namespace {

std::string seen;

int push(nvtxDomainHandle_t /*domain*/, const nvtxEventAttributes_t* range) {
  seen += std::string(range->message.ascii) + "(";
  return 0;
}

int pop(nvtxDomainHandle_t /*domain*/) {
  seen += ")";
  return 0;
}

int inject(NvtxGetExportTableFunc_t export_table) {
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = reinterpret_cast<NvtxFunctionPointer>(&push);
  *table[NVTX_CBID_CORE2_DomainRangePop] = reinterpret_cast<NvtxFunctionPointer>(&pop);
  return 1;
}

}  // namespace

TEST_CASE("ops are NVTX ranges while that is asked for", "[nvtx]") {
  InitializeInjectionNvtx2_fnptr = &inject;
  auto x = tenweld::zeros<float>({3});
  tenweld::show_nvtx_ranges();
  x = 1;
  tenweld::synchronize(x.device());
  tenweld::show_nvtx_ranges(false);
  x = 2;
  CHECK(seen == "assign()synchronize()");
}
