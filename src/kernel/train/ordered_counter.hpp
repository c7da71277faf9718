// Counts pre-tokens and keeps them in order of first appearance, which minbpe's ties go by.
#pragma once

#include "split/splitter.hpp"
#include "words/word_list.hpp"
#include "words/word_table.hpp"

namespace tokenmill {

class OrderedCounter {
 public:
  void add_text(const Splitter& splitter, const Block& block) {
    splitter.each_batch(block, [&](const Batch& batch) {
      for (size_t i = 0; i < batch.size; ++i) add(batch[i], batch.readable_end, 1);
    });
  }

  void add_list(Bytes list) {
    word_list::each(list,
                    [&](Bytes word, u64 count) { add(word, list.data() + list.size(), count); });
  }

  size_t needed_bytes() const {
    return places_.needed_bytes() + text_.size() + entries_.size() * sizeof(Entry);
  }

  std::vector<u8> list(u64 min_count) const {
    std::vector<u8> list;
    size_t start = 0;
    for (const auto [count, end] : entries_) {
      if (count >= min_count) word_list::append(list, {&text_[start], end - start}, count);
      start = end;
    }
    return list;
  }

 private:
  struct Entry {
    u64 count, end;  // in `text_`
  };

  void add(Bytes word, const u8* readable_end, u64 count) {
    const size_t arena_bytes = word.size() + sizeof(u32);
    if (!places_.has_room(1, arena_bytes)) places_.reserve(1, arena_bytes);
    const auto probe = places_.probe(places_.key_of(word, readable_end));
    if (const u64* place = places_.find(probe, word)) {
      entries_[*place].count += count;
      return;
    }
    places_.insert(probe, word, entries_.size());
    text_.insert(text_.end(), word.begin(), word.end());
    entries_.push_back({count, text_.size()});
  }

  WordTable<u64> places_;  // in `entries_`
  std::vector<u8> text_;
  std::vector<Entry> entries_;
};

}  // namespace tokenmill
