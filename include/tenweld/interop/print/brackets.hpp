// Arranges cells in NumPy's nested brackets.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "tenweld/base/errors.hpp"

namespace tenweld::inline v1::detail::text {

class bracket_writer {
 public:
  /// `cells` has the shape `shown`. Where that is less than `shape`, the middle of the axis was left out.
  bracket_writer(const std::string* cells, int_list shown, int_list shape, int line_width)
      : next_(cells), shown_(shown), shape_(shape), line_width_(line_width) {}

  std::string write() && {
    write_axis(0);
    return std::move(text_);
  }

 private:
  void write_axis(int axis) {
    const bool is_row = axis == shown_.size() - 1;
    const bool has_gap = shown_[axis] != shape_[axis];
    text_ += '[';
    for (std::int64_t i = 0; i < shown_[axis] + (has_gap ? 1 : 0); ++i) {
      const bool is_gap = has_gap && i == shown_[axis] / 2;
      if (i != 0) separate(axis, is_gap || !is_row ? 3 : next_->size());
      if (is_gap) {
        text_ += "...";
      } else if (is_row) {
        text_ += *next_++;
      } else {
        write_axis(axis + 1);
      }
    }
    text_ += ']';
  }

  /// Within a row, the line is kept if the next word and every closing bracket fit.
  void separate(int axis, std::size_t word) {
    const int rank = shown_.size();
    const std::size_t column = text_.size() - line_start_;
    if (axis == rank - 1 && static_cast<std::int64_t>(column + 1 + word) + rank <= line_width_) {
      text_ += ' ';
      return;
    }
    text_.erase(text_.find_last_not_of(' ') + 1);
    text_.append(static_cast<std::size_t>(axis == rank - 1 ? 1 : rank - 1 - axis), '\n');
    line_start_ = text_.size();
    text_.append(static_cast<std::size_t>(axis) + 1, ' ');
  }

  const std::string* next_;
  int_list shown_;
  int_list shape_;
  int line_width_;
  std::string text_;
  std::size_t line_start_ = 0;
};

}  // namespace tenweld::inline v1::detail::text
