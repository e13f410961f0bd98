// Who is told of a bad index that a kernel meets.
#include <cstdint>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "gpu/support.hpp"
#include "tenweld/axes.hpp"
#include "tenweld/conv.hpp"
#include "tenweld/tensor_array.hpp"
#include "tenweld/where.hpp"

namespace {

using tw::range;
using vector = tw::tensor<float, 1, tw::gpu>;

/// Four ones, unless the index is out of range.
auto picked(int index, const tw::gpu& device) {
  return tw::gather(tw::ones<float>({8}, device), tw::full<int>({4}, index, device));
}

template <class Action>
bool throws(const Action& action) {
  return test::message_of<tw::index_error>(action).find("index 99") != std::string::npos;
}

template <class X>
bool read_throws(const X& x) {
  return throws([&] { static_cast<void>(tw::to_vector(x)); });
}

bool wait_throws(const tw::gpu& device) {
  return throws([&] { tw::synchronize(device); });
}

template <class X>
vector flat(const X& x) {
  return tw::reshape(x, {-1});
}

struct consumer {
  const char* name;
  vector (*run)(const vector& x);
};

const consumer consumers[] = {
    {"math", [](const vector& x) { return tw::eval(x * 2); }},
    {"a copy", [](const vector& x) { return vector(x); }},
    {"an overlapping write",
     [](const vector& x) {
       vector y = x;
       y = tw::flip(y, 0);
       return y;
     }},
    {"concat", [](const vector& x) { return tw::concat(0, x, tw::ones<float>({1}, x.device())); }},
    {"sum", [](const vector& x) { return tw::sum(tw::reshape(x, {2, 2}), 0); }},
    {"cumsum", [](const vector& x) { return tw::cumsum(x, 0); }},
    {"argsort", [](const vector& x) { return vector(tw::argsort(x, 0)); }},
    {"gather",
     [](const vector& x) { return tw::eval(tw::gather(tw::concat(0, x * 0, x), tw::arange<int>(2, x.device()))); }},
    {"scatter_add",
     [](const vector& x) {
       auto y = tw::zeros<float>({4}, x.device());
       tw::scatter_add(y, tw::arange<int>(4, x.device()), x);
       return y;
     }},
    {"flatnonzero_into",
     [](const vector& x) {
       auto y = tw::zeros<int>({4}, x.device());
       tw::flatnonzero_into(y, tw::empty<std::int64_t>({}, x.device()), x > 0);
       return vector(y);
     }},
    {"unmask", [](const vector& x) { return tw::unmask(x, tw::ones<bool>({4}, x.device())); }},
    {"conv",
     [](const vector& x) {
       return flat(tw::eval(tw::conv(tw::reshape(x, {1, 1, 4}), tw::ones<float>({1, 1, 2}, x.device()))));
     }},
    {"a weight gradient",
     [](const vector& x) {
       return flat(tw::conv_transpose_grad_weight(tw::ones<float>({1, 1, 4}, x.device()), tw::reshape(x, {1, 1, 4}),
                                                  {1, 1, 1}));
     }},
    {"a map", [](const vector& x) { return tw::map_fn(tw::pure, [](auto one) { return one + 1; }, x); }},
    {"a map of sums",
     [](const vector& x) {
       return tw::map_fn(tw::pure, [](auto row) { return tw::sum(row); }, tw::reshape(x, {2, 2}));
     }},
    {"an array",
     [](const vector& x) {
       tw::tensor_array<float, 1, tw::gpu> rows(0, {.dynamic_size = true}, x.device());
       for (int i = 0; i < 3; ++i) rows.push_back(i == 0 ? x : tw::ones<float>({4}, x.device()));
       return flat(rows.gather({0, 2}));
     }},
};

}  // namespace

TEST_CASE("all that is computed from a bad index throws when it is read, and nothing else does", "[gather][streams]") {
  const test::stream own;
  const test::stream other;
  for (const consumer& each : consumers) {
    INFO(each.name);
    const vector good = each.run(picked(0, own.device()));
    vector bad = each.run(picked(99, own.device()));
    CHECK(!read_throws(good));
    CHECK(read_throws(tw::on(bad, other.device())));
    CHECK(read_throws(tw::to(bad, other.device())));
    CHECK(!read_throws(each.run(tw::ones<float>({4}, own.device()))));  // in the memory of the temporaries
    CHECK(!wait_throws(own.device()));
  }
}

TEST_CASE("every op that evaluates a gather reports to its own result", "[gather]") {
  const tw::gpu device;
  const auto bad = picked(99, device);
  CHECK(read_throws(tw::sum(bad)));
  CHECK(read_throws(tw::cumsum(bad, 0)));
  CHECK(read_throws(tw::argsort(bad, 0)));
  CHECK(throws([&] { static_cast<void>(tw::flatnonzero(bad)); }));
  CHECK(throws([&] { static_cast<void>(tw::flatnonzero(tw::eval(bad))); }));
  // NOLINTNEXTLINE(performance-no-automatic-move): every row returns the same one
  CHECK(read_throws(tw::map_fn(tw::pure, [&](auto /*row*/) { return bad; }, tw::arange<int>(300))));
  CHECK(read_throws(tw::map_fn(tw::pure, [&](auto /*row*/) { return tw::sum(bad); }, tw::arange<int>(300))));

  auto indices = tw::full<int>({4}, 99, device);
  auto totals = tw::zeros<float>({8}, device);
  tw::scatter_add(totals, indices, 1);
  CHECK(read_throws(totals));

  const auto same = tw::gather(tw::ones<float>({8}, device), indices);
  const vector first = same;
  indices = 0;
  const vector second = same;
  CHECK(!read_throws(second));
  CHECK(read_throws(first));
  CHECK(!wait_throws(device));
}

TEST_CASE("synchronize tells once of the bad indices of its own stream", "[gather][streams]") {
  std::optional<test::stream> own(std::in_place);
  const test::stream other;
  const vector bad = picked(99, own->device());
  static_cast<void>(tw::eval(picked(99, own->device())));
  CHECK(!read_throws(picked(0, own->device())));
  CHECK(!wait_throws(other.device()));
  CHECK(wait_throws(own->device()));
  CHECK(!wait_throws(own->device()));
  CHECK(read_throws(bad));

  static_cast<void>(tw::eval(picked(99, own->device())));
  test::require_success(cudaDeviceSynchronize());
  own.emplace();  // which may get the same handle
  CHECK(!wait_throws(own->device()));
}

TEST_CASE("a thread is not told of another's bad index on the stream that they share", "[gather][streams]") {
  const vector bad = picked(99, {});
  bool innocent_threw = true;
  std::thread([&] { innocent_threw = read_throws(picked(0, {})); }).join();
  CHECK(!innocent_threw);
  CHECK(read_throws(bad));
}

TEST_CASE("only the elements that a bad index reached throw, until they are refilled", "[gather]") {
  const tw::gpu device;
  auto rows = tw::zeros<float>({4, 4}, device);
  tw::slice(rows, 1) = picked(99, device);
  CHECK(!read_throws(tw::slice(rows, 0)));
  CHECK(read_throws(rows));
  rows += 1;
  CHECK(read_throws(rows));
  tw::slice(rows, range{}, 0) = 0;
  CHECK(read_throws(rows));
  rows = 0;
  CHECK(!read_throws(rows));

  tw::slice(rows, range{}, 0) = picked(99, device);
  CHECK(read_throws(rows));
  tw::slice(rows, range{}, 0) = picked(0, device);
  CHECK(!read_throws(rows));

  float* own = nullptr;
  test::require_success(cudaMalloc(&own, 4 * sizeof(float)));
  tw::wrap(own, {4}, device) = picked(99, device);
  CHECK(read_throws(tw::wrap(own, {4}, device)));
  CHECK(!read_throws(tw::wrap(own, {4}, device)));  // the caller may have refilled it
  test::require_success(cudaFree(own));
}

TEST_CASE("a bad index early in a long loop is not forgotten", "[gather]") {
  const tw::gpu device;
  const auto order = tw::arange<int>(4, device);
  vector state = picked(99, device);
  for (int step = 0; step < 3000; ++step) state = tw::eval(tw::gather(state, order));
  CHECK(read_throws(state));
  state = {};
  tw::synchronize(device);
  CHECK(!tw::detail::index_ledger::has_suspects());
}

TEST_CASE("each replay of a graph answers for its own indices", "[gather][graph]") {
  const test::stream own;
  const auto x = tw::ones<float>({8}, own.device());
  auto indices = tw::zeros<int>({4}, own.device());
  auto out = tw::zeros<float>({4}, own.device());
  const auto step = [&] { out = tw::eval(tw::gather(x, indices)) * 2; };
  step();
  const test::graph graph(own.device(), step);
  for (const int index : {0, 99, 1, 99}) {
    indices = index;
    out = 0;
    graph.replay();
    CHECK(!read_throws(x));
    CHECK(read_throws(out + 1) == (index == 99));
  }
}

TEST_CASE("all that a bad replay computed throws, until a good one", "[gather][graph]") {
  const test::stream own;
  const auto x = tw::ones<float>({8}, own.device());
  auto indices = tw::zeros<int>({4}, own.device());
  vector first;
  vector second;
  const auto step = [&] {
    first = tw::eval(tw::gather(x, indices));
    second = tw::eval(first * 2);
  };
  step();
  const test::graph graph(own.device(), step);
  indices = 99;
  graph.replay();
  const vector kept = first;
  CHECK(read_throws(first));
  CHECK(read_throws(second));
  CHECK(read_throws(first));
  indices = 0;
  graph.replay();
  CHECK(!read_throws(first));
  CHECK(!read_throws(second));
  CHECK(read_throws(kept));

  for (const int index : {99, 0}) {
    indices = index;
    graph.replay();
  }
  CHECK(wait_throws(own.device()));
  CHECK(!read_throws(second));
}

TEST_CASE("a graph does not inherit the error of its warm-up", "[gather][graph]") {
  const test::stream own;
  vector in = picked(99, own.device());
  auto out = tw::zeros<float>({4}, own.device());
  const auto step = [&] { out = in * 2; };
  step();
  CHECK(read_throws(out));
  const test::graph graph(own.device(), step);
  in = 1;
  out = 0;
  graph.replay();
  CHECK(!read_throws(out));
}
