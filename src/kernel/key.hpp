// Pre-tokens ("words") as fixed-size keys, and the small table of recent ones.
#pragma once

#include <array>
#include <vector>

#include "scanner.hpp"

namespace tokenmill {

// A word of up to 15 bytes is its own key, with its size in the top byte. A longer one has its
// hash in `low`, and in `high` a tag and, once it is stored, its place in a table's arena.
struct Key {
  static constexpr size_t kInline = 15;
  static constexpr u64 kLong = u64{0xFF} << 56;
  static constexpr u64 kEmpty = 0;
  static constexpr u64 kBeingWritten = 1;

  u64 low, high;

  bool is_long() const { return high >= kLong; }
  Bytes inline_word() const { return {reinterpret_cast<const u8*>(this), high >> 56}; }

  // As a number, for code that must not branch on it.
  ALWAYS_INLINE bool differs(Key other) const { return (low ^ other.low) | (high ^ other.high); }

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

// The size up to which `Key::of_short` may take this batch's words: none near the buffer's end.
inline size_t longest_short_word(const Batch& batch) {
  return batch.readable_end - batch.text - batch.bounds[batch.size] >= 16 ? Key::kInline : 0;
}

// One slot for each hash, which holds the last short word that had it. In a large table even the
// commonest words lie on a page each, and cost a TLB miss; this one fits the core's own cache,
// and answers for some nine words in ten.
template <class Value>
class Recent {
 public:
  struct Slot {
    Key key;
    Value value;
  };

  explicit Recent(size_t size) : slots_(size) {}

  // A copy in registers, which the compiler need not reload after each store.
  struct Finder {
    Slot* slots;
    size_t mask;

    // Unseeded and weak, since a collision only costs a look in the large table.
    ALWAYS_INLINE Slot& operator()(Key key) const {
      return slots[(key.low + std::rotl(key.high, 5)) * 0x9E3779B97F4A7C15 >> 50 & mask];
    }
  };
  Finder finder() { return {slots_.data(), slots_.size() - 1}; }

  auto begin() { return slots_.begin(); }
  auto end() { return slots_.end(); }

 private:
  std::vector<Slot> slots_;  // a power of two, up to 2^14
};

}  // namespace tokenmill
