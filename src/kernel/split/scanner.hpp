// Cuts text without added tokens into pre-tokens, a batch at a time, with the CPU's best SIMD.
#pragma once

#include "split/window.hpp"

namespace tokenmill {

// Pre-token i is text[bounds[i], bounds[i + 1]).
struct Batch {
  static constexpr size_t kCapacity = 1024;
  static constexpr size_t kFull = kCapacity - 80;  // one more window may follow

  const u8* text;
  const u8* readable_end;
  size_t size;
  u32 bounds[kCapacity];

  Bytes operator[](size_t i) const { return {text + bounds[i], text + bounds[i + 1]}; }
  u32 end() const { return bounds[size]; }
  bool is_full() const { return size + 1 >= kFull; }
  void restart(u32 position) { size = 0, bounds[0] = position; }
};

// Adds the pre-tokens from the batch's end on, until it is full or the passage ends at `stop`.
template <class Cpu, Pattern P>
ALWAYS_INLINE void scan(Batch& batch, u32 stop) {
  const u8* text = batch.text;
  const Matcher<P> matcher{text + stop};
  const size_t readable = batch.readable_end - text;
  u32 at = batch.end();
  u32* out = batch.bounds + batch.size + 1;
  while (at < stop && out < batch.bounds + Batch::kFull) {
    Window window{};
    if constexpr (has_window(P)) {
      if (readable - at >= kWindowReach) window = scan_window<Cpu, P>(text + at, stop - at);
    }
    if (window.starts) {
      out = Cpu::write_positions(window.starts, at, out);
      at += std::bit_width(window.starts) - 1;
    } else {
      const u32 past_hard = at + std::bit_width(window.hard);
      do *out++ = at = matcher.pre_token(text + at) - text;
      while (at < std::min(past_hard, stop));
    }
  }
  batch.size = out - batch.bounds - 1;
}

using Scanner = void (*)(Backend, Batch&, u32 stop);

template <Pattern P = Pattern{}>
Scanner scanner_for(Pattern pattern) {
  if constexpr (P != Pattern::none) {
    if (pattern != P) return scanner_for<Pattern{int(P) + 1}>(pattern);
  }
  return [](Backend backend, Batch& batch, u32 stop) {
    if constexpr (has_window(P)) {
      run_on(backend, [&]<class Cpu>(Cpu) ALWAYS_INLINED { scan<Cpu, P>(batch, stop); });
    } else {
      scan<Portable, P>(batch, stop);
    }
  };
}

}  // namespace tokenmill
