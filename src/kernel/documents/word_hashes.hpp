// Text as words, for finding passages that two texts share. A word is known only by its hash,
// which leaves out letter case and punctuation. A CJK character is a word of its own.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "split/unicode.hpp"

namespace tokenmill {

inline constexpr u64 kGolden = 0x9E3779B97F4A7C15;

ALWAYS_INLINE u64 scramble(u64 x) {
  x = Hasher::fold(x ^ 0xFFD6E8FEB86659FD, kGolden);
  return (x ^ x >> 32) * 0xD1342543DE82EF95;
}

// Each character's folded form: one to three characters, as in ß to ss, and then zeros.
class CaseTable {
 public:
  using Folded = std::array<u32, 3>;

  CaseTable() {
    static constexpr struct {
      u32 first, last, step;
      int shift;
      u32 more[2];
    } kRuns[] = {
#include "documents/case_table.inc"
    };
    for (const auto& [first, last, step, shift, more] : kRuns) {
      for (u32 code = first; code <= last; code += step) {
        folds_.push_back({code + shift, more[0], more[1]});
        numbers_.at(code) = folds_.size();
      }
    }
  }

  ALWAYS_INLINE Folded operator[](u32 code) const {
    return code < numbers_.size() && numbers_[code] ? folds_[numbers_[code] - 1] : Folded{code};
  }

 private:
  std::vector<u16> numbers_ = std::vector<u16>(0x20000);  // from 1, in `folds_`
  std::vector<Folded> folds_;
};

// Whether "well-known" is one word or two.
enum class Punctuation { vanishes, separates };

// Takes a text in any number of parts, each of whole characters.
class WordScanner {
 public:
  explicit WordScanner(Punctuation punctuation)
      : at_punctuation_(punctuation == Punctuation::vanishes ? 1 : 0) {
    for (u32 c = 0; c < 128; ++c) {
      const u8 kind = kClasses[c];
      ascii_[c] = kind & (Letter | Number) ? Step{kind == Upper ? c + 32 : c, kGolden}
                                           : Step{0, kind == Space ? 0 : at_punctuation_};
    }
  }

  // Calls visit(hash) for each word that ends within the text.
  template <class Visit>
  void add(Bytes text, Visit&& visit) {
    constexpr size_t kBatch = 1024;
    u64 words[kBatch + 4];
    for (const u8 *p = text.data(), *end = p + text.size(); p < end;) {
      const size_t count = scan(p, p + std::min<size_t>(end - p, kBatch), end, words);
      for (size_t i = 0; i < count; ++i) visit(words[i]);
    }
  }

  template <class Visit>
  void finish(Visit&& visit) {
    if (open_) visit(std::exchange(open_, 0));
  }

 private:
  // A character makes a word's hash (hash + code) * factor. So the factor 1 passes over it, and
  // the factor 0 ends the word, and neither needs a branch.
  struct Step {
    u64 code, factor;
  };

  static bool is_cjk(u32 code) {
    return (code >= 0x2E80 && code < 0xA000) || (code >= 0xAC00 && code < 0xD7A4) ||
           (code >= 0xF900 && code < 0xFB00) || (code >= 0xFF66 && code < 0xFFA0) ||
           code >= 0x20000;
  }

  size_t scan(const u8*& position, const u8* stop, const u8* end, u64* words) {
    static const CaseTable cases;
    const u8* p = position;
    size_t count = 0;
    u64 hash = open_;
    const auto take = [&](Step step) {
      words[count] = hash;
      count += (step.factor == 0) & (hash != 0);
      hash = (hash + step.code) * step.factor;
    };
    while (p < stop) {
      if (*p < 0x80) [[likely]] {
        take(ascii_[*p++]);
        continue;
      }
      const Char c = decode(p, end);
      u32 code = *p & 0x7F >> c.size;
      for (u32 i = 1; i < c.size; ++i) code = code << 6 | (p[i] & 0x3F);
      p += c.size;
      if (c.kind & (Other | Sign | Space | Invalid)) {
        take({0, c.kind == Space ? 0 : at_punctuation_});
      } else if (c.kind == Uncased && is_cjk(code)) {
        take({0, 0});
        words[count++] = code * kGolden;
      } else {
        for (const u32 folded : cases[code]) {
          if (folded) hash = (hash + folded) * kGolden;
        }
      }
    }
    position = p;
    open_ = hash;
    return count;
  }

  u64 at_punctuation_;
  std::array<Step, 128> ascii_;
  u64 open_ = 0;  // the hash of the word so far; 0 between words
};

// The hashes of the last few words in a row.
class WordWindow {
 public:
  static constexpr size_t kLongest = 15;

  ALWAYS_INLINE void push(u64 word) {
    const u64 sum = sums_[size_ & kLongest] * kBase + Hasher::fold(word, 0xD1342543DE82EF95);
    sums_[++size_ & kLongest] = sum;
  }

  // Of the last `words`, which must be at most `size()` and kLongest.
  ALWAYS_INLINE u64 last(size_t words) const {
    return sums_[size_ & kLongest] - sums_[(size_ - words) & kLongest] * kPowers[words];
  }

  size_t size() const { return size_; }
  void clear() { size_ = sums_[0] = 0; }

 private:
  static constexpr u64 kBase = 0xC2B2AE3D27D4EB4D;
  static constexpr auto kPowers = [] {
    std::array<u64, kLongest + 1> powers{1};
    for (size_t i = 1; i <= kLongest; ++i) powers[i] = powers[i - 1] * kBase;
    return powers;
  }();

  std::array<u64, kLongest + 1> sums_{};  // a ring of the polynomial hashes of all words so far
  size_t size_ = 0;
};

}  // namespace tokenmill
