// Pre-tokens ("words") as fixed-size keys.
#pragma once

#include <array>

#include "base.hpp"

namespace tokenmill {

// A word of up to 15 bytes is its own key, with its size in the top byte. A longer one has its
// hash in `low`, and in `high` a mark and its size.
struct Key {
  static constexpr size_t kInline = 15;
  static constexpr u64 kLong = u64{1} << 63;
  static constexpr u64 kNoWord = u64{1} << 62;  // with kLong: the size is of other bytes

  u64 low, high;

  bool is_long() const { return high & kLong; }
  bool is_word() const { return !(high & kNoWord); }
  size_t long_size() const { return high & (kNoWord - 1) & -u64{is_long()}; }
  Bytes inline_word() const { return {reinterpret_cast<const u8*>(this), high >> 56}; }

  // Reads 16 bytes, whatever the size.
  ALWAYS_INLINE static Key of_short(const u8* word, size_t size) {
    static constexpr auto kTextBits = [] {
      std::array<std::array<u64, kInline + 1>, 2> bits{};
      for (size_t size = 1; size <= kInline; ++size) {
        for (size_t i = 0; i < size; ++i) bits[i / 8][size] |= u64{0xFF} << i % 8 * 8;
      }
      return bits;
    }();
    return {load<u64>(word) & kTextBits[0][size],
            (load<u64>(word + 8) & kTextBits[1][size]) | u64{size} << 56};
  }
};

}  // namespace tokenmill
