// One word, merged a step at a time: always the pair of lowest rank, leftmost first.
//
// A step is `merge` and then `choose`. Each prefetches what the other will need, so several words
// that take turns wait for memory together.
#pragma once

#include "encode/characters.hpp"
#include "encode/rank_row.hpp"

namespace tokenmill {

template <class Ranks>
class WordMerger {
 public:
  void start(const MergeTable& table, const Characters& characters, Bytes word) {
    if (symbols_.size() < word.size() + 2) symbols_.resize(word.size() + 2);
    Symbol* const symbols = this->symbols();
    if (!characters.empty() && std::ranges::any_of(word, [](u8 byte) { return byte >= 0x80; })) {
      start_with_characters(table, characters, word);
      ranks_.build(size_, [&](size_t i) {
        return table.rank_of(table.prefetch(symbols[i].id, symbols[i + 1].id));
      });
    } else {
      for (u32 i = 0; i < word.size(); ++i) symbols[i] = {table.byte_id(word[i]), 1, i};
      ranks_.build(size_ = word.size(), [&](size_t i) { return table.rank_of_bytes(&word[i]); });
    }
    symbols[size_] = {kNoId, 0, u32(word.size())};
    next_ = ranks_.least();
  }

  bool is_done() const { return next_.rank == kNoId; }

  ALWAYS_INLINE void merge(const MergeTable& table) {
    Symbol* const symbols = this->symbols();
    const size_t first = next_.place, second = first + symbols[first].length;
    const size_t before = first - (symbols - 1)[first].length;
    const size_t after = second + symbols[second].length;
    const u32 id = table.result(next_.rank);
    ranks_.remove(last_ = {next_.rank, before, first, second, after});
    // A word's edges need no branch: kNoId stands after it, and before it `before` is `first`.
    symbols[first].id = kNoId;
    left_key_ = table.prefetch(symbols[before].id, id);
    right_key_ = table.prefetch(id, symbols[after].id);
    symbols[first].id = id;
    symbols[first].length = symbols[after - 1].length = after - first;
  }

  // Ranks the two pairs that the last merge made, and finds the next.
  ALWAYS_INLINE void choose(const MergeTable& table) {
    next_ = ranks_.add(last_, table.rank_of(left_key_), table.rank_of(right_key_));
    table.prefetch_result(next_.rank);
  }

  // Calls visit(id, end) for each token, with its end in the word's bytes.
  template <class Visit>
  ALWAYS_INLINE void each_token(Visit&& visit) {
    for (const Symbol *symbol = symbols(), *end = symbol + size_; symbol < end;) {
      const u32 id = symbol->id;
      symbol += symbol->length;
      visit(id, symbol->start);
    }
  }

 private:
  // What the word starts out as. A token is a stretch of these.
  struct Symbol {
    u32 id;      // in a token's first
    u32 length;  // in its first and its last
    u32 start;   // in the word's bytes
  };

  Symbol* symbols() { return symbols_.data() + 1; }  // after one of no length

  void start_with_characters(const MergeTable& table, const Characters& characters, Bytes word) {
    Symbol* symbol = symbols();
    const auto add = [&](u32 id, const u8* p) {
      table.prefetch(symbol[-1].id, id);
      *symbol++ = {id, 1, u32(p - word.data())};
    };
    for (const u8 *p = word.data(), *end = p + word.size(); p < end;) {
      const Char c = decode(p, end);
      if (const u32 id = c.size > 1 ? characters.id_of(c, p, word) : kNoId; id != kNoId) {
        add(id, std::exchange(p, p + c.size));
      } else {
        for (const u8* stop = p + c.size; p < stop; ++p) add(table.byte_id(*p), p);
      }
    }
    size_ = symbol - symbols();
  }

  size_t size_;
  std::vector<Symbol> symbols_;
  RankedPair next_;
  Joint last_;
  u64 left_key_, right_key_;  // of the pairs that the last merge made
  Ranks ranks_;
};

}  // namespace tokenmill
