// A small recurrent network. `scan` reads a sequence of known length, and a loop with `push_back` decodes one whose
// length is known only when it ends. Each is checked against plain loops.
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <random>
#include <vector>

#include "common/each_device.hpp"
#include "tenweld/axes.hpp"
#include "tenweld/tensor_array.hpp"

namespace tw = tenweld;

namespace {

constexpr std::int64_t width = 12;  // of the state, which is also the score of each token
constexpr std::int64_t end_token = 0;
constexpr std::int64_t longest_reply = 40;

template <class Device>
struct network {
  tw::tensor<float, 2, Device> embeddings;  // [token, width]
  tw::tensor<float, 2, Device> recurrence;  // [width, width]

  template <class State, class Input>
  [[nodiscard]] auto step(const State& state, const Input& input) const {
    return tw::tanh(tw::sum(recurrence * state, 1) + input);
  }
};

tw::tensor<float, 2> random_matrix(unsigned seed) {
  std::mt19937 random(seed);
  auto matrix = tw::empty<float>({width, width});
  for (std::int64_t i = 0; i < matrix.size(); ++i) matrix.data()[i] = static_cast<float>(random() % 201) / 200 - 0.5F;
  return matrix;
}

/// The state after each token of the prompt: [tokens, width].
template <class Device>
auto encode(const network<Device>& model, const tw::tensor<std::int64_t, 1, Device>& prompt) {
  return tw::scan([&](auto state, auto input) { return model.step(state, input); },
                  tw::gather(model.embeddings, prompt), tw::zeros<float>({width}, prompt.device()));
}

/// Takes the best token until it is the end token.
template <class Device>
auto decode(const network<Device>& model, tw::tensor<float, 1, Device> state) {
  tw::tensor_array<std::int64_t, 0, Device> reply(0, {.dynamic_size = true}, state.device());
  while (reply.size() < longest_reply) {
    const auto token = tw::argmax(state);
    if (tw::item(token) == end_token) break;
    reply.push_back(token);
    state = model.step(state, tw::gather(model.embeddings, token));
  }
  return reply.stack();
}

std::vector<std::int64_t> reply_by_plain_loops(const network<tw::cpu>& model, const std::vector<std::int64_t>& prompt) {
  std::vector<double> state(width);
  const auto take = [&](std::int64_t token) {
    const std::vector<double> last = state;
    std::size_t best = 0;
    for (std::size_t i = 0; i < state.size(); ++i) {
      double total = model.embeddings(token, i);
      for (std::size_t j = 0; j < last.size(); ++j) total += model.recurrence(i, j) * last[j];
      state[i] = std::tanh(total);
      if (state[i] > state[best]) best = i;
    }
    return static_cast<std::int64_t>(best);
  };
  std::int64_t next = end_token;
  for (const std::int64_t token : prompt) next = take(token);
  std::vector<std::int64_t> reply;
  for (; next != end_token && std::ssize(reply) < longest_reply; next = take(next)) reply.push_back(next);
  return reply;
}

template <class Device>
bool run(const Device& device, const char* device_name) {
  const network<tw::cpu> original{random_matrix(1), random_matrix(2)};
  const network<Device> model{tw::to(original.embeddings, device), tw::to(original.recurrence, device)};
  bool all_right = true;
  for (const std::vector<std::int64_t>& prompt : {std::vector<std::int64_t>{3, 1, 4, 1, 5}, {2, 7, 1, 8}, {9}}) {
    const auto states = encode(model, tw::to(tw::wrap(prompt.data(), {prompt.size()}, tw::cpu{}), device));
    const auto reply = tw::to_vector(decode<Device>(model, tw::slice(states, -1)));
    const bool agrees = reply == reply_by_plain_loops(original, prompt);
    std::printf("%s  %s the plain loops, with a reply of %zu tokens:", device_name,
                agrees ? "agrees with" : "DIFFERS FROM", reply.size());
    for (const std::int64_t token : reply) std::printf(" %d", static_cast<int>(token));
    std::puts("");
    all_right = all_right && agrees;
  }
  return all_right;
}

}  // namespace

int main() {
  return examples::run_on_each_device("sequences",
                                      [](const auto& device, const char* name) { return run(device, name); });
}
