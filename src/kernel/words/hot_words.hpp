// Frequent short words, in a table that fits the core's own cache. It answers for some nine
// words in ten, so its loop sets the kernel's pace.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "split/scanner.hpp"

namespace tokenmill {

// A word of up to 8 bytes, filled up with 0xFF, which UTF-8 never holds.
struct ShortKey {
  static constexpr size_t kLongest = 8;
  static constexpr u64 kTooLong = ~u64{0}, kVacant = kTooLong - 1;

  u64 bits;

  // Reads 8 bytes. The size is kLongest + 1 for any longer word.
  ALWAYS_INLINE static ShortKey of(const u8* word, size_t size) {
    static constexpr auto kFill = [] {
      std::array<u64, kLongest + 2> fill{};
      for (size_t size = 0; size < kLongest; ++size) fill[size] = ~u64{0} << 8 * size;
      fill.back() = kTooLong;
      return fill;
    }();
    return {load<u64>(word) | kFill[size]};
  }

  Bytes word() const {
    return {reinterpret_cast<const u8*>(this), kLongest - std::countl_one(bits) / 8};
  }
};

// A direct-mapped cache: each hash has one slot, which holds a recent word with that hash.
template <class Value>
class HotWords {
 public:
  struct Slot {
    ShortKey short_key;
    Value value;
  };

  struct Found {
    Value* values[Batch::kCapacity];  // in each word's slot, whether that holds the word or not
    u32 missed[Batch::kCapacity];     // the words for which it does not
    size_t misses;
  };

  // A miss cannot be predicted, so nothing branches on it.
  void look_up(const Batch& batch, Found& found) {
    const size_t size = batch.size;
    u32 sizes[Batch::kCapacity];
    for (size_t i = 0; i < size; ++i) {
      sizes[i] = std::min<int>(batch.bounds[i + 1] - batch.bounds[i], ShortKey::kLongest + 1);
    }
    const u8* const text = batch.text;
    Slot* const slots = slots_.data();
    size_t misses = 0, readable = size;
    while (readable && is_near_end(batch, readable - 1)) --readable;
#pragma GCC unroll 4
    for (size_t i = 0; i < readable; ++i) {
      const ShortKey short_key = ShortKey::of(text + batch.bounds[i], sizes[i]);
      Slot& slot = slots[index_of(short_key)];
      found.values[i] = &slot.value;
      found.missed[misses] = i;
      misses += slot.short_key.bits != short_key.bits;
    }
    for (size_t i = readable; i < size; ++i) {
      found.values[i] = &slots->value;
      found.missed[misses++] = i;
    }
    found.misses = misses;
  }

  // Calls admit(i, short_key, slot) for the missed words that should take their slots. Only some
  // do, so that a rare word seldom drives out a frequent one.
  template <class Admit>
  void each_admitted(const Batch& batch, const Found& found, Admit&& admit) {
    for (size_t m = 0; m < found.misses; m += kAdmitsOneIn) {
      const u32 i = found.missed[m];
      if (batch[i].size() > ShortKey::kLongest || is_near_end(batch, i)) continue;
      const ShortKey short_key = ShortKey::of(batch[i].data(), batch[i].size());
      admit(i, short_key, slots_[index_of(short_key)]);
    }
  }

  auto begin() { return slots_.begin(); }
  auto end() { return slots_.end(); }

 private:
  static constexpr int kBits = 13;
  static constexpr size_t kAdmitsOneIn = 8;

  static bool is_near_end(const Batch& batch, size_t i) {
    return size_t(batch.readable_end - batch[i].data()) < sizeof(ShortKey);
  }

  // Unseeded and weak, since a collision only costs a look in the large table.
  ALWAYS_INLINE static size_t index_of(ShortKey short_key) {
    return short_key.bits * 0x9E3779B97F4A7C15 >> (64 - kBits);
  }

  std::vector<Slot> slots_ = std::vector<Slot>(1 << kBits, {{ShortKey::kVacant}, {}});
};

}  // namespace tokenmill
