// What TENWELD_VERBOSE=1 prints.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <initializer_list>

#include "tenweld/base/errors.hpp"

namespace tenweld::inline v1::detail {

inline bool is_verbose() {
  static const char* const setting = std::getenv("TENWELD_VERBOSE");  // NOLINT(concurrency-mt-unsafe): read once
  return setting != nullptr && setting[0] == '1';
}

[[gnu::cold, gnu::noinline]] inline void print_line(const char* op, std::initializer_list<message_part> parts) {
  static_cast<void>(std::fprintf(stderr, "%s\n", message(op, parts).text()));
}

/// Prints one line to stderr, if the user has asked for that.
template <class... Parts>
void explain(const char* op, const Parts&... parts) {
  if (is_verbose()) print_line(op, {parts...});
}

}  // namespace tenweld::inline v1::detail
