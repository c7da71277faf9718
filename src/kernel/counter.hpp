// Counts pre-tokens. Each thread has a Counter of its own.
#pragma once

#include "splitter.hpp"
#include "word_list.hpp"
#include "word_table.hpp"

namespace tokenmill {

class Counter {
 public:
  void add_text(const Splitter& splitter, const Block& block) {
    splitter.each_passage(block, [&](u32 start, u32 stop, const Special*) {
      splitter.each_batch(block, start, stop, [&](const Batch& batch) { add_batch(batch); });
    });
  }

  void add_list(Bytes list) {
    word_list::each(list, [&](Bytes word, u64 count) { add_word(word, count); });
  }

  size_t needed_bytes() const { return table_.needed_bytes(); }

  // Empties the table into `parts` word lists, back to back in the buffer that allocate(size)
  // gives, and returns their bounds. A word goes to the same part on every machine, so that the
  // parts can be summed independently.
  template <class Allocate>
  std::vector<size_t> drain(size_t parts, u64 min_count, Allocate&& allocate) {
    for (Tally& tally : recent_) {
      if (tally.value) add_word(tally.key.inline_word(), std::exchange(tally.value, 0));
    }
    const auto each_kept = [&](auto&& visit) {
      table_.each([&](Bytes word, u64 count) {
        if (count >= min_count) visit(part_of(word, parts), word, count);
      });
    };
    std::vector<size_t> bounds(parts + 1);
    each_kept([&](size_t part, Bytes word, u64 count) {
      bounds[part + 1] += word_list::entry_size(word, count);
    });
    for (size_t part = 0; part < parts; ++part) bounds[part + 1] += bounds[part];

    u8* const buffer = allocate(bounds.back());
    std::vector<size_t> filled = bounds;
    each_kept([&](size_t part, Bytes word, u64 count) {
      filled[part] = word_list::write(buffer + filled[part], word, count) - buffer;
    });
    table_.clear();
    return bounds;
  }

 private:
  using Table = WordTable<u64>;
  using Tally = Recent<u64>::Slot;

  static size_t part_of(Bytes word, size_t parts) {
    return parts == 1 ? 0 : (Hasher::fixed(0)(word) >> 32) * parts >> 32;
  }

  void make_room(size_t words, size_t text_bytes) {
    const size_t arena_bytes = text_bytes + words * sizeof(u32);
    if (!table_.has_room(words, arena_bytes)) table_.reserve(words, arena_bytes);
  }

  // Counts go to `recent_`, and reach the table only when another word takes their slot.
  void add_batch(const Batch& batch) {
    const size_t size = batch.size, longest = longest_short_word(batch);
    const auto slot_of = recent_.finder();
    const u8* const text = batch.text;
    Tally evicted[Batch::kCapacity];
    u32 unusual[Batch::kCapacity];
    size_t evictions = 0, others = 0;
    for (size_t i = 0; i < size; ++i) {
      const size_t start = batch.bounds[i], length = batch.bounds[i + 1] - start;
      if (length > longest) [[unlikely]] {
        unusual[others++] = i;
        continue;
      }
      const Key key = Key::of_short(text + start, length);
      Tally& slot = slot_of(key);
      const u64 is_other = slot.key.differs(key), count = slot.value;
      evicted[evictions] = {{slot.key.low, slot.key.high}, count};
      evictions += is_other;
      slot = {key, (count & (is_other - 1)) + 1};
    }

    make_room(size, batch.bounds[size] - batch.bounds[0]);
    Table::Probe probes[Batch::kCapacity];
    for (size_t i = 0; i < evictions; ++i) probes[i] = table_.probe(evicted[i].key);
    for (size_t i = 0; i < others; ++i)
      probes[evictions + i] = table_.probe(table_.key_of(batch[unusual[i]]));
    for (size_t i = 0; i < evictions; ++i)
      add(probes[i], evicted[i].key.inline_word(), evicted[i].value);
    for (size_t i = 0; i < others; ++i) add(probes[evictions + i], batch[unusual[i]], 1);
  }

  void add_word(Bytes word, u64 count) {
    make_room(1, word.size());
    add(table_.probe(table_.key_of(word)), word, count);
  }

  ALWAYS_INLINE void add(const Table::Probe& probe, Bytes word, u64 count) {
    if (u64* known = table_.find(probe, word)) {
      *known += count;
    } else if (count) {
      table_.insert(probe, word, count);
    }
  }

  Recent<u64> recent_{1 << 13};
  Table table_;
};

}  // namespace tokenmill
