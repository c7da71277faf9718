// The instruction sets, and the choice among them at run time. Each says which of 64 bytes lie in
// a range, as one bit each, and turns such bits into positions.
#pragma once

#include <array>
#include <vector>

#include "base.hpp"

#if defined(__x86_64__)
// GCC 12 takes the vectors that its own AVX-512 header leaves undefined for a fault.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace tokenmill {

// The top bit of each byte, gathered.
ALWAYS_INLINE u64 top_bits(u64 bytes) {
  return (bytes & 0x8080808080808080) * 0x0002040810204081 >> 56;
}

// Eight bytes at a time, in ordinary registers. The others replace what they do better.
struct Portable {
  template <u8 Low, u8 High>
  static u64 between(const u8* p) {
    return within(p, Low, High);
  }

  // The same for a range that is known only at run time.
  ALWAYS_INLINE static u64 within(const u8* p, u8 low, u8 high) {
    if (low >= 0x80 || high < 0x80) return within_half(p, low, high);
    return within_half(p, low, 0x7F) | within_half(p, 0x80, high);
  }

  // Appends base + i for each bit i, and may write up to 64 entries. It needs no branch: for each
  // byte of the mask it writes eight positions from a table, and keeps as many as the byte has
  // bits.
  ALWAYS_INLINE static u32* write_positions(u64 mask, u32 base, u32* out) {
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

 private:
  ALWAYS_INLINE static u64 within_half(const u8* p, u8 low, u8 high) {
    constexpr u64 ones = 0x0101010101010101, tops = ones * 0x80;
    u64 mask = 0;
    for (int i = 0; i < 64; i += 8) {
      const u64 bytes = load<u64>(p + i), low_bits = bytes & ~tops;
      const u64 from_low = low_bits + ones * (0x80 - (low & 0x7F));
      const u64 past_high = low_bits + ones * (0x7F - (high & 0x7F));
      mask |= top_bits(from_low & ~past_high & (low & 0x80 ? bytes : ~bytes)) << i;
    }
    return mask;
  }
};

#if defined(__x86_64__)

// Only functions marked so use these instructions; the rest of the kernel runs on any x86-64.
#define TARGET_AVX2 gnu::target("avx2,bmi,bmi2,popcnt")
#define TARGET_AVX512 \
  gnu::target("avx2,bmi,bmi2,popcnt,avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2")

struct Sse2 : Portable {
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

struct Avx2 : Portable {
  static bool is_supported() {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("bmi2");
  }

  template <class Work>
  [[TARGET_AVX2, gnu::flatten]] static auto run(Work& work) {
    return work(Avx2{});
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

  [[TARGET_AVX2]] static u64 within(const u8* p, u8 low, u8 high) {
    u64 mask = 0;
    for (int i = 0; i < 64; i += 32) {
      const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(p + i));
      const __m256i moved = _mm256_sub_epi8(bytes, _mm256_set1_epi8(low));
      const __m256i kept = _mm256_min_epu8(moved, _mm256_set1_epi8(high - low));
      mask |= u64{static_cast<u32>(_mm256_movemask_epi8(_mm256_cmpeq_epi8(kept, moved)))} << i;
    }
    return mask;
  }
};

// With the byte instructions of Ice Lake, Zen 4 and later, which also no longer slow down for it.
struct Avx512 {
  static bool is_supported() {
    return Avx2::is_supported() && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2");
  }

  template <class Work>
  [[TARGET_AVX512, gnu::flatten]] static auto run(Work& work) {
    return work(Avx512{});
  }

  template <u8 Low, u8 High>
  [[TARGET_AVX512]] static u64 between(const u8* p) {
    const __m512i bytes = _mm512_loadu_si512(p);
    if constexpr (Low == High) return _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(Low));
    return within(p, Low, High);
  }

  [[TARGET_AVX512]] static u64 within(const u8* p, u8 low, u8 high) {
    const __m512i moved = _mm512_sub_epi8(_mm512_loadu_si512(p), _mm512_set1_epi8(low));
    return _mm512_cmple_epu8_mask(moved, _mm512_set1_epi8(high - low));
  }

  [[TARGET_AVX512]] static u32* write_positions(u64 mask, u32 base, u32* out) {
    static constexpr auto kPlaces = [] {
      std::array<u8, 64> places{};
      for (u8 i = 0; i < 64; ++i) places[i] = i;
      return places;
    }();
    __m512i places = _mm512_maskz_compress_epi8(mask, _mm512_loadu_si512(&kPlaces));
    const int count = std::popcount(mask);
    for (int i = 0; i < 48 || i < count; i += 16) {  // a branch before the last would be a guess
      const __m512i some = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(places));
      _mm512_storeu_si512(out + i, _mm512_add_epi32(some, _mm512_set1_epi32(base)));
      places = _mm512_alignr_epi32(places, places, 4);
    }
    return out + count;
  }
};

#elif defined(__aarch64__)

struct Neon : Portable {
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

enum class Backend { avx512, avx2, neon, portable };

inline const char* name_of(Backend backend) {
  return std::array{"avx512", "avx2", "neon", "portable"}[int(backend)];
}

// Those that this CPU can run, the fastest first.
inline std::vector<Backend> backends() {
  std::vector<Backend> found;
#if defined(__x86_64__)
  if (Avx512::is_supported()) found.push_back(Backend::avx512);
  if (Avx2::is_supported()) found.push_back(Backend::avx2);
#elif defined(__aarch64__)
  found.push_back(Backend::neon);
#endif
  found.push_back(Backend::portable);
  return found;
}

// Calls work(cpu), which is compiled for each back end with all that it calls. So keep it small.
template <class Work>
auto run_on([[maybe_unused]] Backend backend, Work&& work) {
#if defined(__x86_64__)
  if (backend == Backend::avx512) return Avx512::run(work);
  if (backend == Backend::avx2) return Avx2::run(work);
#elif defined(__aarch64__)
  if (backend == Backend::neon) return work(Neon{});
#endif
  return work(Portable{});
}

}  // namespace tokenmill
