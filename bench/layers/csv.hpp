// Reads comma-separated text as spreadsheets and editors save it.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

/// Its message begins "source:line: ", as a compiler's does.
struct csv_error : std::runtime_error {
  csv_error(const std::string& source, int line, const std::string& cause)
      : std::runtime_error(source + ":" + std::to_string(line) + ": " + cause) {}
};

struct csv_record {
  int line;  ///< The one that it starts on, counted from 1.
  std::vector<std::string> fields;
};

/// Follows RFC 4180, and also takes a byte order mark, any line ending, and spaces around fields. The separator is the
/// first comma, semicolon or tab. Records that hold nothing are dropped. `source` names the text in errors.
std::vector<csv_record> parse_csv(std::string_view text, const std::string& source);

}  // namespace bench
