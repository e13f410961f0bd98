// oneDNN's deconvolution and convolution, on the caller's layout or on another with reorders around it, whichever is
// faster.
#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <oneapi/dnnl/dnnl.hpp>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "cpu/device.hpp"
#include "families/conv.hpp"
#include "support/autotune.hpp"

extern "C" void omp_set_num_threads(int);  // Not every compiler comes with <omp.h>.

namespace bench {
namespace {

using layout = dnnl::memory::desc;
using tag = dnnl::memory::format_tag;
constexpr auto f32 = dnnl::memory::data_type::f32;

const dnnl::engine& engine() {
  static const dnnl::engine made(dnnl::engine::kind::cpu, 0);
  return made;
}

/// Of x, w and y, or of their gradients.
struct layouts {
  layout x, w, y;
  bool operator==(const layouts&) const = default;
};

/// oneDNN orders the weights' axes as [groups, out, in, kernel...], with no first axis for one group.
std::pair<extents, extents> weight_shape_and_strides(const convolution& c) {
  const conv_layer& layer = c.layer;
  extents shape = layer.w_shape();
  extents strides = dense_strides(shape, false);
  shape[0] /= layer.groups;
  const std::int64_t group_size = product(shape);
  if (c.pass != conv_pass::ordinary) {
    std::swap(shape[0], shape[1]);
    std::swap(strides[0], strides[1]);
  }
  if (layer.groups > 1) {
    shape.insert(shape.begin(), layer.groups);
    strides.insert(strides.begin(), group_size);
  }
  return {shape, strides};
}

/// The weights are left to oneDNN.
layouts with_activations_in(const convolution& c, tag format) {
  return {{c.layer.x_shape(), f32, format},
          {weight_shape_and_strides(c).first, f32, tag::any},
          {c.layer.y_shape(), f32, format}};
}

tag callers_format(const convolution& c) {
  constexpr tag first[] = {tag::ncw, tag::nchw, tag::ncdhw};
  constexpr tag last[] = {tag::nwc, tag::nhwc, tag::ndhwc};
  return (c.channels_last ? last : first)[c.layer.size.size() - 1];
}

tag blocked_format(const convolution& c) {
#if defined(__AVX512F__)
  constexpr tag blocked[] = {tag::nCw16c, tag::nChw16c, tag::nCdhw16c};
#else
  constexpr tag blocked[] = {tag::nCw8c, tag::nChw8c, tag::nCdhw8c};
#endif
  return blocked[c.layer.size.size() - 1];
}

struct plan {
  dnnl::primitive primitive;
  layouts chosen;
  std::string name;
};

/// oneDNN 2 takes the operation's arguments in a descriptor of their own.
template <class Primitive, class... Hint, class... Arguments>
auto describe(const Hint&... hint, const Arguments&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
  return typename Primitive::primitive_desc(engine(), arguments..., hint...);
#else
  return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), engine(), hint...);
#endif
}

std::vector<dnnl::algorithm> algorithms_for(conv_pass pass) {
  if (pass != conv_pass::ordinary) return {dnnl::algorithm::deconvolution_direct};
  return {dnnl::algorithm::convolution_direct, dnnl::algorithm::convolution_auto};  // The latter may be Winograd's.
}

/// The arguments that have a value for each axis.
struct window {
  extents stride, gaps, begin, end;
};

window window_of(const convolution& c) {
  const conv_layer& layer = c.layer;
  const extents begin = layer.on_each_axis(layer.padding);
  extents end = begin;
  if (c.pass != conv_pass::ordinary) std::ranges::transform(begin, layer.output_padding, end.begin(), std::minus{});
  return {layer.on_each_axis(layer.stride), layer.on_each_axis(layer.dilation - 1), begin, end};
}

plan make_plan(const convolution& c, dnnl::algorithm method, const layouts& asked, const window& axes) {
  const auto& [stride, gaps, begin, end] = axes;
  const auto purpose = c.is_gradient() ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference;
  if (c.pass == conv_pass::ordinary) {
    using ordinary = dnnl::convolution_forward;
    const auto made = describe<ordinary>(purpose, method, asked.y, asked.w, asked.x, stride, gaps, begin, end);
    return {ordinary(made), {made.dst_desc(), made.weights_desc(), made.src_desc()}, made.impl_info_str()};
  }
  using forward = dnnl::deconvolution_forward;
  const auto ahead = describe<forward>(purpose, method, asked.x, asked.w, asked.y, stride, gaps, begin, end);
  if (c.pass == conv_pass::forward) {
    return {forward(ahead), {ahead.src_desc(), ahead.weights_desc(), ahead.dst_desc()}, ahead.impl_info_str()};
  }
  if (c.pass == conv_pass::input_gradient) {
    using backward = dnnl::deconvolution_backward_data;
    const auto back =
        describe<backward, forward::primitive_desc>(ahead, method, asked.x, asked.w, asked.y, stride, gaps, begin, end);
    return {backward(back), {back.diff_src_desc(), back.weights_desc(), back.diff_dst_desc()}, back.impl_info_str()};
  }
  using backward = dnnl::deconvolution_backward_weights;
  const auto back =
      describe<backward, forward::primitive_desc>(ahead, method, asked.x, asked.w, asked.y, stride, gaps, begin, end);
  return {backward(back), {back.src_desc(), back.diff_weights_desc(), back.diff_dst_desc()}, back.impl_info_str()};
}

plan plan_in_format(const convolution& c, dnnl::algorithm method, tag format) {
  return make_plan(c, method, with_activations_in(c, format), window_of(c));
}

/// Plans a 1-D layer as a 2-D one of height 1, since some of oneDNN's kernels take only those.
plan plan_as_image(const convolution& c, dnnl::algorithm method, tag format) {
  const extents x = c.layer.x_shape();
  const extents w = weight_shape_and_strides(c).first;
  const extents y = c.layer.y_shape();
  const auto with_height = [](extents values, std::int64_t height = 1) {
    values.insert(values.end() - 1, height);
    return values;
  };
  const layouts line = with_activations_in(c, format);
  const window axes = window_of(c);
  plan made = make_plan(
      c, method, {line.x.reshape(with_height(x)), line.w.reshape(with_height(w)), line.y.reshape(with_height(y))},
      {with_height(axes.stride), with_height(axes.gaps, 0), with_height(axes.begin, 0), with_height(axes.end, 0)});
  made.chosen = {made.chosen.x.reshape(x), made.chosen.w.reshape(w), made.chosen.y.reshape(y)};
  return made;
}

/// The distinct plans. A reference implementation takes seconds, and is kept only for want of another.
std::vector<plan> make_plans(const convolution& c) {
  std::vector<plan> plans;
  const auto attempt = [&](const auto& planner, dnnl::algorithm method, tag format) {
    try {
      plan made = planner(c, method, format);
      const auto is_same = [&](const plan& each) { return each.chosen == made.chosen && each.name == made.name; };
      if (std::ranges::none_of(plans, is_same)) plans.push_back(std::move(made));
    } catch (const dnnl::error& refusal) {
      note_tuning(std::string("Passed over a layout: ") + refusal.what());
    }
  };
  for (const tag format : {callers_format(c), tag::any, blocked_format(c)}) {
    for (const dnnl::algorithm method : algorithms_for(c.pass)) {
      attempt(plan_in_format, method, format);
      if (c.layer.size.size() == 1) attempt(plan_as_image, method, format);
    }
  }
  const auto is_reference = [](const plan& each) { return each.name.find("ref") != std::string::npos; };
  if (!std::ranges::all_of(plans, is_reference)) std::erase_if(plans, is_reference);
  return plans;
}

/// Room for a reordered activation, shared with the other rows of about this size.
dnnl::memory staging(const layout& form, int argument) {
  static std::map<std::pair<int, std::size_t>, void*> made;
  const std::size_t bytes = std::bit_ceil(form.get_size());
  void*& memory = made[{argument, bytes}];
  if (memory == nullptr) memory = allocate(static_cast<std::int64_t>(bytes));
  return {form, engine(), memory};
}

/// A plan with its memory, and the reorders that it needs.
class bound_plan {
 public:
  bound_plan(const convolution& c, const plan& p)
      : primitive_(p.primitive), stream_(engine()), turns_(c.turns), threads_(c.threads) {
    const conv_buffers& buffers = c.turns->sets().front();
    const layouts given = with_activations_in(c, callers_format(c));
    const auto [w_shape, w_strides] = weight_shape_and_strides(c);
    const layout given_w(w_shape, f32, w_strides);
    const dnnl::memory own_w(p.chosen.w, engine());
    if (c.pass == conv_pass::weight_gradient) {
      read(DNNL_ARG_SRC, wrap(given.x, buffers.first), p.chosen.x);
      read(DNNL_ARG_DIFF_DST, wrap(given.y, buffers.second), p.chosen.y);
      arguments_[DNNL_ARG_DIFF_WEIGHTS] = own_w;
      when_verifying_.emplace_back(own_w, wrap(given_w, buffers.out));
      return;
    }
    run({conversion(wrap(given_w, buffers.second), own_w)});
    arguments_[DNNL_ARG_WEIGHTS] = own_w;
    if (c.pass == conv_pass::forward) {
      read(DNNL_ARG_SRC, wrap(given.x, buffers.first), p.chosen.x);
      write(DNNL_ARG_DST, wrap(given.y, buffers.out), p.chosen.y);
    } else if (c.pass == conv_pass::ordinary) {
      read(DNNL_ARG_SRC, wrap(given.y, buffers.first), p.chosen.y);
      write(DNNL_ARG_DST, wrap(given.x, buffers.out), p.chosen.x);
    } else {
      read(DNNL_ARG_DIFF_DST, wrap(given.y, buffers.first), p.chosen.y);
      write(DNNL_ARG_DIFF_SRC, wrap(given.x, buffers.out), p.chosen.x);
    }
  }

  output operator()() const {
    omp_set_num_threads(threads_);
    run(before_);
    primitive_.execute(stream_, arguments_);
    run(after_);
    if (turns_->verifying) run(when_verifying_);
    stream_.wait();
    return {};
  }

 private:
  using argument_map = std::unordered_map<int, dnnl::memory>;

  struct conversion {
    conversion(const dnnl::memory& from, const dnnl::memory& to)
        : reorder(from, to), arguments{{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}} {}
    dnnl::reorder reorder;
    argument_map arguments;
  };

  static dnnl::memory wrap(const layout& form, const void* data) { return {form, engine(), const_cast<void*>(data)}; }

  void run(const std::vector<conversion>& conversions) const {
    for (const conversion& each : conversions) each.reorder.execute(stream_, each.arguments);
  }

  void read(int argument, const dnnl::memory& given, const layout& wanted) {
    arguments_[argument] = given.get_desc() == wanted ? given : staging(wanted, argument);
    if (given.get_desc() != wanted) before_.emplace_back(given, arguments_[argument]);
  }

  void write(int argument, const dnnl::memory& given, const layout& wanted) {
    arguments_[argument] = given.get_desc() == wanted ? given : staging(wanted, argument);
    if (given.get_desc() != wanted) after_.emplace_back(arguments_[argument], given);
  }

  dnnl::primitive primitive_;
  mutable dnnl::stream stream_;
  std::shared_ptr<conv_turns> turns_;
  int threads_;
  argument_map arguments_;
  std::vector<conversion> before_;
  std::vector<conversion> after_;
  std::vector<conversion> when_verifying_;
};

std::function<output()> prepare(const convolution& c) {
  omp_set_num_threads(c.threads);  // A plan is made for a number of threads.
  std::vector<implementation> ways;
  for (const plan& each : make_plans(c)) ways.emplace_back(each.name, bound_plan(c, each));
  const implementation best = fastest(c.name, ways, device_time);
  const output result{.data = c.turns->sets().front().out, .size = product(c.out_shape())};
  return [=] {
    best.run();
    return result;
  };
}

const prepared_peer<convolution> the_peer("onednn", prepare);

}  // namespace
}  // namespace bench
