// Decodes UTF-8, and classes each character as HF `tokenizers` does.
#pragma once

#include "base.hpp"

namespace tokenmill {

inline constexpr const char* kUnicodeVersion = "16.0";

// One bit each, so that a set of classes is a mask.
enum Class : u8 {
  Other = 1,
  Upper = 2,
  Lower = 4,
  Uncased = 8,
  Mark = 16,
  Number = 32,
  Space = 64,
  Invalid = 128,
};
inline constexpr u8 Letter = Upper | Lower | Uncased;
inline constexpr u8 Symbol = Other | Mark;  // [^\s\p{L}\p{N}]

class ClassTable {
 public:
  ClassTable() {
    static constexpr struct {
      u32 first, last;
      Class kind;
    } kRanges[] = {
#include "split/unicode_table.inc"
    };
    for (const auto& [first, last, kind] : kRanges) {
      std::memset(classes_ + first, kind ^ Other, last - first + 1);
    }
  }
  ALWAYS_INLINE u8 operator[](u32 code) const { return classes_[code] ^ Other; }

 private:
  static inline u8 classes_[0x110000];  // Other is stored as 0, so most pages are never touched
};
inline const ClassTable kClasses;

struct Char {
  u8 kind;
  u32 size;
};

ALWAYS_INLINE bool is_continuation(u8 byte) { return (byte & 0xC0) == 0x80; }

// The character at p < end. Overlong forms, surrogates and cut-off sequences are Invalid.
ALWAYS_INLINE Char decode(const u8* p, const u8* end) {
  const u32 lead = p[0];
  if (lead < 0x80) return {kClasses[lead], 1};
  if (end - p >= 2 && is_continuation(p[1])) {
    const u32 two = (lead & 0x1F) << 6 | (p[1] & 0x3F);
    if (lead < 0xE0) {
      if (lead >= 0xC2) return {kClasses[two], 2};
    } else if (end - p >= 3 && is_continuation(p[2])) {
      const u32 three = (two << 6 | (p[2] & 0x3F)) & 0xFFFF;
      if (lead < 0xF0) {
        if (three >= 0x800 && (three & 0xF800) != 0xD800) return {kClasses[three], 3};
      } else if (lead < 0xF5 && end - p >= 4 && is_continuation(p[3])) {
        const u32 four = three << 6 | (p[3] & 0x3F);
        if (four >= 0x10000 && four < 0x110000) return {kClasses[four], 4};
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

}  // namespace tokenmill
