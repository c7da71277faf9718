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
    // A sparse table has few collisions, and is kept so while it fits in the processor's cache.
    slots_.assign(std::bit_ceil(std::max(most * 3 / 2 + 2, std::min<size_t>(8 * most, 1 << 16))),
                  0);
    shift_ = std::countl_zero(slots_.size() - 1);
    if (hashes_.size() <= most) hashes_.resize(most + 1);
    size_ = 0;
  }

  // It branches only on a collision, since whether a hash is new cannot be predicted.
  ALWAYS_INLINE u32 add(u64 hash) {
    const u32 own = ++size_;
    hashes_[0] = hashes_[own] = hash;
    size_t at = hash >> shift_;
    while (hashes_[slots_[at]] != hash) [[unlikely]]
      at = (at + 1) & (slots_.size() - 1);
    return (slots_[at] += own * !slots_[at]) - 1;
  }

 private:
  std::vector<u32> slots_;   // a place, from 1; 0 in an empty slot
  std::vector<u64> hashes_;  // by place
  size_t size_ = 0, shift_ = 0;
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
    text_ = text;
    if (wants(kStopWords, kStopWords + 1) || wants(kNgrams, kCount)) find_words();
    if (wants(kWords, kLines)) measure_words(text);
    if (wants(kStopWords, kStopWords + 1)) count_stop_words();
    if (wants(kLines, kNgrams)) measure_lines(text);
    if (wants(kNgrams, kCount)) measure_ngrams();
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

  // Calls visit(offset, window, in_words, edges) for each 64 bytes. The last two have a bit for
  // each byte of a word, and for each start and stop of one.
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
      visit(offset, window, ~spaces, spaces ^ (spaces << 1 | after_space));
      after_space = spaces >> 63;
    }
  }

  void find_words() {
    size_t count = 0;
    each_window(text_, [&](size_t offset, const u8*, u64, u64 edges) {
      if (edges_.size() < count + 64) edges_.resize(count + 4096);
      count = Baseline::write_positions(edges, offset, &edges_[count]) - edges_.data();
    });
    words_ = count / 2;
  }

  Bytes word(size_t i) const { return {&text_[edges_[2 * i]], edges_[2 * i + 1] - edges_[2 * i]}; }

  // A word's first 16 bytes, filled up with spaces, and with no branch on its length.
  ALWAYS_INLINE std::array<u64, 2> head(Bytes word) const {
    using Sixteen = signed char __attribute__((vector_size(16)));
    constexpr Sixteen kPlaces{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const signed char size = std::min<size_t>(word.size(), 16);
    u8 last[16];
    const u8* start = word.data();
    if (text_.data() + text_.size() - start < 16) [[unlikely]] {
      std::fill(std::copy_n(start, size, last), last + 16, ' ');
      start = last;
    }
    const Sixteen is_own = kPlaces < size;
    return std::bit_cast<std::array<u64, 2>>((load<Sixteen>(start) & is_own) | (~is_own & ' '));
  }

  static size_t occurrences(Bytes text, std::string_view part) {
    size_t count = 0;
    for (size_t at = 0; (at = as_text(text).find(part, at)) != part.npos; at += part.size()) {
      ++count;
    }
    return count;
  }

  // A bit for each ASCII letter, and for each other letter that is the first of its word.
  static u64 letters_in(const u8* window, u64 in_words, const u8* start, const u8* end) {
    u64 letters = Baseline::between<'a', 'z'>(window) | Baseline::between<'A', 'Z'>(window);
    const auto not_after_letters = [&] { return in_words & (in_words + letters) & ~letters; };
    u64 leads = Baseline::between<0xC2, 0xF4>(window);
    for (; (leads &= not_after_letters()); leads &= leads - 1) {
      const int place = std::countr_zero(leads);
      if (decode(start + place, end).kind & Letter) letters |= u64{1} << place;
    }
    return letters;
  }

  void count_stop_words() {
    using Four = int __attribute__((vector_size(16)));
    const auto commonest =
        load<std::array<Four, 2>>(as_bytes("the be  to  of  and thathavewith").data());
    std::array<Four, 2> found{};
    for (size_t i = 0; i < words_; ++i) {
      const int bytes = int(head(word(i))[0]) * (word(i).size() <= 4);
      for (int half : {0, 1}) found[half] |= commonest[half] == bytes;
    }
    for (int i = 0; i < 8; ++i) values_[kStopWords] += found[i / 4][i % 4] & 1;
  }

  void measure_words(Bytes text) {
    const bool wants_more = wants(kMeanWordLength, kLines);
    u32 edge_count = 0, chars = 0, alphabetic = 0;
    bool carry = false;
    each_window(text, [&](size_t offset, const u8* window, u64 in_words, u64 edges) {
      edge_count += std::popcount(edges);
      if (!wants_more) return;
      chars += std::popcount(in_words & ~Baseline::between<0x80, 0xBF>(window));
      // Added to a word's bits, any letter's carries over into the space after that word.
      const u64 letters =
          letters_in(window, in_words, text.data() + offset, text.data() + text.size());
      const auto sum = static_cast<unsigned __int128>(in_words) + letters + carry;
      alphabetic += std::popcount(u64(sum) & ~in_words);
      carry = sum >> 64;
    });
    const double words = values_[kWords] = edge_count / 2;
    if (!wants_more) return;
    values_[kMeanWordLength] = ratio(chars, words);
    values_[kAlphabeticWords] = ratio(alphabetic, words);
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
  void measure_ngrams() {
    if (words_ < 2) return;
    firsts_.reset(words_);
    ngrams_.resize(words_ - 1);
    followers_.resize(words_ - 1);
    u64 before = 0;
    for (u32 i = 0; i < words_; ++i) {
      const Bytes own = word(i);
      const auto [low, high] = head(own);
      const u64 hash = own.size() <= 16 ? hasher_(low, high) : hasher_(own);
      if (i) ngrams_[i - 1] = {i - 1, firsts_.add(hasher_(before, hash))};
      before = hash;
    }
    for (size_t n = 2, measure = kNgrams; measure < kCount && !ngrams_.empty(); ++n, ++measure) {
      count_ngrams();
      const double chars = n <= kLongestTopNgram ? top_ngram_chars(n) : duplicate_ngram_chars(n);
      values_[measure] = ratio(chars, values_[kChars]);
      lengthen_ngrams();
    }
  }

  void count_ngrams() {
    counts_.assign(ngrams_.size(), 0);
    for (const Ngram ngram : ngrams_) ++counts_[ngram.first];
  }

  void lengthen_ngrams() {
    size_t kept = 0;
    for (size_t i = 0; i + 1 < ngrams_.size(); ++i) {
      const Ngram left = ngrams_[i], right = ngrams_[i + 1];
      ngrams_[kept] = left;
      followers_[kept] = right.first;
      kept += int(left.word + 1 == right.word) & int(counts_[left.first] > 1) &
              int(counts_[right.first] > 1);
    }
    ngrams_.resize(kept);
    firsts_.reset(kept);
    for (size_t i = 0; i < kept; ++i) {
      ngrams_[i].first = firsts_.add(hasher_(ngrams_[i].first, followers_[i]));
    }
  }

  u32 chars_in_words(size_t first, size_t stop) const {
    u32 chars = 0;
    for (size_t i = first; i < stop; ++i) chars += length(word(i));
    return chars;
  }

  double top_ngram_chars(size_t n) const {
    u32 most = 0;
    for (const u32 count : counts_) most = std::max(most, count);
    if (most < 2) return 0;
    const u32 first = ngrams_[std::ranges::find(counts_, most) - counts_.begin()].word;
    return double(most) * (chars_in_words(first, first + n) + n - 1);
  }

  double duplicate_ngram_chars(u32 n) const {
    u32 chars = 0, counted = 0;
    for (size_t i = 0; i < ngrams_.size(); ++i) {
      if (ngrams_[i].first == i) continue;
      const u32 start = std::max(ngrams_[i].word, counted);
      counted = ngrams_[i].word + n;
      chars += chars_in_words(start, counted);
    }
    return chars;
  }

  std::array<bool, kCount> is_wanted_{};
  std::array<double, kCount> values_;
  Bytes text_;
  bool is_ascii_ = false;
  std::vector<u32> edges_;  // each word's start and stop
  size_t words_ = 0;
  Hasher hasher_ = Hasher::random();
  FirstPlaces firsts_, first_paragraphs_;
  std::vector<Ngram> ngrams_;
  std::vector<u32> counts_;     // of each n-gram, at its first place
  std::vector<u32> followers_;  // the `first` of the n-gram that starts one word later
};

}  // namespace tokenmill
