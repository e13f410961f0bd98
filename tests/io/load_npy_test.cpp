#include <array>
#include <cfenv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "io/npy_files.hpp"
#include "support/catch.hpp"
#include "support/posix.hpp"
#include "tenweld/npy.hpp"

namespace tw = tenweld;
using test::bytes_of;
using test::contains;
using test::dictionary;
using test::npy;

namespace {

template <class Tensor>
auto elements_of(const Tensor& x) {
  return std::vector<typename Tensor::value_type>(x.data(), x.data() + x.size());
}

std::span<const std::byte> in_memory(const std::string& contents) { return std::as_bytes(std::span(contents)); }

/// One value, stored as the type `code` and loaded as `T`.
template <class T, class Stored>
T converted(const std::string& code, Stored value) {
  return tw::load_npy<T, 0>(in_memory(npy(dictionary(code, "()"), bytes_of<Stored>({value}))))();
}

#if TENWELD_TEST_POSIX
/// A pipe that a thread fills with `contents`, all of which must be read.
class filled_pipe {
 public:
  explicit filled_pipe(std::string contents) {
    REQUIRE(::pipe(ends_.data()) == 0);
    writer_ = std::thread([this, text = std::move(contents)] {
      for (std::string_view rest = text; !rest.empty();) {
        rest.remove_prefix(static_cast<std::size_t>(::write(ends_[1], rest.data(), rest.size())));
      }
      ::close(ends_[1]);
    });
  }
  filled_pipe(const filled_pipe&) = delete;
  filled_pipe& operator=(const filled_pipe&) = delete;
  ~filled_pipe() {
    writer_.join();
    ::close(ends_[0]);
  }

  [[nodiscard]] std::string path() const { return "/dev/fd/" + std::to_string(ends_[0]); }

 private:
  std::array<int, 2> ends_{};
  std::thread writer_;
};
#endif

/// Checks that a file is refused with an io_error that names it and says `reason`.
void check_refused(const std::string& contents, const std::string& reason) {
  CAPTURE(contents.substr(0, 100));
  const test::scratch_folder folder;
  const auto path = folder.file(contents);
  CHECK_THROWS_AS((tw::load_npy<float, 2>(path)), tw::io_error);
  CHECK_THROWS_WITH((tw::load_npy<float, 2>(path)), contains(path.string()) && contains(reason));
  CHECK_THROWS_WITH((tw::load_npy<float, 2>(in_memory(contents))), contains("the buffer") && contains(reason));
}

const std::vector<float> six = {1, 2, 3, 4, 5, 6};

}  // namespace

TEST_CASE("load_npy reads every version and byte order", "[npy]") {
  const char version = GENERATE(as<char>(), 1, 2, 3);
  const char order = GENERATE('<', '>');
  const test::scratch_folder folder;
  const auto path = folder.file(npy(dictionary({order, 'f', '4'}, "(2, 3)"), bytes_of(six, order), version));

  const auto x = tw::load_npy<float, 2>(path);
  CHECK(x.shape() == std::array<std::int64_t, 2>{2, 3});
  CHECK(elements_of(x) == six);
  CHECK(elements_of(tw::load_npy<double, 2>(path)) == std::vector<double>{1, 2, 3, 4, 5, 6});
}

TEST_CASE("load_npy puts Fortran order into row-major order", "[npy]") {
  std::vector<float> stored(24);
  std::iota(stored.begin(), stored.end(), 0.0F);
  const test::scratch_folder folder;
  const auto x = tw::load_npy<float, 3>(folder.file(npy(dictionary("<f4", "(2, 3, 4)", "True"), bytes_of(stored))));

  REQUIRE(x.shape() == std::array<std::int64_t, 3>{2, 3, 4});
  for (int flat = 0; flat < 24; ++flat) {
    const int stored_at = (flat / 12) + (2 * (flat / 4 % 3)) + (6 * (flat % 4));
    CHECK(x.data()[flat] == static_cast<float>(stored_at));
  }
}

TEST_CASE("load_npy reads a scalar and an empty array", "[npy]") {
  const test::scratch_folder folder;
  CHECK(*tw::load_npy<float, 0>(folder.file(npy(dictionary("<f4", "()"), bytes_of<float>({7})))).data() == 7);
  CHECK(tw::load_npy<float, 2>(folder.file(npy(dictionary("<f4", "(0, 5)", "True")))).shape() ==
        std::array<std::int64_t, 2>{0, 5});
}

TEST_CASE("load_npy takes the dictionary as any writer may spell it", "[npy]") {
  const std::string header =
      GENERATE("{'shape':(2,3),'fortran_order':False,'descr':'<f4'}",
               " { \"descr\" : \"<f4\" , \"fortran_order\" : False , \"shape\" : ( 2 , 3 , ) }\n",
               "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L), }      \n");
  const test::scratch_folder folder;
  CHECK(elements_of(tw::load_npy<float, 2>(folder.file(npy(header, bytes_of(six))))) == six);
}

TEST_CASE("load_npy takes every kind of path", "[npy]") {
  const test::scratch_folder folder;
  const std::string path = folder.file(npy(dictionary("<f4", "(6,)"), bytes_of(six))).string();
  CHECK(elements_of(tw::load_npy<float, 1>(path)) == six);
  CHECK(elements_of(tw::load_npy<float, 1>(path.c_str())) == six);
  CHECK(elements_of(tw::load_npy<float, 1>(std::string_view(path))) == six);
}

TEST_CASE("load_npy rounds a float once, to the nearest, in any rounding mode", "[npy]") {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  CHECK(converted<float>("<f8", 0.1) == 0.1F);
  CHECK(converted<float>("<f8", 0x1.8p-149) == 0x1p-148F);
  CHECK(std::signbit(converted<float>("<f8", -1e-300)));
  CHECK(converted<float>("<f8", -infinity) == -std::numeric_limits<float>::infinity());
  CHECK(std::isnan(static_cast<float>(converted<tw::float16>("<f8", std::nan("")))));
  // By way of float, these would first become ties.
  CHECK(converted<tw::float16>("<f8", 1 + 0x1p-11 + 0x1p-40).bits() == 0x3c01);
  CHECK(converted<tw::bfloat16>("<f8", 1 + 0x3p-8 - 0x1p-40).bits() == 0x3f81);
  CHECK(converted<tw::float16>("<f8", 65520 - 0x1p-30).bits() == 0x7bff);

  std::fesetround(FE_UPWARD);
  const auto one = converted<float>("<f8", 1 + 0x1p-40);
  std::fesetround(FE_TONEAREST);
  CHECK(one == 1);

  std::mt19937_64 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const double value = std::ldexp(static_cast<double>(random() >> 38), static_cast<int>(random() % 280) - 180);
    REQUIRE(converted<float>("<f8", value) == static_cast<float>(value));
  }
}

TEST_CASE("load_npy makes any other conversion that is exact", "[npy]") {
  CHECK(converted<std::int8_t>("<i8", std::int64_t{-128}) == -128);
  CHECK(converted<std::uint8_t>("<f4", -0.0F) == 0);
  CHECK(converted<bool>("<f8", 1.0));
  CHECK(converted<std::int64_t>("<f8", -0x1p63) == std::numeric_limits<std::int64_t>::min());
  CHECK(converted<std::uint64_t>("<f4", 0x1p63F) == std::uint64_t{1} << 63);
  CHECK(converted<float>("<i8", std::int64_t{-3} * (std::int64_t{1} << 60)) == -0x3p60F);
  CHECK(converted<tw::float16>("<u2", std::uint16_t{65504}).bits() == 0x7bff);
}

TEST_CASE("load_npy names a value that the type cannot hold", "[npy]") {
  CHECK_THROWS_AS(converted<float>("<f8", 1e300), tw::io_error);
  CHECK_THROWS_WITH(converted<float>("<f8", 1e300), contains("1e+300 at [], which float32 cannot hold"));
  CHECK_THROWS_WITH(converted<tw::float16>("<f4", 65520.0F), contains("value 65520 "));
  CHECK_THROWS_WITH(converted<tw::float16>("<V2", tw::bfloat16(65536)), contains("load it as bfloat16"));
  CHECK_THROWS_WITH(converted<int>("<f4", 0.1F), contains("value 0.1 "));
  CHECK_THROWS_WITH(converted<int>("<f8", std::nan("")), contains("nan"));
  CHECK_THROWS_WITH(converted<int>("<f8", std::numeric_limits<double>::infinity()), contains("inf"));
  CHECK_THROWS_WITH(converted<std::int64_t>("<f8", 0x1p63), contains("9.223372036854776e+18"));
  CHECK_THROWS_WITH(converted<std::uint64_t>("<f8", 0x1p64), contains("uint64 cannot hold"));
  CHECK_THROWS_WITH(converted<std::uint64_t>("|i1", std::int8_t{-1}), contains("value -1 "));
  CHECK_THROWS_WITH(converted<std::int8_t>("|u1", std::uint8_t{128}), contains("value 128 "));
  CHECK_THROWS_WITH(converted<bool>("<i4", 2), contains("value 2 "));
  CHECK_THROWS_WITH(converted<double>("<u8", ~std::uint64_t{0}), contains("18446744073709551615"));

  const std::string elements = bytes_of<int>({0, 0, 0, 16777217, 0, 0});
  check_refused(npy(dictionary("<i4", "(2, 3)"), elements), "16777217 at [1, 0]");
  check_refused(npy(dictionary("<i4", "(2, 3)", "True"), elements), "16777217 at [1, 1]");
}

TEST_CASE("load_npy takes two raw bytes for bfloat16", "[npy]") {
  const std::string code = GENERATE("<V2", "|V2");
  CHECK(converted<tw::bfloat16>(code, std::uint16_t{0xc020}).bits() == 0xc020);
  CHECK(converted<double>(code, std::uint16_t{0xc020}) == -2.5);
  CHECK(converted<tw::float16>(code, std::uint16_t{0xc020}).bits() == 0xc100);
  CHECK(tw::read_npy_info(in_memory(npy(dictionary(code, "(0,)")))).type == "bfloat16");
  check_refused(npy(dictionary("|V4", "(0, 0)")), "the type '|V4'");
}

#if TENWELD_TEST_POSIX
TEST_CASE("load_npy reads arrays from a pipe, one after another", "[npy]") {
  std::vector<int> counted(300'000);
  std::iota(counted.begin(), counted.end(), 0);
  const std::string large = npy(dictionary("<i4", "(300000,)"), bytes_of(counted));
  const filled_pipe source(large + npy(dictionary("<f4", "(0,)")) + large);
  CHECK((elements_of(tw::load_npy<int, 1>(source.path())) == counted));
  CHECK(tw::load_npy<int, 1>(source.path()).size() == 0);
  CHECK((elements_of(tw::load_npy<float, 1>(source.path())) == std::vector<float>(counted.begin(), counted.end())));
  CHECK_THROWS_WITH((tw::load_npy<int, 1>(source.path())), contains("truncated"));
}

TEST_CASE("load_npy takes memory only for what a pipe delivers", "[npy]") {
  const filled_pipe source(npy(dictionary("<f4", "(100000000, 100000000)"), "1234"));
  CHECK_THROWS_WITH((tw::load_npy<float, 2>(source.path())),
                    contains("needs 40000000000000000 bytes for its elements but has 4"));
}
#endif

TEST_CASE("load_npy keeps the values that it converts", "[npy]") {
  const test::scratch_folder folder;
  SECTION("every int16, big-endian") {
    std::vector<std::int16_t> stored(65535);
    std::iota(stored.begin(), stored.end(), std::int16_t{-32768});
    const auto x = tw::load_npy<float, 1>(folder.file(npy(dictionary(">i2", "(65535,)"), bytes_of(stored, '>'))));
    CHECK(elements_of(x) == std::vector<float>(stored.begin(), stored.end()));
  }
  SECTION("float16") {
    const auto path = folder.file(npy(dictionary("<f2", "(3,)"), bytes_of<std::uint16_t>({0xc100, 0x0001, 0x7c00})));
    CHECK(elements_of(tw::load_npy<double, 1>(path)) ==
          std::vector<double>{-2.5, 0x1p-24, std::numeric_limits<double>::infinity()});
  }
  SECTION("any nonzero byte is true") {
    const auto path = folder.file(npy(dictionary("|b1", "(4,)"), bytes_of<std::uint8_t>({0, 2, 255, 1})));
    const auto flags = tw::load_npy<bool, 1>(path);
    CHECK(std::string(reinterpret_cast<const char*>(flags.data()), 4) == std::string{0, 1, 1, 1});
    CHECK(elements_of(tw::load_npy<std::uint8_t, 1>(path)) == std::vector<std::uint8_t>{0, 1, 1, 1});
  }
}

TEST_CASE("load_npy names both sides of a wrong rank", "[npy]") {
  const test::scratch_folder folder;
  const auto path = folder.file(npy(dictionary("<f4", "(2, 3)"), bytes_of(six)));
  CHECK_THROWS_AS((tw::load_npy<float, 3>(path)), tw::shape_error);
  CHECK_THROWS_WITH((tw::load_npy<float, 3>(path)), contains("[2, 3] of rank 2, but rank 3"));
}

TEST_CASE("load_npy says what is wrong with a file", "[npy]") {
  check_refused("P6 640 480 255", "not a .npy file");
  check_refused("PK\x03\x04 and so on", ".npz");
  check_refused(npy(dictionary("<f4", "(0, 0)"), "", 4), "version 4.0");
  check_refused(npy(dictionary("<f4", "(0, 0)") + std::string(65536, ' '), "", 2), "the limit is 65535");
  check_refused(npy(dictionary("<c8", "(0, 0)")), "the type '<c8'");
  check_refused(npy(dictionary("|O", "(0, 0)")), "the type '|O'");
  check_refused(npy(dictionary("", "(0, 0)")), "the type ''");
  check_refused(npy("{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (0, 0)}"), "structured");
  check_refused(npy(dictionary("<f4", "(-1, 2)")), "expected an extent");
  check_refused(npy(dictionary("<f4", "(1.5, 2)")), "expected )");
  check_refused(npy(dictionary("<f4", "(0, 0)", "0")), "True or False");
  check_refused(npy(dictionary("<f4", "(0, 0)") + "x"), "only spaces");
  check_refused(npy("{'descr': '<f4', 'shape': (0, 0)}"), "lacks");
  check_refused(npy("{'shape': (0,), 'shape': (0,)}"), "'shape' is unknown or repeated");
  check_refused(npy("{'descr': '<f4"), "expected a string");
}

TEST_CASE("load_npy refuses a huge shape before it allocates", "[npy]") {
  check_refused(npy(dictionary("<f4", "(100000000, 100000000)"), "1234"), "needs 40000000000000000 bytes");
  check_refused(npy(dictionary("<f4", "(4294967296, 4294967296)")), "overflows");
  check_refused(npy(dictionary("<f4", "(0, 9223372036854775807)")), "overflows");
  check_refused(npy(dictionary("<f4", "(1, 9223372036854775808)")), "overflows");
}

TEST_CASE("load_npy refuses a file cut at any byte", "[npy]") {
  const std::string whole = npy(dictionary("<f4", "(2, 3)"), bytes_of(six), GENERATE(as<char>(), 1, 2));
  for (std::size_t length = 0; length < whole.size(); ++length) check_refused(whole.substr(0, length), "truncated");
}

TEST_CASE("load_npy answers random damage with a typed error, or with no more than the file holds", "[npy]") {
  const test::scratch_folder folder;
  const std::string whole = npy(dictionary("<f4", "(2, 3)"), bytes_of(six));
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string damaged = whole;
    damaged[random() % whole.size()] = whole[random() % whole.size()];
    damaged[random() % whole.size()] = static_cast<char>(random());
    try {
      const auto x = tw::load_npy<float, 2>(folder.file(damaged));
      REQUIRE(x.size() <= 24);
    } catch (const tw::error& refusal) {
      REQUIRE_THAT(refusal.what(), contains("tenweld::load_npy: '"));
    }
  }
}

TEST_CASE("load_npy refuses what is no file", "[npy]") {
  const test::scratch_folder folder;
  CHECK_THROWS_AS((tw::load_npy<float, 1>(folder / "absent.npy")), tw::io_error);
  CHECK_THROWS_WITH((tw::load_npy<float, 1>(folder / "absent.npy")), contains("absent.npy' cannot be opened"));
  CHECK_THROWS_WITH((tw::load_npy<float, 1>(folder / ".")), contains("not a regular file"));
  CHECK_THROWS_WITH((tw::load_npy<float, 1>(std::string("a\0b", 3))), contains("no path"));
}

TEST_CASE("read_npy_info gives the type and shape", "[npy]") {
  const test::scratch_folder folder;
  const tw::npy_info info = tw::read_npy_info(folder.file(npy(dictionary(">u2", "(4, 3)", "True"), bytes_of(six))));
  CHECK(info.type == "uint16");
  CHECK(info.shape == std::vector<std::int64_t>{4, 3});
}
