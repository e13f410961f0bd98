// SSD's loss with hard negative mining, and its gradients. The host never waits, and no shape depends on the data.
//
// An image counts all its positive anchors, and three negatives for each: those with the greatest class loss.
//   No positives: the image has no negatives either, and adds nothing. A whole batch of such images has loss 0.
//   Ties: of negatives with equal losses, the lower anchors are taken.
//   NaN: is the greatest loss, so a diverged negative is taken first and the total shows it. An anchor that is not
//        taken adds nothing and has a gradient of 0, even with a NaN.
#pragma once

#include <cstdint>
#include <limits>
#include <utility>

#include "tenweld/axes.hpp"
#include "tenweld/nn.hpp"

namespace ssd {

namespace tw = tenweld;

inline constexpr std::int64_t negatives_per_positive = 3;

template <class Device>
struct batch {
  tw::tensor<float, 3, Device> logits;         ///< [images, anchors, classes]
  tw::tensor<std::int32_t, 2, Device> labels;  ///< [images, anchors]; 0 is the background, and makes a negative
  tw::tensor<float, 3, Device> box_errors;     ///< [images, anchors, 4]: predicted minus wanted offsets
};

template <class Device>
struct loss {
  tw::tensor<float, 0, Device> total;  ///< over the anchors taken, divided by the number of positives
  tw::tensor<float, 2, Device> class_losses;
  tw::tensor<bool, 2, Device> taken;
  tw::tensor<float, 3, Device> logit_gradients;
  tw::tensor<float, 3, Device> box_gradients;
};

/// Marks each image's positives, and the hardest of its negatives.
template <class Device>
tw::tensor<bool, 2, Device> mine(const tw::tensor<float, 2, Device>& class_losses,
                                 const tw::tensor<std::int32_t, 2, Device>& labels,
                                 const tw::tensor<std::int64_t, 1, Device>& positives) {
  // The positives sort last, so an image takes both ends of its order.
  const auto hardness = tw::where(labels != 0, -std::numeric_limits<float>::infinity(), class_losses);
  const auto hardest_first = tw::argsort(hardness, 1, tw::descending);
  const std::int64_t anchors = labels.shape()[1];
  const auto rank = tw::arange<std::int64_t>(anchors, labels.device());
  const auto count = tw::expand_dims(positives, 1);
  auto taken = tw::empty<bool>(labels.shape(), labels.device());
  tw::put_along_axis(taken, hardest_first, rank < negatives_per_positive * count || rank >= anchors - count, 1);
  return taken;
}

/// Softmax cross entropy for the classes, and smooth L1 for the boxes of the positives.
template <class Device>
loss<Device> multibox_loss(const batch<Device>& in) {
  const auto column = [](const auto& x) { return tw::expand_dims(x, -1); };

  const auto log_total = tw::logsumexp(in.logits, -1);
  auto class_losses = tw::eval(log_total - tw::squeeze(tw::take_along_axis(in.logits, column(in.labels), -1), -1));
  const auto positives = tw::count_nonzero(in.labels, 1);
  auto taken = mine(class_losses, in.labels, positives);

  const auto divisor = tw::maximum(tw::sum(positives), 1);
  const auto box_slopes = tw::clamp(in.box_errors, -1, 1);
  const auto box_losses = tw::sum(box_slopes * (in.box_errors - box_slopes / 2), -1);
  auto total = tw::sum((tw::where(taken, class_losses, 0) + tw::where(in.labels, box_losses, 0)) / divisor);

  const auto is_label = tw::arange<std::int32_t>(in.logits.shape()[2], in.logits.device()) == column(in.labels);
  const auto logit_slopes = tw::exp(in.logits - column(log_total)) - is_label;
  auto logit_gradients = tw::eval(tw::where(column(taken), logit_slopes / divisor, 0));
  auto box_gradients = tw::eval(tw::where(column(in.labels), box_slopes / divisor, 0));
  return {std::move(total), std::move(class_losses), std::move(taken), std::move(logit_gradients),
          std::move(box_gradients)};
}

}  // namespace ssd
