#pragma once

#include <cstdint>

namespace test {

/// How often the program has called operator new. Every storage has a control block from there.
std::int64_t heap_calls();

}  // namespace test
