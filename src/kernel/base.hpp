// Types, hashing and large allocations that the whole kernel shares.
#pragma once

#include <sys/mman.h>

#include <bit>
#include <cstdint>
#include <cstring>
#include <new>
#include <random>
#include <span>
#include <stdexcept>
#include <string_view>
#include <utility>

#define ALWAYS_INLINE [[gnu::always_inline]] inline
#define ALWAYS_INLINED __attribute__((always_inline))  // the same for a lambda

namespace tokenmill {

static_assert(std::endian::native == std::endian::little);

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using std::size_t;
using Bytes = std::span<const u8>;

inline constexpr u32 kIdBits = 21;  // two ids and a rank fit one 64-bit word
inline constexpr u32 kNoId = (1u << kIdBits) - 1;

template <class T>
ALWAYS_INLINE T load(const u8* p) {
  T value;
  std::memcpy(&value, p, sizeof value);
  return value;
}

// The empty statement stops GCC from dropping every call of a function that only prefetches.
ALWAYS_INLINE void prefetch_line(const void* p) {
  __builtin_prefetch(p);
  asm volatile("");
}

inline Bytes as_bytes(std::string_view text) {
  return {reinterpret_cast<const u8*>(text.data()), text.size()};
}
inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// A multiply-fold hash. Tables seed it at random, so no text can be made to collide in them; with
// a fixed seed it gives the same on every machine.
struct Hasher {
  u64 a, b;

  static Hasher fixed(u64 salt) {
    return {0x9E3779B97F4A7C15 * (2 * salt + 1), 0xC2B2AE3D27D4EB4F};
  }

  static Hasher random() {
    thread_local std::mt19937_64 seeds{std::random_device{}()};
    return {seeds(), seeds()};
  }

  ALWAYS_INLINE static u64 fold(u64 x, u64 y) {
    const auto product = static_cast<unsigned __int128>(x) * y;
    return static_cast<u64>(product) ^ static_cast<u64>(product >> 64);
  }

  // The last multiplication spreads similar keys evenly over the top bits, which pick a slot.
  ALWAYS_INLINE u64 operator()(u64 x, u64 y) const {
    return fold(x ^ a, y ^ b) * 0x9E3779B97F4A7C15;
  }

  u64 operator()(Bytes text) const {
    u8 padded[16] = {};
    const u8 *p = text.data(), *last = padded;
    u64 hash = text.size();
    if (text.size() >= 16) {
      for (last = p + text.size() - 16; p < last; p += 16) {
        hash = std::rotl(hash, 23) * 5 + fold(load<u64>(p) ^ a, load<u64>(p + 8) ^ b);
      }
    } else if (!text.empty()) {
      std::memcpy(padded, p, text.size());
    }
    return (*this)(fold(load<u64>(last) ^ a, load<u64>(last + 8) ^ b), hash);
  }
};

// A zeroed array. A large one comes straight from the system: freeing it really gives the memory
// back, and huge pages spare random access most of its page faults. A small one does not, since
// unmapping interrupts every other thread.
template <class T>
class Pages {
 public:
  enum Use { kDense, kSparse };  // most pages of a sparse array are never touched

  Pages() = default;
  explicit Pages(size_t size, [[maybe_unused]] Use use = kDense) : size_(size) {
    void* memory =
        is_large() ? mmap(nullptr, bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0)
                   : std::memset(operator new(bytes(), kCacheLine), 0, bytes());
    if (memory == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    if (is_large() && use == kDense) madvise(memory, bytes(), MADV_HUGEPAGE);
#endif
    data_ = static_cast<T*>(memory);
  }
  Pages(Pages&& other) noexcept { *this = std::move(other); }
  Pages& operator=(Pages&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Pages() {
    if (is_large()) {
      munmap(data_, bytes());
    } else {
      operator delete(data_, kCacheLine);
    }
  }

  // Keeps the first `used` items. Linux can move their pages, and so copies nothing.
  void grow(size_t size, size_t used) {
#ifdef MREMAP_MAYMOVE
    if (is_large()) {
      void* memory = mremap(data_, bytes(), size * sizeof(T), MREMAP_MAYMOVE);
      if (memory == MAP_FAILED) throw std::bad_alloc();
      data_ = static_cast<T*>(memory), size_ = size;
      return;
    }
#endif
    const Pages old = std::exchange(*this, Pages(size));
    std::memcpy(data_, old.data_, used * sizeof(T));
  }

  T& operator[](size_t i) const { return data_[i]; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  size_t size() const { return size_; }
  size_t bytes() const { return size_ * sizeof(T); }

 private:
  static constexpr std::align_val_t kCacheLine{64};

  bool is_large() const { return bytes() >= 2 << 20; }

  T* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace tokenmill
