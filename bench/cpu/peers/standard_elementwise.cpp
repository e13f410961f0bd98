#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "families/elementwise.hpp"

namespace bench {
namespace {

struct plain_loop {
  static void run(const multiply_add& w) {
    for (std::int64_t i = 0; i < w.size; ++i) w.out[i] = (w.a[i] * w.b[i]) + w.c[i];
  }

  template <class T>
  static void run(const strided_sum<T>& w) {
    // As in a loop written for the case, the compiler knows the common strides.
    const std::int64_t stride = w.b_strides.back();
    if (stride == 1) return add<0>(w, w.out, w.a, w.b, known<1>{});
    if (stride == 0) return add<0>(w, w.out, w.a, w.b, known<0>{});
    if (stride == -1) return add<0>(w, w.out, w.a, w.b, known<-1>{});
    if (stride == 2) return add<0>(w, w.out, w.a, w.b, known<2>{});
    add<0>(w, w.out, w.a, w.b, stride);
  }

 private:
  template <std::int64_t Stride>
  using known = std::integral_constant<std::int64_t, Stride>;

  template <std::size_t Axis, class T, class Stride>
  static void add(const strided_sum<T>& w, T* __restrict out, const T* a, const T* b, Stride last_stride) {
    using real = std::conditional_t<sizeof(T) == 2, float, T>;
    for (std::int64_t i = 0, extent = w.shape[Axis]; i < extent; ++i) {
      if constexpr (Axis + 1 == strided_sum<T>::rank) {
        out[i] = static_cast<T>(static_cast<real>(a[i]) + static_cast<real>(b[i * last_stride]));
      } else {
        const std::int64_t offset = i * w.a_strides[Axis];
        add<Axis + 1>(w, out + offset, a + offset, b + i * w.b_strides[Axis], last_stride);
      }
    }
  }
};

const peer<plain_loop, multiply_add> plain_loop_peer("plain_loop");
const strided_peer<plain_loop> strided_loop_peer("plain_loop");

}  // namespace
}  // namespace bench
