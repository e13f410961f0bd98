// The long double functions that MinGW's C library gets wrong for large arguments. There libquadmath stands in.
#pragma once

#include <cmath>

#if defined(__MINGW32__)
#include <quadmath.h>
#endif

namespace test::long_math {

#if defined(__MINGW32__)
inline long double sin(long double x) { return static_cast<long double>(sinq(x)); }
inline long double cos(long double x) { return static_cast<long double>(cosq(x)); }
inline long double tan(long double x) { return static_cast<long double>(tanq(x)); }
inline long double pow(long double x, long double y) { return static_cast<long double>(powq(x, y)); }
#else
inline long double sin(long double x) { return std::sin(x); }
inline long double cos(long double x) { return std::cos(x); }
inline long double tan(long double x) { return std::tan(x); }
inline long double pow(long double x, long double y) { return std::pow(x, y); }
#endif

}  // namespace test::long_math
