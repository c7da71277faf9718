// Cuts long pre-tokens where the vocabulary proves that no merge crosses.
//
// A merge can join two neighbouring characters only if they are neighbours in some token. Anywhere
// else a cut changes no id, and the parts are short enough to recur, so the cache serves them.
// SentencePiece, which has no split, is cut into something like words in this way.
#pragma once

#include <bitset>

#include "split/scanner.hpp"

namespace tokenmill {

class Joins {
 public:
  // A token need not be whole characters.
  void add(Bytes token) {
    const u8 *begin = token.data(), *end = begin + token.size();
    for (const u8* p = begin + 1; p < end; ++p) {
      if (is_continuation(*p)) continue;
      bytes_[load<u16>(p - 1)] = true;
      if (p - begin >= 3 && end - p >= 3) {
        if (is_wide_pair(p)) characters_[hash_of_pair(p)] = true;
      } else if (is_wide(*p) && is_continuation(p[-1]) &&
                 (end - p < 3 || is_continuation(*begin))) {
        has_whole_characters_ = false;
      }
    }
  }

  // For begin < p < end. A false answer is always safe.
  bool is_safe_cut(const u8* begin, const u8* p, const u8* end) const {
    if (is_continuation(*p)) return false;
    return p - begin >= 3 && end - p >= 3 ? !may_join(p) : !bytes_[load<u16>(p - 1)];
  }

  // Adds the parts from the batch's end on, until it is full or the pre-token ends at `stop`.
  void cut(Batch& batch, u32 stop) const {
    const u8* text = batch.text;
    u32* out = batch.bounds + batch.size + 1;
    u32 at = batch.end();
    while (out < batch.bounds + Batch::kFull) {
      if (stop - at < 64 + 3 && batch.readable_end - text - at < 64 + 3) {
        while (++at < stop && !is_safe_cut(text, text + at, text + stop)) continue;
        *out++ = at;
        if (at == stop) break;
        continue;
      }
      u64 places = candidates(text + at) & ~u64{1};
      if (stop - at < 64) places &= (u64{1} << (stop - at)) - 1;
      if (at < 3) places &= ~u64{7};
      for (; places; places &= places - 1) {
        *out = at + std::countr_zero(places);
        out += !may_join(text + *out);
      }
      if ((at += 63) >= stop - 1) {
        *out++ = stop;
        break;
      }
    }
    batch.size = out - batch.bounds - 1;
  }

 private:
  static constexpr int kHashBits = 20;

  // Where a cut is worth a look: before each digit and each Chinese or Japanese character, and
  // where the kind of character changes, except after a blank.
  static u64 candidates(const u8* p) {
    using Cpu = Baseline;
    const u64 blank = Cpu::between<' ', ' '>(p), controls = Cpu::between<0, 0x1F>(p);
    const u64 digits = Cpu::between<'0', '9'>(p), wide = Cpu::between<0x80, 0xFF>(p);
    const u64 letters = Cpu::between<'a', 'z'>(p) | Cpu::between<'A', 'Z'>(p) | wide;
    const u64 signs = ~(blank | controls | digits | letters);
    const u64 starts = run_starts(blank) | run_starts(letters) | run_starts(signs);
    const u64 ideographs = wide ? Cpu::between<0xE3, 0xE9>(p) | Cpu::between<0xEF, 0xEF>(p) : 0;
    return (starts & ~(blank << 1)) | run_starts(controls) | digits | ideographs;
  }

  static bool is_wide(u8 lead) { return (lead & 0xF0) == 0xE0; }
  static bool is_wide_pair(const u8* p) { return is_wide(p[-3]) && is_wide(*p); }
  static size_t hash_of_pair(const u8* p) {
    return (load<u32>(p - 3) | u64{load<u16>(p + 1)} << 32) * 0x9E3779B97F4A7C15 >>
           (64 - kHashBits);
  }

  // Two bytes say little about two characters of three bytes each, so those have their own table.
  ALWAYS_INLINE bool may_join(const u8* p) const {
    if (is_wide_pair(p) && has_whole_characters_) return characters_[hash_of_pair(p)];
    return bytes_[load<u16>(p - 1)];
  }

  std::bitset<1 << 16> bytes_;
  std::bitset<1 << kHashBits> characters_;
  bool has_whole_characters_ = true;  // on both sides of each such join, in every token
};

}  // namespace tokenmill
