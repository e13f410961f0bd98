#include "families/rows.hpp"

#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "support/family.hpp"
#include "tenweld/nn.hpp"

namespace bench {
namespace {

template <class T>
class row_family {
 public:
  row_family(std::int64_t size, std::string suffix, int threads)
      : size_(size), suffix_((std::is_same_v<T, float> ? "_f32" : "_f16") + std::move(suffix)), threads_(threads) {}

  /// `formula(x, scale, bias)` gives the expression, and `others` any other ways to write it.
  template <class Formula, class... Others>
  void add(const std::string& name, row_op op, std::int64_t length, std::int64_t inner, const Formula& formula,
           const Others&... others) const {
    const std::int64_t count = size_ / (length * inner);
    const std::int64_t size = count * length * inner;
    const normalized_rows<T> w{shared_output<T>(size),
                               size,
                               op,
                               shared_input<T>(size),
                               shared_input<T>(length, 1),
                               shared_input<T>(length, 2),
                               count,
                               length,
                               inner,
                               threads_};
    const auto device = device_with(threads_);
    const auto call = [&](const auto& f) {
      return [=, x = tw::wrap(w.x, {count, length, inner}, device), y = tw::wrap(w.out, {count, length, inner}, device),
              scale = tw::wrap(w.scale, {length, 1}, device), bias = tw::wrap(w.bias, {length, 1}, device)] {
        f(y, x, scale, bias);
        return output{.data = w.out, .size = w.size};
      };
    };
    const std::string shape = std::to_string(length) + (inner == 1 ? "" : "x" + std::to_string(inner));
    add_row("rows/" + name + "_" + shape + suffix_, w,
            {{"tenweld", call(formula)},
             {"tenweld_written_out", call(others)}...,
             copy_floor(2 * size * std::int64_t{sizeof(T)}, threads_)});
  }

  void add_softmax(std::int64_t length, std::int64_t inner) const {
    const auto named = [](auto& y, auto& x, auto&, auto&) { y = tw::softmax(x, 1); };
    if constexpr (is_main_type) {
      add("softmax", row_op::softmax, length, inner, named, [](auto& y, auto& x, auto&, auto&) {
        const auto e = tw::exp(x - tw::max(x, 1, tw::keepdims));
        y = e / tw::sum(e, 1, tw::keepdims);
      });
    } else {
      add("softmax", row_op::softmax, length, inner, named);
    }
  }

  void add_all() const {
    for (const std::int64_t length : {8, 80, 768, 1000, 5120, 32000, 50257, 152064, 262144}) {
      add_softmax(length, 1);
      add_layer_norm(length, 1);
      if constexpr (is_main_type) {
        add("log_softmax", row_op::log_softmax, length, 1,
            [](auto& y, auto& x, auto&, auto&) { y = tw::log_softmax(x, 1); });
        add("rms_norm", row_op::rms_norm, length, 1,
            [](auto& y, auto& x, auto& scale, auto&) { y = tw::rms_norm(x, 1, norm_eps) * scale; });
      }
    }
    for (const auto& [length, inner] : {std::pair{21, 4096}, {256, 1024}, {2048, 2048}}) {
      add_softmax(length, inner);
      add_layer_norm(length, inner);
    }
    if constexpr (is_main_type) {
      add_group_norm(320, 4096);
      add_group_norm(1280, 256);
    }
  }

 private:
  /// Each formula is slow to compile, so one type has all of them.
  static constexpr bool is_main_type = std::is_same_v<T, float> != on_gpu;

  void add_layer_norm(std::int64_t length, std::int64_t inner) const {
    add("layer_norm", row_op::layer_norm, length, inner,
        [](auto& y, auto& x, auto& scale, auto& bias) { y = tw::layer_norm(x, 1, norm_eps) * scale + bias; });
  }

  void add_group_norm(std::int64_t channels, std::int64_t positions) const {
    add("group_norm_first", row_op::group_norm_first, channels, positions,
        [](auto& y, auto& x, auto& scale, auto& bias) {
          y = tw::group_norm(x, channel_groups, norm_eps) * scale + bias;
        });
    add("group_norm_last", row_op::group_norm_last, channels, positions,
        [=](auto& y, auto& x, auto& scale, auto& bias) {
          const auto last = [&](auto& any) { return tw::reshape(any, {-1, positions, channels}); };
          last(y) = tw::group_norm(last(x), channel_groups, norm_eps, tw::channels_last) * tw::transpose(scale) +
                    tw::transpose(bias);
        });
  }

  std::int64_t size_;
  std::string suffix_;
  int threads_;
};

void add_rows() {
  if constexpr (on_gpu) {
    row_family<float>(1 << 26, "", 1).add_all();
#if TENWELD_HAS_CUDA
    row_family<tw::float16>(1 << 26, "", 1).add_all();
#endif
  } else {
    row_family<float>(1 << 22, "_1t", 1).add_all();
    row_family<float>(1 << 22, "_mt", all_threads()).add_all();
  }
}

const family rows_of_rows(add_rows);

}  // namespace
}  // namespace bench
