// Making tensors, what `=` means, and moving elements between devices.
#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "support/own_device.hpp"
#include "support/tensors.hpp"
#include "tenweld/math.hpp"

namespace {

constexpr test::device device{};
using vector = tw::tensor<float, 1, test::device>;
using vector_view = tw::view<float, 1, test::device>;

template <class X>
constexpr int ways_to_write = int{std::is_assignable_v<X, int>} + int{std::is_assignable_v<X, vector>} +
                              int{std::is_assignable_v<X, vector&>} + int {
  requires { tw::assign(std::declval<X>(), 0); }  // namespace
}
+ int {
  requires { tw::outputs(std::declval<X>()); }
}
+ int{requires {tw::copy(std::declval<X>(), vector());
}  // namespace
}
;

}  // namespace

TEST_CASE("new tensors", "[tensor]") {
  CHECK_ELEMENTS(tw::zeros<float>({2, 1}, device), {0, 0});
  CHECK_ELEMENTS(tw::ones<float>(std::array<std::int64_t, 1>{2}, device), {1, 1});
  CHECK_ELEMENTS(tw::full<std::uint8_t>({std::size_t{2}}, 300.5, device), {255, 255});
  CHECK_ELEMENTS(tw::arange<float>(3, device), {0, 1, 2});
  CHECK(tw::item(tw::full<float>({}, 2.5, device)) == 2.5F);
  CHECK(tw::to_vector(tw::zeros<float>({3, 0}, device)).empty());

  const auto x = tw::empty<float>({2, 3, 4}, device);
  CHECK(x.strides() == tw::shape_t<3>{12, 4, 1});
  CHECK(x.size() == 24);
}

TEST_CASE("shapes that cannot exist are refused", "[tensor]") {
  CHECK_FAILS(tw::shape_error, "[2, -1]", tw::empty<float>({2, -1}, device));
  CHECK_FAILS(tw::shape_error, "too large", tw::empty<float>({1LL << 31, 1LL << 31}, device));
  CHECK_FAILS(tw::shape_error, "too large", tw::empty<float>({0, 1LL << 62, 4}, device));
  CHECK_FAILS(tw::shape_error, "too large", tw::empty<float>({~std::size_t{0}}, device));
  CHECK_FAILS(tw::shape_error, "[-1]", tw::arange<float>(-1, device));
  CHECK_FAILS(tw::shape_error, "not 1", tw::item(tw::zeros<float>({2}, device)));
  CHECK_FAILS(tw::state_error, "non-null", tw::wrap(static_cast<float*>(nullptr), {2}, device));
  auto x = tw::zeros<float>({1}, device);
  CHECK_FAILS(tw::shape_error, "spans more", tw::wrap(x.data(), {4}, {1LL << 62}, device));
}

TEST_CASE("running out of memory is an error that can be survived", "[tensor][oom]") {
  CHECK_FAILS(tw::out_of_memory, "1125899906842624 bytes", tw::empty<float>({1LL << 48}, device));
  CHECK_ELEMENTS(tw::ones<float>({1}, device), {1});
  tw::trim(device);
}

TEST_CASE("a copy is deep, and a move leaves nothing", "[tensor]") {
  vector a = test::make({1.0F, 2.0F});
  vector b = a;
  b += 1;
  CHECK_ELEMENTS(a, {1, 2});
  const float* data = b.data();
  const vector c = std::move(b);
  CHECK(c.data() == data);
  CHECK(b.size() == 0);  // NOLINT(bugprone-use-after-move)

  vector other = test::make({7.0F, 8.0F});
  std::swap(a, other);
  CHECK_ELEMENTS(a, {7, 8});
  CHECK_ELEMENTS(other, {1, 2});
}

TEST_CASE("= writes a tensor of the same shape in place", "[tensor]") {
  vector a = test::make({1.0F, 2.0F});
  const vector_view seen = a;
  const vector b = test::make({3.0F, 4.0F});
  a = b;
  CHECK_ELEMENTS(seen, {3, 4});
  tw::assign(a, test::make({5.0F, 6.0F}));
  CHECK_ELEMENTS(seen, {5, 6});
  a = a + 1;
  CHECK_ELEMENTS(seen, {6, 7});
  a = tw::flip(a, 0);
  CHECK_ELEMENTS(seen, {7, 6});
  a = 0;
  CHECK_ELEMENTS(seen, {0, 0});
}

TEST_CASE("a move takes the storage and the device, and old views keep the old elements", "[tensor]") {
  STATIC_REQUIRE(std::is_nothrow_move_assignable_v<vector>);
  vector a = test::make({1.0F, 2.0F});
  const vector_view first = a;
  const auto doubled = a * 2;
  a = tw::eval(a + 1);
  const vector_view second = a;
  a = test::make({7, 8});  // of another type
  CHECK_ELEMENTS(first, {1, 2});
  CHECK_ELEMENTS(doubled, {2, 4});
  CHECK_ELEMENTS(second, {2, 3});
  CHECK_ELEMENTS(a, {7, 8});

  const test::own_device other;
  vector b = tw::zeros<float>({2}, other.device());
  const float* data = b.data();
  a = std::move(b);
  CHECK(a.data() == data);
  CHECK(a.device() == other.device());
  CHECK(b.size() == 0);  // NOLINT(bugprone-use-after-move)

  std::vector<vector> frames;
  for (const float value : {1.0F, 2.0F, 3.0F}) frames.push_back(tw::full<float>({1}, value, device));
  const vector_view middle = frames[1];
  frames.erase(frames.begin());
  CHECK(frames[0].data() == middle.data());
  CHECK_ELEMENTS(middle, {2});
}

TEST_CASE("a temporary tensor cannot be written to, and a temporary view can", "[tensor]") {
  STATIC_REQUIRE(ways_to_write<vector> == 0);
  STATIC_REQUIRE(ways_to_write<vector&> == 6);
  STATIC_REQUIRE(ways_to_write<vector_view> == 6);
  STATIC_REQUIRE(!std::is_assignable_v<decltype(tw::zeros<float>({1})(0)), float>);
}

TEST_CASE("= with another shape takes new storage, and old views keep the old elements", "[tensor]") {
  vector a = test::make({1.0F, 2.0F, 3.0F});
  const vector_view old = a;
  a = tw::slice(a, tw::range{1, tw::none}) + 1;
  CHECK_ELEMENTS(a, {3, 4});
  CHECK_ELEMENTS(old, {1, 2, 3});
  a = test::make({9.0F});
  CHECK_ELEMENTS(a, {9});
}

TEST_CASE("a view is written through", "[tensor]") {
  auto a = tw::zeros<float>({2, 2}, device);
  const auto b = test::make({1.0F, 2.0F});
  tw::slice(a, 0) = b;
  auto row = tw::slice(a, 1);
  row = b + 1;
  CHECK_ELEMENTS(a, {1, 2, 2, 3});
  tw::slice(a, tw::range{}, 0) += 10;
  tw::assign(row, 5);
  CHECK_ELEMENTS(a, {11, 2, 5, 5});
  row.rebind(tw::slice(a, 0));
  CHECK_ELEMENTS(row, {11, 2});
  tw::assign(a, b);
  CHECK_ELEMENTS(a, {1, 2, 1, 2});

  STATIC_REQUIRE(!std::is_assignable_v<vector_view&, vector_view>);
  STATIC_REQUIRE(!std::is_assignable_v<vector_view&, vector&>);
  STATIC_REQUIRE(!std::is_swappable_v<vector_view>);
  STATIC_REQUIRE(std::is_assignable_v<vector_view, vector_view>);
}

TEST_CASE("views and expressions keep their storage alive, and expressions read it late", "[tensor]") {
  const auto part = tw::slice(test::make({1.0F, 2.0F}), tw::range{1, 2});
  const auto lazy = test::make({5.0F}) + part;
  const auto reuse = test::make({-1.0F, -1.0F});
  part += 1;
  CHECK_ELEMENTS(lazy, {8});
}

TEST_CASE("a refused assignment changes nothing", "[tensor]") {
  auto a = test::make({5.0F});
  auto three = tw::zeros<float>({3}, device);
  const auto two = test::make({1.0F, 2.0F});
  CHECK_FAILS(tw::shape_error, "overlaps itself", tw::broadcast_to(a, {1000}) += 1);
  CHECK_FAILS(tw::shape_error, "[2] does not broadcast to [3]", tw::assign(three, two));
  CHECK_FAILS(tw::shape_error, "[2] does not broadcast to [1]", a += two);
  CHECK_FAILS(tw::shape_error, "shapes [3] and [2]", three + two);
  CHECK_FAILS(tw::shape_error, "outputs 0 and 1 overlap", tw::assign(tw::outputs(a, a), 1, 2));
  CHECK_FAILS(tw::shape_error, "[1] and [3]", tw::assign(tw::outputs(a, three), 1, 2));
  CHECK_ELEMENTS(a, {5});
  CHECK_ELEMENTS(three, {0, 0, 0});
}

TEST_CASE("a tensor of rank 0 without a value says so", "[tensor]") {
  tw::tensor<float, 0, test::device> scalar;
  CHECK_FAILS(tw::state_error, "never given a value", tw::item(scalar));
  CHECK_FAILS(tw::state_error, "never given a value", scalar + 1);
  scalar = tw::ones<float>({}, device);
  CHECK(tw::item(scalar) == 1);
}

TEST_CASE("several outputs read their inputs first", "[tensor]") {
  auto a = test::make({1.0F, 2.0F});
  auto b = test::make({3.0F, 4.0F});
  tw::assign(tw::outputs(a, b), b, a);
  CHECK_ELEMENTS(a, {3, 4});
  CHECK_ELEMENTS(b, {1, 2});
  tw::assign(tw::outputs(a, b), tw::flip(b, 0), tw::flip(a, 0));
  CHECK_ELEMENTS(a, {2, 1});
  CHECK_ELEMENTS(b, {4, 3});
}

TEST_CASE("copy crosses devices, with any strides and broadcasting", "[tensor]") {
  std::array<float, 4> host{1, 2, 3, 4};
  const auto square = tw::wrap(host.data(), {2, 2}, tw::cpu{});
  auto x = tw::empty<float>({2, 2}, device);
  tw::copy(x, tw::transpose(square));
  CHECK_ELEMENTS(x, {1, 3, 2, 4});
  tw::copy(tw::flip(square, 1), x + 1);
  CHECK(host == std::array<float, 4>{4, 2, 5, 3});
  tw::copy(x, tw::slice(square, 0));
  CHECK_ELEMENTS(x, {4, 2, 4, 2});
  CHECK_FAILS(tw::shape_error, "[4] does not broadcast to [2, 2]", tw::copy(x, tw::reshape(square, {4})));
}

TEST_CASE("concat", "[tensor]") {
  const auto a = tw::reshape(test::make({1.0F, 2.0F}), {2, 1});
  const auto b = tw::reshape(test::make<std::uint8_t>({3, 4, 5, 6}), {2, 2});
  CHECK_ELEMENTS(tw::concat(-1, a, b, a + 1), {1, 3, 4, 2, 2, 5, 6, 3});
  CHECK_ELEMENTS(tw::concat(0, a, tw::slice(a, tw::range{0, 0}), a), {1, 2, 1, 2});
  CHECK_FAILS(tw::shape_error, "[2, 1] and [2, 2]", tw::concat(0, a, b));
}

TEST_CASE("an update with a wider integer wraps", "[tensor]") {
  auto x = test::make<std::int8_t>({127, -128});
  x += test::make({1, -1});
  CHECK_ELEMENTS(x, {-128, 127});
}
