// Replays SSD's loss step on changing batches, on each device that is present, and checks it against a plain loop.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <limits>
#include <memory>
#include <random>
#include <vector>

#include "common/each_device.hpp"
#include "common/replay.hpp"
#include "multibox_loss.hpp"
#include "plain_loop.hpp"

namespace {

namespace tw = tenweld;

constexpr std::int64_t images = 24;
constexpr std::int64_t anchors = 1917;
constexpr std::int32_t classes = 21;

ssd::batch<tw::cpu> random_batch(unsigned seed, double positive_share) {
  ssd::batch<tw::cpu> batch{tw::empty<float>({images, anchors, classes}), tw::empty<std::int32_t>({images, anchors}),
                            tw::empty<float>({images, anchors, 4})};
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, 2);
  std::bernoulli_distribution is_positive(positive_share);
  std::uniform_int_distribution<std::int32_t> object(1, classes - 1);
  std::generate_n(batch.logits.data(), batch.logits.size(), [&] { return normal(random); });
  std::generate_n(batch.labels.data(), batch.labels.size(), [&] { return is_positive(random) ? object(random) : 0; });
  std::generate_n(batch.box_errors.data(), batch.box_errors.size(), [&] { return normal(random); });
  return batch;
}

struct scenario {
  const char* name;
  ssd::batch<tw::cpu> batch;
};

std::vector<scenario> make_scenarios() {
  constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

  auto tied = random_batch(1, 0.01);
  tied.logits = 0;

  auto diverged = random_batch(2, 0.01);
  diverged.labels(5, 1000) = 0;
  diverged.logits(5, 1000, 3) = not_a_number;

  auto harmless = random_batch(3, 0.01);
  std::fill_n(&harmless.labels(5, 0), anchors, 0);
  harmless.logits(5, 1000, 3) = not_a_number;

  return {{"1% positives", random_batch(4, 0.01)}, {"too few negatives", random_batch(5, 0.4)},
          {"no positives", random_batch(6, 0)},    {"all losses tied", tied},
          {"NaN in a negative", diverged},         {"NaN in an empty image", harmless}};
}

template <class Device>
ssd::loss<tw::cpu> to_host(const ssd::loss<Device>& loss) {
  const tw::cpu host;
  return {tw::to(loss.total, host), tw::to(loss.class_losses, host), tw::to(loss.taken, host),
          tw::to(loss.logit_gradients, host), tw::to(loss.box_gradients, host)};
}

/// Records the step once, and returns whether it is right for every scenario.
template <class Device>
bool run(const std::vector<scenario>& scenarios, const Device& device, const char* device_name) {
  const ssd::batch<tw::cpu>& first = scenarios.front().batch;
  ssd::batch<Device> batch{tw::to(first.logits, device), tw::to(first.labels, device),
                           tw::to(first.box_errors, device)};
  std::unique_ptr<ssd::loss<Device>> loss;
  const auto step =
      examples::record(device, [&] { loss = std::make_unique<ssd::loss<Device>>(ssd::multibox_loss(batch)); });

  bool all_right = true;
  for (const auto& [name, data] : scenarios) {
    tw::copy(batch.logits, data.logits);
    tw::copy(batch.labels, data.labels);
    tw::copy(batch.box_errors, data.box_errors);
    const auto start = std::chrono::steady_clock::now();
    step();
    tw::synchronize(device);
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;

    const ssd::loss<tw::cpu> result = to_host(*loss);
    const auto taken = std::count(result.taken.data(), result.taken.data() + result.taken.size(), true);
    const std::int64_t mismatches = ssd::count_mismatches(data, result);
    std::printf("%s  %-22s loss %8.4f   %5td anchors taken   %8.1f us   %lld mismatches\n", device_name, name,
                double{result.total()}, taken, time.count(), static_cast<long long>(mismatches));
    all_right = all_right && mismatches == 0;
  }
  return all_right;
}

}  // namespace

int main() {
  return examples::run_on_each_device("hard_negative_mining", [](const auto& device, const char* name) {
    return examples::with_own_stream(device, [&](const auto& own) { return run(make_scenarios(), own, name); });
  });
}
