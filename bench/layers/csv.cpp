#include "layers/csv.hpp"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace bench {
namespace {

class csv_parser {
 public:
  csv_parser(std::string_view text, std::string source) : rest_(text), source_(std::move(source)) {
    skip("\xEF\xBB\xBF");
    const std::size_t found = rest_.find_first_of(",;\t", rest_.find_first_not_of(" \t\r\n"));
    if (found != std::string_view::npos) separator_ = rest_[found];
  }

  [[nodiscard]] bool done() const { return rest_.empty(); }

  csv_record read_record() {
    csv_record record{line_, {read_field()}};
    while (skip({&separator_, 1})) record.fields.push_back(read_field());
    if (!skip_line_ending() && !done()) throw csv_error(source_, line_, "there is text after a closing quote");
    return record;
  }

 private:
  bool skip(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  bool skip_line_ending() {
    const bool found = skip("\r\n") || skip("\n") || skip("\r");
    if (found) ++line_;
    return found;
  }

  std::string_view take(std::size_t most) {
    const std::string_view taken = rest_.substr(0, most);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_spaces() { take(rest_.find_first_not_of(separator_ == '\t' ? " " : " \t")); }

  std::string read_field() {
    skip_spaces();
    const std::string field =
        skip("\"") ? read_quoted() : std::string(take(rest_.find_first_of(std::string{separator_, '\r', '\n'})));
    skip_spaces();
    const std::size_t first = field.find_first_not_of(" \t");
    return first == std::string::npos ? "" : field.substr(first, field.find_last_not_of(" \t") + 1 - first);
  }

  std::string read_quoted() {
    const int first_line = line_;
    std::string field;
    while (!done()) {
      if (skip("\"\"")) {
        field += '"';
      } else if (skip("\"")) {
        return field;
      } else {
        field += skip_line_ending() ? "\n" : take(1);
      }
    }
    throw csv_error(source_, first_line, "a quote is never closed");
  }

  std::string_view rest_;
  std::string source_;
  char separator_ = ',';
  int line_ = 1;
};

}  // namespace

std::vector<csv_record> parse_csv(std::string_view text, const std::string& source) {
  if (text.find('\0') != std::string_view::npos) {
    throw csv_error(source, 1, "this is UTF-16 or a binary file; save the table as CSV in UTF-8");
  }
  std::vector<csv_record> records;
  for (csv_parser parser(text, source); !parser.done();) {
    csv_record record = parser.read_record();
    if (!std::ranges::all_of(record.fields, &std::string::empty)) records.push_back(std::move(record));
  }
  return records;
}

}  // namespace bench
