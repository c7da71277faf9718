// Sums over a word list, and its counts scaled.
#pragma once

#include <string>

#include "words/word_list.hpp"

namespace tokenmill {

// The size of the text that the words were counted in.
inline u64 text_bytes(Bytes list) {
  u64 total = 0;
  word_list::each(list, [&](Bytes word, u64 count) { total += count * word.size(); });
  return total;
}

// How often that text, in UTF-8, holds each character of more than one byte.
inline std::unordered_map<std::string, u64> wide_characters(Bytes list) {
  std::unordered_map<std::string, u64> counts;
  word_list::each(list, [&](Bytes word, u64 count) {
    for (size_t at = 0; at < word.size(); ++at) {
      const size_t size = std::countl_one(word[at]);
      if (size >= 2 && at + size <= word.size()) counts[{&word[at], &word[at] + size}] += count;
    }
  });
  return counts;
}

// Each count times `factor` / 2^32. A hash of the word decides whether its count is rounded up, so
// that the many words that occur once get their due too: times 1.25, one in four of them counts 2.
inline std::vector<u8> scaled_words(Bytes list, u64 factor) {
  std::vector<u8> scaled;
  word_list::each(list, [&](Bytes word, u64 count) {
    const auto product = static_cast<unsigned __int128>(count) * factor;
    const auto rounded = (product + (Hasher::fixed(3)(word) >> 32)) >> 32;
    if (rounded >> 64) throw std::overflow_error("the counts do not fit 64 bits");
    word_list::append(scaled, word, rounded);
  });
  return scaled;
}

}  // namespace tokenmill
