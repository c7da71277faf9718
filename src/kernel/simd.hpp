// The only code that is written per CPU: which of 64 bytes lie in a range, as one bit each.
#pragma once

#include "base.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace tokenmill {

// The top bit of each byte, gathered.
ALWAYS_INLINE u64 top_bits(u64 bytes) {
  return (bytes & 0x8080808080808080) * 0x0002040810204081 >> 56;
}

// Eight bytes at a time, in ordinary registers. A range may not span 0x7F and 0x80.
struct Portable {
  template <u8 Low, u8 High>
  static u64 between(const u8* p) {
    constexpr u64 ones = 0x0101010101010101, tops = ones * 0x80;
    u64 mask = 0;
    for (int i = 0; i < 64; i += 8) {
      const u64 bytes = load<u64>(p + i), low_bits = bytes & ~tops;
      const u64 from_low = low_bits + ones * (0x80 - (Low & 0x7F));
      const u64 past_high = low_bits + ones * (0x7F - (High & 0x7F));
      mask |= top_bits(from_low & ~past_high & (Low & 0x80 ? bytes : ~bytes)) << i;
    }
    return mask;
  }

  // The same for any range, known only at run time.
  static u64 within(const u8* p, u8 low, u8 high) {
    u64 mask = 0;
    for (int i = 0; i < 64; ++i) mask |= u64{p[i] >= low && p[i] <= high} << i;
    return mask;
  }
};

#if defined(__x86_64__)

// Only functions marked so use these instructions; the rest of the kernel runs on any x86-64.
#define TARGET_AVX2 gnu::target("avx2,bmi,bmi2,popcnt")

struct Sse2 {
  template <u8 Low, u8 High>
  static u64 between(const u8* p) {
    return within(p, Low, High);
  }

  static u64 within(const u8* p, u8 low, u8 high) {
    u64 mask = 0;
    for (int i = 0; i < 64; i += 16) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(p + i));
      const __m128i moved = _mm_sub_epi8(bytes, _mm_set1_epi8(low));
      const __m128i hits = _mm_cmpeq_epi8(_mm_min_epu8(moved, _mm_set1_epi8(high - low)), moved);
      mask |= u64{static_cast<u32>(_mm_movemask_epi8(hits))} << i;
    }
    return mask;
  }
};
using Baseline = Sse2;  // what every CPU of this kind has, for loops that are not worth a choice

struct Avx2 {
  static bool is_supported() {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("bmi2");
  }

  template <u8 Low, u8 High>
  [[TARGET_AVX2]] static u64 between(const u8* p) {
    u64 mask = 0;
    for (int i = 0; i < 64; i += 32) {
      const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(p + i));
      // Comparison is signed, so the range is first moved to start at -128.
      const __m256i moved = _mm256_add_epi8(bytes, _mm256_set1_epi8(char(0x80 - Low)));
      const __m256i hits = Low == High
                               ? _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(char(Low)))
                               : _mm256_cmpgt_epi8(_mm256_set1_epi8(char(High - Low - 127)), moved);
      mask |= u64{static_cast<u32>(_mm256_movemask_epi8(hits))} << i;
    }
    return mask;
  }
};

#elif defined(__aarch64__)

struct Neon {
  template <u8 Low, u8 High>
  static u64 between(const u8* p) {
    return within(p, Low, High);
  }

  static u64 within(const u8* p, u8 low, u8 high) {
    const uint8x16_t bits = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    const auto hits = [&](int i) {
      const uint8x16_t moved = vsubq_u8(vld1q_u8(p + i), vdupq_n_u8(low));
      return vandq_u8(vcleq_u8(moved, vdupq_n_u8(high - low)), bits);
    };
    // NEON has no movemask: three rounds of pairwise sums bring each byte's bit into place.
    const uint8x16_t sums = vpaddq_u8(vpaddq_u8(hits(0), hits(16)), vpaddq_u8(hits(32), hits(48)));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
  }
};
using Baseline = Neon;

#else

using Baseline = Portable;

#endif

}  // namespace tokenmill
