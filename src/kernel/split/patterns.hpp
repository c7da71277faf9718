// The split patterns, one character at a time. `window.hpp` is the fast way to the same cuts, and
// leaves to this file whatever it cannot decide. The regular expressions are in `pretokenizers.py`.
#pragma once

#include "split/unicode.hpp"

namespace tokenmill {

// clang-format off
enum class Pattern {
  gpt2, digits, falcon, cl100k, gpt4, nanochat, qwen2, qwen35, o200k, tekken, superbpe, deepseek,
  superwords, spaces, none, custom
};
// clang-format on

constexpr bool has_window(Pattern p) { return p < Pattern::superwords; }

// What a word may take along from before it, and where it ends.
enum class Words {
  after_blank,    // a blank
  after_any,      // any one character but a digit or a line end
  by_case,        // the same; a capital after a small letter starts a new word
  after_no_sign,  // white space or a control; Chinese and Japanese stand apart from all else
};

// The ways in which the patterns differ. One scanner serves them all, compiled for each.
struct Rules {
  Words words = Words::after_any;
  int most_digits = 3;
  bool has_contractions = true;
  bool marks_are_letters = false;
  bool keeps_last_spaces = false;  // white space that ends the text is not cut at line ends
  // What an earlier stage has cut out ends the text, as far as the white space before it can see.
  bool isolates_digits = false;
  bool isolates_punctuation = false;
};

constexpr Rules rules_of(Pattern pattern) {
  using enum Pattern;
  using enum Words;
  // clang-format off
  switch (pattern) {
    case gpt2:     return {.words = after_blank};
    case digits:   return {.words = after_blank, .most_digits = 1, .isolates_digits = true};
    case falcon:   return {.words = after_blank, .has_contractions = false,
                           .isolates_punctuation = true};
    case cl100k:   return {.keeps_last_spaces = true};
    case nanochat: return {.most_digits = 2};
    case qwen2:    return {.most_digits = 1};
    case qwen35:   return {.most_digits = 1, .marks_are_letters = true};
    case o200k:    return {.words = by_case, .marks_are_letters = true};
    case tekken:   return {.words = by_case, .most_digits = 1, .has_contractions = false,
                           .marks_are_letters = true};
    case superbpe:
    case superwords:
                   return {.words = by_case, .has_contractions = false, .marks_are_letters = true};
    case deepseek: return {.words = after_no_sign, .has_contractions = false,
                           .marks_are_letters = true, .isolates_digits = true};
    default:       return {};
  }
  // clang-format on
}

// A character that an earlier stage cuts out has its class shifted by this much, so that it joins
// only its own kind.
inline constexpr int kApart = 9;

ALWAYS_INLINE bool is_newline(u8 byte) { return byte == '\n' || byte == '\r'; }
ALWAYS_INLINE bool is_ascii_letter(u8 byte) { return u8((byte | 0x20) - 'a') < 26; }
ALWAYS_INLINE bool is_ascii_digit(u8 byte) { return u8(byte - '0') < 10; }

// Each method takes a position, and gives the end of its match there, or the position itself.
template <Pattern P>
struct Matcher {
  static constexpr Rules kRules = rules_of(P);
  static constexpr bool kByCase = kRules.words == Words::by_case;
  static constexpr u32 kLetters = kRules.marks_are_letters ? Letter | Mark : Letter;
  static constexpr u32 kSymbols = kByCase ? Symbol : Symbol & ~kLetters;

  const u8* end;

  // The end of the pre-token that starts at p < end.
  const u8* pre_token(const u8* p) const {
    if constexpr (P == Pattern::none) return checked(p, end);
    if constexpr (P == Pattern::spaces) return checked(p, std::find(p + 1, end, ' '));
    if constexpr (P == Pattern::superwords) return superword(p);
    if constexpr (kRules.words == Words::after_no_sign) return after_no_sign(p);
    if constexpr (!kByCase) {
      if (const u8* q = contraction(p); q != p) return q;
    }
    const Char first = at(p);
    const u8* second = p + first.size;
    const u8* body = *p == ' ' ? second : p;
    const u32 kind = at(body).kind;

    if constexpr (kRules.words == Words::after_blank) {
      if (kind & Letter) return run(body, Letter);
      if (kind & Symbol) return run(body, Symbol);
      if (first.kind >> kApart) return run(p, ~0u << kApart);
      if (kind & Number && kRules.isolates_punctuation) return digits_or_triple(p, body);
      if (kind & Number && !kRules.isolates_digits) return run(body, Number);
    } else {
      if (first.kind & kLetters) return word(p);
      const bool may_lead = first.kind != Number && !is_newline(*p);
      if (may_lead && at(second).kind & kLetters) return word(second);
      if (kind & kSymbols) return line_ends(run(body, kSymbols));
    }
    return first.kind == Number ? digits(p) : spaces(p);
  }

  ALWAYS_INLINE static Char classed(Char c) {
    if constexpr (kRules.words == Words::after_no_sign) {
      c.kind <<= (c.code - 0x4E00 <= 0x9FA5 - 0x4E00 || c.code - 0x3040 < 0xC0) * kApart;
    }
    if constexpr (kRules.isolates_punctuation) {
      if (c.kind == Sign && (c.size == 1 || is_among(kPunctuationRanges, c.code)))
        c.kind <<= kApart;
    }
    return c;
  }

  // 's 'd 'm 't 'll 've 're
  ALWAYS_INLINE const u8* contraction(const u8* p) const {
    if (!kRules.has_contractions || end - p < 2 || *p != '\'') return p;
    constexpr u8 fold = kRules.words == Words::after_blank ? 0 : 0x20;
    const u8 a = p[1] | fold;
    if (a == 's' || a == 'd' || a == 'm' || a == 't') return p + 2;
    if (end - p < 3) return p;
    const u8 b = p[2] | fold;
    const bool is_long_s = fold && p[1] == 0xC5 && p[2] == 0xBF;  // U+017F folds to s
    return is_long_s || (a == 'l' && b == 'l') || ((a == 'v' || a == 'r') && b == 'e') ? p + 3 : p;
  }

 private:
  ALWAYS_INLINE Char at(const u8* p) const {
    if (p == end) return {0, 0};
    const Char c = decode(p, end);
    if (c.kind == Invalid) throw InvalidUtf8();
    return classed(c);
  }

  static const u8* checked(const u8* p, const u8* stop) { return check_utf8({p, stop}), stop; }

  const u8* run(const u8* p, u32 classes) const {
    for (Char c; (c = at(p)).kind & classes;) p += c.size;
    return p;
  }

  const u8* word(const u8* p) const {
    if constexpr (!kByCase) return run(p, kLetters);
    // Capitals, then small letters. A letter without case counts as either, so where no small
    // letter follows, the word ends with the last of those.
    const u8* after_uncased = nullptr;
    Char c;
    for (; (c = at(p)).kind & (Upper | Uncased | Mark); p += c.size) {
      if (c.kind != Upper) after_uncased = p + c.size;
    }
    if (c.kind == Lower) return contraction(run(p, Lower | Uncased | Mark));
    return contraction(after_uncased ? after_uncased : p);
  }

  const u8* line_ends(const u8* p) const {
    while (p < end && (is_newline(*p) || (kByCase && *p == '/'))) ++p;
    return p;
  }

  const u8* digits(const u8* p) const {
    for (int i = 0; i < kRules.most_digits && at(p).kind == Number; ++i) p += at(p).size;
    return p;
  }

  // Three digits of ASCII stand alone. Other digits stay together, with a blank before them.
  const u8* digits_or_triple(const u8* p, const u8* body) const {
    const auto is_triple = [&](const u8* q) {
      return end - q >= 3 && std::all_of(q, q + 3, is_ascii_digit);
    };
    if (is_triple(p)) return p + 3;
    while (at(body).kind == Number && !is_triple(body)) body += at(body).size;
    return body;
  }

  const u8* after_no_sign(const u8* p) const {
    const Char first = at(p);
    const u8* second = p + first.size;
    const int shift = first.kind >> kApart ? kApart : 0;
    const u32 letters = kLetters << shift, signs = Sign << shift, others = Other << shift;
    if (first.kind & letters) return run(p, letters);
    if (first.kind == Sign && first.size == 1 && second < end && is_ascii_letter(*second)) {
      return std::find_if_not(second, end, is_ascii_letter);
    }
    const bool may_lead = first.kind & (others | Space) && !is_newline(*p);
    if (may_lead && at(second).kind & letters) return run(second, letters);
    if (const u8* body = *p == ' ' ? second : p; at(body).kind & signs) {
      return shift ? run(body, signs) : line_ends(run(body, signs));
    }
    if (first.kind & others) {  // the pattern skips these, but for one that leads a word
      const u8* stop = run(p, others);
      return at(stop).kind & letters ? stop - decode_before(p, stop).size : stop;
    }
    return first.kind == Number ? digits(p) : spaces(p);
  }

  // SuperBPE's second stage cuts out only digits, two symbols or more, and surplus blanks.
  const u8* superword(const u8* p) const {
    if (const u8* q = between_superwords(p); q != p) return q;
    do {
      p += at(p).size;
      while (end - p >= 2 && (is_ascii_letter(*p) || (*p == ' ' && is_ascii_letter(p[1])))) ++p;
    } while (p < end && between_superwords(p) == p);
    return p;
  }

  const u8* between_superwords(const u8* p) const {
    const u8* body = *p == ' ' ? p + 1 : p;
    if (const Char c = at(body); c.kind & Symbol && at(body + c.size).kind & Symbol) {
      return line_ends(run(body, Symbol));
    }
    if (*p != ' ') return digits(p);
    const u8* stop = std::find_if(p, end, [](u8 byte) { return byte != ' '; });
    return stop == end || at(stop).kind == Space ? stop : stop - 1;
  }

  const u8* spaces(const u8* start) const {
    const u8 *p = start, *last = start, *after_newline = nullptr;
    Char c;
    for (; (c = at(p)).kind == Space; p += c.size) {
      last = p;
      if (is_newline(*p)) after_newline = p + 1;
    }
    if (kRules.keeps_last_spaces && p == end) return p;
    if (kRules.words != Words::after_blank && after_newline) return after_newline;
    if ((kRules.isolates_digits && c.kind == Number) || c.kind >> kApart) return p;
    return p == end || last == start ? p : last;  // the last space is left for what follows
  }
};

inline constexpr size_t kCutLookahead = 3;  // bytes after a cut that may decide whether it is safe

// Whether the pattern splits the text on each side of p just as it splits the whole. Patterns with
// a window have the same safe cuts, and those of `superwords` are among them.
inline bool is_safe_cut(Pattern pattern, const u8* begin, const u8* p, const u8* end) {
  if (pattern == Pattern::spaces) return *p == ' ';
  if (pattern >= Pattern::none) return false;
  if (is_continuation(*p)) return false;
  const u32 left = decode_before(begin, p).kind, right = decode(p, end).kind;
  if ((left | right) & Invalid) return false;
  if (pattern == Pattern::superwords) {
    if (left == Space) return false;
    if ((left == Number) != (right == Number)) return true;
    const auto is_sign = [&](const u8* q) { return q < end && *q < 0x80 && kClasses[*q] == Sign; };
    return left & Letter && *p != '\'' && is_sign(p + (*p == ' ')) && is_sign(p + (*p == ' ') + 1);
  }
  if (left == Space) {  // only a lone newline, which under o200k may take a slash along
    return p[-1] == '\n' && p - 1 > begin &&
           !(decode_before(begin, p - 1).kind & (Space | Invalid)) && right != Space && *p != '/';
  }
  if (*p == ' ' || (left == Number) != (right == Number)) return true;
  return left & Letter && !(right & (Letter | Mark)) && *p != '\'';
}

}  // namespace tokenmill
