// Finds a benchmark's items in a text by their passages: 13 words in a row of a long string, or the
// whole of a short one. Both are read in two ways, so that "well-known" matches "wellknown" and
// "well known".
//
// Words are weighed, since some say little about which item they come from: a letter of a script
// without spaces, a number in a counting run, or an instruction that many items share. A passage
// is as long as it must be to weigh as much as 13 ordinary words.
#pragma once

#include <tuple>
#include <unordered_map>

#include "documents/word_hashes.hpp"

namespace tokenmill {

inline constexpr size_t kShortestPassage = 8, kLongestPassage = 1023;  // in words of any weight
inline constexpr u32 kNoItem = ~0u;
inline constexpr std::array kReadings{Symbols::vanish, Symbols::separate};

using PassageWindow = WordWindow<kLongestPassage>;

struct ItemPassage {
  u64 key;  // its number of words in the top ten bits, and then their hash
  u32 item;
  u32 ending;  // a hash of its last kShortestPassage words, whatever its length

  size_t words() const { return key >> 54; }

  static u64 key_of(const PassageWindow& window, u64 words) {
    return words << 54 | window.last(words) >> 10;
  }

  static u32 ending_of(const PassageWindow& window) { return window.last(kShortestPassage) >> 32; }

  // What an ending sets in its word of the filter.
  static u64 bits_of(u32 ending) {
    return u64{1} << ending % 64 | u64{1} << (ending * kGolden >> 58);
  }
};

// Weighs each of a series of words by itself and the few before it.
class WordScale {
 public:
  static constexpr u32 kWord = 6;

  u8 weigh(u64 word) {
    const auto found = ordinals().find(word);
    const int ordinal = found == ordinals().end() ? kNone : found->second;
    const bool is_in_list = ordinal != kNone && ordinals_[0] != kNone && ordinals_[1] != kNone;
    const int step = ordinal - ordinals_[0], last_step = ordinals_[0] - ordinals_[1];
    const bool repeats = word == words_[1] && words_[0] == words_[2];
    words_ = {word, words_[0], words_[1]};
    ordinals_ = {ordinal, ordinals_[0]};
    if (repeats || (is_in_list && (step == last_step || std::abs(step) <= 1))) return 0;
    if (is_in_list && ordinal < kNumbers) return kWord / 3;
    return kWord / std::array{1, 2, 3}[script_of_word(word)];
  }

 private:
  static constexpr int kNone = -1, kNumbers = 10'000;

  // The words that people count with. Neighbours in a series differ by one.
  static const std::unordered_map<u64, int>& ordinals() {
    static const auto table = [] {
      std::unordered_map<u64, int> ordinals;
      WordScanner scanner(Symbols::vanish);
      const auto add = [&](const std::string& series, int next) {
        scanner.add(as_bytes(series + " "), [&](u64 word) { ordinals[word] = next++; });
      };
      for (int number = 0; number < kNumbers; ++number) add(std::to_string(number), number);
      add("00 01 02 03 04 05 06 07 08 09", 0);
      add("a b c d e f g h i j k l m n o p q r s t u v w x y z", 2 * kNumbers);
      add("zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
          "fifteen sixteen seventeen eighteen nineteen twenty",
          0);
      add("january february march april may june july august september october november december",
          3 * kNumbers);
      return ordinals;
    }();
    return table;
  }

  std::array<u64, 3> words_{};  // this and the next: the latest first
  std::array<int, 2> ordinals_{kNone, kNone};
};

// Holds the words of all strings, since what many items share is known only at the end.
class PassageCollector {
 public:
  // Once it has more than `most_words`, it only counts them.
  explicit PassageCollector(size_t most_words) : most_words_(most_words) {}

  // An item's strings must come together. The lines of a text file are items of their own, and
  // their passages run on from the line before. Returns whether the string can be found on its own.
  bool add(Bytes text, u32 item, bool is_line) {
    const bool runs_on = is_line && !strings_.empty() && strings_.back().is_line;
    String string{.item = item, .is_line = is_line, .runs_on = runs_on};
    const std::array starts{readings_[0].words.size(), readings_[1].words.size()};
    u64 weight = 0;
    for (int i : {0, 1}) {
      Reading& reading = readings_[i];
      if (!runs_on) reading.scale = {};
      const auto visit = [&](u64 word) {
        if (++size_ > most_words_) return;
        reading.words.push_back(word);
        reading.weights.push_back(reading.scale.weigh(word));
        // Only spaces count here, or a date with its time would pass for a sentence.
        if (i == 0) weight += reading.weights.back();
        if (i == 0) string.owner = Hasher::fixed(0)(string.owner, word);
      };
      reading.scanner.add(text, visit);
      reading.scanner.finish(visit);
      string.words[i] = reading.words.size() - starts[i];
    }
    // A string of few words may be a short question. But after the question, it is a name.
    const size_t least = (item == last_found_ ? kShortestPassage : kLightestItem) * kWord;
    string.stands_alone = string.words[0] >= kShortestPassage && weight >= least;
    if (string.stands_alone) last_found_ = item;
    if (size_ > most_words_) {
      ++size_;
    } else if (string.stands_alone || is_line || string.words[1] >= kPassageWords) {
      strings_.push_back(string);
      ++size_;
    } else {
      for (int i : {0, 1}) {
        size_ -= string.words[i];
        readings_[i].words.resize(starts[i]);
        readings_[i].weights.resize(starts[i]);
      }
    }
    return string.stands_alone;
  }

  // A measure of its memory. A string takes as much as a word.
  size_t size() const { return size_; }

  // In order of their endings and keys, each with the first item that has it. Call it once.
  std::vector<ItemPassage> finish() {
    name_owners();
    std::vector<ItemPassage> passages;
    passages.reserve(size() + strings_.size());
    for (int i : {0, 1}) {
      discount_shared_words(i);
      collect(i, passages);
      readings_[i].words = std::vector<u64>();
      readings_[i].weights = std::vector<u8>();
    }
    keep_distinct(passages);
    return passages;
  }

  // A Bloom filter of the passages' endings, in a power of two of words.
  static std::vector<u64> filter(std::span<const ItemPassage> passages) {
    std::vector<u64> bits(std::min<size_t>(std::bit_ceil(passages.size() / 2 + 1), 1 << 26));
    for (const ItemPassage& passage : passages) {
      bits[passage.ending / 64 & (bits.size() - 1)] |= ItemPassage::bits_of(passage.ending);
    }
    return bits;
  }

 private:
  static constexpr size_t kWord = WordScale::kWord, kPassageWords = 13, kLightestItem = 4;
  static constexpr size_t kManyItems = 10;  // what so many share is boilerplate

  struct String {
    u64 owner = 0;  // the same for all strings of an item, and of its copies
    std::array<u32, 2> words{};
    u32 item;
    bool is_line, runs_on, stands_alone = false;
  };

  struct Reading {
    WordScanner scanner;
    WordScale scale{};
    std::vector<u64> words{};
    std::vector<u8> weights{};
  };

  // A row that a benchmark repeats is one item. A line that it repeats is a heading.
  void name_owners() {
    for (auto first = strings_.begin(), next = first; first != strings_.end(); first = next) {
      u64 owner = first->is_line ? scramble(first->item) : 0;
      for (; next != strings_.end() && next->item == first->item; ++next) owner += next->owner;
      for (; first != next; ++first) first->owner = owner;
    }
  }

  // Calls visit(string, window, word's index, the string's words so far) for each word.
  template <class Visit>
  void each_word(int reading, Visit&& visit) const {
    PassageWindow window;
    size_t at = 0;
    for (const String& string : strings_) {
      if (!string.runs_on) window.clear();
      for (size_t words = 1; words <= string.words[reading]; ++words, ++at) {
        window.push(readings_[reading].words[at]);
        visit(string, window, at, words);
      }
    }
  }

  // Takes the weight off each run of kShortestPassage words that many items share.
  void discount_shared_words(int reading) {
    constexpr int kOwnerBits = 20;
    const auto run_of = [](const PassageWindow& window) {
      return window.last(kShortestPassage) >> kOwnerBits;
    };
    std::vector<u64> runs, shared;
    runs.reserve(readings_[reading].words.size());
    each_word(reading, [&](const String& string, const PassageWindow& window, size_t, size_t) {
      if (window.size() < kShortestPassage) return;
      runs.push_back(run_of(window) << kOwnerBits | string.owner >> (64 - kOwnerBits));
    });
    std::ranges::sort(runs);
    runs.erase(std::unique(runs.begin(), runs.end()), runs.end());
    for (size_t i = 0; i + kManyItems <= runs.size(); ++i) {
      const u64 run = runs[i] >> kOwnerBits;
      const bool is_first = shared.empty() || shared.back() != run;
      if (is_first && runs[i + kManyItems - 1] >> kOwnerBits == run) shared.push_back(run);
    }
    each_word(reading, [&](const String&, const PassageWindow& window, size_t at, size_t) {
      if (window.size() >= kShortestPassage && std::ranges::binary_search(shared, run_of(window))) {
        std::fill_n(&readings_[reading].weights[at + 1 - kShortestPassage], kShortestPassage, 0);
      }
    });
  }

  void collect(int reading, std::vector<ItemPassage>& passages) const {
    const std::vector<u8>& weights = readings_[reading].weights;
    std::vector<std::pair<ItemPassage, u64>> wholes;  // with their owners
    size_t start = 0, weight = 0;                     // of the shortest passage that ends here
    bool has_passage = false;                         // that lies within this string
    each_word(reading, [&](const String& string, const PassageWindow& window, size_t at,
                           size_t words) {
      const auto last = [&](size_t length) {
        return ItemPassage{ItemPassage::key_of(window, length), string.item,
                           ItemPassage::ending_of(window)};
      };
      if (window.size() == 1) start = at, weight = 0;
      if (words == 1) has_passage = false;
      weight += weights[at];
      while (weight - weights[start] >= kPassageWords * kWord || at - start >= kLongestPassage) {
        weight -= weights[start++];
      }
      if (weights[at] && weight >= kPassageWords * kWord) {
        passages.push_back(last(at + 1 - start));
        has_passage |= at - start < words;
      }
      if (words == string.words[reading] && string.stands_alone && !has_passage) {
        wholes.emplace_back(last(std::min(words, kLongestPassage)), string.owner);
      }
    });
    add_unshared(wholes, passages);
  }

  static void add_unshared(std::vector<std::pair<ItemPassage, u64>>& wholes,
                           std::vector<ItemPassage>& passages) {
    std::ranges::sort(wholes, {}, [](const auto& w) { return std::pair(w.first.key, w.second); });
    for (size_t first = 0, next; first < wholes.size(); first = next) {
      size_t owners = 1;
      const u64 key = wholes[first].first.key;
      for (next = first + 1; next < wholes.size() && wholes[next].first.key == key; ++next) {
        owners += wholes[next].second != wholes[next - 1].second;
      }
      for (; owners < kManyItems && first < next; ++first) passages.push_back(wholes[first].first);
    }
  }

  // Here and elsewhere, no algorithm that gives a subrange: Clang 14 cannot compile GCC's.
  static void keep_distinct(std::vector<ItemPassage>& passages) {
    std::ranges::sort(passages, {},
                      [](const ItemPassage& p) { return std::tuple(p.ending, p.key, p.item); });
    const auto same = [](const ItemPassage& a, const ItemPassage& b) { return a.key == b.key; };
    passages.erase(std::unique(passages.begin(), passages.end(), same), passages.end());
  }

  size_t most_words_, size_ = 0;
  std::array<Reading, 2> readings_{{{WordScanner(kReadings[0])}, {WordScanner(kReadings[1])}}};
  std::vector<String> strings_;
  u32 last_found_ = kNoItem;  // the latest item with a string that stands alone
};

// Takes a text in any number of parts, each of whole characters.
class ItemFinder {
 public:
  ItemFinder(std::span<const ItemPassage> passages, std::span<const u64> filter)
      : passages_(passages), filter_(filter) {
    if (!std::has_single_bit(filter.size())) throw std::invalid_argument("the filter's size");
  }

  void add(Bytes text) {
    for (Reading& reading : readings_) {
      reading.scanner.add(text, [&](u64 word) { add_word(reading, word); });
    }
  }

  // The first item found, or kNoItem. It is then ready for the next text.
  u32 finish() {
    u32 item = kNoItem;
    for (Reading& reading : readings_) {
      reading.scanner.finish([&](u64 word) { add_word(reading, word); });
      reading.window.clear();
      if (item == kNoItem) item = reading.found;
      reading.found = kNoItem;
    }
    return item;
  }

 private:
  struct Reading {
    WordScanner scanner;
    PassageWindow window{};
    u32 found = kNoItem;
  };

  ALWAYS_INLINE void add_word(Reading& reading, u64 word) {
    reading.window.push(word);
    if (reading.window.size() < kShortestPassage || reading.found != kNoItem) return;
    const u32 ending = ItemPassage::ending_of(reading.window);
    if (!(ItemPassage::bits_of(ending) & ~filter_[ending / 64 & (filter_.size() - 1)])) {
      reading.found = look_up(reading.window, ending);
    }
  }

  // The passages with one ending lie together, in order of their lengths.
  u32 look_up(const PassageWindow& window, u32 ending) const {
    auto at = std::ranges::lower_bound(passages_, ending, {}, &ItemPassage::ending);
    if (at == passages_.end() || at->ending != ending) return kNoItem;
    const auto end =
        std::ranges::upper_bound(at, passages_.end(), ending, {}, &ItemPassage::ending);
    while (at != end && at->words() <= window.size()) {
      const size_t words = at->words();
      const u64 key = ItemPassage::key_of(window, words);
      at = std::ranges::lower_bound(at, end, key, {}, &ItemPassage::key);
      if (at != end && at->key == key) return at->item;
      at = std::ranges::upper_bound(at, end, words, {}, &ItemPassage::words);
    }
    return kNoItem;
  }

  std::span<const ItemPassage> passages_;
  std::span<const u64> filter_;
  std::array<Reading, 2> readings_{{{WordScanner(kReadings[0])}, {WordScanner(kReadings[1])}}};
};

}  // namespace tokenmill
