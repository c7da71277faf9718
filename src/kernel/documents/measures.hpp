// Measures of a document's text, for conditions to test. `docs/selection.md` defines each.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "split/unicode.hpp"

namespace tokenmill {

// Tells each of a series of hashes where its first equal stood.
class FirstPlaces {
 public:
  void reset(size_t most) {
    slots_.assign(std::bit_ceil(2 * most + 2), 0);
    shift_ = std::countl_zero(slots_.size() - 1);
    hashes_.clear();
    hashes_.reserve(most);
  }

  ALWAYS_INLINE u32 add(u64 hash) {
    hashes_.push_back(hash);
    for (size_t at = hash >> shift_;; at = (at + 1) & (slots_.size() - 1)) {
      if (!slots_[at]) slots_[at] = hashes_.size();
      if (hashes_[slots_[at] - 1] == hash) return slots_[at] - 1;
    }
  }

 private:
  std::vector<u32> slots_;  // a place plus one; 0 in an empty slot
  std::vector<u64> hashes_;
  int shift_ = 0;
};

class TextMeasures {
 public:
  // The measures of one pass over the text stand together, so that only the passes needed are made.
  enum Measure : size_t {
    kChars,
    kWords,
    kMeanWordLength,
    kAlphabeticWords,
    kStopWords,
    kHashes,
    kEllipses,
    kNewlines,
    kLines,
    kBulletLines,
    kEllipsisLines,
    kPunctuatedLines,
    kShortLines,
    kDuplicateLines,
    kDuplicateLineChars,
    kDuplicateParagraphs,
    kDuplicateParagraphChars,
    kNgrams,  // of two words, and then of each length up to ten
    kCount = kNgrams + 9,
  };

  static constexpr std::array<const char*, kCount> kNames{
      "chars",
      "words",
      "mean_word_length",
      "alphabetic_word_fraction",
      "stop_words",
      "hashes_per_word",
      "ellipses_per_word",
      "newlines_per_word",
      "lines",
      "bullet_line_fraction",
      "ellipsis_line_fraction",
      "punctuated_line_fraction",
      "short_line_fraction",
      "duplicate_line_fraction",
      "duplicate_line_char_fraction",
      "duplicate_paragraph_fraction",
      "duplicate_paragraph_char_fraction",
      "top_2gram_char_fraction",
      "top_3gram_char_fraction",
      "top_4gram_char_fraction",
      "duplicate_5gram_char_fraction",
      "duplicate_6gram_char_fraction",
      "duplicate_7gram_char_fraction",
      "duplicate_8gram_char_fraction",
      "duplicate_9gram_char_fraction",
      "duplicate_10gram_char_fraction",
  };

  explicit TextMeasures(std::span<const size_t> wanted) {
    for (const size_t measure : wanted) is_wanted_.at(measure) = true;
  }

  // Only the measures that were wanted are sure to be set.
  const std::array<double, kCount>& of(Bytes text) {
    if (text.size() >> 31) throw std::length_error("a document is too long to be measured");
    values_.fill(0);
    values_[kChars] = count_chars(text);
    is_ascii_ = values_[kChars] == text.size();
    if (wants(kWords, kLines) || wants(kNgrams, kCount)) values_[kWords] = count_words(text);
    if (wants(kMeanWordLength, kLines)) measure_words(text);
    if (wants(kLines, kNgrams)) measure_lines(text);
    if (wants(kNgrams, kCount)) measure_ngrams(text);
    return values_;
  }

 private:
  static constexpr size_t kShortLine = 30, kLongestTopNgram = 4;

  // A run of words that starts at `word`. Equal runs have the same `first`.
  struct Ngram {
    u32 word, first;
  };

  bool wants(size_t first, size_t stop) const {
    return std::find(&is_wanted_[first], is_wanted_.data() + stop, true) !=
           is_wanted_.data() + stop;
  }

  static double ratio(double part, double whole) { return whole ? part / whole : 0; }

  static u32 count_chars(Bytes text) {
    u32 count = 0;
    for (const u8 byte : text) count += !is_continuation(byte);
    return count;
  }

  u32 length(Bytes part) const { return is_ascii_ ? part.size() : count_chars(part); }

  // As in Python, the four separators of ASCII are white space too.
  static bool is_space(Char c) { return c.kind == Space || (c.code >= 0x1C && c.code <= 0x1F); }

  static Bytes stripped(const u8* p, const u8* end) {
    while (p < end && is_space(decode(p, end))) p += decode(p, end).size;
    while (p < end && is_space(decode_before(p, end))) end -= decode_before(p, end).size;
    return {p, end};
  }

  // Calls visit(offset, edges) for each 64 bytes, with a bit for each start and stop of a word.
  template <class Visit>
  static void each_window(Bytes text, Visit&& visit) {
    const u8* const end = text.data() + text.size();
    u64 after_space = 1, overhang = 0;
    for (size_t offset = 0; offset <= text.size(); offset += 64) {
      const u8 *const start = text.data() + offset, *window = start;
      u8 padded[64];
      if (end - start < 64) {
        std::fill(std::copy(start, end, padded), padded + 64, ' ');
        window = padded;
      }
      u64 spaces = Baseline::between<0x09, 0x0D>(window) | Baseline::between<0x1C, 0x20>(window) |
                   std::exchange(overhang, 0);
      u64 leads = Baseline::between<0xC2, 0xC2>(window) | Baseline::between<0xE1, 0xE3>(window);
      for (; leads; leads &= leads - 1) {
        const int place = std::countr_zero(leads);
        if (const Char c = decode(start + place, end); c.kind == Space) {
          const u64 bytes = (1 << c.size) - 1;
          spaces |= bytes << place;
          overhang = bytes >> 1 >> (63 - place);
        }
      }
      visit(offset, spaces ^ (spaces << 1 | after_space));
      after_space = spaces >> 63;
    }
  }

  static size_t count_words(Bytes text) {
    size_t count = 0;
    each_window(text, [&](size_t, u64 edges) { count += std::popcount(edges); });
    return count / 2;
  }

  template <class Visit>
  static void each_word(Bytes text, Visit&& visit) {
    const u8* word = nullptr;
    each_window(text, [&](size_t offset, u64 edges) {
      for (; edges; edges &= edges - 1) {
        const u8* const edge = text.data() + offset + std::countr_zero(edges);
        if (word) visit(Bytes(word, edge));
        word = word ? nullptr : edge;
      }
    });
  }

  static bool has_letter(Bytes word) {
    for (const u8 *p = word.data(), *end = p + word.size(); p < end; p += decode(p, end).size) {
      if (decode(p, end).kind & Letter) return true;
    }
    return false;
  }

  static size_t occurrences(Bytes text, std::string_view part) {
    size_t count = 0;
    for (size_t at = 0; (at = as_text(text).find(part, at)) != part.npos; at += part.size()) {
      ++count;
    }
    return count;
  }

  void measure_words(Bytes text) {
    static constexpr std::string_view kCommonest[] = {"the", "be",   "to",   "of",
                                                      "and", "that", "have", "with"};
    u32 chars = 0, alphabetic = 0, stop_words = 0;
    each_word(text, [&](Bytes word) {
      chars += length(word);
      alphabetic += has_letter(word);
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) stop_words |= (as_text(word) == kCommonest[i]) << i;
    });
    const double words = values_[kWords];
    values_[kMeanWordLength] = ratio(chars, words);
    values_[kAlphabeticWords] = ratio(alphabetic, words);
    values_[kStopWords] = std::popcount(stop_words);
    values_[kHashes] = ratio(occurrences(text, "#"), words);
    values_[kEllipses] = ratio(occurrences(text, "...") + occurrences(text, "…"), words);
    values_[kNewlines] = ratio(occurrences(text, "\n"), words);
  }

  void measure_lines(Bytes text) {
    static constexpr std::u32string_view kBullets = U"•-", kEndings = U".!?\"'…”’。！？।؟";
    const size_t most = occurrences(text, "\n") + 1;
    firsts_.reset(most);
    first_paragraphs_.reset(most / 2 + 1);
    u32 lines = 0, paragraphs = 0, paragraph_chars = 0;
    u64 paragraph_hash = 0;
    const auto end_paragraph = [&] {
      if (paragraph_chars && first_paragraphs_.add(paragraph_hash) != paragraphs++) {
        values_[kDuplicateParagraphs] += 1;
        values_[kDuplicateParagraphChars] += paragraph_chars;
      }
      paragraph_hash = paragraph_chars = 0;
    };
    for (size_t start = 0, stop; start < text.size(); start = stop + 1) {
      stop = std::min(as_text(text).find('\n', start), text.size());
      const Bytes line = stripped(text.data() + start, text.data() + stop);
      if (line.empty()) {
        end_paragraph();
        continue;
      }
      const u8 *const p = line.data(), *const end = p + line.size();
      const char32_t first = decode(p, end).code, last = decode_before(p, end).code;
      const u32 chars = length(line);
      const u64 hash = hasher_(line);
      values_[kBulletLines] += kBullets.find(first) != kBullets.npos;
      values_[kEllipsisLines] += last == U'…' || as_text(line).ends_with("...");
      values_[kPunctuatedLines] += kEndings.find(last) != kEndings.npos;
      values_[kShortLines] += chars <= kShortLine;
      if (firsts_.add(hash) != lines++) {
        values_[kDuplicateLines] += 1;
        values_[kDuplicateLineChars] += chars;
      }
      paragraph_hash = hasher_(paragraph_hash, hash);
      paragraph_chars += chars;
    }
    end_paragraph();
    values_[kLines] = lines;
    for (size_t i = kBulletLines; i <= kDuplicateLines; ++i) values_[i] = ratio(values_[i], lines);
    values_[kDuplicateParagraphs] = ratio(values_[kDuplicateParagraphs], paragraphs);
    for (const size_t i : {kDuplicateLineChars, kDuplicateParagraphChars}) {
      values_[i] = ratio(values_[i], values_[kChars]);
    }
  }

  // A run of words can occur twice only if both of its runs of one word fewer do. So each length
  // looks only at what the last one left, which in most text is soon nothing.
  void measure_ngrams(Bytes text) {
    const size_t words = values_[kWords];
    firsts_.reset(words);
    ngrams_.resize(words);
    chars_before_.assign(words + 1, 0);
    u32 number = 0;
    each_word(text, [&](Bytes word) {
      ngrams_[number] = {number, firsts_.add(hasher_(word))};
      chars_before_[number + 1] = chars_before_[number] + length(word);
      ++number;
    });
    count_ngrams();
    for (size_t n = 2, measure = kNgrams; measure < kCount && !ngrams_.empty(); ++n, ++measure) {
      lengthen_ngrams();
      count_ngrams();
      const double chars = n <= kLongestTopNgram ? top_ngram_chars(n) : duplicate_ngram_chars(n);
      values_[measure] = ratio(chars, values_[kChars]);
    }
  }

  void count_ngrams() {
    counts_.assign(ngrams_.size(), 0);
    for (const Ngram ngram : ngrams_) ++counts_[ngram.first];
  }

  void lengthen_ngrams() {
    firsts_.reset(ngrams_.size());
    size_t kept = 0;
    for (size_t i = 0; i + 1 < ngrams_.size(); ++i) {
      const Ngram left = ngrams_[i], right = ngrams_[i + 1];
      if (int(left.word + 1 == right.word) & int(counts_[left.first] > 1) &
          int(counts_[right.first] > 1)) {
        ngrams_[kept++] = {left.word, firsts_.add(hasher_(left.first, right.first))};
      }
    }
    ngrams_.resize(kept);
  }

  double top_ngram_chars(size_t n) const {
    const auto top = std::ranges::max_element(counts_);
    if (top == counts_.end() || *top < 2) return 0;
    const u32 word = ngrams_[top - counts_.begin()].word;
    return double(*top) * (chars_before_[word + n] - chars_before_[word] + n - 1);
  }

  double duplicate_ngram_chars(u32 n) const {
    u32 chars = 0, counted = 0;
    for (size_t i = 0; i < ngrams_.size(); ++i) {
      if (ngrams_[i].first == i) continue;
      const u32 start = std::max(ngrams_[i].word, counted);
      counted = ngrams_[i].word + n;
      chars += chars_before_[counted] - chars_before_[start];
    }
    return chars;
  }

  std::array<bool, kCount> is_wanted_{};
  std::array<double, kCount> values_;
  bool is_ascii_ = false;
  Hasher hasher_ = Hasher::random();
  FirstPlaces firsts_, first_paragraphs_;
  std::vector<Ngram> ngrams_;
  std::vector<u32> counts_;        // of each n-gram, at its first place
  std::vector<u32> chars_before_;  // in all the words before each
};

}  // namespace tokenmill
