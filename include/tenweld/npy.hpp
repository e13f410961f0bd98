// Reads and writes NumPy's .npy files.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tenweld/io/npy_elements.hpp"
#include "tenweld/tensor.hpp"

namespace tenweld::inline v1 {

struct npy_info {
  std::string type;  ///< NumPy's name for it, such as "uint8" or "float32".
  std::vector<std::int64_t> shape;
};

namespace detail {

inline npy_info read_info(input_source&& source) {
  npy_header header = read_npy_header(source);
  return {.type = header.type.name, .shape = std::move(header.shape)};
}

}  // namespace detail

/// What a file holds, from its header. Throws io_error if the file is unreadable, damaged or truncated. Of a pipe it
/// takes the header and no more.
inline npy_info read_npy_info(const file_path& path) {
  return detail::read_info(detail::input_file("read_npy_info", path));
}

inline npy_info read_npy_info(std::span<const std::byte> contents) {
  return detail::read_info(detail::input_memory("read_npy_info", contents));
}

inline namespace TENWELD_CONFIG {
namespace impl {

template <element T, int Rank>
tensor<T, Rank> read_array(input_source& source, const npy_header& header) {
  const detail::int_list stored_shape = header.extents();
  if (stored_shape.size() != Rank) {
    source.reject<shape_error>("has the shape ", stored_shape, " of rank ", stored_shape.size(), ", but rank ", Rank,
                               " was asked for; load it with its own rank and reshape it");
  }

  // Elements in Fortran order are the transpose in C order.
  std::array<std::int64_t, std::size_t{Rank}> shape{};
  int axis = 0;
  for (std::int64_t& extent : shape) {
    extent = stored_shape[header.fortran_order ? Rank - 1 - axis : axis];
    ++axis;
  }
  source.await(element_count(stored_shape) * header.type.bytes, "elements");
  tensor<T, Rank> stored = tenweld::empty<T>(shape);
  detail::read_npy_elements(source, header, stored.data(), stored.size());
  source.finish();
  if constexpr (Rank > 1) {
    if (header.fortran_order) return tenweld::eval(tenweld::transpose(stored));
  }
  return stored;
}

template <element T, int Rank>
tensor<T, Rank> read_npy(input_source&& source) {
  return read_array<T, Rank>(source, read_npy_header(source));
}

}  // namespace impl

/// Reads a file or a pipe, of any byte order, C or Fortran order and version, into a row-major cpu tensor. Floats round
/// to the nearest `T`, and other conversions must be exact.
/// Throws io_error if the file is unreadable, damaged or truncated, or has a value that `T` cannot hold, and
/// shape_error if its rank is not `Rank`. The tensor is allocated only once its bytes are known to be there.
template <element T, int Rank>
tensor<T, Rank> load_npy(const file_path& path) {
  return impl::read_npy<T, Rank>(detail::input_file("load_npy", path));
}

/// The same from a file's contents, which need no alignment.
template <element T, int Rank>
tensor<T, Rank> load_npy(std::span<const std::byte> contents) {
  return impl::read_npy<T, Rank>(detail::input_memory("load_npy", contents));
}

/// Writes a file in C order. bfloat16, which NumPy lacks, is written as float32.
/// A file that was there keeps its owner, permissions and links. Throws io_error if it cannot, and that file is then
/// unchanged, unless it had to be written in place and the disk failed.
template <element T, int Rank>
void save_npy(const file_path& path, const tensor<T, Rank, cpu>& x) {
  detail::output_file destination("save_npy", path);
  detail::write_npy(destination, x.shape(), x.data(), x.size());
}

/// The same for a view, an expression or a gpu tensor, through a copy on the host. Waits for the GPU.
template <tensor_like Source>
void save_npy(const file_path& path, const Source& source) {
  tenweld::save_npy(path, tenweld::to(source, cpu{}));
}

}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1
