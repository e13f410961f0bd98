// Speaks with a Piper voice, on a GPU if there is one.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/timing.hpp"
#include "phonemes.hpp"
#include "synthesizer.hpp"
#include "write_wav.hpp"

namespace {

namespace tw = tenweld;

constexpr const char* usage = R"(Usage: piper FOLDER TEXT [OPTION...]
       piper FOLDER --ids=N,N,... [OPTION...]
  FOLDER       what examples/piper/export.py made of a voice
  --out=FILE   the WAV file to write (speech.wav)
  --noise=X    multiplies the voice's two scales of noise (1)
  --seed=N     of the noise (0)
  --threads=N  runs on the cpu, with this many threads; 0 is all
  --time       also prints the median time of several runs)";

template <class T>
T number_in(const std::string& text) {
  std::istringstream stream(text);
  T value{};
  if (!(stream >> value) || !stream.eof() || value < 0)
    throw std::invalid_argument("'" + text + "' is not a number of 0 or more that fits");
  return value;
}

struct request {
  std::vector<std::string> words;  ///< the folder and the text
  std::vector<int> ids;
  std::string out = "speech.wav";
  float noise = 1;
  int seed = 0;
  int threads = -1;  ///< none were asked for
  bool is_timed = false;

  explicit request(const std::vector<std::string>& arguments) {
    for (const std::string& argument : arguments) {
      const std::string value = argument.substr(argument.find('=') + 1);
      if (!argument.starts_with("--")) {
        words.push_back(argument);
      } else if (argument.starts_with("--ids=")) {
        std::istringstream list(value);
        for (std::string id; std::getline(list, id, ',');) ids.push_back(number_in<int>(id));
      } else if (argument.starts_with("--out=")) {
        out = value;
      } else if (argument.starts_with("--noise=")) {
        noise = number_in<float>(value);
      } else if (argument.starts_with("--seed=")) {
        seed = number_in<int>(value);
      } else if (argument.starts_with("--threads=")) {
        threads = number_in<int>(value);
      } else if (argument == "--time") {
        is_timed = true;
      } else {
        throw std::invalid_argument("there is no option " + argument + "\n" + usage);
      }
    }
    if (words.size() != (ids.empty() ? 2 : 1))
      throw std::invalid_argument(std::string("give a folder, and a text or ids\n") + usage);
  }
};

template <class Device>
void speak(const request& asked, Device device, const char* device_name) {
  const piper::voice_files files(asked.words[0]);
  const nlohmann::json& voice = files.settings;
  const auto sentences = asked.ids.empty() ? piper::sentences_of(asked.words[1], voice) : std::vector(1, asked.ids);
  const piper::synthesizer<Device> model({files, device});
  const piper::scales scales{.noise = asked.noise * voice.at("noise_scale").get<float>(),
                             .length = voice.at("length_scale"),
                             .duration_noise = asked.noise * voice.at("noise_w").get<float>()};

  std::vector<std::int16_t> samples;
  const auto synthesize = [&] {
    samples.clear();
    std::uint64_t seed = static_cast<std::uint64_t>(asked.seed) << 32;
    for (const std::vector<int>& ids : sentences) {
      const auto sound = model(tw::to(tw::wrap(ids.data(), {ids.size()}, tw::cpu{}), device), scales, seed);
      const auto pcm = tw::to_vector(tw::cast<std::int16_t>(tw::round(sound * 32767)));
      samples.insert(samples.end(), pcm.begin(), pcm.end());
      seed += 2;
    }
  };
  synthesize();
  const std::size_t rate = voice.at("sample_rate");
  piper::write_wav(asked.out, samples, rate);
  std::printf("%s: wrote %.2f s of speech to %s\n", device_name,
              static_cast<double>(samples.size()) / static_cast<double>(rate), asked.out.c_str());
  if (asked.is_timed) std::printf("  it takes %.2f ms\n", examples::median_microseconds(device, synthesize, 7) / 1000);
}

}  // namespace

int main(int count, char** arguments) try {
  const request asked({arguments + 1, arguments + count});
#if TENWELD_HAS_CUDA
  if (asked.threads < 0 && tw::gpu_count() > 0) {
    speak(asked, tw::gpu{}, "gpu");
    return 0;
  }
#endif
  speak(asked, tw::cpu{.threads = std::max(asked.threads, 0)}, "cpu");
} catch (const std::exception& failure) {
  std::fprintf(stderr, "piper: %s\n", failure.what());
  return 1;
}
