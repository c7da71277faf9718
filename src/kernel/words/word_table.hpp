// A hash table keyed by pre-tokens ("words"), with no allocation per word.
//
// Entries lie back to back in an arena, in the order in which they came. Frequent words come early,
// so they share few cache lines and pages. A small open-addressing index leads to them.
//
// Any number of threads may find and insert at once. Only `reserve`, `each` and `clear` need the
// table to themselves.
#pragma once

#include <algorithm>
#include <atomic>

#include "words/key.hpp"

namespace tokenmill {

template <class Value>
class WordTable {
  struct Entry;

 public:
  // A look-up has three steps: `probe`, `follow`, which may be left out, and `find`. Take many
  // words through each step before the next, so that they wait for memory together.
  struct Probe {
    Key key;
    u64 hash;
    Entry* likely;
  };

  // Keeps the memory, since what comes next is likely to need as much.
  void clear() {
    std::memset(slots_.begin(), 0, slots_.bytes());
    words_ = 0, used_ = kFirstPlace;
  }

  size_t size() const { return words_; }
  size_t bytes() const { return slots_.bytes() + arena_.bytes(); }

  // The least memory that its words need. The table doubles, so it may hold twice as much.
  size_t needed_bytes() const { return words_ / 5 * 8 * sizeof(u32) + used_ * kUnit; }

  // Memory up to `readable_end` may be read, which spares a short word a copy.
  ALWAYS_INLINE Key key_of(Bytes word, const u8* readable_end) const {
    if (word.size() > Key::kInline) return {hasher_(word), Key::kLong | word.size()};
    if (size_t(readable_end - word.data()) >= sizeof(Key)) [[likely]]
      return Key::of_short(word.data(), word.size());
    u8 padded[sizeof(Key)] = {};
    std::memcpy(padded, word.data(), word.size());
    return Key::of_short(padded, word.size());
  }

  ALWAYS_INLINE Probe probe(Key key) const {
    const u64 hash = hasher_(key.low, key.high);
    prefetch_line(&slots_[home(hash)]);
    return {key, hash, entry_at(0)};
  }

  // Guesses each word's entry without a branch: XOR with the tag leaves just the place in a slot
  // that matches, and a larger number in others.
  void follow(std::span<Probe> probes) const {
    const size_t last = slots_.size() - 1;
    for (Probe& probe : probes) {
      const size_t slot = home(probe.hash);
      const u32 tag = tag_of(probe.hash);
      const u32 least = std::min(published(slot) ^ tag, published((slot + 1) & last) ^ tag);
      probe.likely = entry_at(least & -u32{least <= place_mask_});
      prefetch_line(probe.likely);
      prefetch_line(reinterpret_cast<const u8*>(probe.likely + 1) + probe.key.long_size() - 1);
    }
  }

  ALWAYS_INLINE Value* find(const Probe& probe, Bytes word) const {
    if (probe.likely->holds(probe.key, word)) [[likely]]
      return &probe.likely->value;
    for (size_t slot = home(probe.hash); const u32 held = published(slot); slot = next(slot)) {
      const u32 place = held ^ tag_of(probe.hash);
      if (place <= place_mask_ && entry_at(place)->holds(probe.key, word)) {
        return &entry_at(place)->value;
      }
    }
    return nullptr;
  }

  // Adds a word, if there is room. Two threads may both add the same one, which does no harm.
  void insert(const Probe& probe, Bytes word, const Value& value) {
    if (words_.fetch_add(1, std::memory_order_relaxed) >= slots_.size() / 8 * 7) return;
    const u32 place = add_entry(probe.key, value);
    if (!place) return;
    if (probe.key.is_long()) std::memcpy(entry_at(place)->tail(), word.data(), word.size());
    for (size_t slot = home(probe.hash);; slot = next(slot)) {
      if (!published(slot) &&
          __sync_bool_compare_and_swap(&slots_[slot], 0, tag_of(probe.hash) | place)) {
        return;
      }
    }
  }

  // Bytes for a value to point to: their offset for `arena`, or 0 if that is full.
  u64 allocate(size_t size) {
    const u32 place = add_entry({0, Key::kLong | Key::kNoWord | size}, {});
    return place ? entry_at(place)->tail() - arena(0) : 0;
  }
  u8* arena(u64 offset) const { return reinterpret_cast<u8*>(arena_.begin()) + offset; }

  // For so many entries, of which the long words and the allocations have so many bytes.
  bool has_room(size_t entries, size_t bytes) const {
    return has_slots_for(entries, slots_.size()) && has_arena_for(entries, bytes, arena_.size());
  }

  // Grows until `has_room`, unless the old and the new memory together would pass the limit.
  // Probes do not outlast it.
  [[nodiscard]] bool reserve(size_t entries, size_t bytes, size_t limit = SIZE_MAX) {
    size_t slots = slots_.size(), units = arena_.size();
    while (!has_slots_for(entries, slots)) slots *= slots < kSmallSlots ? 4 : 2;
    while (!has_arena_for(entries, bytes, units)) units *= units < kSmallUnits ? 8 : 2;
    const bool more_slots = slots > slots_.size(), more_units = units > arena_.size();
    const size_t added = more_slots * slots * sizeof(u32) + more_units * units * kUnit;
    if (units > kMostUnits || this->bytes() + added > limit) return false;
    if (more_units) grow_arena(units);
    if (more_slots) index_afresh(slots);
    return true;
  }

  // The same for a table that must not lose a word.
  void make_room(size_t entries, size_t bytes) {
    if (!has_room(entries, bytes) && !reserve(entries, bytes)) throw std::bad_alloc();
  }

  // Calls visit(key, word, value), in the order in which the words came.
  template <class Visit>
  void each(Visit&& visit) const {
    each_entry([&](Entry& entry, u32) { visit(entry.key, entry.word(), entry.value); });
  }

 private:
  // A long word's bytes follow its entry.
  struct Entry {
    Key key;
    [[no_unique_address]] Value value;

    u8* tail() { return reinterpret_cast<u8*>(this + 1); }
    Bytes word() { return key.is_long() ? Bytes{tail(), key.long_size()} : key.inline_word(); }

    ALWAYS_INLINE bool holds(Key other, Bytes word) {
      return !((key.low ^ other.low) | (key.high ^ other.high)) &&
             (!key.is_long() || !std::memcmp(tail(), word.data(), word.size()));
    }
  };

  // A slot is 0, or holds an entry's place in its low bits and some of its hash in the rest. Places
  // count in units. At place 0 lies an entry that holds no word.
  static constexpr size_t kUnit = sizeof(u64), kFirstPlace = sizeof(Entry) / kUnit;
  static constexpr size_t kFirstSlots = 1 << 11, kSmallSlots = 1 << 21;
  static constexpr size_t kFirstUnits = 1 << 12, kSmallUnits = 1 << 21,
                          kMostUnits = size_t{1} << 32;

  static size_t units_for(Key key) { return (sizeof(Entry) + key.long_size() + kUnit - 1) / kUnit; }
  Entry* entry_at(u32 place) const { return reinterpret_cast<Entry*>(&arena_[place]); }
  size_t home(u64 hash) const { return hash >> shift_; }
  size_t next(size_t slot) const { return (slot + 1) & (slots_.size() - 1); }
  u32 tag_of(u64 hash) const { return u32(hash) & ~place_mask_; }

  ALWAYS_INLINE u32 published(size_t slot) const {
    return __atomic_load_n(&slots_[slot], __ATOMIC_ACQUIRE);  // many compilers lack std::atomic_ref
  }

  // Gives its place, or 0 if the arena is full.
  u32 add_entry(Key key, const Value& value) {
    size_t place = used_.load(std::memory_order_relaxed);
    do {
      if (place + units_for(key) > arena_.size()) return 0;
    } while (
        !used_.compare_exchange_weak(place, place + units_for(key), std::memory_order_relaxed));
    // The next atomic step would otherwise wait for a fresh line to come from memory.
    prefetch_line(&arena_[std::min(place + 64, arena_.size() - 1)]);
    new (entry_at(place)) Entry{key, value};
    return place;
  }

  template <class Visit>
  void each_entry(Visit&& visit) const {
    for (size_t place = kFirstPlace, used = used_; place < used;) {
      Entry& entry = *entry_at(place);
      if (entry.key.is_word()) visit(entry, place);
      place += units_for(entry.key);
    }
  }

  bool has_slots_for(size_t words, size_t slots) const {
    return words_.load(std::memory_order_relaxed) + words <= slots / 8 * 5;
  }
  bool has_arena_for(size_t entries, size_t bytes, size_t units) const {
    const size_t wanted = entries * (sizeof(Entry) / kUnit + 1) + bytes / kUnit;
    return used_.load(std::memory_order_relaxed) + wanted <= units;
  }

  // Places take more of a slot's bits from then on.
  void grow_arena(size_t units) {
    arena_.grow(units, used_);
    const u32 taken = std::exchange(place_mask_, units - 1) ^ u32(units - 1);
    for (u32& slot : slots_) slot &= ~taken;
  }

  // The earliest words are placed first, and so stand in their home slots.
  void index_afresh(size_t slots) {
    slots_ = Pages<u32>(slots);
    shift_ = 64 - std::countr_zero(slots);
    std::pair<u64, u32> waiting[64];
    size_t count = 0;
    const auto place_waiting = [&] {
      for (const auto& [hash, place] : std::span(waiting, std::exchange(count, 0))) {
        size_t slot = home(hash);
        while (slots_[slot]) slot = next(slot);
        slots_[slot] = tag_of(hash) | place;
      }
    };
    each_entry([&](Entry& entry, u32 place) {
      waiting[count++] = {probe(entry.key).hash, place};
      if (count == std::size(waiting)) place_waiting();
    });
    place_waiting();
  }

  const Hasher hasher_ = Hasher::random();
  Pages<u32> slots_{kFirstSlots};
  Pages<u64> arena_{kFirstUnits};
  int shift_ = 64 - std::countr_zero(kFirstSlots);
  u32 place_mask_ = kFirstUnits - 1;
  // Written often, so on a line of their own.
  alignas(64) std::atomic<size_t> words_ = 0, used_ = kFirstPlace;
};

}  // namespace tokenmill
