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

#if defined(__x86_64__)
using FourKeys = u64 __attribute__((vector_size(32)));

// ShortKey::of for four words in a row.
[[TARGET_AVX2]] ALWAYS_INLINE FourKeys four_keys(const u8* text, const u32* bounds) {
  const FourKeys bytes{load<u64>(text + bounds[0]), load<u64>(text + bounds[1]),
                       load<u64>(text + bounds[2]), load<u64>(text + bounds[3])};
  const __m128i starts = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bounds));
  const __m128i stops = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bounds + 1));
  const __m256i sizes = _mm256_cvtepu32_epi64(_mm_sub_epi32(stops, starts));
  const __m256i fill = _mm256_sllv_epi64(~__m256i{}, _mm256_slli_epi64(sizes, 3));
  const __m256i too_long = _mm256_cmpgt_epi64(sizes, _mm256_set1_epi64x(ShortKey::kLongest));
  return bytes | FourKeys(fill | too_long);
}

using EightKeys = u64 __attribute__((vector_size(64)));
inline constexpr std::ptrdiff_t kEightsReach = 128;

// ShortKey::of for eight words in a row, picked from the kEightsReach bytes in which they start. A
// word that lies further on counts as too long.
[[TARGET_AVX512]] ALWAYS_INLINE EightKeys eight_keys(const u8* text, const u32* bounds) {
  const auto starts = EightKeys(_mm512_cvtepu32_epi64(_mm256_loadu_epi32(bounds)));
  const auto stops = EightKeys(_mm512_cvtepu32_epi64(_mm256_loadu_epi32(bounds + 1)));
  const EightKeys sizes = stops - starts, places = starts - bounds[0];
  const auto in_each_byte = EightKeys(_mm512_multishift_epi64_epi8(__m512i{}, __m512i(places)));
  const __m512i bytes = _mm512_permutex2var_epi8(_mm512_loadu_si512(text + bounds[0]),
                                                 __m512i(in_each_byte + 0x0706050403020100),
                                                 _mm512_loadu_si512(text + bounds[0] + 64));
  const __m512i fill = _mm512_sllv_epi64(~__m512i{}, __m512i(sizes * 8));
  const auto fits = (sizes <= ShortKey::kLongest) & (places <= kEightsReach - ShortKey::kLongest);
  return fits ? EightKeys(bytes | fill) : ShortKey::kTooLong;
}
#endif

// A direct-mapped cache: each hash has one slot, which holds a recent word with that hash.
template <class Value>
class HotWords {
 public:
  struct Slot {
    ShortKey short_key;
    Value value;
  };

  struct Found {
    // The value in each word's slot, whether that holds the word or not.
    alignas(64) Value* values[Batch::kCapacity];
    u32 missed[Batch::kCapacity];  // the words for which it does not
    size_t misses;
  };

  void look_up([[maybe_unused]] Backend backend, const Batch& batch, Found& found) {
    size_t done = found.misses = 0;
#if defined(__x86_64__)
    if (backend == Backend::avx512) done = look_up_eights(batch, found);
    if (backend == Backend::avx2) done = look_up_fours(batch, found);
#endif
    look_up_singly(batch, done, found);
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
  static constexpr int kBits = 14;
  static constexpr u64 kSpread = 0x9E3779B97F4A7C15;
  static constexpr size_t kAdmitsOneIn = 16;

  // A miss cannot be predicted, so nothing branches on it.
  void look_up_singly(const Batch& batch, size_t first, Found& found) {
    const size_t size = batch.size;
    u32 sizes[Batch::kCapacity];
    for (size_t i = first; i < size; ++i) {
      sizes[i] = std::min<int>(batch.bounds[i + 1] - batch.bounds[i], ShortKey::kLongest + 1);
    }
    const u8* const text = batch.text;
    Slot* const slots = slots_.data();
    size_t misses = found.misses, readable = size;
    while (readable > first && is_near_end(batch, readable - 1)) --readable;
#pragma GCC unroll 4
    for (size_t i = first; i < readable; ++i) {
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

#if defined(__x86_64__)
  // The same for as many of the first words as it can, four at a time. Gives their number.
  [[TARGET_AVX2]] size_t look_up_fours(const Batch& batch, Found& found) {
    size_t size = batch.size / 8 * 8;
    while (size && is_near_end(batch, size - 1)) size -= 8;

    FourKeys wanted[Batch::kCapacity / 4];
    const u8* const text = batch.text;
    const u64 first_value = reinterpret_cast<u64>(&slots_[0].value);
    for (size_t i = 0; i < size; i += 4) {
      const FourKeys keys = wanted[i / 4] = four_keys(text, &batch.bounds[i]);
      const FourKeys values = (keys * kSpread >> (64 - kBits)) * sizeof(Slot) + first_value;
      std::memcpy(&found.values[i], &values, sizeof values);
    }
    u32* missed = found.missed;
    for (size_t first = 0; first < size; first += 64) {
      u64 misses = 0;
      for (size_t i = first; i < std::min(first + 64, size); i += 4) {
        Value* const* const values = &found.values[i];
        const FourKeys held{key_of(values[0]), key_of(values[1]), key_of(values[2]),
                            key_of(values[3])};
        misses |= u64(_mm256_movemask_pd(__m256d(held != wanted[i / 4]))) << (i - first);
      }
      missed = Avx2::write_positions(misses, first, missed);
    }
    found.misses = missed - found.missed;
    return size;
  }

  // The same, eight at a time.
  [[TARGET_AVX512]] size_t look_up_eights(const Batch& batch, Found& found) {
    size_t size = batch.size / 8 * 8;
    while (size && batch.readable_end - batch[size - 8].data() < kEightsReach) size -= 8;

    alignas(64) u64 wanted[Batch::kCapacity], held[Batch::kCapacity];
    const u8* const text = batch.text;
    const u64 first_value = reinterpret_cast<u64>(&slots_[0].value);
    for (size_t i = 0; i < size; i += 8) {
      const EightKeys keys = eight_keys(text, &batch.bounds[i]);
      const EightKeys values = (keys * kSpread >> (64 - kBits)) * sizeof(Slot) + first_value;
      std::memcpy(&wanted[i], &keys, sizeof keys);
      std::memcpy(&found.values[i], &values, sizeof values);
    }
    // A gather would be slower than these loads.
#pragma GCC unroll 8
    for (size_t i = 0; i < size; ++i) held[i] = key_of(found.values[i]);
    size_t misses = 0;
    __m256i words = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    for (size_t i = 0; i < size; i += 8, words = _mm256_add_epi32(words, _mm256_set1_epi32(8))) {
      const u8 missed =
          _mm512_cmpneq_epu64_mask(_mm512_load_si512(&wanted[i]), _mm512_load_si512(&held[i]));
      _mm256_storeu_epi32(&found.missed[misses], _mm256_maskz_compress_epi32(missed, words));
      misses += std::popcount(missed);
    }
    found.misses = misses;
    return size;
  }

  // Of the slot that has this value.
  ALWAYS_INLINE static u64 key_of(const Value* value) {
    return load<u64>(reinterpret_cast<const u8*>(value) - offsetof(Slot, value));
  }
#endif

  static bool is_near_end(const Batch& batch, size_t i) {
    return size_t(batch.readable_end - batch[i].data()) < sizeof(ShortKey);
  }

  // Unseeded and weak, since a collision only costs a look in the large table.
  ALWAYS_INLINE static size_t index_of(ShortKey short_key) {
    return short_key.bits * kSpread >> (64 - kBits);
  }

  std::vector<Slot> slots_ = std::vector<Slot>(1 << kBits, {{ShortKey::kVacant}, {}});
};

}  // namespace tokenmill
