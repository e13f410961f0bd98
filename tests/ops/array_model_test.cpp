// Random sequences of operations on a tensor array, against plain vectors.
#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "support/tensors.hpp"
#include "tenweld/tensor_array.hpp"

namespace {

using test::longs;
using test::random_below;
using element = std::vector<int>;
using vectors = tw::tensor_array<int, 1, test::device>;

/// Each function gives nothing, or false, where the array must throw.
struct model {
  struct slot {
    std::optional<element> value;
    bool cleared = false;
  };

  vectors::options options;
  std::vector<slot> slots;
  std::optional<std::size_t> length;

  [[nodiscard]] std::optional<element> peek(std::int64_t index) const {
    if (index < 0 || index >= std::ssize(slots)) return {};
    const slot& own = slots[static_cast<std::size_t>(index)];
    if (own.cleared) return {};
    return own.value ? own.value : length ? std::optional(element(*length)) : std::nullopt;
  }

  std::optional<element> read(std::int64_t index) {
    auto value = peek(index);
    if (value && options.clear_after_read) slots[static_cast<std::size_t>(index)] = {{}, true};
    return value;
  }

  [[nodiscard]] std::optional<element> join(const longs& indices, bool equal_lengths) const {
    if (indices.empty() && !length) return {};
    element all;
    std::optional<std::size_t> last;
    for (const std::int64_t index : indices) {
      const auto value = peek(index);
      if (!value || (equal_lengths && last && *last != value->size())) return {};
      last = value->size();
      all.insert(all.end(), value->begin(), value->end());
    }
    return all;
  }

  bool write(const longs& indices, const std::vector<element>& values) {
    model next = *this;
    for (std::size_t k = 0; k < indices.size(); ++k) {
      if (!next.write_one(indices[k], values[k])) return false;
    }
    *this = next;
    return true;
  }

  bool write_one(std::int64_t index, element value) {
    if (index < 0 || (index >= std::ssize(slots) && !options.dynamic_size)) return false;
    if (!options.ragged && std::exchange(length, value.size()).value_or(value.size()) != value.size()) return false;
    if (index >= std::ssize(slots)) slots.resize(static_cast<std::size_t>(index) + 1);
    slot& own = slots[static_cast<std::size_t>(index)];
    if (own.cleared && options.on_rewrite != tw::rewrite::overwrite) return false;
    if (own.value && options.on_rewrite == tw::rewrite::error) return false;
    if (own.value && options.on_rewrite == tw::rewrite::accumulate) {
      if (own.value->size() != value.size()) return false;
      for (std::size_t i = 0; i < value.size(); ++i) value[i] += (*own.value)[i];
    }
    own = {value, false};
    return true;
  }
};

longs counting(std::int64_t count) { return tw::to_vector(tw::arange<std::int64_t>(count)); }

class trial {
 public:
  explicit trial(test::random_engine& random)
      : random_(random),
        usual_length_(test::one_of(random, {0, 1, 3, 4, 9})),
        forgetfulness_(test::one_of(random, {0, 1, 8})),
        model_(random_model()),
        array_(model_.slots.size(), model_.options) {}

  void step() {
    if (random_below(random_, 8) < forgetfulness_) forget_snapshots();
    const std::int64_t size = std::ssize(model_.slots);
    const longs some = random_indices();
    switch (random_below(random_, 9)) {
      case 0:
        return write({some[0]}, false, [&](const auto& x, const longs&) { array_.write(some[0], x); });
      case 1:
        return write({size}, false, [&](const auto& x, const longs&) { array_.push_back(x); });
      case 2:
        return write(some, false, [&](const auto& x, const longs& lengths) { array_.scatter(some, rows(x, lengths)); });
      case 3:
        return write(counting(std::ssize(some)), false,
                     [&](const auto& x, const longs& lengths) { array_.unstack(rows(x, lengths)); });
      case 4:
        return write(counting(size + 1 - (size > 0 ? random_below(random_, 2) : 0)), true,
                     [&](const auto& x, const longs& lengths) { array_.split(x, lengths); });
      case 5:
        return read(model_.read(some[0]), [&] { return array_.read(some[0]); });
      case 6:
        return read(model_.join(some, true), [&] { return tw::reshape(array_.gather(some), {-1}); });
      case 7:
        return read(model_.join(counting(size), true), [&] { return tw::reshape(array_.stack(), {-1}); });
      default:
        return read(model_.join(counting(size), false), [&] { return array_.concat(); });
    }
  }

  void check_snapshots() const {
    for (const auto& [snapshot, expected] : snapshots_) REQUIRE(tw::to_vector(snapshot) == expected);
  }

 private:
  /// Memory that no snapshot shares is written again. The newest may stay, which has two slabs take turns.
  void forget_snapshots() {
    check_snapshots();
    const std::size_t kept = random_() % 2;
    while (snapshots_.size() > kept) snapshots_.pop_front();
  }

  model random_model() {
    model result{{.dynamic_size = random_() % 2 == 0,
                  .clear_after_read = random_() % 4 == 0,
                  .ragged = random_() % 3 == 0,
                  .on_rewrite = static_cast<tw::rewrite>(random_() % 3)},
                 std::vector<model::slot>(random_() % 12),
                 {}};
    if (random_() % 3 == 0) {
      result.options.element_shape = {usual_length_};
      result.length = usual_length_;
    }
    return result;
  }

  longs random_indices() {
    longs indices(1 + random_() % 4);
    for (std::int64_t& index : indices) {
      index = random_() % 16 == 0 ? random_below(random_, 20) - 3 : random_below(random_, std::ssize(model_.slots) + 1);
    }
    return indices;
  }

  std::int64_t random_length() {
    return random_() % (model_.options.ragged ? 2 : 16) == 0 ? random_below(random_, 7) : usual_length_;
  }

  static tw::view<const int, 2, test::device> rows(const tw::tensor<int, 1, test::device>& x, const longs& lengths) {
    return tw::reshape(x, {lengths.size(), lengths[0]});
  }

  template <class Action>
  void write(const longs& indices, bool lengths_vary, const Action& action) {
    longs lengths;
    element all;
    std::vector<element> values;
    while (values.size() < indices.size()) {
      lengths.push_back(lengths.empty() || lengths_vary ? random_length() : lengths[0]);
      values.emplace_back(static_cast<std::size_t>(lengths.back()));
      for (int& value : values.back()) value = all.emplace_back(static_cast<int>(random_() % 1000));
    }
    const std::string error = test::message_of<tw::error>([&] { action(test::upload(all), lengths); });
    INFO(error);
    REQUIRE(model_.write(indices, values) == (error == "nothing was thrown"));
    REQUIRE(array_.size() == std::ssize(model_.slots));
  }

  template <class Action>
  void read(const std::optional<element>& expected, const Action& action) {
    if (expected) {
      snapshots_.emplace_back(action(), *expected);
    } else {
      REQUIRE_THROWS_AS(action(), tw::error);
    }
  }

  test::random_engine& random_;
  std::int64_t usual_length_;
  std::int64_t forgetfulness_;
  model model_;
  vectors array_;
  std::list<std::pair<vectors::element_view, element>> snapshots_;
};

}  // namespace

TEST_CASE("an array agrees with a plain model, and its snapshots never change", "[array]") {
  test::random_engine random(5);
  for (int round = 0; round < test::rounds(400); ++round) {
    trial both(random);
    for (int step = 0; step < 60; ++step) {
      INFO("round " << round << ", step " << step);
      both.step();
    }
    both.check_snapshots();
  }
}
