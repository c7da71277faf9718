// Finds a benchmark's items in a text: 13 words in a row of a long item, or the whole of a short
// one. Both are read in both ways, so "well-known" matches "wellknown" and "well known".
#pragma once

#include <tuple>

#include "documents/word_hashes.hpp"

namespace tokenmill {

inline constexpr size_t kPassageWords = 13, kShortestItem = 8;
inline constexpr u32 kNoItem = ~0u;

struct ItemPassage {
  u64 hash;
  u32 item;
  u32 ending;  // a hash of its last kShortestItem words, whatever its length

  static u32 ending_of(const WordWindow& window) { return window.last(kShortestItem) >> 32; }

  // What an ending sets in its word of the filter.
  static u64 bits_of(u32 ending) {
    return u64{1} << ending % 64 | u64{1} << (ending * kGolden >> 58);
  }
};

struct WordReading {
  WordScanner scanner;
  WordWindow window{};

  static std::array<WordReading, 2> both() {
    return {{{WordScanner(Punctuation::vanishes)}, {WordScanner(Punctuation::separates)}}};
  }
};

class PassageCollector {
 public:
  // With `follows`, passages run on from the string before, as over the lines of a text file.
  // Returns whether the string is long enough to be found on its own.
  bool add(Bytes text, u32 item, bool follows) {
    const size_t first = passages_.size();
    bool is_long_enough = false;
    for (WordReading& reading : readings_) {
      WordWindow& window = reading.window;
      if (!follows) window.clear();
      const size_t before = window.size();
      const auto keep = [&](size_t words) {
        passages_.push_back({window.last(words), item, ItemPassage::ending_of(window)});
      };
      const auto visit = [&](u64 word) {
        window.push(word);
        if (window.size() >= kPassageWords) keep(kPassageWords);
      };
      reading.scanner.add(text, visit);
      reading.scanner.finish(visit);
      const size_t words = window.size() - before;
      // Only spaces count here, or a date with its time would pass for a sentence.
      if (&reading == &readings_[0]) is_long_enough = words >= kShortestItem;
      if (is_long_enough && words < kPassageWords) keep(words);
    }
    keep_distinct(first);
    return is_long_enough;
  }

  size_t size() const { return passages_.size(); }

  // In order of their endings and hashes, each with the first item that has it.
  const std::vector<ItemPassage>& passages() {
    keep_distinct(0);
    return passages_;
  }

  // A Bloom filter of the passages' endings, in a power of two of words.
  std::vector<u64> filter() const {
    std::vector<u64> bits(std::min<size_t>(std::bit_ceil(passages_.size() / 2 + 1), 1 << 26));
    for (const ItemPassage& passage : passages_) {
      bits[passage.ending / 64 & (bits.size() - 1)] |= ItemPassage::bits_of(passage.ending);
    }
    return bits;
  }

 private:
  // Here and below, no algorithm that gives a subrange: Clang 14 cannot compile GCC's.
  void keep_distinct(size_t first) {
    const auto added = passages_.begin() + first;
    std::ranges::sort(added, passages_.end(), {},
                      [](const ItemPassage& p) { return std::tuple(p.ending, p.hash, p.item); });
    const auto same = [](const ItemPassage& a, const ItemPassage& b) { return a.hash == b.hash; };
    passages_.erase(std::unique(added, passages_.end(), same), passages_.end());
  }

  std::array<WordReading, 2> readings_ = WordReading::both();
  std::vector<ItemPassage> passages_;
};

// Takes a text in any number of parts, each of whole characters.
class ItemFinder {
 public:
  ItemFinder(std::span<const ItemPassage> passages, std::span<const u64> filter)
      : passages_(passages), filter_(filter) {
    if (!std::has_single_bit(filter.size())) throw std::invalid_argument("the filter's size");
  }

  void add(Bytes text) {
    for (int i : {0, 1}) readings_[i].scanner.add(text, [&](u64 word) { add_word(i, word); });
  }

  // The first item found, or kNoItem. It is then ready for the next text.
  u32 finish() {
    for (int i : {0, 1}) {
      readings_[i].scanner.finish([&](u64 word) { add_word(i, word); });
      readings_[i].window.clear();
    }
    const auto [one, other] = std::exchange(found_, {kNoItem, kNoItem});
    return one != kNoItem ? one : other;
  }

 private:
  ALWAYS_INLINE void add_word(int reading, u64 word) {
    WordWindow& window = readings_[reading].window;
    window.push(word);
    if (window.size() < kShortestItem || found_[reading] != kNoItem) return;
    const u32 ending = ItemPassage::ending_of(window);
    if (!(ItemPassage::bits_of(ending) & ~filter_[ending / 64 & (filter_.size() - 1)])) {
      found_[reading] = look_up(window, ending);
    }
  }

  // A filter's false hit costs one search, since the passages with one ending lie together.
  u32 look_up(const WordWindow& window, u32 ending) const {
    const std::span alike(std::ranges::lower_bound(passages_, ending, {}, &ItemPassage::ending),
                          std::ranges::upper_bound(passages_, ending, {}, &ItemPassage::ending));
    for (size_t words = std::min(window.size(), kPassageWords); words >= kShortestItem; --words) {
      const auto found =
          std::ranges::lower_bound(alike, window.last(words), {}, &ItemPassage::hash);
      if (found != alike.end() && found->hash == window.last(words)) return found->item;
    }
    return kNoItem;
  }

  std::span<const ItemPassage> passages_;
  std::span<const u64> filter_;
  std::array<WordReading, 2> readings_ = WordReading::both();
  std::array<u32, 2> found_{kNoItem, kNoItem};
};

}  // namespace tokenmill
