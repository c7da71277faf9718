// Decodes UTF-8, and classes each character as HF `tokenizers` does.
#pragma once

#include <algorithm>
#include <string>

#include "simd.hpp"

namespace tokenmill {

inline constexpr const char* kUnicodeVersion = "16.0";

// One bit each, so that a set of classes is a mask.
enum Class : u32 {
  Other = 1,  // controls, format characters and unassigned code points
  Upper = 2,
  Lower = 4,
  Uncased = 8,
  Mark = 16,
  Number = 32,
  Space = 64,
  Sign = 128,  // [\p{P}\p{S}]
  Invalid = 256,
};
inline constexpr u32 Letter = Upper | Lower | Uncased;
inline constexpr u32 Symbol = Other | Sign | Mark;  // [^\s\p{L}\p{N}]

struct Range {
  u32 first, last, value;
};
#include "split/unicode_table.inc"

inline bool is_among(std::span<const Range> sorted, u32 code) {
  const auto found = std::ranges::lower_bound(sorted, code, {}, &Range::last);
  return found != sorted.end() && found->first <= code;
}

class ClassTable {
 public:
  ClassTable() {
    for (const auto& [first, last, kind] : kClassRanges) {
      std::memset(classes_ + first, kind ^ Other, last - first + 1);
    }
  }
  ALWAYS_INLINE u32 operator[](u32 code) const { return classes_[code] ^ Other; }

 private:
  static inline u8 classes_[0x110000];  // Other is stored as 0, so most pages are never touched
};
inline const ClassTable kClasses;

struct Char {
  u32 kind, size, code = 0;
};

ALWAYS_INLINE bool is_continuation(u8 byte) { return (byte & 0xC0) == 0x80; }

// The character at p < end. Overlong forms, surrogates and cut-off sequences are Invalid.
ALWAYS_INLINE Char decode(const u8* p, const u8* end) {
  const u32 lead = p[0];
  if (lead < 0x80) return {kClasses[lead], 1, lead};
  if (end - p >= 2 && is_continuation(p[1])) {
    const u32 two = (lead & 0x1F) << 6 | (p[1] & 0x3F);
    if (lead < 0xE0) {
      if (lead >= 0xC2) return {kClasses[two], 2, two};
    } else if (end - p >= 3 && is_continuation(p[2])) {
      const u32 three = (two << 6 | (p[2] & 0x3F)) & 0xFFFF;
      if (lead < 0xF0) {
        if (three >= 0x800 && (three & 0xF800) != 0xD800) return {kClasses[three], 3, three};
      } else if (lead < 0xF5 && end - p >= 4 && is_continuation(p[3])) {
        const u32 four = three << 6 | (p[3] & 0x3F);
        if (four >= 0x10000 && four < 0x110000) return {kClasses[four], 4, four};
      }
    }
  }
  return {Invalid, 1};
}

// The character that ends at p > begin.
inline Char decode_before(const u8* begin, const u8* p) {
  const u8* start = p - 1;
  while (start > begin && p - start < 4 && is_continuation(*start)) --start;
  const Char c = decode(start, p);
  return start + c.size == p ? c : Char{Invalid, 1};
}

struct InvalidUtf8 : std::runtime_error {
  InvalidUtf8() : std::runtime_error("the text is not UTF-8") {}
};

inline void append_utf8(std::string& text, u32 code) {
  const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += char((more ? 0xFF80 >> more : 0) | code >> 6 * more);
  for (int i = more; i--;) text += char(0x80 | (code >> 6 * i & 0x3F));
}

// Throws InvalidUtf8.
inline void check_utf8(Bytes text) {
  const u8 *p = text.data(), *end = p + text.size();
  while (p < end) {
    if (end - p >= 64) {
      // Windows of ASCII, and of leads that allow any continuation, are settled by their masks.
      if (!Baseline::between<0x80, 0xFF>(p)) {
        p += 64;
        continue;
      }
      const u64 following = Baseline::between<0x80, 0xBF>(p);
      const u64 of_three = Baseline::between<0xE0, 0xEF>(p),
                of_two = Baseline::between<0xC2, 0xDF>(p);
      const u64 high_second = Baseline::between<0xA0, 0xBF>(p) >> 1;
      const u64 doubtful = (Baseline::between<0xE0, 0xE0>(p) & ~high_second) |
                           (Baseline::between<0xED, 0xED>(p) & high_second) |
                           (Baseline::between<0xC0, 0xFF>(p) & ~of_two & ~of_three);
      if (!(doubtful << 2) && following == ((of_two | of_three) << 1 | of_three << 2)) {
        p += 63 - std::countl_zero(~following & ~u64{0} >> 1);  // the last character may stick out
        continue;
      }
    }
    for (const u8* stop = p + std::min<size_t>(64, end - p); p < stop;) {
      const Char c = decode(p, end);
      if (c.kind == Invalid) throw InvalidUtf8();
      p += c.size;
    }
  }
}

}  // namespace tokenmill
