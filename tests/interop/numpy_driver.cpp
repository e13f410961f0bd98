// The shared library that compare_with_numpy.py loads.
#include <cstdint>
#include <string>

#include "interop/dlpack_abi.hpp"
#include "tenweld/interop/print.hpp"

namespace {

namespace tw = tenweld;

template <class T, int Rank = 0>
std::string text_as(DLManagedTensorVersioned* managed, const tw::print_options& options) {
  if constexpr (Rank < 3) {
    if (managed->dl_tensor.ndim != Rank) return text_as<T, Rank + 1>(managed, options);
  }
  return tw::to_string(tw::from_dlpack<const T, Rank>(managed), options);
}

}  // namespace

/// `type` is NumPy's character code. The text lasts until the next call.
extern "C" const char* text_of(DLManagedTensorVersioned* managed, char type, int precision, int threshold,
                               int edge_items, int line_width) {
  static std::string text;
  const auto print = type == '?'   ? &text_as<bool>
                     : type == 'e' ? &text_as<tw::float16>
                     : type == 'f' ? &text_as<float>
                     : type == 'd' ? &text_as<double>
                                   : &text_as<std::int64_t>;
  text = print(managed, {precision, threshold, edge_items, line_width});
  return text.c_str();
}

extern "C" DLManagedTensorVersioned* transposed(DLManagedTensorVersioned* managed) {
  return tw::to_dlpack_versioned(tw::transpose(tw::from_dlpack<float, 2>(managed)));
}
