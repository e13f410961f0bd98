// Built with -fno-exceptions and -fno-rtti. With an argument it installs a handler; either way its last op is refused.
#include <cstdio>
#include <cstdlib>

#include "tenweld/tenweld.hpp"

namespace tw = tenweld;

int main(int argc, char** /*argv*/) {
  if (argc > 1) {
    tw::set_error_handler([](const tw::error& failure) {
      std::printf("handled: %s\n", failure.what());
      std::exit(0);  // NOLINT(concurrency-mt-unsafe): there is one thread
    });
  }
  tw::tensor_array<int, 1> array(1);
  auto numbers = tw::arange<int>(3);
  numbers = tw::flip(numbers, 0);
  array.write(0, numbers);
  if (array.read(0)(2) != 0) return 1;
  static_cast<void>(array.read(1));
  return 1;
}
