// Turns ids back into bytes.
#pragma once

#include <string>

#include "encode/token_table.hpp"
#include "split/passages.hpp"

namespace tokenmill {

struct UnknownId : std::runtime_error {
  explicit UnknownId(size_t position) : std::runtime_error(std::to_string(position)) {}
};

// How ids are divided into documents, and what of each is no part of its text.
struct Framing {
  u32 opening = kNoId;  // is dropped where it opens a document
  u32 closing = kNoId;
  bool as_rows = false;  // the closing id writes nothing, and ends a row
  bool continues = true;
  bool strips_prefix = false;  // the space that opens a document is dropped
};

class Decoder {
 public:
  static constexpr size_t kSlack = 16;  // `decode` may write this far past its text

  struct Output {
    u8* text;  // with room for `measure(ids) + kSlack`
    size_t size = 0;
    std::vector<u64> row_ends = {};
    std::span<const u8> is_listed = {};  // by id: 1 to list the token, 2 if it ends a document
    std::vector<KnownToken> listed = {};
  };

  explicit Decoder(const TokenTable& tokens) : bytes_(tokens.bytes.size() + kSlack) {
    std::ranges::copy(tokens.bytes, bytes_.begin());
    for (size_t id = 0; id < tokens.size(); ++id) {
      spans_.push_back({size_t(tokens[id].data() - tokens.bytes.data()), tokens[id].size()});
    }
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

  template <class Id>
  void decode(std::span<const Id> ids, const Framing& framing, Output& output) const {
    if (output.is_listed.empty()) return decode<Id, false>(ids, framing, output);
    if (output.is_listed.size() < spans_.size()) throw std::invalid_argument("a flag for each id");
    decode<Id, true>(ids, framing, output);
  }

 private:
  struct Span {
    size_t start, size;
  };

  template <class Id, bool kLists>
  void decode(std::span<const Id> ids, const Framing framing, Output& output) const {
    u8* out = output.text;
    const Span* const spans = spans_.data();
    const u8* const bytes = bytes_.data();
    const auto write = [&](Id id) {
      const auto [start, size] = spans[id];
      std::memcpy(out, bytes + start, kSlack);
      if (size > kSlack) std::memcpy(out, bytes + start, size);
      if (kLists && output.is_listed[id]) {
        const u32 place = out - output.text;
        output.listed.push_back({place, u32(place + size), u32(id), output.is_listed[id] == 2});
      }
      out += size;
    };
    bool opens = !framing.continues;
    for (auto id = ids.begin(), end = ids.end(); id != end; opens = true) {
      if (opens && *id == framing.opening && ++id == end) break;
      if (opens && framing.strips_prefix && *id != framing.closing) {
        const auto [start, size] = spans[*id++];
        out = std::copy(bytes + start + (bytes[start] == ' '), bytes + start + size, out);
      }
      while (id != end && *id != framing.closing) write(*id++);
      if (id == end) break;
      framing.as_rows ? output.row_ends.push_back(out - output.text) : write(*id);
      ++id;
    }
    output.size = out - output.text;
  }

  std::vector<Span> spans_;
  std::vector<u8> bytes_;
};

}  // namespace tokenmill
