// Writes tokens in another alphabet, a buffer at a time, so that a token of any size costs no
// memory.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "base.hpp"

namespace tokenmill {

class Speller {
 public:
  using Alphabet = std::array<std::string, 256>;  // each byte's spelling, of 1 to 7 bytes

  Speller(const Alphabet& alphabet, std::function<void(Bytes)> write) : write_(std::move(write)) {
    for (size_t byte = 0; byte < 256; ++byte) {
      const std::string& letter = alphabet[byte];
      if (letter.empty() || letter.size() > kLongest) throw std::invalid_argument("a spelling");
      std::memcpy(letters_[byte].bytes, letter.data(), letters_[byte].size = letter.size());
    }
  }

  void spell(Bytes token) {
    for (size_t done = 0; done < token.size(); done += kStep) {
      u8* out = &buffer_[used_];
      for (const u8 byte : token.subspan(done, std::min(kStep, token.size() - done))) {
        const Letter letter = letters_[byte];
        std::memcpy(out, &letter, sizeof letter);
        out += letter.size;
      }
      used_ = out - buffer_.data();
      if (used_ >= kStep) flush();
    }
  }

  void copy(Bytes text) {
    if (used_ + text.size() < kStep) {
      std::copy(text.begin(), text.end(), &buffer_[std::exchange(used_, used_ + text.size())]);
    } else {
      flush();
      write_(text);
    }
  }

  void flush() { write_({buffer_.data(), std::exchange(used_, 0)}); }

 private:
  static constexpr size_t kStep = 1 << 16, kLongest = 7;

  struct Letter {
    u8 bytes[kLongest], size;
  };

  std::array<Letter, 256> letters_{};
  std::function<void(Bytes)> write_;
  std::vector<u8> buffer_ = std::vector<u8>(kStep + kStep * sizeof(Letter));
  size_t used_ = 0;  // below kStep between calls
};

}  // namespace tokenmill
