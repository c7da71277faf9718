// Draws the settings that go with a text: a split, a shape of block, a tokenizer.
#pragma once

#include <memory>

#include "reference.hpp"

namespace tokenmill::testing {

using namespace reference;

// Uses no standard distribution, so that a seed gives the same case with every library.
class Dice {
 public:
  explicit Dice(u64 seed) : bits_(seed) {}

  size_t below(size_t limit) { return bits_() % limit; }
  bool one_in(size_t n) { return below(n) == 0; }

  // Small as often as large.
  size_t size_up_to(size_t most) { return below((most >> below(std::bit_width(most | 1))) + 1); }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  void shuffle(auto& items) {
    for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
  }

 private:
  std::mt19937_64 bits_;
};

// A copy on the heap with nothing to spare, so that ASan sees a read past either end.
class Exact {
 public:
  explicit Exact(Text text) : bytes_(text.begin(), text.end()) {}
  operator Bytes() const { return bytes_; }

 private:
  std::vector<u8> bytes_;
};

inline constexpr u32 kSpecialIds = 16;

// They overlap each other and themselves, and some begin or end with white space.
inline std::vector<AddedToken> some_specials(Dice& dice, bool may_strip = true) {
  std::vector<Text> texts = {"<s>", "<s>a", "s><", "<s><s>", "aa", "\n\n", " a", "a ", "é", "1\n"};
  if (dice.one_in(2)) dice.shuffle(texts);
  std::vector<AddedToken> specials;
  for (u32 id = 0, count = dice.size_up_to(texts.size()); id < count; ++id) {
    specials.push_back({std::string(texts[id]), id, dice.one_in(3) && may_strip, id == kEndOfText});
  }
  return specials;
}

struct Split {
  Pattern pattern;
  std::vector<AddedToken> specials;
  Splitter splitter;

  explicit Split(Dice& dice)
      : pattern(Pattern(dice.below(int(Pattern::custom) + 1))),
        specials(some_specials(dice, pattern != Pattern::custom)),  // its cuts are drawn beforehand
        splitter(pattern, specials, backends()[dice.below(backends().size())]) {}

  // Nothing, if the text is refused.
  std::optional<Pieces> pieces(const Block& block) const {
    try {
      return split(block, pattern, specials);
    } catch (const InvalidUtf8&) {
      return std::nullopt;
    }
  }
};

// Ascending places between characters, the last of them the text's end. Some repeat.
inline std::vector<u64> some_ends(Dice& dice, Text text, size_t longest_step) {
  std::vector<u64> ends;
  for (size_t at = 0; at < text.size(); ends.push_back(at)) {
    at = std::min(at + dice.size_up_to(longest_step), text.size());
    while (at < text.size() && is_continuation(text[at])) ++at;
  }
  return ends;
}

// A text as a stream or as rows, with cuts for a custom pattern.
struct Sample {
  Exact text;
  std::vector<u64> row_ends;
  std::vector<u32> cuts;
  Block block;

  Sample(Dice& dice, Text source) : text(source), row_ends(some_ends(dice, source, 2000)) {
    const std::vector<u64> ends = some_ends(dice, source, 40);
    std::unique_copy(ends.begin(), ends.end(), std::back_inserter(cuts));
    block = {text, std::nullopt, cuts};
    if (dice.one_in(3) && !row_ends.empty()) row_ends.pop_back();  // leaves the last row open
    if (dice.one_in(3)) block.row_ends = row_ends;
  }
  Sample(const Sample&) = delete;
};

// Merges of pairs that the text really holds, though not always in an order that training could
// give. Ids start at `first_id`.
inline Model some_model(Dice& dice, Text text, u32 first_id) {
  Model model;
  u32 next_id = first_id;
  for (u32& id : model.byte_ids) id = next_id++;
  dice.shuffle(model.byte_ids);

  Ids ids;
  for (const u8 byte : text.substr(0, 300)) ids.push_back(model.byte_ids[byte]);
  for (size_t count = dice.below(60); count > 0 && ids.size() > 1; --count) {
    const size_t i = dice.below(ids.size() - 1);
    const u32 result = dice.one_in(10) ? first_id + dice.below(next_id - first_id) : next_id++;
    model.rules.push_back({ids[i], ids[i + 1], result});
    if (!dice.one_in(10)) ids = joined(ids, model.rules.back());  // or else the pair may recur
  }
  if (dice.one_in(2)) dice.shuffle(model.rules);
  for (size_t count = dice.one_in(4) ? 8 : 0; count > 0; --count) {
    const size_t start = dice.below(text.size() + 1);
    model.whole_words[std::string(text.substr(start, 1 + dice.below(3)))] = next_id++;
  }
  return model;
}

}  // namespace tokenmill::testing
