// The split patterns, one character at a time. `window.hpp` is the fast way to the same cuts, and
// leaves to this file whatever it cannot decide. The regular expressions are in `splits.py`.
#pragma once

#include "split/unicode.hpp"

namespace tokenmill {

enum class Pattern { gpt2, digits, cl100k, gpt4, nanochat, o200k, none, custom };

constexpr bool is_gpt2_like(Pattern p) { return p == Pattern::gpt2 || p == Pattern::digits; }
constexpr int most_digits(Pattern p) {
  return p == Pattern::digits ? 1 : p == Pattern::nanochat ? 2 : 3;
}

ALWAYS_INLINE bool is_newline(u8 byte) { return byte == '\n' || byte == '\r'; }

// Each method takes a position, and gives the end of its match there, or the position itself.
template <Pattern P>
struct Matcher {
  const u8* end;

  // The end of the pre-token that starts at p < end.
  const u8* pre_token(const u8* p) const {
    if constexpr (P == Pattern::none) return run(p, 0xFF);
    if constexpr (P != Pattern::o200k) {
      if (const u8* q = contraction(p); q != p) return q;
    }
    const Char first = at(p);
    const u8* second = p + first.size;
    const u8* body = *p == ' ' ? second : p;
    const u8 kind = at(body).kind;

    if constexpr (is_gpt2_like(P)) {
      if (kind & Letter) return run(body, Letter);
      if (kind & Symbol) return run(body, Symbol);
      if (kind & Number && P == Pattern::gpt2) return run(body, Number);
    } else {
      constexpr u8 word_classes = P == Pattern::o200k ? Letter | Mark : Letter;
      if (first.kind & word_classes) return word(p);
      const bool may_lead = first.kind != Number && !is_newline(*p);
      if (may_lead && at(second).kind & word_classes) return word(second);
      if (kind & Symbol) return line_ends(run(body, Symbol));
    }
    return first.kind == Number ? digits(p) : spaces(p);
  }

  // 's 'd 'm 't 'll 've 're
  ALWAYS_INLINE const u8* contraction(const u8* p) const {
    if (end - p < 2 || *p != '\'') return p;
    constexpr u8 fold = is_gpt2_like(P) ? 0 : 0x20;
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
    return c;
  }

  const u8* run(const u8* p, u8 classes) const {
    for (Char c; (c = at(p)).kind & classes;) p += c.size;
    return p;
  }

  const u8* word(const u8* p) const {
    if constexpr (P != Pattern::o200k) return run(p, Letter);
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
    while (p < end && (is_newline(*p) || (P == Pattern::o200k && *p == '/'))) ++p;
    return p;
  }

  const u8* digits(const u8* p) const {
    for (int i = 0; i < most_digits(P) && at(p).kind == Number; ++i) p += at(p).size;
    return p;
  }

  const u8* spaces(const u8* start) const {
    const u8 *p = start, *last = start, *after_newline = nullptr;
    Char c;
    for (; (c = at(p)).kind == Space; p += c.size) {
      last = p;
      if (is_newline(*p)) after_newline = p + 1;
    }
    if (P == Pattern::cl100k && p == end) return p;
    if (!is_gpt2_like(P) && after_newline) return after_newline;
    if (P == Pattern::digits && c.kind == Number) return p;
    return p == end || last == start ? p : last;  // the last space is left for what follows
  }
};

// Whether every named pattern splits the text on each side of p just as it splits the whole.
inline bool is_safe_cut(const u8* begin, const u8* p, const u8* end) {
  if (is_continuation(*p)) return false;
  const u8 left = decode_before(begin, p).kind, right = decode(p, end).kind;
  if ((left | right) & Invalid) return false;
  if (left == Space) {  // only a lone newline, and o200k lets it take a slash
    return p[-1] == '\n' && p - 1 > begin &&
           !(decode_before(begin, p - 1).kind & (Space | Invalid)) && right != Space && *p != '/';
  }
  if (*p == ' ' || (left == Number) != (right == Number)) return true;
  return left & Letter && !(right & (Letter | Mark)) && *p != '\'';
}

}  // namespace tokenmill
