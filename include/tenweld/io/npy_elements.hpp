// Moves elements between a .npy file and memory, converting them on the way.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenweld/io/checked_conversion.hpp"
#include "tenweld/io/npy_header.hpp"
#include "tenweld/io/output_file.hpp"

namespace tenweld::inline v1::detail {

/// Conversions go through a buffer of this many elements on the stack.
inline constexpr std::int64_t npy_chunk = 2048;

inline void reverse_bytes_of_each(void* elements, std::int64_t count, int bytes) {
  auto* first = static_cast<unsigned char*>(elements);
  for (std::int64_t i = 0; i < count; ++i, first += bytes) {
    for (int low = 0; low < bytes / 2; ++low) std::swap(first[low], first[bytes - 1 - low]);
  }
}

/// `position` counts in the file's order.
[[noreturn, gnu::cold]] inline void reject_npy_element(const input_source& source, const npy_header& header,
                                                       std::int64_t position, const std::string& value,
                                                       const char* type) {
  std::vector<std::int64_t> index(header.shape.size());
  for (std::size_t i = 0; i < index.size(); ++i) {
    const std::size_t axis = header.fortran_order ? i : index.size() - 1 - i;
    index[axis] = position % header.shape[axis];
    position /= header.shape[axis];
  }
  source.reject("has the value ", value, " at ", int_list(index.data(), static_cast<int>(index.size())), ", which ",
                type, " cannot hold; load it as ", header.type.name, " and cast it");
}

template <class Stored, class T>
void read_npy_elements_as(input_source& source, const npy_header& header, T* destination, std::int64_t count) {
  constexpr int bytes = sizeof(Stored);
  const auto read = [&](void* elements, std::int64_t length) {
    source.read(elements, length * bytes, "elements");
    if (header.swapped) reverse_bytes_of_each(elements, length, bytes);
  };

  // A file's bool may be any byte, and a C++ bool must be 0 or 1.
  using raw = std::conditional_t<std::same_as<Stored, bool>, std::uint8_t, Stored>;
  if constexpr (std::same_as<Stored, T> && !std::same_as<T, bool>) {
    read(destination, count);
  } else {
    raw buffer[npy_chunk];
    for (std::int64_t done = 0; done < count; done += npy_chunk) {
      const std::int64_t length = count - done < npy_chunk ? count - done : npy_chunk;
      read(buffer, length);
      for (std::int64_t i = 0; i < length; ++i) {
        const auto value = static_cast<Stored>(buffer[i]);
        if (!convert_checked(value, destination[done + i])) {
          reject_npy_element(source, header, done + i, decimal_text(value), element_name<T>());
        }
      }
    }
  }
}

/// Throws io_error for the first value that `T` cannot hold.
template <class T>
void read_npy_elements(input_source& source, const npy_header& header, T* destination, std::int64_t count) {
  visit_npy_type(npy_types{}, header.type.kind, header.type.bytes,
                 [&]<class Stored>(Stored) { read_npy_elements_as<Stored>(source, header, destination, count); });
}

/// Writes a whole file of row-major elements. NumPy has no bfloat16, so that becomes float32, which is exact.
template <class T>
void write_npy(output_file& destination, int_list shape, const T* elements, std::int64_t count) {
  using Stored = std::conditional_t<std::same_as<T, bfloat16>, float, T>;
  constexpr std::int64_t bytes = sizeof(Stored);
  const std::string header = npy_header_for(npy_type_of<Stored>(), shape);
  destination.save(std::ssize(header) + count * bytes, [&] {
    destination.write(header.data(), std::ssize(header));
    if constexpr (std::same_as<Stored, T>) {
      destination.write(elements, count * bytes);
    } else {
      Stored buffer[npy_chunk];
      for (std::int64_t done = 0; done < count; done += npy_chunk) {
        const std::int64_t length = count - done < npy_chunk ? count - done : npy_chunk;
        for (std::int64_t i = 0; i < length; ++i) buffer[i] = static_cast<Stored>(elements[done + i]);
        destination.write(buffer, length * bytes);
      }
    }
  });
}

}  // namespace tenweld::inline v1::detail
