// A 128-bit hash of a text without the white space at its ends, which a text file puts around its
// separators and a row does not.
#pragma once

#include <algorithm>
#include <array>

#include "split/unicode.hpp"

namespace tokenmill {

// Takes a text in any number of parts, each of whole characters.
class TextHash {
 public:
  using Digest = std::array<u64, 2>;

  void add(Bytes text) {
    const u8 *p = text.data(), *end = p + text.size(), *stop = end;
    while (!all_.size && p < end && decode(p, end).kind == Space) p += decode(p, end).size;
    while (stop > p && decode_before(p, stop).kind == Space) stop -= decode_before(p, stop).size;
    if (p < stop) {
      all_.add(p, stop);
      trimmed_ = all_;
    }
    all_.add(stop, end);
  }

  // It is then ready for the next text.
  Digest finish() {
    State last = trimmed_;
    *this = {};
    std::fill(last.held + last.size % 16, last.held + 16, 0);
    last.absorb(last.held);
    const auto [a, b] = last.lanes;
    return {Hasher::fixed(3)(a, last.size), Hasher::fixed(4)(b, last.size)};
  }

 private:
  struct State {
    Digest lanes{0x243F6A8885A308D3, 0x13198A2E03707344};
    u64 size = 0;
    u8 held[16] = {};  // the bytes past the last multiple of 16

    // No UTF-8 has the byte FF, so no text can make the first factors zero.
    ALWAYS_INLINE void absorb(const u8* p) {
      const u64 x = load<u64>(p), y = load<u64>(p + 8);
      lanes[0] = Hasher::fold(x ^ 0xA4093822FF9F31D1, y ^ lanes[0]);
      lanes[1] = Hasher::fold(y ^ 0x882EFA98EC4EFF89, x ^ lanes[1]);
    }

    void add(const u8* p, const u8* end) {
      if (p == end) return;
      const size_t used = size % 16;
      size += end - p;
      if (used) {
        const size_t taken = std::min<size_t>(16 - used, end - p);
        std::memcpy(held + used, p, taken);
        if (used + taken < 16) return;
        absorb(held);
        p += taken;
      }
      State local = *this;  // bytes may alias a member, which would keep the lanes in memory
      for (; end - p >= 16; p += 16) local.absorb(p);
      lanes = local.lanes;
      std::memcpy(held, p, end - p);
    }
  };

  State all_, trimmed_;  // the second leaves out the white space that ends the text so far
};

}  // namespace tokenmill
