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

  explicit Decoder(const TokenTable& tokens)
      : bytes_(tokens.bytes.begin(), tokens.bytes.end()), heads_(tokens.size()) {
    for (size_t id = 0; id < tokens.size(); ++id) {
      const Bytes token = tokens[id];
      spans_.push_back({size_t(token.data() - tokens.bytes.data()), token.size()});
      std::ranges::copy(token.first(std::min(token.size(), kSlack)), heads_[id].bytes);
      small_sizes_.push_back(token.size() <= UINT8_MAX ? token.size() : 0);
    }
  }

  // The bytes that the ids stand for. Call it before `decode`: it also checks them.
  template <class Id>
  size_t measure(std::span<const Id> ids) const {
    size_t size = 0;
    for (size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] >= small_sizes_.size()) throw UnknownId(i);
      size_t own = small_sizes_[ids[i]];
      if (!own && !(own = spans_[ids[i]].size)) throw UnknownId(i);
      size += own;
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
  struct alignas(kSlack) Head {
    u8 bytes[kSlack];
  };

  template <class Id, bool kLists>
  void decode(std::span<const Id> ids, const Framing framing, Output& output) const {
    u8* out = output.text;
    const Span* const spans = spans_.data();
    const u8* const bytes = bytes_.data();
    const Head* const heads = heads_.data();
    const u8* const small_sizes = small_sizes_.data();
    const auto write = [&](Id id) {
      size_t size = small_sizes[id];
      std::memcpy(out, &heads[id], kSlack);
      if (size - 1 >= kSlack) [[unlikely]] {
        size = spans[id].size;
        std::memcpy(out, bytes + spans[id].start, size);
      }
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
  // Most tokens need only these two, which take less of the cache.
  std::vector<Head> heads_;      // each token's first bytes
  std::vector<u8> small_sizes_;  // 0 where the size does not fit
};

}  // namespace tokenmill
