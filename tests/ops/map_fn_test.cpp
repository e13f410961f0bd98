// map_fn, scan and the folds.
#include <cstdint>
#include <stdexcept>
#include <tuple>
#include <vector>

#include "support/counting_allocator.hpp"
#include "support/tensors.hpp"
#include "tenweld/ops/elementwise/gather.hpp"
#include "tenweld/ops/reduce/keepdims.hpp"
#include "tenweld/tensor_array.hpp"

namespace {

using test::longs;
using test::make;
using tw::range;

constexpr test::device device;
using vector_view = tw::view<const int, 1, test::device>;

template <std::size_t Rank>
tw::view<const int, Rank, test::device> scrambled(const tw::shape_t<Rank>& shape) {
  test::random_engine random(3);
  std::vector<int> values(static_cast<std::size_t>(tw::detail::element_count(shape)));
  for (int& value : values) value = static_cast<int>(random() % 1000);
  return tw::reshape(test::upload(values), shape);
}

/// `f(i)` for each i, evaluated at once and joined.
template <class F>
auto one_by_one(std::int64_t count, const F& f) {
  std::vector<typename decltype(f(0))::value_type> all;
  for (std::int64_t i = 0; i < count; ++i) {
    for (const auto value : tw::to_vector(f(i))) all.push_back(value);
  }
  return all;
}

template <class F>
void check_like_a_loop(std::int64_t count, const F& f) {
  const auto mapped = tw::map_fn(tw::pure, [&](auto i) { return f(tw::item(i)); }, tw::arange<std::int64_t>(count));
  CHECK(mapped.shape()[0] == count);
  CHECK_ELEMENTS(mapped, one_by_one(count, f));
}

}  // namespace

TEST_CASE("map_fn promotes across its tensors", "[map_fn]") {
  const auto add = [](auto a, auto& b) { return a + b; };
  CHECK_ELEMENTS(tw::map_fn(add, make({1.5F, 2.5F}), make<std::int64_t>({1, 2})), {2.5F, 4.5F});
  CHECK_FAILS(tw::shape_error, "[2, 1] rows", tw::map_fn(add, make({1.5F, 2.5F}), make<std::int64_t>({1})));
}

TEST_CASE("map_fn nests", "[map_fn]") {
  const auto x = make({1, 2, 3});
  const auto products = tw::map_fn([&](auto a) { return tw::map_fn(tw::pure, [&](auto b) { return a * b; }, x); }, x);
  CHECK(test::shape_of(products) == longs{3, 3});
  CHECK(tw::item(tw::sum(products)) == 36);
}

TEST_CASE("each row may have its own slices, strides and numbers", "[map_fn]") {
  const auto x = scrambled<2>({90, 700});
  const std::int64_t rows = GENERATE(1, 7, test::rounds(600));
  const std::int64_t height = GENERATE(1, 5);
  const std::int64_t width = GENERATE(0, 1, 3, 16, 333);
  check_like_a_loop(rows, [&](std::int64_t i) {
    const std::int64_t step = 1 + i % 2;
    const auto window = tw::slice(x, range{i % 80, i % 80 + height}, range{i % 30, i % 30 + width * step, step});
    const auto flat = tw::reshape(tw::slice(tw::reshape(x, {-1}), range{i, i + height * width}), {height, width});
    return (i % 3 == 0 ? tw::flip(window, 1) : i % 3 == 1 ? window : flat) * static_cast<int>(i) + flat;
  });
}

TEST_CASE("each row may reduce a window of its own size", "[map_fn]") {
  const auto x = scrambled<3>({70, 40, 300});
  const std::int64_t rows = GENERATE(1, 3, test::rounds(200));
  const std::int64_t channels = GENERATE(1, 70);
  const std::int64_t widest = GENERATE(2, 30, 290);
  const auto window = [&](std::int64_t i) {
    return tw::slice(x, range{0, channels}, range{i % 5, 6 + i % 31}, range{i % 9, i % 9 + widest - i % 2});
  };
  check_like_a_loop(rows, [&](std::int64_t i) { return tw::sum(window(i), {1, 2}); });
  check_like_a_loop(rows, [&](std::int64_t i) { return tw::argmax(window(i)); });
  check_like_a_loop(rows, [&](std::int64_t i) {
    const auto same_shape = tw::slice(x, range{0, channels}, range{i % 5, i % 5 + 4}, range{0, widest});
    return i % 50 < 25 ? tw::sum(same_shape, 1) : tw::sum(tw::permute(same_shape, {1, 0, 2}), 0);
  });
}

TEST_CASE("rows may be views, tensors, numbers, gathers and empty reductions", "[map_fn]") {
  const auto x = scrambled<2>({20, 33});
  const auto picks = make({32, 0, -1, 5, 5});
  check_like_a_loop(20, [&](std::int64_t i) { return tw::slice(x, i, range{1, 20, 3}); });
  check_like_a_loop(20, [&](std::int64_t i) { return tw::eval(tw::slice(x, i)); });
  check_like_a_loop(20, [&](std::int64_t i) { return tw::gather(tw::slice(x, i), picks); });
  check_like_a_loop(20, [&](std::int64_t i) { return tw::sum(tw::slice(x, i, range{0, i % 3})); });
  CHECK_ELEMENTS(tw::map_fn([](vector_view row) { return row.size(); }, tw::slice(x, range{0, 2})), {33, 33});

  const auto bad = make({33});
  CHECK_FAILS(tw::index_error, "index 33",
              tw::to_vector(tw::map_fn(tw::pure, [&](auto row) { return tw::gather(row, bad); }, x)));
}

TEST_CASE("a reduction that the functor uses, keeps or overwrites the source of is still right", "[map_fn]") {
  const auto x = tw::reshape(make({1, 2, 3, 4, 5, 6}), {3, 2});
  CHECK_ELEMENTS(tw::map_fn([](vector_view row) { return tw::sum(row) * 2; }, x), {6, 14, 22});

  auto scratch = make({0, 0});
  const auto through_scratch = [&](vector_view row) {
    scratch = row;
    return tw::sum(scratch);
  };
  CHECK_ELEMENTS(tw::map_fn(through_scratch, x), {3, 7, 11});

  std::vector<tw::tensor<std::int64_t, 0, test::device>> kept;
  const auto keep = [&](vector_view row) {
    kept.push_back(tw::sum(row));
    return row;
  };
  static_cast<void>(tw::map_fn(keep, x));
  x = 0;
  CHECK(tw::item(kept[0]) == 3);
  CHECK(tw::item(tw::tensor(kept[2])) == 11);
}

TEST_CASE("a reduction is right although its source dies, or the functor throws", "[map_fn]") {
  const auto x = tw::reshape(make({1, 2, 3, 4, 5, 6}), {3, 2});
  const auto through_own_memory = [&](tw::view<int, 1, test::device> row) {
    const auto local = tw::eval(row);
    return tw::sum(tw::wrap(local.data(), {2}, device));
  };
  CHECK_ELEMENTS(tw::map_fn(through_own_memory, x * 2), {6, 14, 22});

  tw::tensor<std::int64_t, 0, test::device> kept;
  const auto keep_and_refuse = [&](vector_view row) {
    kept = tw::sum(row);
    return row.size() == 0 ? row : throw std::domain_error("refused");
  };
  CHECK_FAILS(std::domain_error, "refused", tw::map_fn(keep_and_refuse, x));
  x = 0;
  CHECK(tw::item(kept) == 3);
}

TEST_CASE("only a pure map_fn puts work off", "[map_fn]") {
  const auto x = tw::ones<int>({2, 1, 3}, device);
  const auto is_deferred = [](auto row) { return tw::sum(row).owner()->data() == nullptr; };
  CHECK_ELEMENTS(tw::map_fn(is_deferred, x), {false, false});
  CHECK_ELEMENTS(tw::map_fn(tw::pure, is_deferred, x), {true, true});
  CHECK_ELEMENTS(tw::map_fn(tw::pure, is_deferred, tw::wrap(x.data(), {2, 3}, device)), {true, true});
  CHECK_ELEMENTS(tw::map_fn(tw::pure, [&](auto rows) { return tw::map_fn(is_deferred, rows); }, x), {false, false});
}

TEST_CASE("a pure functor may write to the tensors that it makes", "[map_fn]") {
  const auto sum_then_write = [](vector_view row) {
    auto local = tw::eval(row);
    auto before = tw::sum(local);
    local *= 10;
    return before;
  };
  CHECK_ELEMENTS(tw::map_fn(tw::pure, sum_then_write, tw::ones<int>({2, 4}, device)), {4, 4});
}

TEST_CASE("map_fn takes each row before it calls the functor again", "[map_fn]") {
  const auto rows = tw::arange<int>(3);
  int buffer = 0;
  const auto refilled = [&](const tw::view<const int, 0>& i) {
    buffer = 10 * i();
    return tw::wrap(&buffer, {1}, tw::cpu{});
  };
  CHECK_ELEMENTS(tw::map_fn(refilled, rows), {0, 10, 20});
  CHECK_ELEMENTS(tw::map_fn([&](auto i) { return refilled(i) + 1; }, rows), {1, 11, 21});
  CHECK_ELEMENTS(tw::map_fn([&](auto i) { return tw::sum(refilled(i)); }, rows), {0, 10, 20});

  auto scratch = make({0});
  const auto through_scratch = [&](const tw::view<const int, 0>& i) {
    scratch = i();
    return scratch * 2;
  };
  CHECK_ELEMENTS(tw::map_fn(through_scratch, rows), {0, 2, 4});
}

TEST_CASE("map_fn does not hoard its functor's temporaries", "[map_fn][big]") {
  test::counting_allocator memory;
  const test::device counted{.allocator = &memory};
  const auto check_mapping = [&](const auto& pick) {
    const auto from_temporary = [&](auto) {
      return pick(tw::reshape(tw::ones<int>({1 << 22}, counted), {1 << 22, 1}));
    };
    CHECK_ELEMENTS(tw::cast<int>(tw::map_fn(tw::pure, from_temporary, tw::arange<int>(40))), std::vector<int>(40, 1));
    CHECK(memory.most_held < std::size_t{300} << 20);
  };
  check_mapping([](auto many) { return tw::slice(many, 0); });
  check_mapping([](auto many) { return tw::sum(tw::slice(many, 0)); });
}

TEST_CASE("map_fn of no rows, of rows that differ, and of a functor that throws", "[map_fn]") {
  const auto same = [](vector_view row) { return row; };
  CHECK(test::shape_of(tw::map_fn(same, tw::empty<int>({0, 5}, device))) == longs{0, 0});

  const auto x = scrambled<2>({3, 4});
  int calls = 0;
  const auto growing = [&](vector_view row) { return tw::slice(row, range{0, ++calls}); };
  CHECK_FAILS(tw::shape_error, "row 1 gave shape [2] and row 0 gave [1]", tw::map_fn(growing, x));
  const auto refusing = [&](vector_view row) {
    return row.data() == x.data() ? tw::sum(row) : throw std::domain_error("refused");
  };
  CHECK_FAILS(std::domain_error, "refused", tw::map_fn(tw::pure, refusing, x));
  CHECK(tw::sum(x).owner()->data() != nullptr);
}

TEST_CASE("scan and the folds", "[map_fn]") {
  const auto digits = tw::reshape(make({1, 4, 2, 5, 3, 6}), {3, 2});
  const auto none = tw::slice(digits, range{0, 0});
  const auto init = make({0, 7});
  const auto append = [](vector_view number, vector_view digit) { return number * 10 + digit; };
  CHECK_ELEMENTS(tw::scan(append, digits, init), {1, 74, 12, 745, 123, 7456});
  CHECK_ELEMENTS(tw::foldl(append, digits, init), {123, 7456});
  CHECK_ELEMENTS(tw::foldr(append, digits, init), {321, 7654});
  CHECK(test::shape_of(tw::scan(append, none, init)) == longs{0, 2});
  CHECK_ELEMENTS(tw::foldl(append, none, init), {0, 7});
  CHECK_FAILS(tw::shape_error, "row 0 gave shape [2] and `init` has [1]", tw::scan(append, digits, make({0})));
}

TEST_CASE("a pure functor is called once, unless it reads its row", "[map_fn]") {
  const auto x = tw::flip(tw::reshape(make({1, 2, 3, 4, 5, 6}), {3, 2}), 0);
  const auto check_calls = [&](int expected_calls, const auto& f, const auto& expected) {
    int calls = 0;
    const auto counted = [&](vector_view row) { return ++calls, f(row); };
    CHECK(tw::to_vector(tw::map_fn(tw::pure, counted, x)) == expected);
    CHECK(calls == expected_calls);
  };
  const auto first = tw::slice(x, 0);  // the memory of a row, which does not move with it
  check_calls(1, [&](auto row) { return tw::flip(row, 0) + first; }, std::vector{11, 11, 9, 9, 7, 7});
  check_calls(1, [](auto row) { return tw::sum(row); }, longs{11, 7, 3});
  check_calls(1, [](auto row) { return row + tw::max(row, 0, tw::keepdims); }, std::vector{11, 12, 7, 8, 3, 4});
  check_calls(3, [](auto row) { return tw::item(tw::slice(row, 1)); }, std::vector{6, 4, 2});
  check_calls(3, [](auto row) { return tw::eval(row + row); }, std::vector{10, 12, 6, 8, 2, 4});
  check_calls(3, [](auto row) { return tw::item(tw::sum(row)); }, longs{11, 7, 3});
}

TEST_CASE("a pure map_fn of no rows has the extents that no element decides", "[map_fn]") {
  const auto x = scrambled<2>({4, 5});
  const auto same = [](vector_view row) { return row; };
  CHECK(test::shape_of(tw::map_fn(tw::pure, same, tw::slice(x, range{0, 0}))) == longs{0, 5});
  const auto cut = [&](auto n) { return tw::slice(x, range{0, n() + 1}); };
  CHECK(test::shape_of(tw::map_fn(tw::pure, cut, tw::arange<int>(0))) == longs{0, 0, 5});
  const auto refused = [&](auto n) { return tw::slice(x, n() + 100); };
  CHECK(test::shape_of(tw::map_fn(tw::pure, refused, tw::arange<int>(0))) == longs{0, 0});
}

TEST_CASE("the loops take and give tuples", "[map_fn]") {
  const auto x = tw::reshape(make({1, 2, 3, 4, 5, 6}), {3, 2});
  const auto both = [](vector_view row) { return std::tuple{tw::sum(row), row, row.size()}; };
  for (const auto& [sums, rows, sizes] : {tw::map_fn(both, x), tw::map_fn(tw::pure, both, x)}) {
    CHECK_ELEMENTS(sums, {3, 7, 11});
    CHECK_ELEMENTS(rows, {1, 2, 3, 4, 5, 6});
    CHECK_ELEMENTS(sizes, {2, 2, 2});
  }

  const auto y = make({1, 0, 10});
  const auto step = [](const auto& state, const auto& inputs) {
    const auto& [a, b] = state;
    return std::tuple{b, a * std::get<1>(inputs) + std::get<0>(inputs)};
  };
  const std::tuple init{make({1, 1}), make({0, 2})};
  for (const auto& [a, b] : {tw::scan(step, std::tie(x, y), init), tw::scan(tw::pure, step, std::tie(x, y), init)}) {
    CHECK_ELEMENTS(a, {0, 2, 2, 3, 3, 4});
    CHECK_ELEMENTS(b, {2, 3, 3, 4, 25, 36});
  }
  CHECK_ELEMENTS(std::get<1>(tw::foldr(tw::pure, step, std::tie(x, y), init)), {16, 18});
  CHECK_FAILS(tw::shape_error, "[3, 2] rows", tw::foldl(step, std::tuple{x, tw::slice(y, range{0, 2})}, init));
}

TEST_CASE("a pure scan or fold gives what a loop does", "[map_fn]") {
  const std::int64_t steps = GENERATE(0, 1, 37);
  const std::int64_t width = GENERATE(1, 11, 2100);
  const auto xs = tw::transpose(scrambled<2>({width, steps}));
  const auto init = tw::flip(scrambled<1>({width}), 0);
  for (const bool mixes : {false, true}) {
    int calls = 0;
    const auto step = [&](vector_view number, vector_view digit) {
      ++calls;
      return (mixes ? tw::flip(number, 0) : number) * 10 + digit;
    };
    const auto all = tw::scan(tw::pure, step, xs, init);
    CHECK((calls <= 1 || mixes));
    CHECK_ELEMENTS(all, tw::to_vector(tw::scan(step, xs, init)));
    CHECK_ELEMENTS(tw::foldl(tw::pure, step, xs, init), tw::to_vector(tw::foldl(step, xs, init)));
    CHECK_ELEMENTS(tw::foldr(tw::pure, step, xs, init), tw::to_vector(tw::foldr(step, xs, init)));
  }
}
