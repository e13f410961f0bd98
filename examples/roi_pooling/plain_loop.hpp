// ROI pooling as a plain loop, which the other two forms must agree with.
#pragma once

#include <cstdint>

#include "boxes.hpp"

namespace roi::plain_loop {

struct result {
  pooled<tw::cpu> forward;
  tw::tensor<float, 4> gradient;
};

inline result run(const tw::tensor<float, 4>& features, const tw::tensor<int, 2>& boxes,
                  const tw::tensor<float, 4>& upstream) {
  const auto height = static_cast<int>(features.shape()[2]);
  const auto width = static_cast<int>(features.shape()[3]);
  result all{{tw::zeros<float>(upstream.shape()), tw::full<int>(upstream.shape(), no_winner)},
             tw::zeros<float>(features.shape())};
  for (std::int64_t box = 0; box < boxes.shape()[0]; ++box) {
    for (std::int64_t channel = 0; channel < features.shape()[1]; ++channel) {
      for (int bin = 0; bin < grid * grid; ++bin) {
        const int i = bin / grid;
        const int j = bin % grid;
        const stretch rows = bin_stretch(boxes(box, top), boxes(box, bottom), i, height);
        const stretch columns = bin_stretch(boxes(box, left), boxes(box, right), j, width);
        float& best = all.forward.values(box, channel, i, j);
        int& winner = all.forward.winners(box, channel, i, j);
        for (int y = rows.begin; y < rows.end; ++y) {
          for (int x = columns.begin; x < columns.end; ++x) {
            const float value = features(boxes(box, image), channel, y, x);
            if (winner != no_winner && value <= best) continue;
            best = value;
            winner = y * width + x;
          }
        }
        if (winner == no_winner) continue;
        all.gradient(boxes(box, image), channel, winner / width, winner % width) += upstream(box, channel, i, j);
      }
    }
  }
  return all;
}

}  // namespace roi::plain_loop
