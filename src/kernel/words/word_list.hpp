// Counted words, packed: for each a varint count, a varint size and the bytes. This is how counts
// pass between threads, to the disk and to the trainer.
#pragma once

#include <unordered_map>
#include <vector>

#include "base.hpp"

namespace tokenmill::word_list {

inline size_t varint_size(u64 value) { return (std::bit_width(value | 1) + 6) / 7; }

inline size_t entry_size(Bytes word, u64 count) {
  return varint_size(count) + varint_size(word.size()) + word.size();
}

inline u8* write(u8* out, Bytes word, u64 count) {
  for (u64 value : {count, u64{word.size()}}) {
    for (; value >= 0x80; value >>= 7) *out++ = value | 0x80;
    *out++ = value;
  }
  std::memcpy(out, word.data(), word.size());
  return out + word.size();
}

inline void append(std::vector<u8>& list, Bytes word, u64 count) {
  const size_t start = list.size();
  list.resize(start + entry_size(word, count));
  write(&list[start], word, count);
}

// Calls visit(word, count) for each entry.
template <class Visit>
void each(Bytes list, Visit&& visit) {
  const u8 *p = list.data(), *end = p + list.size();
  const auto varint = [&] {
    u64 value = 0;
    for (int shift = 0; shift < 64 && p < end; shift += 7) {
      value |= u64{*p & 0x7Fu} << shift;
      if (*p++ < 0x80) return value;
    }
    throw std::invalid_argument("a word list is damaged");
  };
  while (p < end) {
    const u64 count = varint(), size = varint();
    if (size == 0 || size > u64(end - p)) throw std::invalid_argument("a word list is damaged");
    visit(Bytes{p, size}, count);
    p += size;
  }
}

// For each count, the symbols that the trainer needs for the words that have it: one for each
// byte, and a boundary. A word of one byte holds no pair, and needs none.
using SymbolsByCount = std::unordered_map<u64, u64>;

inline void add_symbols(Bytes list, SymbolsByCount& symbols) {
  each(list, [&](Bytes word, u64 count) {
    if (word.size() > 1) symbols[count] += word.size() + 1;
  });
}

}  // namespace tokenmill::word_list
