#pragma once

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

namespace piper {

/// One channel of 16-bit PCM.
inline void write_wav(const std::string& path, const std::vector<std::int16_t>& samples, std::size_t rate) {
  const std::size_t bytes = 2 * samples.size();
  if (36 + bytes > std::numeric_limits<std::uint32_t>::max()) throw std::runtime_error("the sound is too long for WAV");
  std::ofstream file(path, std::ios::binary);
  const auto put = [&](std::size_t value, int width) {
    for (int byte = 0; byte < width; ++byte) file.put(static_cast<char>(value >> (8 * byte)));
  };
  file << "RIFF";
  put(36 + bytes, 4);
  file << "WAVEfmt ";
  put(16, 4);  // the bytes of the format
  put(1, 2);   // PCM
  put(1, 2);   // channels
  put(rate, 4);
  put(2 * rate, 4);  // bytes a second
  put(2, 2);         // bytes a sample
  put(16, 2);        // bits a sample
  file << "data";
  put(bytes, 4);
  for (const std::int16_t sample : samples) put(static_cast<std::uint16_t>(sample), 2);
  file.close();
  if (!file) throw std::runtime_error("cannot write " + path);
}

}  // namespace piper
