// Counts pre-tokens, and keeps them in order of first appearance, which minbpe's ties go by. Each
// thread has a Counter of its own.
#pragma once

#include "split/splitter.hpp"
#include "words/hot_words.hpp"
#include "words/word_list.hpp"
#include "words/word_table.hpp"

namespace tokenmill {

class Counter {
 public:
  void add_text(const Splitter& splitter, const Block& block) {
    if (!hot_) hot_.emplace();
    splitter.each_batch(block, [&](const Batch& batch) { add_batch(splitter.backend(), batch); });
  }

  void add_list(Bytes list) {
    word_list::each(
        list, [&](Bytes word, u64 count) { add_word(word, list.data() + list.size(), count); });
  }

  size_t needed_bytes() const { return table_.needed_bytes(); }

  // Empties the table into `parts` word lists, back to back in the buffer that allocate(size)
  // gives, and returns their bounds. A word goes to the same part on every machine, so that the
  // parts can be summed independently.
  template <class Allocate>
  std::vector<size_t> drain(size_t parts, u64 min_count, Allocate&& allocate) {
    if (hot_) {
      for (const HotSlot& tally : *hot_) {
        if (tally.value)
          add_word(tally.short_key.word(), reinterpret_cast<const u8*>(&tally + 1), tally.value);
      }
      hot_.reset();
    }
    std::vector<size_t> bounds(parts + 1);
    std::vector<u32> word_parts;
    word_parts.reserve(table_.size());
    table_.each([&](Key key, Bytes word, u64 count) {
      if (count < min_count) return;
      word_parts.push_back(parts == 1 ? 0 : (fixed_hash(key, word) >> 32) * parts >> 32);
      bounds[word_parts.back() + 1] += word_list::entry_size(word, count);
    });
    for (size_t part = 0; part < parts; ++part) bounds[part + 1] += bounds[part];

    u8* const buffer = allocate(bounds.back());
    std::vector<size_t> filled = bounds;
    auto part = word_parts.begin();
    table_.each([&](Key, Bytes word, u64 count) {
      if (count < min_count) return;
      size_t& place = filled[*part++];
      place = word_list::write(buffer + place, word, count) - buffer;
    });
    table_.clear();
    return bounds;
  }

 private:
  using Table = WordTable<u64>;
  using HotSlot = HotWords<u64>::Slot;

  static u64 fixed_hash(Key key, Bytes word) {
    return key.is_long() ? Hasher::fixed(0)(word) : Hasher::fixed(0)(key.low, key.high);
  }

  // Counts go to `hot_`, and reach the table only when another word takes their slot.
  void add_batch(Backend backend, const Batch& batch) {
    HotWords<u64>::Found found;
    hot_->look_up(backend, batch, found);
#pragma GCC unroll 4
    for (size_t i = 0, size = batch.size; i < size; ++i) ++*found.values[i];

    table_.make_room(found.misses, batch.end() - batch.bounds[0]);
    const std::span missed(found.missed, found.misses);
    Table::Probe probes[2 * Batch::kCapacity], *probe = probes;
    for (const u32 i : missed) {
      --*found.values[i];  // the loop above counted it for the word that holds the slot
      *probe++ = table_.probe(table_.key_of(batch[i], batch.readable_end));
    }
    u64 evicted_counts[Batch::kCapacity], *evicted_count = evicted_counts;
    hot_->each_admitted(batch, found, [&](u32, ShortKey short_key, HotSlot& slot) {
      const Bytes word = slot.short_key.word();
      if (slot.value) {
        *probe++ = table_.probe(Key::of_short(word.data(), word.size()));
        *evicted_count++ = slot.value;
      }
      slot = {short_key, 0};
    });
    table_.follow({probes, probe});

    probe = probes;
    for (const u32 i : missed) add(*probe++, batch[i], 1);
    for (const u64 count : std::span(evicted_counts, evicted_count)) {
      add(*probe, probe->key.inline_word(), count), ++probe;
    }
  }

  void add_word(Bytes word, const u8* readable_end, u64 count) {
    table_.make_room(1, word.size());
    add(table_.probe(table_.key_of(word, readable_end)), word, count);
  }

  ALWAYS_INLINE void add(const Table::Probe& probe, Bytes word, u64 count) {
    if (u64* known = table_.find(probe, word)) {
      *known += count;
    } else {
      table_.insert(probe, word, count);
    }
  }

  std::optional<HotWords<u64>> hot_;  // summing lists needs none
  Table table_;
};

}  // namespace tokenmill
