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

template <class Cpu, Pattern P>
ALWAYS_INLINE Masks classify(const u8* p) {
  Masks m{};
  m.upper = Cpu::template between<'A', 'Z'>(p);
  m.lower = Cpu::template between<'a', 'z'>(p);
  m.number = Cpu::template between<'0', '9'>(p);
  m.blank = Cpu::template between<' ', ' '>(p);
  m.space = Cpu::template between<'\t', '\r'>(p) | m.blank;
  m.newline = Cpu::template between<'\n', '\n'>(p) | Cpu::template between<'\r', '\r'>(p);
  m.apostrophe = Cpu::template between<'\'', '\''>(p);

  constexpr u8 hard_classes = Invalid | Space | Number | (P == Pattern::o200k ? Mark : 0);
  for (u64 rest = Cpu::template between<0x80, 0xFF>(p); rest;) {
    const int i = std::countr_zero(rest);
    const Char c = decode(p + i, p + kWindowReach);
    const u64 bytes = ((u64{1} << c.size) - 1) << i;
    if constexpr (P == Pattern::o200k) {
      m.upper |= c.kind == Upper ? bytes : 0;
      m.uncased |= c.kind == Uncased ? bytes : 0;
    }
    m.lower |= c.kind & (P == Pattern::o200k ? u8{Lower} : Letter) ? bytes : 0;
    m.hard |= c.kind & hard_classes ? bytes : 0;
    m.continuation |= bytes & (bytes - 1);
    rest &= ~bytes;
  }
  return m;
}

template <Pattern P>
ALWAYS_INLINE u64 number_starts(const Masks& m) {
  constexpr int width = most_digits(P);
  u64 far_enough = m.number;  // digits with `width` more just before them
  for (int i = 1; i <= width; ++i) far_enough &= m.number << i;
  u64 starts = 0;
  for (u64 next = run_starts(m.number); next; next = next << width & far_enough) starts |= next;
  return starts;
}

template <Pattern P>
ALWAYS_INLINE u64 gpt2_starts(const Masks& m) {
  const u64 numbers = P == Pattern::digits ? 0 : m.number;  // those that take a blank with them
  const u64 runs = run_starts(m.letter()) | run_starts(numbers) | run_starts(m.symbol());
  const u64 last_spaces = m.space & runs >> 1;
  return (runs & ~(m.blank << 1)) | run_starts(m.space) | last_spaces | (m.number ^ numbers);
}

template <class Cpu, Pattern P>
ALWAYS_INLINE u64 gpt4_starts(const Masks& m, const u8* p) {
  // Symbols take the line ends that follow them.
  const u64 slash = P == Pattern::o200k ? Cpu::template between<'/', '/'>(p) : 0;
  const u64 taken = spread(m.symbol() << 1 & m.newline, m.newline | slash);
  const u64 symbols = run_starts(m.symbol() & ~taken) & ~(m.blank << 1);

  // A word takes one symbol or one space before it.
  const u64 inline_space = m.space & ~m.newline;
  const u64 after_one_symbol = ((symbols << 1) + m.continuation) & ~m.continuation;
  u64 words = run_starts(m.letter()) & ~after_one_symbol & ~(inline_space << 1);
  if constexpr (P == Pattern::o200k) words |= m.upper & m.lower << 1;

  // White space is cut after its last newline, and before its last character.
  u64 indents = inline_space & m.newline << 1;
  for (u64 blank_lines = (indents + inline_space) & m.newline; blank_lines;) {
    indents ^= std::bit_floor(indents & (lowest(blank_lines) - 1));
    blank_lines &= blank_lines - 1;
  }
  const u64 spaces = run_starts(m.space & ~taken) | indents | (inline_space & ~m.space >> 1);
  return symbols | words | spaces | number_starts<P>(m);
}

// A contraction is a pre-token of its own or, in o200k, the end of the word before it.
template <Pattern P>
ALWAYS_INLINE u64 with_contractions(u64 starts, const Masks& m, const u8* p) {
  constexpr bool is_suffix = P == Pattern::o200k;
  for (u64 rest = m.apostrophe & (is_suffix ? m.letter() << 1 : starts); rest;) {
    const u64 bit = lowest(rest);
    rest ^= bit;
    const u8* at = p + std::countr_zero(bit);
    if (const auto size = Matcher<P>{p + kWindowReach}.contraction(at) - at) {
      const u64 next = bit << size;
      starts = (starts & ~(next - (is_suffix ? bit : bit << 1))) | next;
      if (is_suffix) rest &= ~next;  // a word takes only one
    }
  }
  return starts;
}

template <class Cpu, Pattern P>
ALWAYS_INLINE Window scan_window(const u8* p) {
  Masks m = classify<Cpu, P>(p);
  m.hard |= m.upper & m.uncased << 1;  // o200k backtracks here
  const u64 starts = is_gpt2_like(P) ? gpt2_starts<P>(m) : gpt4_starts<Cpu, P>(m, p);
  // How white space is cut depends on what ends it, so that must be in view.
  const u64 certain = up_to_highest(~m.space & (lowest(m.hard) - 1));
  return {with_contractions<P>(starts, m, p) & certain & ~u64{1}, m.hard};
}

}  // namespace tokenmill
