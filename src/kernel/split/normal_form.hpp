// Unicode's four normal forms, by the tables of HF `tokenizers` 0.23.
#pragma once

#include <vector>

#include "split/unicode.hpp"

namespace tokenmill {

inline constexpr const char* kNormalizationVersion = "9.0";

struct Decomposition {
  u32 code;
  std::u32string_view parts;  // which decompose no further
};
struct Composition {
  u32 first, second, result;
};
#include "split/normal_forms.inc"

class NormalForm {
 public:
  enum Kind { NFC, NFKC, NFD, NFKD };

  explicit NormalForm(Kind kind)
      : composes_(kind == NFC || kind == NFKC),
        is_compatible_(kind == NFKC || kind == NFKD),
        lowest_lead_(kind == NFC ? 0xCC : 0xC2) {
    for (const auto& [first, last, value] : kCombiningRanges) {
      for (u32 code = first; code <= last; ++code) traits_[code] = value;
    }
    for (const Decomposition& each : kCanonical) traits_[each.code] |= kChanges;
    if (composes_) {
      for (const Composition& each : kCompositions) {
        traits_[each.result] &= ~kChanges;
        traits_[each.second] |= kMayJoin;
      }
      for (u32 i = 0; i < kVowels; ++i) traits_[kFirstVowel + i] |= kMayJoin;
      for (u32 i = 1; i < kTails; ++i) traits_[kNoTail + i] |= kMayJoin;
    } else {
      for (u32 i = 0; i < kSyllables; ++i) traits_[kFirstSyllable + i] |= kChanges;
    }
    if (is_compatible_) {
      for (const Decomposition& each : kCompatible) traits_[each.code] |= kChanges;
    }
  }

  // Whether the tables mention the character. No form touches any other.
  static bool knows(u32 code) {
    const auto holds = [&](const Decomposition& each) {
      return each.code == code || each.parts.find(code) != each.parts.npos;
    };
    const auto spans = [&](const Range& range) {
      return range.first <= code && code <= range.last;
    };
    return code - kFirstSyllable < kSyllables || code - kFirstLead < 0x100 ||
           std::ranges::any_of(kCombiningRanges, spans) || std::ranges::any_of(kCanonical, holds) ||
           std::ranges::any_of(kCompatible, holds);
  }

  // Whether the text on each side of a cut before this character can be normalised alone.
  bool is_boundary(u32 code) const {
    if (!(traits_[code] & kChanges)) return !traits_[code];
    std::u32string parts;
    decompose(code, parts);
    return !traits_[parts[0]];
  }

  // The text itself if it is normal, which most text is. Otherwise the result, held by `scratch`.
  Bytes apply(Bytes text, std::string& scratch) const {
    const u8 *begin = text.data(), *end = begin + text.size(), *copied = begin;
    std::u32string codes;
    std::string normal;
    scratch.clear();
    for (const u8* p = begin; (p = find_doubt(begin, p, end)) < end;) {
      const u8* start = p;
      while (start > copied && !is_boundary(checked(decode(start, end)).code)) {
        start -= checked(decode_before(begin, start)).size;
      }
      codes.clear();
      for (const u8* doubt = std::exchange(p, start); p < end;) {
        const Char c = checked(decode(p, end));
        if (p > doubt && is_boundary(c.code)) break;
        decompose(c.code, codes);
        p += c.size;
      }
      reorder(codes);
      if (composes_) compose(codes);
      normal.clear();
      for (const u32 code : codes) append_utf8(normal, code);
      if (normal == as_text({start, p})) continue;
      scratch.append(as_text({copied, start})).append(normal);
      copied = p;
    }
    return copied == begin ? text : as_bytes(scratch.append(as_text({copied, end})));
  }

 private:
  // A character's traits: its combining class in the low byte, and these.
  static constexpr u16 kChanges = 0x100, kMayJoin = 0x200;
  // Hangul syllables are a lead, a vowel and perhaps a tail, numbered in that order.
  static constexpr u32 kFirstLead = 0x1100, kFirstVowel = 0x1161, kNoTail = 0x11A7, kLeads = 19,
                       kVowels = 21, kTails = 28, kFirstSyllable = 0xAC00,
                       kSyllables = kLeads * kVowels * kTails;

  static Char checked(Char c) { return c.kind == Invalid ? throw InvalidUtf8() : c; }
  u8 combining_class(u32 code) const { return traits_[code]; }

  // Unicode's quick check: the next character that the form may change, or `end`.
  const u8* find_doubt(const u8* begin, const u8* p, const u8* end) const {
    for (; end - p >= 64; p += 64) {
      u64 leads = Baseline::within(p, lowest_lead_, 0xFF);
      if (!leads) continue;
      leads &= ~Baseline::between<0xE4, 0xE9>(p);  // Chinese characters, which no form changes
      if (composes_)
        leads &= ~(Baseline::between<0xD0, 0xD1>(p) | Baseline::between<0xEB, 0xED>(p));
      for (; leads; leads &= leads - 1) {
        const u8* place = p + std::countr_zero(leads);
        if (is_doubtful(begin, place, end)) return place;
      }
    }
    while (p < end && (*p < lowest_lead_ || !is_doubtful(begin, p, end))) ++p;
    return p;
  }

  ALWAYS_INLINE bool is_doubtful(const u8* begin, const u8* p, const u8* end) const {
    const u32 code = decode(p, end).code;
    const u16 traits = traits_[code];
    if (!traits) [[likely]]
      return false;
    if (traits & kChanges) return true;
    if (p == begin) return false;
    const u32 before = decode_before(begin, p).code;
    if (!(traits & kMayJoin)) return combining_class(before) > traits;
    // Only a character without a class is sure to meet the one before it just as that stands.
    return u8(traits) || composed(before, code);
  }

  void decompose(u32 code, std::u32string& codes) const {
    if (const u32 number = code - kFirstSyllable; number < kSyllables) {
      codes += kFirstLead + number / kTails / kVowels;
      codes += kFirstVowel + number / kTails % kVowels;
      if (number % kTails) codes += kNoTail + number % kTails;
      return;
    }
    const auto look_up = [&](std::span<const Decomposition> table) {
      const auto found = std::ranges::lower_bound(table, code, {}, &Decomposition::code);
      if (found == table.end() || found->code != code) return false;
      return codes += found->parts, true;
    };
    if (code < 0x80 || !((is_compatible_ && look_up(kCompatible)) || look_up(kCanonical))) {
      codes += code;
    }
  }

  void reorder(std::u32string& codes) const {
    const auto class_of = [&](u32 code) { return combining_class(code); };
    for (auto first = codes.begin(); first != codes.end();) {
      const auto stop = std::find_if_not(first, codes.end(), class_of);
      if (stop - first > 1) std::ranges::stable_sort(first, stop, {}, class_of);
      first = std::find_if(stop, codes.end(), class_of);
    }
  }

  // 0 if the two do not compose.
  static u32 composed(u32 first, u32 second) {
    if (first - kFirstLead < kLeads && second - kFirstVowel < kVowels) {
      return kFirstSyllable + ((first - kFirstLead) * kVowels + second - kFirstVowel) * kTails;
    }
    if (first - kFirstSyllable < kSyllables && second - kNoTail - 1 < kTails - 1) {
      return (first - kFirstSyllable) % kTails ? 0 : first + second - kNoTail;
    }
    const auto pair = [](const Composition& each) { return u64{each.first} << 32 | each.second; };
    const u64 wanted = u64{first} << 32 | second;
    const auto found = std::ranges::lower_bound(kCompositions, wanted, {}, pair);
    return found != std::end(kCompositions) && pair(*found) == wanted ? found->result : 0;
  }

  void compose(std::u32string& codes) const {
    size_t kept = 0, starter = SIZE_MAX;
    for (const u32 code : codes) {
      const bool reaches_starter =
          starter != SIZE_MAX &&
          (starter == kept - 1 || combining_class(codes[kept - 1]) < combining_class(code));
      if (const u32 result = reaches_starter ? composed(codes[starter], code) : 0) {
        codes[starter] = result;
      } else {
        if (!combining_class(code)) starter = kept;
        codes[kept++] = code;
      }
    }
    codes.resize(kept);
  }

  const bool composes_, is_compatible_;
  const u8 lowest_lead_;  // of a character that the form may change
  Pages<u16> traits_{0x110000, Pages<u16>::kSparse};
};

}  // namespace tokenmill
