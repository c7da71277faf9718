// Where each counted word lies in the trainer's array, and the count at any position there.
#pragma once

#include <array>

#include "train/pair_table.hpp"
#include "words/word_list.hpp"

namespace tokenmill {

// Words of equal count lie together in aligned groups, so a small table gives the counts. A word
// takes one place for each symbol, and one for a boundary. A word of one symbol holds no pair, and
// is left out.
class Layout {
 public:
  // With `keeps_order`, positions ascend in the order of the lists, and groups are shorter.
  Layout(std::span<const Bytes> word_lists, size_t symbol_bytes, bool keeps_order, Budget& budget)
      : symbol_shift_(std::countr_zero(symbol_bytes)), keeps_order_(keeps_order), budget_(budget) {
    weights_.push_back(0);
    for (const Bytes list : word_lists) {
      if (keeps_order) {
        each_place(list, cursor_, [&](Bytes word, u64 count, u64 place) {
          add_group(count, place, places_for(word));
        });
      } else {
        each_word(list, [&](Bytes word, u64 count) { cursor_.of(count) += places_for(word); });
      }
    }
    const auto place_group = [&](u64 count, u64& places) {
      const u64 start = size();
      if (places) add_group(count, start, std::exchange(places, start));
    };
    if (keeps_order) {
      cursor_ = {};
    } else {
      for (u64 count = 0; count < cursor_.small.size(); ++count)
        place_group(count, cursor_.small[count]);
      for (auto& [count, places] : cursor_.large) place_group(count, places);
    }
  }

  u64 size() const { return weights_.size() * kAlignment; }
  u64 text_symbols() const { return text_symbols_; }  // of the text that the words were counted in
  const u64& weight_at(u32 position) const { return weights_[position / kAlignment]; }

  // Calls visit(word, place) for each word that is in the array, and `after_list` now and then.
  template <class Visit, class Pause>
  void each(std::span<const Bytes> word_lists, Visit&& visit, Pause&& after_list) const {
    Cursor cursor = cursor_;
    for (const Bytes list : word_lists) {
      each_place(list, cursor, [&](Bytes word, u64, u64 place) { visit(word, place); });
      after_list();
    }
  }

 private:
  static constexpr u64 kAlignment = 32;

  // The next free place: in each count's group or, where the order is kept, after the last word.
  struct Cursor {
    std::array<u64, 256> small{};
    std::unordered_map<u64, u64> large;
    u64 end = kAlignment, last_count = 0;

    u64& of(u64 count) { return count < small.size() ? small[count] : large[count]; }
  };

  static u64 aligned(u64 place) { return (place + kAlignment - 1) / kAlignment * kAlignment; }
  u64 places_for(Bytes word) const { return (word.size() >> symbol_shift_) + 1; }

  template <class Visit>
  void each_word(Bytes list, Visit&& visit) const {
    word_list::each(list, [&](Bytes word, u64 count) {
      if (places_for(word) > 2) visit(word, count);
    });
  }

  template <class Visit>
  void each_place(Bytes list, Cursor& cursor, Visit&& visit) const {
    each_word(list, [&](Bytes word, u64 count) {
      u64& place = keeps_order_ ? cursor.end : cursor.of(count);
      if (keeps_order_ && std::exchange(cursor.last_count, count) != count) place = aligned(place);
      visit(word, count, std::exchange(place, place + places_for(word)));
    });
  }

  void add_group(u64 count, u64 start, u64 places) {
    u64 symbols;
    if (__builtin_mul_overflow(count, places, &symbols) ||
        __builtin_add_overflow(text_symbols_, symbols, &text_symbols_)) {
      throw std::overflow_error("the counts do not fit 64 bits");
    }
    const u64 end = aligned(start + places);
    if (end >= ~u32{0}) throw OverBudget();
    budget_.take((end - size()) / kAlignment * sizeof(u64));
    weights_.resize(end / kAlignment, count);
  }

  int symbol_shift_;
  bool keeps_order_;
  Budget& budget_;
  Cursor cursor_;  // as it stands before the first word
  std::vector<u64> weights_;
  u64 text_symbols_ = 0;
};

}  // namespace tokenmill
