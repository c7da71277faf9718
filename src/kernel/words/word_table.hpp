// An open-addressing hash table keyed by pre-tokens ("words"), with no allocation per word.
//
// Any number of threads may find and insert at once. Only `reserve` and `clear` need the table to
// themselves.
#pragma once

#include <algorithm>
#include <atomic>

#include "words/key.hpp"

namespace tokenmill {

template <class Value>
class WordTable {
 public:
  struct Slot {
    Key key;
    [[no_unique_address]] Value value;
  };

  struct Probe {
    Key key;
    Slot* home;
  };

  // Keeps the memory, since what comes next is likely to need as much.
  void clear() {
    std::memset(slots_.begin(), 0, slots_.bytes());
    words_ = arena_used_ = 0;
  }

  size_t size() const { return words_; }
  size_t bytes() const { return slots_.bytes() + arena_.bytes(); }

  // The least memory that its words need. The table doubles, so it may hold twice as much.
  size_t needed_bytes() const { return words_ / 5 * 8 * sizeof(Slot) + arena_used_; }

  // Memory up to `readable_end` may be read, which spares a short word a copy.
  ALWAYS_INLINE Key key_of(Bytes word, const u8* readable_end) const {
    if (word.size() > Key::kInline) return {hasher_(word), Key::kLong};
    if (size_t(readable_end - word.data()) >= sizeof(Key)) [[likely]]
      return Key::of_short(word.data(), word.size());
    u8 padded[sizeof(Key)] = {};
    std::memcpy(padded, word.data(), word.size());
    return Key::of_short(padded, word.size());
  }

  // Starts to fetch the key's slot. Probe many keys before finding any, so that misses overlap.
  ALWAYS_INLINE Probe probe(Key key) const {
    Slot* const home = &slots_[hasher_(key.low, key.high) >> shift_];
    __builtin_prefetch(home);
    __builtin_prefetch(reinterpret_cast<const u8*>(home + 2) - 1);  // the next is often wanted too
    return {key, home};
  }

  ALWAYS_INLINE
  Value* find(const Probe& probe, Bytes word) const {
    for (Slot* slot = probe.home;; slot = next(slot)) {
      const u64 high = published_high(slot);
      if (high == Key::kEmpty) return nullptr;
      const bool is_alike = probe.key.is_long() ? high > Key::kLong : high == probe.key.high;
      if (is_alike && slot->key.low == probe.key.low &&
          (high < Key::kLong || std::ranges::equal(stored_word(high), word))) {
        return &slot->value;
      }
    }
  }

  // Adds a word, if there is room. Two threads may both add the same one, which does no harm.
  void insert(const Probe& probe, Bytes word, const Value& value) {
    u64 high = probe.key.high;
    if (probe.key.is_long()) {
      const u32 size = word.size();
      const u64 place = allocate(sizeof size + size);
      if (!place) return;
      std::memcpy(arena(place), &size, sizeof size);
      std::memcpy(arena(place + sizeof size), word.data(), size);
      high |= place;
    }
    if (words_.fetch_add(1, std::memory_order_relaxed) >= slots_.size() / 8 * 7) return;
    for (Slot* slot = probe.home;; slot = next(slot)) {
      if (published_high(slot) == Key::kEmpty &&
          __sync_bool_compare_and_swap(&slot->key.high, Key::kEmpty, Key::kBeingWritten)) {
        slot->key.low = probe.key.low;
        slot->value = value;
        return __atomic_store_n(&slot->key.high, high, __ATOMIC_RELEASE);
      }
    }
  }

  // A place in the arena, or 0 if it is full.
  u64 allocate(size_t size) {
    const u64 place = 1 + arena_used_.fetch_add(size, std::memory_order_relaxed);
    return place + size <= arena_.size() ? place : 0;
  }
  u8* arena(u64 place) const { return &arena_[place]; }

  bool has_room(size_t words, size_t arena_bytes) const {
    return has_slots_for(words, slots_.size()) && has_arena_for(arena_bytes, arena_.size());
  }

  // Grows until `has_room`, unless the old and the new memory together would pass the limit.
  bool reserve(size_t words, size_t arena_bytes, size_t limit = SIZE_MAX) {
    size_t slots = slots_.size(), arena = arena_.size();
    while (!has_slots_for(words, slots)) slots *= slots < kSmallSlots ? 4 : 2;
    while (!has_arena_for(arena_bytes, arena)) arena *= arena < kSmallArena ? 4 : 2;
    const bool more_slots = slots > slots_.size(), more_arena = arena > arena_.size();
    if (bytes() + more_slots * slots * sizeof(Slot) + more_arena * arena > limit) return false;
    if (more_arena) {
      const Pages<u8> old = std::exchange(arena_, Pages<u8>(arena));
      std::memcpy(arena_.begin(), old.begin(), std::min(old.size(), 1 + arena_used_));
    }
    if (more_slots) rehash(slots);
    return true;
  }

  // Calls visit(key, word, value). Whether a slot is in use cannot be predicted, so those that are
  // get listed first, a group at a time.
  template <class Visit>
  void each(Visit&& visit) const {
    constexpr size_t kGroup = 256;
    for (const Slot* group = slots_.begin(); group < slots_.end(); group += kGroup) {
      const Slot* used[kGroup];
      size_t size = 0;
      for (const Slot& slot : std::span(group, kGroup)) {
        used[size] = &slot;
        size += slot.key.high != Key::kEmpty;
        __builtin_prefetch(arena(slot.key.high & ~Key::kLong & -u64{slot.key.is_long()}));
      }
      for (const Slot* slot : std::span(used, size)) visit(slot->key, word_of(*slot), slot->value);
    }
  }

 private:
  static constexpr size_t kFirstSlots = 1 << 11, kSmallSlots = 1 << 19, kFirstArena = 1 << 16,
                          kSmallArena = 1 << 24;

  Bytes word_of(const Slot& slot) const {
    return slot.key.is_long() ? stored_word(slot.key.high) : slot.key.inline_word();
  }

  Bytes stored_word(u64 high) const {
    const u8* stored = arena(high & ~Key::kLong);
    return {stored + sizeof(u32), load<u32>(stored)};
  }

  ALWAYS_INLINE static u64 published_high(Slot* slot) {
    return __atomic_load_n(&slot->key.high,
                           __ATOMIC_ACQUIRE);  // many compilers lack std::atomic_ref
  }

  Slot* next(Slot* slot) const { return slot + 1 == slots_.end() ? slots_.begin() : slot + 1; }

  bool has_slots_for(size_t words, size_t slots) const {
    return words_.load(std::memory_order_relaxed) + words <= slots / 8 * 5;
  }
  bool has_arena_for(size_t bytes, size_t arena) const {
    return arena_used_.load(std::memory_order_relaxed) + bytes < arena;
  }

  // Slots are picked by a hash's top bits, so this reads and writes in order.
  void rehash(size_t size) {
    const Pages<Slot> old = std::exchange(slots_, Pages<Slot>(size));
    shift_ = 64 - std::countr_zero(size);
    for (const Slot& from : old) {
      if (from.key.high == Key::kEmpty) continue;
      Slot* to = &slots_[hasher_(from.key.low, std::min(from.key.high, Key::kLong)) >> shift_];
      while (to->key.high != Key::kEmpty) to = next(to);
      *to = from;
    }
  }

  const Hasher hasher_ = Hasher::random();
  Pages<Slot> slots_{kFirstSlots};
  Pages<u8> arena_{kFirstArena};
  int shift_ = 64 - std::countr_zero(kFirstSlots);
  alignas(64) std::atomic<size_t> words_, arena_used_;  // written often, so on a line of their own
};

}  // namespace tokenmill
