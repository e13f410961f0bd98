// The families `conv` and `conv_grad`, and our side of `layers`. They share a file because they share most kernels.
#include "families/conv.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "families/conv_data.hpp"
#include "families/conv_layers.hpp"
#include "support/family.hpp"
#include "tenweld/conv.hpp"

namespace bench {
namespace {

constexpr auto unchanged = [](const auto& sums) { return sums; };

/// A workload in tenweld's terms.
template <class T, int Dims>
struct our_convolution {
  using shape = std::array<std::int64_t, Dims + 2>;
  using device = decltype(device_with(1));

  explicit our_convolution(const convolution& c)
      : turns(c.turns),
        where(device_with(c.threads)),
        x_shape(stored_shape(c.layer.x_shape(), c.channels_last)),
        w_shape(stored_shape(c.layer.w_shape(), false)),
        y_shape(stored_shape(c.layer.y_shape(), c.channels_last)),
        options{.stride = c.layer.stride,
                .padding = c.layer.padding,
                .output_padding = output_padding_of(c),
                .groups = c.layer.groups,
                .dilation = c.layer.dilation,
                .layout = c.channels_last ? tw::channels_last : tw::channels_first,
                .precision = c.math == conv_math::tf32 ? tw::tf32 : tw::exact} {}

  static shape stored_shape(const extents& channels_second, bool channels_last) {
    shape result{};
    std::copy_n(channels_second.begin(), result.size(), result.begin());
    if (channels_last) std::rotate(result.begin() + 1, result.begin() + 2, result.end());
    return result;
  }

  static std::array<std::int64_t, Dims> output_padding_of(const convolution& c) {
    std::array<std::int64_t, Dims> result{};
    if (c.pass != conv_pass::ordinary) std::copy_n(c.layer.output_padding.begin(), Dims, result.begin());
    return result;
  }

  [[nodiscard]] const conv_buffers& next() const { return turns->sets()[turns->next()]; }
  [[nodiscard]] auto input(const void* data, const shape& sizes) const {
    return tw::wrap(static_cast<const T*>(data), sizes, where);
  }
  [[nodiscard]] auto weights() const { return input(turns->sets().front().second, w_shape); }
  [[nodiscard]] auto packed_weights() const { return tw::pack_weights(weights(), options); }

  [[nodiscard]] auto bias(const T* values) const {
    const std::size_t channel_axis = options.layout == tw::channels_last ? Dims + 1 : 1;
    shape sizes{};
    sizes.fill(1);
    sizes[channel_axis] = y_shape[channel_axis];
    return input(values, sizes);
  }

  /// The call that assigns `finish(conv_transpose(x, w))` to y.
  template <class W, class Finish>
  [[nodiscard]] auto forward(const W& w, const Finish& finish) const {
    return [*this, w, finish] {
      const conv_buffers& buffers = next();
      const auto y = tw::wrap(static_cast<T*>(buffers.out), y_shape, where);
      tw::assign(y, finish(tw::conv_transpose(input(buffers.first, x_shape), w, options)));
      return output{.data = y.data(), .size = y.size()};
    };
  }

  template <class Finish>
  [[nodiscard]] implementation packed_forward(const char* name, const Finish& finish) const {
    return prepared_when_used(name, [*this, finish] { return forward(packed_weights(), finish); });
  }

  /// The call that assigns `conv(y, w)` to x.
  template <class W>
  [[nodiscard]] auto ordinary(const W& w) const {
    return [*this, w] {
      const conv_buffers& buffers = next();
      const auto x = tw::wrap(static_cast<T*>(buffers.out), x_shape, where);
      tw::assign(x, tw::conv(input(buffers.first, y_shape), w, options));
      return output{.data = x.data(), .size = x.size()};
    };
  }

  [[nodiscard]] auto input_gradient() const {
    return tw::conv_transpose_grad_input(input(next().first, y_shape), weights(), x_shape, options);
  }

  [[nodiscard]] auto weight_gradient() const {
    const conv_buffers& buffers = next();
    return tw::conv_transpose_grad_weight(input(buffers.first, x_shape), input(buffers.second, y_shape), w_shape,
                                          options);
  }

  std::shared_ptr<conv_turns> turns;
  device where;
  shape x_shape;
  shape w_shape;
  shape y_shape;
  tw::conv_options<Dims> options;
};

bool is_wide_3x3(const conv_layer& layer) {
  return layer.size.size() == 2 && layer.kernel == 3 && layer.stride == 1 && layer.dilation == 1 && layer.groups == 1 &&
         std::min(layer.in_channels, layer.out_channels) >= 64;
}

template <class T, int Dims>
std::vector<implementation> our_implementations(const convolution& c) {
  const our_convolution<T, Dims> ours(c);
  if (c.pass == conv_pass::input_gradient) {
    return {{"tenweld", [ours] { return keep([&] { return ours.input_gradient(); }); }}};
  }
  if (c.pass == conv_pass::weight_gradient) {
    return {{"tenweld", [ours] { return keep([&] { return ours.weight_gradient(); }); }}};
  }
  if (c.pass == conv_pass::ordinary) {
    const auto packed = [](const char* name, const our_convolution<T, Dims>& own) {
      return prepared_when_used(name, [own] { return own.ordinary(own.packed_weights()); });
    };
    std::vector<implementation> all = {packed("tenweld", ours), {"tenweld_unpacked", ours.ordinary(ours.weights())}};
    if (!on_gpu && is_wide_3x3(c.layer)) {
      our_convolution<T, Dims> fast = ours;
      fast.options.precision = tw::fast;
      all.push_back(packed("tenweld_fast", fast));
    }
    return all;
  }
  const auto bias_relu = [bias = ours.bias(bias_of<T>(c))](const auto& sums) { return tw::relu(sums + bias); };
  return {ours.packed_forward("tenweld", unchanged),
          {"tenweld_unpacked", ours.forward(ours.weights(), unchanged)},
          ours.packed_forward(bias_relu_name, bias_relu)};
}

template <class T>
void add_checked(const convolution& c, std::vector<implementation> ours) {
  rows().push_back(row_with_peers(c.name, c, std::move(ours)));
  rows().back().verify = [c](const row& added) { verify_convolution<T>(c, added); };
}

template <class T>
void add(convolution c) {
  c.turns = make_turns<T>(c);
  constexpr std::array for_dims = {our_implementations<T, 1>, our_implementations<T, 2>, our_implementations<T, 3>};
  add_checked<T>(c, for_dims.at(c.layer.size.size() - 1)(c));
}

void add_pass(const std::string& prefix, conv_pass pass) {
  for (auto [name, cpu_batch, layer] : conv_layers()) {
    if (!on_gpu) layer.batch = cpu_batch;
    add_conv_rows(prefix + name, layer, pass,
                  on_gpu && layer.size.size() == 1 ? conv_layouts::first : conv_layouts::both);
  }
}

void add_rows() {
  add_pass("conv/", conv_pass::forward);
  add_pass("conv_grad/input_", conv_pass::input_gradient);
  add_pass("conv_grad/weight_", conv_pass::weight_gradient);
}

void add_sweep() {
#if TENWELD_HAS_CUDA
  // Only the plain call, since each further one compiles all the kernels again.
  const auto add_type = []<class T>(T /*type*/, conv_math math, const char* type) {
    for (const auto& [name, cpu_batch, layer] : conv_layers()) {
      if (name != "dcgan_mid" && name != "dcgan_rgb" && name != "depthwise_up") continue;
      for (const bool last : {false, true}) {
        convolution c{"sweep/conv_" + name + type + (last ? "_last" : "_first"),
                      layer,
                      conv_pass::forward,
                      math,
                      last,
                      1,
                      nullptr};
        c.turns = make_turns<T>(c);
        add_checked<T>(c, {our_convolution<T, 2>(c).packed_forward("tenweld", unchanged)});
      }
    }
  };
  add_type(tw::bfloat16{}, conv_math::bf16, "_bf16");
  add_type(double{}, conv_math::f64, "_f64");
#endif
}

const family rows_of_convolutions(add_rows);
const family sweep_of_convolutions(add_sweep);

}  // namespace

void add_conv_rows(const std::string& name, const conv_layer& layer, conv_pass pass, conv_layouts layouts) {
  const auto add_layouts = [&]<class T>(T /*type*/, conv_math math, const char* type, int threads, const char* suffix) {
    for (const bool last : {false, true}) {
      if (last && layouts == conv_layouts::first) continue;
      add<T>({name + type + (last ? "_last" : "_first") + suffix, layer, pass, math, last, threads, nullptr});
    }
  };
#if TENWELD_HAS_CUDA
  add_layouts(float{}, conv_math::f32, "_f32", 1, "");
  add_layouts(float{}, conv_math::tf32, "_tf32", 1, "");
  add_layouts(tw::float16{}, conv_math::f16, "_f16", 1, "");
#else
  add_layouts(float{}, conv_math::f32, "_f32", 1, "_1t");
  add_layouts(float{}, conv_math::f32, "_f32", all_threads(), "_mt");
#endif
}

}  // namespace bench
