// A stand-in for libcuda.so.1 that only says that it was loaded.
#include <cstdio>

namespace {

[[gnu::constructor]] void leave_mark() { std::puts("the driver was loaded"); }

}  // namespace
