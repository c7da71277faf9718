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
    word_list::each(list, [&](Bytes word, u64 count) {
      make_room(1, word.size());
      add(table_.probe(word), word, count);
    });
  }

  size_t bytes() const { return table_.bytes(); }

  // Empties the table into `parts` word lists, back to back in the buffer that allocate(size)
  // gives, and returns their bounds. A word goes to the same part on every machine, so that the
  // parts can be summed independently.
  template <class Allocate>
  std::vector<size_t> drain(size_t parts, u64 min_count, Allocate&& allocate) {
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

  static size_t part_of(Bytes word, size_t parts) {
    return parts == 1 ? 0 : (Hasher::fixed(0)(word) >> 32) * parts >> 32;
  }

  void make_room(size_t words, size_t text_bytes) {
    const size_t arena_bytes = text_bytes + words * sizeof(u32);
    if (!table_.has_room(words, arena_bytes)) table_.reserve(words, arena_bytes);
  }

  void add_batch(const Batch& batch) {
    const size_t size = batch.size;
    make_room(size, batch.bounds[size] - batch.bounds[0]);
    Table::Probe probes[Batch::kCapacity];
    table_.prepare(batch, probes);
    for (size_t i = 0; i < size; ++i) {
      if (Table::is_at_home(probes[i])) [[likely]] {
        ++probes[i].home->value;
      } else {
        add(probes[i], batch[i], 1);
      }
    }
  }

  [[gnu::noinline]] void add(const Table::Probe& probe, Bytes word, u64 count) {
    if (u64* known = table_.find(probe, word)) {
      *known += count;
    } else {
      table_.insert(probe, word, count);
    }
  }

  Table table_;
};

}  // namespace tokenmill
