// Turns ids back into bytes.
#pragma once

#include <memory>
#include <string>

#include "encode/token_table.hpp"
#include "split/input.hpp"

namespace tokenmill {

struct UnknownId : std::runtime_error {
  size_t position;
  explicit UnknownId(size_t at) : std::runtime_error("an unknown id"), position(at) {}
};

// How ids are divided into documents, and what of each is no part of its text.
struct Framing {
  Frame frame = {};      // its opening is dropped where it opens a document
  bool as_rows = false;  // the closing id writes nothing, and ends a row
  bool continues = true;
  bool strips_prefix = false;  // the space that opens a document is dropped
};

// Bytes whose number is not known beforehand. Unlike a vector, it does not clear its spare room.
class TextBuffer {
 public:
  Bytes bytes() const { return {memory_.get(), size_}; }

  // Gives the place after the bytes so far. What is written there counts after `keep`.
  u8* room_for(size_t more) {
    if (size_ + more > capacity_) {
      capacity_ = std::max(size_ + more, 2 * capacity_);
      const auto old = std::exchange(memory_, std::unique_ptr<u8[]>(new u8[capacity_]));
      std::copy_n(old.get(), size_, memory_.get());
    }
    return memory_.get() + size_;
  }
  void keep(const u8* end) { size_ = end - memory_.get(); }

  void append(Bytes more) { keep(std::ranges::copy(more, room_for(more.size())).out); }

 private:
  std::unique_ptr<u8[]> memory_;
  size_t size_ = 0, capacity_ = 0;
};

class Decoder {
 public:
  struct Output {
    TextBuffer text;
    std::vector<u64> document_ends;
    std::vector<KnownToken> listed;
  };

  explicit Decoder(const TokenTable& tokens)
      : bytes_(tokens.bytes.begin(), tokens.bytes.end()),
        ends_(tokens.ends.begin(), tokens.ends.end()),
        short_tokens_(tokens.size()) {
    for (size_t id = 0; id < tokens.size(); ++id) {
      if (tokens[id].size() > sizeof ShortToken::bytes) continue;
      std::ranges::copy(tokens[id], short_tokens_[id].bytes);
      short_tokens_[id].size = tokens[id].size();
    }
  }

  // `is_listed` is by id: 1 to list the token, 2 if it also ends a document.
  template <class Id>
  Output decode(std::span<const Id> ids, const Framing& framing, Bytes is_listed = {}) const {
    if (!is_listed.empty() && is_listed.size() < ends_.size()) {
      throw std::invalid_argument("a flag for each id");
    }
    Output output;
    TextBuffer& text = output.text;
    text.room_for(ids.size() * kUsualBytes);
    const auto token_at = [&](size_t at) {
      if (ids[at] >= ends_.size()) throw UnknownId(at);
      const Bytes token = TokenTable{bytes_, ends_, {}}[ids[at]];
      return token.empty() ? throw UnknownId(at) : token;
    };
    const u32 closing = framing.frame.closing;
    bool opens = !framing.continues;
    for (size_t at = 0; at < ids.size();) {
      Bytes token = token_at(at);
      if (const auto& opening = framing.frame.opening;
          opens && ids.size() - at >= opening.size() &&
          std::ranges::equal(ids.subspan(at, opening.size()), opening)) {
        if ((at += opening.size()) == ids.size()) break;
        token = token_at(at);
      }
      const Id id = ids[at];
      const u32 place = text.bytes().size();
      if (opens && framing.strips_prefix && id != closing) {
        text.append(token.subspan(token[0] == ' '));
      } else if (id != closing || !framing.as_rows) {
        text.append(token);
        if (!is_listed.empty() && is_listed[id]) {
          output.listed.push_back({place, u32(place + token.size()), u32(id), is_listed[id] == 2});
        }
      }
      ++at;
      if ((opens = id == closing)) {
        output.document_ends.push_back(text.bytes().size());
        continue;
      }
      const auto some = ids.subspan(at, std::min(kAtOnce, ids.size() - at));
      at += is_listed.empty()
                ? append_plain(some, text, [=](Id id) { return id == closing; })
                : append_plain(some, text, [=](Id id) { return id == closing || is_listed[id]; });
    }
    return output;
  }

 private:
  static constexpr size_t kUsualBytes = 6, kAtOnce = 1024;

  struct alignas(16) ShortToken {
    u8 bytes[15];
    u8 size;  // 0 if the token is longer, or there is none
  };

  // The quick way, for as many of the first ids as need nothing else. Gives their number.
  template <class Id, class IsTelling>
  size_t append_plain(std::span<const Id> ids, TextBuffer& text, IsTelling is_telling) const {
    u8* out = text.room_for(ids.size() * sizeof(ShortToken));
    const std::span<const ShortToken> tokens = short_tokens_;
    const Id *id = ids.data(), *end = id + ids.size();
#pragma GCC unroll 8
    for (; id != end; ++id) {
      const size_t own = *id;
      if (own >= tokens.size() || is_telling(own)) break;
      const size_t size = tokens[own].size;
      if (!size) break;
      std::memcpy(out, &tokens[own], sizeof(ShortToken));  // all of it, so its size needs no branch
      out += size;
    }
    text.keep(out);
    return id - ids.data();
  }

  std::vector<u8> bytes_;
  std::vector<u64> ends_;
  std::vector<ShortToken> short_tokens_;  // by id
};

}  // namespace tokenmill
