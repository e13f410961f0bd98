// Needs the include path and C++20 as main.cpp does, but compiles in a moment.
#include <tenweld/base/float16.hpp>

int main() { return tenweld::float16(1.0F).bits() == 0x3c00 ? 0 : 1; }
