// A text's MinHash signature. The share of bytes that two signatures have in common estimates the
// Jaccard similarity of the texts' sets of shingles, which are runs of five words.
//
// The method is Dahlgaard, Knudsen and Thorup's fast similarity sketching. In each round, every
// shingle is hashed into one slot, and a slot keeps its least hash from the earliest round that
// reached it. So a long text needs one hash for each word, and not one for each word and slot.
#pragma once

#include "documents/word_hashes.hpp"

namespace tokenmill {

class MinHash {
 public:
  static constexpr size_t kSlots = 128, kShingleWords = 5;
  using Signature = std::array<u8, kSlots>;

  MinHash() { slots_.fill(kEmpty); }

  void add(Bytes text) {
    WordWindow window = window_;  // a copy, so that it can stay in registers
    scanner_.add(text, [&](u64 word) { add_word(window, word); });
    window_ = window;
  }

  // All zeros for a text without words. A text of fewer than five has one shingle of them all.
  Signature finish() {
    scanner_.finish([&](u64 word) { add_word(window_, word); });
    Signature signature{};
    if (window_.size() == 0) return signature;
    if (window_.size() < kShingleWords) add_shingle(window_.last(window_.size()));
    bool are_distinct = false;
    for (u64 round = 1; filled_ < kSlots; ++round) {
      if (!are_distinct && round * shingles_.size() > kManyShingles) {
        keep_distinct();
        are_distinct = true;
      }
      for (const u64 shingle : shingles_) place(shingle, round);
    }
    std::ranges::transform(slots_, signature.begin(), [](u64 hash) { return u8(hash); });
    slots_.fill(kEmpty);
    shingles_.clear();
    window_.clear();
    filled_ = 0;
    room_ = kManyShingles;
    return signature;
  }

 private:
  static constexpr u64 kEmpty = ~u64{0};
  static constexpr size_t kManyShingles = 4096;  // so many fill every slot, unless they repeat

  ALWAYS_INLINE void add_word(WordWindow& window, u64 word) {
    window.push(word);
    if (window.size() >= kShingleWords) add_shingle(window.last(kShingleWords));
  }

  ALWAYS_INLINE void add_shingle(u64 shingle) {
    place(shingle, 0);
    if (filled_ == kSlots) return;
    shingles_.push_back(shingle);
    if (shingles_.size() >= room_) keep_distinct();
  }

  ALWAYS_INLINE void place(u64 shingle, u64 round) {
    const u64 hash = scramble(shingle + round * kGolden);
    const u64 old = slots_[hash >> 57], fresh = round << 40 | (hash << 7 >> 24);
    // By arithmetic, since no branch here could be predicted. Only kEmpty has the top bit.
    filled_ += old >> 63;
    slots_[hash >> 57] = old ^ ((old ^ fresh) & -u64{fresh < old});
  }

  void keep_distinct() {
    std::ranges::sort(shingles_);
    shingles_.erase(std::unique(shingles_.begin(), shingles_.end()), shingles_.end());
    room_ = shingles_.size() + kManyShingles;
  }

  WordScanner scanner_{Punctuation::vanishes};
  WordWindow window_;
  std::array<u64, kSlots> slots_;
  u32 filled_ = 0;
  std::vector<u64> shingles_;  // kept for later rounds, while a slot is empty
  size_t room_ = kManyShingles;
};

}  // namespace tokenmill
