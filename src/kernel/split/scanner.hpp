// Cuts text without added tokens into pre-tokens, a batch at a time, with the CPU's best SIMD.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "split/window.hpp"

namespace tokenmill {

// Pre-token i is text[bounds[i], bounds[i + 1]).
struct Batch {
  static constexpr size_t kCapacity = 512;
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

// Appends base + i for each bit i, without a branch: for each byte of the mask it writes eight
// positions from a table, and keeps as many as the byte has bits.
ALWAYS_INLINE u32* write_positions(u64 mask, u32 base, u32* out) {
  using Eight = u32 __attribute__((vector_size(32)));
  alignas(Eight) static constexpr auto kTable = [] {
    std::array<std::array<u32, 8>, 256> table{};
    for (u32 byte = 0; byte < 256; ++byte) {
      for (u32 bits = byte, n = 0; bits; bits &= bits - 1)
        table[byte][n++] = std::countr_zero(bits);
    }
    return table;
  }();
  Eight bases = Eight{} + base;
  for (int shift = 0; shift < 64; shift += 8, bases += 8) {
    const u8 byte = mask >> shift;
    Eight positions;
    std::memcpy(&positions, &kTable[byte], sizeof positions);
    positions += bases;
    std::memcpy(out, &positions, sizeof positions);
    out += std::popcount(byte);
  }
  return out;
}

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
      out = write_positions(window.starts, at, out);
      at += std::bit_width(window.starts) - 1;
    } else {
      const u32 past_hard = at + std::bit_width(window.hard);
      do *out++ = at = matcher.pre_token(text + at) - text;
      while (at < std::min(past_hard, stop));
    }
  }
  batch.size = out - batch.bounds - 1;
}

using Scanner = void (*)(Batch&, u32 stop);

template <class Cpu, Pattern P>
struct Compiled {
  static void run(Batch& batch, u32 stop) { scan<Cpu, P>(batch, stop); }
};

#if defined(__x86_64__)
template <Pattern P>
struct Compiled<Avx2, P> {
  [[TARGET_AVX2, gnu::flatten]] static void run(Batch& batch, u32 stop) {
    scan<Avx2, P>(batch, stop);
  }
};
#endif

template <class Cpu, Pattern P = Pattern{}>
Scanner scanner_for(Pattern pattern) {
  if constexpr (P != Pattern::none) {
    if (pattern != P) return scanner_for<Cpu, Pattern{int(P) + 1}>(pattern);
  }
  return Compiled<std::conditional_t<has_window(P), Cpu, Portable>, P>::run;
}

struct Backend {
  std::string name;
  Scanner (*scanner)(Pattern);
};

// Those that this CPU can run, the fastest first.
inline std::vector<Backend> backends() {
  std::vector<Backend> found;
#if defined(__x86_64__)
  if (Avx2::is_supported()) found.push_back({"avx2", scanner_for<Avx2>});
#elif defined(__aarch64__)
  found.push_back({"neon", scanner_for<Neon>});
#endif
  found.push_back({"portable", scanner_for<Portable>});
  return found;
}

}  // namespace tokenmill
