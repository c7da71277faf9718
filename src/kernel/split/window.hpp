// Finds the pre-tokens in 64 bytes at once, by logic on masks that hold one bit for each byte.
//
// A window always opens at the start of a pre-token. No pattern looks behind, so nothing carries
// over from the window before. Bit 0 is the first byte: `mask << 1` reads "the byte before is".
#pragma once

#include "simd.hpp"
#include "split/patterns.hpp"

namespace tokenmill {

inline constexpr int kWindowReach = 68;  // the last character or contraction may stick out

struct Window {
  u64 starts;  // the bytes after the first at which a pre-token certainly starts
  u64 hard;    // characters that need the Matcher; `starts` stops short of the first
};

// Every byte of a character has that character's class.
struct Masks {
  u64 upper, lower, uncased, number, space, blank, newline, apostrophe, continuation, hard;

  u64 letter() const { return upper | lower | uncased; }
  u64 symbol() const { return ~(letter() | number | space); }
};

ALWAYS_INLINE u64 run_starts(u64 mask) { return mask & ~(mask << 1); }
ALWAYS_INLINE u64 lowest(u64 mask) { return mask & -mask; }
ALWAYS_INLINE u64 up_to_highest(u64 mask) { return mask ? ~u64{0} >> std::countl_zero(mask) : 0; }

// From each seed to the end of the run that it lies in: the carry of an addition walks there.
ALWAYS_INLINE u64 spread(u64 seeds, u64 runs) { return (((seeds + runs) ^ runs) & runs) | seeds; }

// Sorts the characters outside ASCII, which lie in `wide`.
template <class Cpu, Pattern P>
ALWAYS_INLINE void classify_wide(Masks& m, const u8* p, const u8* end, u64 wide) {
  constexpr Rules rules = rules_of(P);
  constexpr bool by_case = rules.words == Words::by_case;
  constexpr u32 letters = Matcher<P>::kLetters;
  constexpr u32 easy = rules.words == Words::after_no_sign ? letters | letters << kApart | Sign
                       : rules.isolates_punctuation        ? letters
                                                           : letters | Symbol;
  constexpr u32 lower = by_case ? Lower : letters;
  constexpr u32 uncased = by_case ? Uncased | Mark : letters << kApart;

  const u64 following = Cpu::template between<0x80, 0xBF>(p) & wide;

  // Some first bytes open nothing but letters: U+0400 to U+047F, and U+5000 to U+9FFF. The pattern
  // that sets ideographs apart stops short of the last of them.
  constexpr u8 last_lead = rules.words == Words::after_no_sign ? 0xE8 : 0xE9;
  const u64 cyrillic = by_case ? 0 : Cpu::template between<0xD0, 0xD1>(p) & following >> 1;
  const u64 ideographs =
      Cpu::template between<0xE5, last_lead>(p) & following >> 1 & following >> 2;
  u64 covered = cyrillic * 0b11 + ideographs * 0b111;
  u64 is_lower = cyrillic, is_upper = 0, is_uncased = 0, is_mark = 0;
  (by_case || rules.words == Words::after_no_sign ? is_uncased : is_lower) |= ideographs;

  // The loop sets a bit for each character's first byte, so no round waits for the one before.
  for (u64 leads = wide & ~following & ~covered; leads; leads &= leads - 1) {
    const u64 bit = lowest(leads);
    const Char c = Matcher<P>::classed(decode(p + std::countr_zero(leads), end));
    covered += (bit << c.size) - bit;
    is_lower |= bit & -u64{(c.kind & lower) != 0};
    if constexpr (by_case || rules.words == Words::after_no_sign) {
      is_uncased |= bit & -u64{(c.kind & uncased) != 0};
    }
    if constexpr (by_case) {
      is_upper |= bit & -u64{c.kind == Upper};
      is_mark |= bit & -u64{c.kind == Mark};
    }
    if (!(c.kind & easy)) [[unlikely]]
      m.hard |= bit;
  }
  const auto whole = [&](u64 leads) { return leads | spread(leads << 1 & following, following); };
  m.lower |= whole(is_lower), m.upper |= whole(is_upper), m.uncased |= whole(is_uncased);
  m.continuation = following;
  m.hard |= wide & ~covered;
  // Whether a mark after a symbol starts a word depends on what stands before that symbol.
  m.hard |= is_mark & m.symbol() << 1;
}

// Bytes that are not `inside` the passage count as white space, which no pre-token takes along.
template <class Cpu, Pattern P>
ALWAYS_INLINE Masks classify(const u8* p, const u8* end, u64 inside) {
  constexpr Rules rules = rules_of(P);
  Masks m{};
  m.upper = Cpu::template between<'A', 'Z'>(p) & inside;
  m.lower = Cpu::template between<'a', 'z'>(p) & inside;
  m.number = Cpu::template between<'0', '9'>(p) & inside;
  m.blank = Cpu::template between<' ', ' '>(p) & inside;
  m.space = Cpu::template between<'\t', '\r'>(p) | m.blank | ~inside;
  m.newline =
      (Cpu::template between<'\n', '\n'>(p) | Cpu::template between<'\r', '\r'>(p)) & inside;
  m.apostrophe = Cpu::template between<'\'', '\''>(p) & inside;
  if constexpr (rules.words == Words::after_no_sign || rules.isolates_punctuation) {
    const u64 controls = Cpu::template between<0, 0x1F>(p) | Cpu::template between<0x7F, 0x7F>(p);
    m.hard = controls & ~m.space;
  }
  if constexpr (rules.words == Words::after_no_sign) m.upper |= std::exchange(m.lower, 0);
  if (const u64 wide = Cpu::template between<0x80, 0xFF>(p) & inside) {
    classify_wide<Cpu, P>(m, p, end, wide);
  }
  // A capital after a letter without case makes the pattern backtrack.
  if constexpr (rules.words == Words::by_case) m.hard |= m.upper & m.uncased << 1;
  return m;
}

template <Pattern P>
ALWAYS_INLINE u64 number_starts(const Masks& m) {
  constexpr int width = rules_of(P).most_digits;
  u64 far_enough = m.number;  // digits with `width` more just before them
  for (int i = 1; i <= width; ++i) far_enough &= m.number << i;
  u64 starts = 0;
  for (u64 next = run_starts(m.number); next; next = next << width & far_enough) starts |= next;
  return starts;
}

template <Pattern P>
ALWAYS_INLINE u64 gpt2_starts(const Masks& m) {
  constexpr Rules rules = rules_of(P);
  const u64 numbers = rules.isolates_digits ? 0 : m.number;  // those that take a blank with them
  const u64 symbols = rules.isolates_punctuation ? 0 : m.symbol();
  const u64 runs = run_starts(m.letter()) | run_starts(numbers) | run_starts(symbols);
  const u64 last_spaces = m.space & runs >> 1;
  const u64 starts = (runs & ~(m.blank << 1)) | run_starts(m.space) | last_spaces;
  if constexpr (rules.isolates_punctuation) {
    const u64 groups = number_starts<P>(m), triples = groups & m.number >> 1 & m.number >> 2;
    return starts | run_starts(m.symbol()) | triples | (groups & m.number << 1);
  }
  return starts | (m.number ^ numbers);
}

template <class Cpu, Pattern P>
ALWAYS_INLINE u64 gpt4_starts(const Masks& m, const u8* p) {
  constexpr Words kind = rules_of(P).words;
  // Symbols take the line ends that follow them.
  const u64 slash = kind == Words::by_case ? Cpu::template between<'/', '/'>(p) : 0;
  const u64 taken = spread(m.symbol() << 1 & m.newline, m.newline | slash);
  const u64 symbols = run_starts(m.symbol() & ~taken) & ~(m.blank << 1);

  // A word takes one symbol or one space before it.
  const u64 inline_space = m.space & ~m.newline;
  u64 words, apart = 0;
  if constexpr (kind == Words::after_no_sign) {
    // Here `upper` holds ASCII's letters, `uncased` Chinese and Japanese, and `lower` the rest.
    // Only a sign in ASCII leads a word, and only ASCII's letters belong to that word.
    const u64 led = (symbols & Cpu::template between<0, 0x7F>(p)) << 1 & m.upper;
    words = run_starts(m.upper | m.lower) & ~led & ~(inline_space << 1);
    words |= (spread(led, m.upper) << 1 & m.lower) | run_starts(m.uncased);
    apart = m.number | m.uncased;
  } else {
    const u64 after_one_symbol = ((symbols << 1) + m.continuation) & ~m.continuation;
    words = run_starts(m.letter()) & ~after_one_symbol & ~(inline_space << 1);
    if constexpr (kind == Words::by_case) words |= m.upper & m.lower << 1;
  }

  // White space is cut after its last newline, and before its last character.
  u64 indents = inline_space & m.newline << 1;
  for (u64 blank_lines = (indents + inline_space) & m.newline; blank_lines;) {
    indents ^= std::bit_floor(indents & (lowest(blank_lines) - 1));
    blank_lines &= blank_lines - 1;
  }
  const u64 last_spaces = inline_space & ~(m.space | apart) >> 1;
  const u64 spaces = run_starts(m.space & ~taken) | indents | last_spaces;
  return symbols | words | spaces | number_starts<P>(m);
}

// A contraction is a pre-token of its own or, in o200k, the end of the word before it.
template <Pattern P>
ALWAYS_INLINE u64 with_contractions(u64 starts, const Masks& m, const u8* p, const u8* end) {
  constexpr bool is_suffix = rules_of(P).words == Words::by_case;
  for (u64 rest = m.apostrophe & (is_suffix ? m.letter() << 1 : starts); rest;) {
    const u64 bit = lowest(rest);
    rest ^= bit;
    const u8* at = p + std::countr_zero(bit);
    if (const auto size = Matcher<P>{end}.contraction(at) - at) {
      const u64 next = bit << size;
      starts = (starts & ~(next - (is_suffix ? bit : bit << 1))) | next;
      if (is_suffix) rest &= ~next;  // a word takes only one
    }
  }
  return starts;
}

// `size` is what is left of the passage. The window's bytes must be readable, even past that.
template <class Cpu, Pattern P>
ALWAYS_INLINE Window scan_window(const u8* p, u32 size) {
  constexpr Rules rules = rules_of(P);
  const u64 past_end = size < 64 ? u64{1} << size : 0;
  Masks m = classify<Cpu, P>(p, p + size, past_end - 1);
  u64 starts = rules.words == Words::after_blank ? gpt2_starts<P>(m) : gpt4_starts<Cpu, P>(m, p);
  if constexpr (rules.has_contractions) starts = with_contractions<P>(starts, m, p, p + size);
  if (past_end && !m.hard && !rules.keeps_last_spaces) {
    return {(starts & (past_end - 2)) | past_end, 0};
  }
  // How white space is cut depends on what ends it, so that must be in view. So must three digits.
  const u64 settling = ~m.space & (rules.isolates_punctuation ? ~m.number : ~u64{0});
  return {starts & up_to_highest(settling & (lowest(m.hard) - 1)) & ~u64{1}, m.hard};
}

}  // namespace tokenmill
