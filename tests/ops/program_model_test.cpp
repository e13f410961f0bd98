// Random programs of views, moves, assignments, containers, arrays and maps, against a plain model of what each means.
// All is of one type and rank, so that there are few kernels to compile.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <list>
#include <memory>
#include <utility>
#include <vector>

#include "support/tensors.hpp"
#include "tenweld/math.hpp"
#include "tenweld/ops/reduce/reduce.hpp"
#include "tenweld/tensor_array.hpp"

namespace {

using test::longs;
using test::random_below;
using matrix = tw::tensor<int, 2, test::device>;
using window = tw::view<int, 2, test::device>;
using row_view = tw::view<int, 1, test::device>;
using snapshot = tw::view<const int, 2, test::device>;

/// The model of a tensor or view: a table of cells that others may share. Copying it copies no number.
struct cells {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::vector<std::shared_ptr<int>> all;

  [[nodiscard]] const std::shared_ptr<int>& at(std::int64_t i, std::int64_t j) const {
    return all[static_cast<std::size_t>(i * columns + j)];
  }
  [[nodiscard]] longs shape() const { return {rows, columns}; }

  [[nodiscard]] std::vector<int> values() const {
    std::vector<int> numbers;
    for (const auto& cell : all) numbers.push_back(*cell);
    return numbers;
  }

  /// As if all of `source` were read first.
  void write(const cells& source) const {
    const std::vector<int> numbers = source.values();
    for (std::size_t k = 0; k < all.size(); ++k) *all[k] = numbers[k];
  }
};

template <class Cell>
cells table(std::int64_t rows, std::int64_t columns, const Cell& cell) {
  cells made{rows, columns, {}};
  for (std::int64_t k = 0; k < rows * columns; ++k) made.all.push_back(cell(k / columns, k % columns));
  return made;
}

/// New cells.
template <class Value>
cells computed(std::int64_t rows, std::int64_t columns, const Value& value) {
  return table(rows, columns, [&](std::int64_t i, std::int64_t j) { return std::make_shared<int>(value(i, j)); });
}

cells copied(const cells& x) {
  return computed(x.rows, x.columns, [&](std::int64_t i, std::int64_t j) { return *x.at(i, j); });
}

cells row_of(const cells& x, std::int64_t row) {
  return table(1, x.columns, [&](std::int64_t /*i*/, std::int64_t j) { return x.at(row, j); });
}

/// The programs' arithmetic, on numbers and on tensors. Its results stay small.
template <class A, class B>
auto mix(const A& a, const B& b) {
  return (a * 3 + b + 1) & 1023;
}

cells mixed(const cells& a, const cells& b) {
  return computed(a.rows, a.columns, [&](std::int64_t i, std::int64_t j) { return mix(*a.at(i, j), *b.at(i, j)); });
}

int largest(const cells& x) { return std::ranges::max(x.values()); }

/// A thing and its model.
template <class Real>
struct twin {
  Real real;
  cells model;
};

/// An expression reads its operands when it is evaluated, and they are the elements that they were when it was made.
struct formula {
  decltype(mix(window(), window())) real;
  cells a;
  cells b;

  [[nodiscard]] cells now() const { return mixed(a, b); }
};

class program {
 public:
  explicit program(std::uint64_t seed) : random_(seed) {
    while (tensors_.size() < 4) insert_new();
  }

  void step() {
    static constexpr void (program::* steps[])() = {
        &program::keep_view,      &program::keep_view,      &program::keep_formula,  &program::move,
        &program::assign_result,  &program::copy,           &program::assign_lazily, &program::write_through_view,
        &program::edit_container, &program::edit_container, &program::write_array,   &program::read_array,
        &program::map_plainly,    &program::map_purely};
    const std::size_t choice = random_() % std::size(steps);
    CAPTURE(choice);
    (this->*steps[choice])();
    forget_some(views_);
    forget_some(formulas_);
    forget_some(snapshots_);

    for (std::size_t k = 0; k < tensors_.size(); ++k) check(tensors_[k], models_[k]);
    for (const auto& kept : views_) check(kept.real, kept.model);
    for (const auto& kept : snapshots_) check(kept.real, kept.model);
    for (const formula& kept : formulas_) check(tw::eval(kept.real), kept.now());
  }

 private:
  static void check(const snapshot& real, const cells& model) {
    REQUIRE(test::shape_of(real) == model.shape());
    REQUIRE(tw::to_vector(real) == model.values());
  }

  bool sometimes() { return random_() % 2 == 0; }
  std::size_t any_tensor() { return random_() % tensors_.size(); }

  template <class List>
  auto any_of(List& list) {
    return std::next(list.begin(), random_below(random_, std::ssize(list)));
  }

  template <class List>
  void forget_some(List& list) {
    if (list.size() > 1 + random_() % 8) list.erase(any_of(list));
  }

  /// Mostly 3 by 3, so that shapes often agree.
  twin<matrix> new_tensor() {
    const std::int64_t rows = test::one_of(random_, {3, 3, 3, 3, 2, 1});
    const cells model =
        computed(rows, 3, [&](std::int64_t /*i*/, std::int64_t /*j*/) { return static_cast<int>(random_() % 1024); });
    return {tw::reshape(test::upload(model.values()), {rows, 3}), model};
  }

  twin<window> reindexed(const window& x, const cells& model) {
    using index = std::int64_t;
    const index rows = model.rows;
    switch (random_() % 6) {
      case 0:
        return {tw::transpose(x), table(model.columns, rows, [&](index i, index j) { return model.at(j, i); })};
      case 1:
        return {tw::flip(x, 0),
                table(rows, model.columns, [&](index i, index j) { return model.at(rows - 1 - i, j); })};
      case 2:
        return {tw::slice(x, tw::range{0, rows, 2}),
                table((rows + 1) / 2, model.columns, [&](index i, index j) { return model.at(2 * i, j); })};
      default:
        return {x, model};
    }
  }

  twin<window> any_view() {
    if (!views_.empty() && sometimes()) {
      const auto kept = any_of(views_);
      return reindexed(kept->real, kept->model);
    }
    const std::size_t k = any_tensor();
    return reindexed(tensors_[k], models_[k]);
  }

  twin<window> view_shaped_as(const twin<window>& x) {
    for (int attempt = 0; attempt < 5; ++attempt) {
      if (auto other = any_view(); other.model.shape() == x.model.shape()) return other;
    }
    return x;
  }

  formula formula_of(const twin<window>& a) {
    const auto b = view_shaped_as(a);
    return {mix(a.real, b.real), a.model, b.model};
  }

  formula any_formula() { return !formulas_.empty() && sometimes() ? *any_of(formulas_) : formula_of(any_view()); }

  /// What `=` means for a tensor, unless it is a move.
  void model_assignment(std::size_t k, const cells& source) {
    if (models_[k].shape() == source.shape()) return models_[k].write(source);
    models_[k] = copied(source);
  }

  void keep_view() { views_.push_back(any_view()); }
  void keep_formula() { formulas_.push_back(formula_of(any_view())); }

  void move() {
    const std::size_t to = any_tensor();
    const std::size_t from = any_tensor();
    tensors_[to] = std::move(tensors_[from]);
    models_[to] = models_[from];
    if (to == from) return;
    REQUIRE(tensors_[from].size() == 0);
    const auto refill = new_tensor();
    tensors_[from] = refill.real;
    models_[from] = refill.model;
  }

  void assign_result() {
    const std::size_t k = any_tensor();
    const formula source = any_formula();
    tensors_[k] = tw::eval(source.real);
    models_[k] = source.now();
  }

  void copy() {
    const std::size_t to = any_tensor();
    if (sometimes()) {
      const std::size_t from = any_tensor();
      tensors_[to] = tensors_[from];
      return model_assignment(to, models_[from]);
    }
    const auto source = any_view();
    tensors_[to] = source.real;
    model_assignment(to, source.model);
  }

  void assign_lazily() {
    const std::size_t k = any_tensor();
    const formula source = any_formula();
    tensors_[k] = source.real;
    model_assignment(k, source.now());
  }

  /// A view is written in place even by a result.
  void write_through_view() {
    const auto target = any_view();
    const auto other = view_shaped_as(target);
    const formula source = formula_of(other);
    const std::uint64_t form = random_() % 3;
    if (form == 0) target.real = source.real;
    if (form == 1) tw::slice(target.real, tw::range{}) = tw::eval(source.real);
    if (form == 2) tw::assign(target.real, other.real);
    target.model.write(form == 2 ? other.model : source.now());
  }

  void insert_new() {
    const std::int64_t place = random_below(random_, std::ssize(tensors_) + 1);
    auto made = new_tensor();
    tensors_.insert(tensors_.begin() + place, std::move(made.real));
    models_.insert(models_.begin() + place, made.model);
  }

  /// Whatever a vector does with its tensors, each keeps its elements, and views follow them.
  void edit_container() {
    const std::size_t i = any_tensor();
    const std::size_t j = any_tensor();
    const auto place = static_cast<std::ptrdiff_t>(i);
    switch (tensors_.size() > 6 ? 0 : random_() % 6) {
      case 0:
        if (tensors_.size() == 1) return;
        tensors_.erase(tensors_.begin() + place);
        models_.erase(models_.begin() + place);
        return;
      case 1:
        return insert_new();
      case 2:
        tensors_.insert(tensors_.begin() + place, tensors_[j]);
        models_.insert(models_.begin() + place, copied(models_[j]));
        return;
      case 3:
        std::swap(tensors_[i], tensors_[j]);
        return std::swap(models_[i], models_[j]);
      case 4:
        tensors_.shrink_to_fit();
        // NOLINTBEGIN(modernize-use-ranges): clang 14 cannot compile the subrange that it returns
        std::rotate(tensors_.begin(), tensors_.begin() + place, tensors_.end());
        std::rotate(models_.begin(), models_.begin() + place, models_.end());
        // NOLINTEND(modernize-use-ranges)
        return;
      default:
        std::ranges::stable_sort(tensors_, {}, [](const matrix& x) { return tw::to_vector(x); });
        std::ranges::stable_sort(models_, {}, &cells::values);
    }
  }

  /// An array takes the values, and keeps no tie to where they came from.
  void write_array() {
    const formula source = any_formula();
    const cells values = source.now();
    if (values.columns != 3) return;
    longs slots;
    for (std::int64_t i = 0; i < values.rows; ++i) {
      slots.push_back(random_below(random_, slots_.rows));
      row_of(slots_, slots.back()).write(row_of(values, i));
    }
    array_.scatter(slots, source.real);
  }

  void read_array() {
    if (sometimes()) return snapshots_.push_back({array_.stack(), copied(slots_)});
    const std::int64_t slot = random_below(random_, slots_.rows);
    snapshots_.push_back({tw::expand_dims(array_.read(slot), 0), copied(row_of(slots_, slot))});
  }

  /// The functor writes a scratch row, which may be among the rows to come, and returns something that reads it.
  void map_plainly() {
    const auto xs = any_view();
    const auto other = view_shaped_as(xs);
    const std::int64_t chosen = random_below(random_, other.model.rows);
    const row_view scratch = tw::slice(other.real, chosen);
    const cells scratch_model = row_of(other.model, chosen);
    const bool reduces = sometimes();

    std::vector<cells> results;
    for (std::int64_t i = 0; i < xs.model.rows; ++i) {
      const cells row = row_of(xs.model, i);
      scratch_model.write(mixed(scratch_model, row));
      results.push_back(reduces ? copied(scratch_model) : mixed(row, scratch_model));
    }
    const std::size_t k = any_tensor();
    if (reduces) {
      const auto peak = [&](const row_view& row) { return tw::max(scratch = mix(scratch, row)); };
      const cells peaks = computed(xs.model.rows, 1, [&](std::int64_t i, std::int64_t /*j*/) {
        return largest(results[static_cast<std::size_t>(i)]);
      });
      return views_.push_back({tw::expand_dims(tw::map_fn(peak, xs.real), 1), peaks});
    }
    tensors_[k] = tw::map_fn([&](const row_view& row) { return mix(row, scratch = mix(scratch, row)); }, xs.real);
    models_[k] = table(xs.model.rows, xs.model.columns,
                       [&](std::int64_t i, std::int64_t j) { return results[static_cast<std::size_t>(i)].at(0, j); });
  }

  /// Whatever is put off is done by the end of the call, and a functor may write what is its own.
  void map_purely() {
    const auto xs = any_view();
    const auto ys = view_shaped_as(xs);
    const cells both = mixed(xs.model, ys.model);
    if (sometimes()) {
      const auto each = [](const row_view& x, const row_view& y) { return mix(x, y); };
      const std::size_t k = any_tensor();
      tensors_[k] = tw::map_fn(tw::pure, each, xs.real, ys.real);
      models_[k] = both;
      return;
    }
    const auto peak = [](const row_view& x, const row_view& y) {
      auto own = tw::eval(mix(x, y));
      auto result = tw::max(own);
      own = mix(own, own);
      return result;
    };
    const cells peaks =
        computed(both.rows, 1, [&](std::int64_t i, std::int64_t /*j*/) { return largest(row_of(both, i)); });
    views_.push_back({tw::expand_dims(tw::map_fn(tw::pure, peak, xs.real, ys.real), 1), peaks});
  }

  test::random_engine random_;
  std::vector<matrix> tensors_;
  std::vector<cells> models_;
  std::list<twin<window>> views_;
  std::list<twin<snapshot>> snapshots_;
  std::list<formula> formulas_;
  tw::tensor_array<int, 1, test::device> array_{4, {.on_rewrite = tw::rewrite::overwrite, .element_shape = {3}}};
  cells slots_ = computed(4, 3, [](std::int64_t /*i*/, std::int64_t /*j*/) { return 0; });
};

}  // namespace

TEST_CASE("random programs agree with a plain model", "[program]") {
  for (int seed = 0; seed < test::rounds(60); ++seed) {
    program both(static_cast<std::uint64_t>(seed));
    for (int step = 0; step < 60; ++step) {
      INFO("seed " << seed << ", step " << step);
      both.step();
    }
  }
}
