// From text to the ids of a voice's symbols, a sentence at a time, as Piper does it.
#pragma once

#include <espeak-ng/speak_lib.h>

#include <cstddef>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace piper {

inline bool continues_a_character(char byte) { return (byte & 0xc0) == 0x80; }  // in UTF-8

/// The mark that ends a clause, or a space.
inline char punctuation_of(std::string_view clause) {
  const std::size_t last = clause.find_last_not_of(" \t\r\n\"')");
  const char mark = last == std::string_view::npos ? ' ' : clause[last];
  return std::string_view(".!?,;:").find(mark) == std::string_view::npos ? ' ' : mark;
}

/// Each sentence in the phonetic alphabet, with its punctuation.
inline std::vector<std::string> phonemes_of(const std::string& text, const std::string& language) {
  if (espeak_Initialize(AUDIO_OUTPUT_SYNCHRONOUS, 0, nullptr, espeakINITIALIZE_DONT_EXIT) < 0 ||
      espeak_SetVoiceByName(language.c_str()) != EE_OK) {
    throw std::runtime_error("espeak-ng cannot start in the language " + language);
  }
  std::vector<std::string> sentences;
  bool is_open = false;
  for (const void* rest = text.c_str(); rest != nullptr;) {
    std::string_view clause = static_cast<const char*>(rest);
    const std::string_view phonemes = espeak_TextToPhonemes(&rest, espeakCHARS_UTF8, espeakPHONEMES_IPA);
    if (rest != nullptr) {  // It has read one character of the next clause.
      clause.remove_suffix(std::string_view(static_cast<const char*>(rest)).size());
      while (!clause.empty() && continues_a_character(clause.back())) clause.remove_suffix(1);
      clause = clause.substr(0, clause.size() - 1);
    }
    if (phonemes.empty()) continue;
    std::string& sentence = is_open ? sentences.back().append(" ") : sentences.emplace_back();
    bool in_flag = false;  // such as (en), where the language changes
    for (const char byte : phonemes) {
      if (!in_flag && byte != '(') sentence += byte;
      in_flag = byte == '(' || (in_flag && byte != ')');
    }
    const char mark = punctuation_of(clause);
    if (mark != ' ') sentence += mark;
    is_open = mark != '.' && mark != '!' && mark != '?';
  }
  return sentences;
}

/// Symbols that the voice lacks are skipped.
inline std::vector<int> ids_of(std::string_view symbols, const nlohmann::json& voice) {
  std::vector<int> ids = voice.at("first_ids");
  const auto append = [&](const std::vector<int>& more) { ids.insert(ids.end(), more.begin(), more.end()); };
  while (!symbols.empty()) {
    std::size_t bytes = 1;
    while (bytes < symbols.size() && continues_a_character(symbols[bytes])) ++bytes;
    append(voice.at("alphabet").value(std::string(symbols.substr(0, bytes)), std::vector<int>{}));
    symbols.remove_prefix(bytes);
  }
  append(voice.at("last_ids"));
  return ids;
}

inline std::vector<std::vector<int>> sentences_of(const std::string& text, const nlohmann::json& voice) {
  const std::string type = voice.at("phoneme_type");
  if (type == "text") return {ids_of(text, voice)};
  if (type != "espeak") throw std::runtime_error("the voice takes phonemes of the type " + type + "; give it --ids");
  std::vector<std::vector<int>> sentences;
  for (const std::string& phonemes : phonemes_of(text, voice.at("language")))
    sentences.push_back(ids_of(phonemes, voice));
  if (sentences.empty()) throw std::runtime_error("the text has nothing to say");
  return sentences;
}

}  // namespace piper
