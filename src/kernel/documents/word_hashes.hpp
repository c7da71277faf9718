// Text as words, for finding passages that two texts share. A word is known only by its hash,
// which leaves out letter case. In a script without spaces, each letter with its marks is a word.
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

// How much a word of the scanner says. It stands in the two lowest bits of the word's hash.
enum Script : u32 {
  kSpaced,     // a word between spaces
  kSyllables,  // a Chinese character or a Korean syllable
  kLetters,    // a letter of Thai, kana or another script without spaces
};

inline Script script_of_word(u64 word) { return Script(word & 3); }

inline Script script_of_letter(u32 code) {
  static constexpr Range kScripts[] = {
      {0x0E00, 0x109F, kLetters},  // Thai, Lao, Tibetan, Myanmar
      {0x1780, 0x17FF, kLetters},  // Khmer
      {0x1950, 0x1B7F, kLetters},  // the Tai scripts, Buginese, Balinese
      {0x2E80, 0x33FF, kLetters},  // kana, bopomofo
      {0x3400, 0xA4CF, kSyllables},   {0xA980, 0xA9FF, kLetters},      // Chinese, Yi; Javanese
      {0xAA60, 0xAADF, kLetters},     {0xAC00, 0xD7A3, kSyllables},    // Tai Viet; Korean
      {0xF900, 0xFAFF, kSyllables},   {0xFF66, 0xFF9F, kLetters},      // more Chinese; narrow kana
      {0x17000, 0x1B2FF, kSyllables}, {0x20000, 0x3FFFF, kSyllables},  // Tangut; rare Chinese
  };
  if (code < kScripts[0].first) return kSpaced;
  if (code >= 0x3400 && code <= 0xA4CF) return kSyllables;  // the commonest needs no search
  const Range* found = std::ranges::lower_bound(kScripts, code, {}, &Range::last);
  return found != std::end(kScripts) && found->first <= code ? Script(found->value) : kSpaced;
}

enum class Symbols {
  vanish,    // "well-known" is one word
  separate,  // "well-known" is two words
  count,     // a run of symbols is a word, unless it is the punctuation of prose
};

// A run of symbols, and whether it is only punctuation. That depends on what stands around it: the
// marks in "Yes, it's 'well-known'!" are, and the same marks in `a - b`, `1,5` and `!x` are not.
class SymbolRun {
 public:
  enum Neighbour : u8 { kGap, kLetter, kDigit, kUnspacedLetter };

  explicit operator bool() const { return hash_; }
  u64 hash() const { return hash_; }
  bool is_apostrophe() const { return hash_ == '\'' * kGolden; }

  void add(u32 code) {
    if (code >= 0x80) code = plain_form(code);
    hash_ = (hash_ + code) * kGolden;
    kinds_ |= code < 0x80 ? kKinds[code] : u8{kOperator};
  }

  bool is_punctuation(Neighbour before, Neighbour after) const {
    if (before == kUnspacedLetter || after == kUnspacedLetter) return are_all(kProse);
    if (before == kLetter && after == kLetter) return are_all(kDash);
    if (before == kLetter && after == kGap) return are_all(kProse);
    if (before == kDigit && after == kGap) return are_all(kStop);
    return before == kGap && after == kLetter && are_all(kQuote);
  }

 private:
  enum Kind : u8 { kStop = 1, kTone = 2, kQuote = 4, kDash = 8, kOperator = 16 };
  static constexpr u8 kProse = kStop | kTone | kQuote;

  static constexpr auto kKinds = [] {
    std::array<u8, 128> kinds;
    kinds.fill(kOperator);
    kinds['.'] = kinds[','] = kinds[';'] = kinds[':'] = kStop;
    kinds['!'] = kinds['?'] = kTone;
    kinds['"'] = kinds['\''] = kQuote;
    kinds['-'] = kDash;
    return kinds;
  }();

  // The ASCII for a typographer's mark, or for another script's.
  static u32 plain_form(u32 code) {
    static constexpr std::pair<std::u32string_view, char> kForms[] = {
        {U"、،་၊", ','}, {U"。…।॥۔།။។።", '.'},      {U"؛", ';'},     {U"؟", '?'},
        {U"‘’‚", '\''},  {U"“”„«»「」『』¿¡", '"'}, {U"‐‑–—−", '-'},
    };
    if (code >= U'！' && code <= U'～') return code - U'！' + '!';
    for (const auto& [marks, form] : kForms) {
      if (marks.find(code) != marks.npos) return form;
    }
    return code;
  }

  bool are_all(u8 kinds) const { return !(kinds_ & ~kinds); }

  u64 hash_ = 0;
  u8 kinds_ = 0;
};

// Takes a text in any number of parts, each of whole characters.
class WordScanner {
 public:
  explicit WordScanner(Symbols symbols) : symbols_(symbols) {
    for (u32 c = 0; c < 128; ++c) {
      const u32 kind = kClasses[c];
      if (kind & (Letter | Number)) {
        steps_[c] = {kGolden, kind == Upper ? c + 32 : c, neighbour(kind), true};
      } else if (kind == Space || symbols != Symbols::count) {
        steps_[c] = {kind != Space && symbols == Symbols::vanish, 0, SymbolRun::kGap, true};
      }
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
    add(as_bytes(" "), visit);
  }

 private:
  using Neighbour = SymbolRun::Neighbour;

  // Most ASCII makes a word's hash (hash + code) * factor. So the factor 1 passes over it, and the
  // factor 0 ends the word, and neither needs a branch.
  struct Step {
    u64 factor;
    u32 code;
    Neighbour kind;
    bool applies;
  };

  struct State {
    u64 word = 0;  // the hash of the word so far; 0 between words
    Script script = kSpaced;
    Neighbour last = SymbolRun::kGap;
    SymbolRun run;  // the symbols since `last`
  };

  static Neighbour neighbour(u32 kind) {
    return kind == Number ? SymbolRun::kDigit : SymbolRun::kLetter;
  }

  size_t scan(const u8*& position, const u8* stop, const u8* end, u64* const words) {
    static const CaseTable cases;
    const u8* p = position;
    u64* out = words;
    auto [word, script, last, run] = state_;
    const auto end_word = [&out](u64& hash, Script& its_script) {
      *out = hash << 2 | std::exchange(its_script, kSpaced);
      out += std::exchange(hash, 0) != 0;
    };
    while (p < stop) {
      if (!run && script == kSpaced) {
        for (; p < stop && steps_[*p].applies; ++p) {
          const Step step = steps_[*p];
          *out = word << 2;
          out += (step.factor == 0) & (word != 0);
          word = (word + step.code) * step.factor;
          last = step.kind;
        }
        if (p == stop) break;
      }
      const Char c = decode(p, end);
      p += c.size;
      // A quotation from a script without spaces may start or stop between a letter and its marks.
      if (c.kind == Mark && symbols_ != Symbols::count && script_of_letter(c.code)) continue;
      bool is_gap = c.kind == Space || c.code == U'፡';  // Ethiopic has a mark for its space
      if (!is_gap && c.kind & (Sign | Other | Invalid)) {
        if (symbols_ == Symbols::count && c.kind == Sign) run.add(c.code);
        if (symbols_ != Symbols::separate) continue;
        is_gap = true;
      }
      const Script next_script = c.kind == Uncased ? script_of_letter(c.code)
                                 : c.kind == Mark  ? script
                                                   : kSpaced;
      const Neighbour next = is_gap        ? SymbolRun::kGap
                             : next_script ? SymbolRun::kUnspacedLetter
                                           : neighbour(c.kind);
      if (run && !(run.is_apostrophe() && last == SymbolRun::kLetter && next == last)) {
        end_word(word, script);
        if (!run.is_punctuation(last, next)) *out++ = run.hash() << 2;
      } else if (is_gap || (c.kind != Mark && (script || next_script))) {
        end_word(word, script);
      }
      run = {};
      script = next_script;
      last = next;
      if (is_gap) continue;
      for (const u32 folded : cases[c.code]) {
        if (folded) word = (word + folded) * kGolden;
      }
    }
    position = p;
    state_ = {word, script, last, run};
    return out - words;
  }

  Symbols symbols_;
  std::array<Step, 256> steps_{};
  State state_;
};

// The hashes of the last few words in a row. `kLongest` is one less than a power of two.
template <size_t kLongest>
class WordWindow {
 public:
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
