// Turns ids back into bytes.
#pragma once

#include <string>
#include <vector>

#include "base.hpp"

namespace tokenmill {

struct UnknownId : std::runtime_error {
  explicit UnknownId(size_t position) : std::runtime_error(std::to_string(position)) {}
};

class Decoder {
 public:
  static constexpr size_t kSlack = 16;  // `decode` may write this far past its text

  // By id; an id that is not in use has an empty token.
  explicit Decoder(std::span<const Bytes> tokens) {
    for (const Bytes token : tokens) {
      spans_.push_back({bytes_.size(), token.size()});
      bytes_.insert(bytes_.end(), token.begin(), token.end());
    }
    bytes_.resize(bytes_.size() + kSlack);
  }

  // The bytes that the ids stand for. Call it before `decode`: it also checks them.
  template <class Id>
  size_t measure(std::span<const Id> ids) const {
    size_t size = 0;
    for (size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] >= spans_.size() || spans_[ids[i]].size == 0) throw UnknownId(i);
      size += spans_[ids[i]].size;
    }
    return size;
  }

  // Returns the size of the text. The id `row_separator` writes nothing, and ends a row.
  template <class Id>
  size_t decode(std::span<const Id> ids, u8* text, u32 row_separator,
                std::vector<u64>& row_ends) const {
    u8* out = text;
    const Span* const spans = spans_.data();
    const u8* const bytes = bytes_.data();
    for (const Id id : ids) {
      if (id == row_separator) {
        row_ends.push_back(out - text);
        continue;
      }
      const auto [start, size] = spans[id];
      std::memcpy(out, bytes + start, kSlack);
      if (size > kSlack) std::memcpy(out, bytes + start, size);
      out += size;
    }
    return out - text;
  }

 private:
  struct Span {
    size_t start, size;
  };
  std::vector<Span> spans_;
  std::vector<u8> bytes_;
};

}  // namespace tokenmill
