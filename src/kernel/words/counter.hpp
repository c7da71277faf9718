// Counts pre-tokens. Each thread has a Counter of its own.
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
    splitter.each_batch(block, [&](const Batch& batch) { add_batch(batch); });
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

  void make_room(size_t words, size_t text_bytes) {
    const size_t arena_bytes = text_bytes + words * sizeof(u32);
    if (!table_.has_room(words, arena_bytes)) table_.reserve(words, arena_bytes);
  }

  // Counts go to `hot_`, and reach the table only when another word takes their slot.
  void add_batch(const Batch& batch) {
    HotWords<u64>::Found found;
    hot_->look_up(batch, found);
#pragma GCC unroll 4
    for (size_t i = 0, size = batch.size; i < size; ++i) ++*found.values[i];

    make_room(found.misses, batch.bounds[batch.size] - batch.bounds[0]);
    const std::span missed(found.missed, found.misses);
    Table::Probe probes[Batch::kCapacity], *probe = probes;
    for (const u32 i : missed) {
      --*found.values[i];  // the loop above counted it for the word that holds the slot
      *probe++ = table_.probe(table_.key_of(batch[i], batch.readable_end));
    }

    HotSlot evicted[Batch::kCapacity];
    size_t evictions = 0;
    hot_->each_admitted(batch, found, [&](u32, ShortKey short_key, HotSlot& slot) {
      evicted[evictions] = std::exchange(slot, {short_key, 0});
      evictions += evicted[evictions].value > 0;
    });
    probe = probes;
    for (const u32 i : missed) add(*probe++, batch[i], 1);

    make_room(evictions, 0);
    for (size_t i = 0; i < evictions; ++i) {
      const Bytes word = evicted[i].short_key.word();
      probes[i] = table_.probe(Key::of_short(word.data(), word.size()));
    }
    for (size_t i = 0; i < evictions; ++i)
      add(probes[i], evicted[i].short_key.word(), evicted[i].value);
  }

  void add_word(Bytes word, const u8* readable_end, u64 count) {
    make_room(1, word.size());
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
