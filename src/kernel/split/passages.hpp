// The first half of encoding, in HF's order: added tokens are matched, the text between them is
// normalised, and more added tokens are matched in that. What is left are passages to be split.
#pragma once

#include <optional>

#include "split/added_tokens.hpp"
#include "split/normalizer.hpp"

namespace tokenmill {

struct KnownToken {
  u32 start, stop, id, ends_document;
};

// Documents, back to back. The first may have begun in an earlier block, and the last may go on in
// a later one. Nothing past the text's end is ever read.
struct Block {
  Bytes text;
  // Where the documents end, if special tokens stay text. Without it they are recognised, and the
  // end-of-text token ends each document.
  std::optional<std::span<const u64>> row_ends;
  std::span<const u32> cuts;  // for Pattern::custom: where in `Passages::text` pre-tokens end
  bool continues = false;     // the text starts inside a passage
  std::optional<bool> sees_specials = std::nullopt;  // overrules the above
  std::span<const KnownToken> known = {};            // added tokens that need no search
};

// Text from where the one before ended up to `stop`, and then the token `id` up to `token_stop`.
struct Passage {
  u32 stop, token_stop;
  u32 id;  // kNoId at the end of a row or of the block
  bool ends_document;
};

class Passages {
 public:
  Bytes text;  // what the block's ids decode to: its own text, unless `is_rewritten`
  bool is_rewritten = false;
  std::vector<Passage> list;
  std::vector<u32> changed;  // the documents that do not decode to themselves, by index
  size_t documents = 0;

  // Calls visit(start, passage) for each.
  template <class Visit>
  void each(Visit&& visit) const {
    u32 start = 0;
    for (const Passage& passage : list) visit(std::exchange(start, passage.token_stop), passage);
  }

  std::vector<u64> document_stops() const {
    std::vector<u64> stops;
    for (const Passage& passage : list) {
      if (passage.ends_document) stops.push_back(passage.token_stop);
    }
    return stops;
  }

 private:
  friend class PassageFinder;
  std::vector<u8> rewritten_;
};

// The tokens of the two passes, and what is done to the text between them.
struct Preparation {
  AddedTokens raw, normalized;
  Normalizer normalizer;
};

// Works through one block. No text is copied until some of it differs from the block's.
class PassageFinder {
 public:
  static Passages find(const Preparation& preparation, const Block& block) {
    if (block.text.size() >= 1u << 31) throw std::length_error("a block must be under 2 GiB");
    PassageFinder finder(preparation, block);
    u64 start = 0;
    for (const u64 stop : block.row_ends.value_or(std::span<const u64>{})) {
      if (stop < start || stop > block.text.size()) throw std::out_of_range("a row's end");
      finder.add_document(std::exchange(start, stop), stop, true);
    }
    if (!block.row_ends || start < block.text.size()) {
      finder.add_document(start, block.text.size(), false);
    }
    Passages& found = finder.found_;
    found.text = finder.written();
    found.is_rewritten |= !found.changed.empty() && found.text.size() != block.text.size();
    return std::move(found);
  }

 private:
  PassageFinder(const Preparation& preparation, const Block& block)
      : preparation_(preparation),
        normalizer_(preparation.normalizer),
        block_(block),
        known_(block.known),
        sees_specials_(block.sees_specials.value_or(!block.row_ends)),
        is_continued_(block.continues),
        opens_document_(!is_continued_),
        document_(block.text.data()),
        is_whole_document_(!is_continued_) {}

  void add_document(size_t start, size_t stop, bool is_ended) {
    add_text(start, stop);
    end_document(block_.text.data() + stop);
    end_passage({}, kNoId, is_ended);
  }

  void add_text(size_t start, size_t stop) {
    const auto between = [&](size_t to) { return block_.text.subspan(start, to - start); };
    for (; !known_.empty() && known_[0].start < stop; known_ = known_.subspan(1)) {
      const KnownToken& token = known_[0];
      if (token.start < start || token.stop < token.start || token.stop > stop) {
        throw std::out_of_range("a known token");
      }
      add_raw(between(token.start));
      start = token.start;
      add_token(between(token.stop), between(token.stop), token.id, token.ends_document);
      start = token.stop;
    }
    add_raw(between(stop));
  }

  void add_raw(Bytes text) {
    match(preparation_.raw, text, [&](Bytes raw) {
      match(preparation_.normalized, normalizer_.early(raw, is_continued_, early_),
            [&](Bytes rest) {
              write(normalizer_.late(rest, is_continued_, opens_document_, late_));
            });
    });
  }

  // Adds the tokens that it finds, and calls between(text) for what is not empty between them.
  template <class Between>
  void match(const AddedTokens& tokens, Bytes text, Between&& between) {
    const u8 *begin = text.data(), *end = begin + text.size(), *rest = begin;
    for (const u8* p = begin; sees_specials_ || tokens.has_plain();) {
      const auto [found, token] = tokens.find(p, end);
      if (!token) break;
      p = found + token->text.size();
      if (token->is_special && !sees_specials_) continue;
      if (token->is_single_word && ((found > begin && is_word(decode_before(begin, found))) ||
                                    (p < end && is_word(decode(p, end))))) {
        continue;
      }
      const u8* stop = found;
      while (token->strips_left && stop > rest && decode_before(rest, stop).kind == Space) {
        stop -= decode_before(rest, stop).size;
      }
      if (rest < stop) between(Bytes{rest, stop});
      const Bytes spelling{found, p};
      add_token(spelling, token->decoded.empty() ? spelling : as_bytes(token->decoded), token->id,
                token->ends_document);
      // As in HF, the search goes on from the token's own end, inside what it swallows.
      for (rest = p; token->strips_right && rest < end && decode(rest, end).kind == Space;) {
        rest += decode(rest, end).size;
      }
    }
    if (rest < end) between(Bytes{rest, end});
  }

  static bool is_word(Char c) { return is_among(kWordRanges, c.code); }

  void add_token(Bytes spelling, Bytes decoded, u32 id, bool ends_document) {
    ends_document &= !block_.row_ends;
    is_continued_ = opens_document_ = false;
    if (ends_document) end_document(spelling.data());
    end_passage(decoded, id, ends_document);
    if (ends_document) document_ += spelling.size(), written_document_ = size_;
  }

  void end_passage(Bytes token, u32 id, bool ends_document) {
    const u32 stop = size_;
    write(token);
    found_.list.push_back({stop, u32(size_), id, ends_document});
  }

  void end_document(const u8* stop) {
    const Bytes source{document_, stop};
    Bytes decoded = written().subspan(written_document_);
    if (normalizer_.strips_prefix && is_whole_document_ && !decoded.empty() && decoded[0] == ' ') {
      decoded = decoded.subspan(1);
    }
    const bool is_same = decoded.size() == source.size() &&
                         (decoded.data() == source.data() || as_text(decoded) == as_text(source));
    if (!is_same) found_.changed.push_back(found_.documents);
    ++found_.documents;
    document_ = stop, written_document_ = size_;
    is_continued_ = false, opens_document_ = is_whole_document_ = true;
  }

  Bytes written() const {
    return found_.is_rewritten ? Bytes(found_.rewritten_) : block_.text.first(size_);
  }

  ALWAYS_INLINE void write(Bytes part) {
    if (found_.is_rewritten || (part.data() != block_.text.data() + size_ && !part.empty())) {
      copy(part);
    }
    size_ += part.size();
  }

  void copy(Bytes part) {
    std::vector<u8>& text = found_.rewritten_;
    if (!std::exchange(found_.is_rewritten, true)) {
      text.reserve(block_.text.size() + block_.text.size() / 8 + 1);
      text.assign(block_.text.begin(), block_.text.begin() + size_);
    }
    if (size_ + part.size() >= 1u << 31) throw std::length_error("a block must be under 2 GiB");
    text.insert(text.end(), part.begin(), part.end());
  }

  const Preparation& preparation_;
  const Normalizer& normalizer_;
  const Block& block_;
  std::span<const KnownToken> known_;
  const bool sees_specials_;
  bool is_continued_, opens_document_;  // of the text that comes next
  Passages found_;
  size_t size_ = 0;  // of the text written so far
  // Where the current document starts, in the block and in the written text.
  const u8* document_;
  size_t written_document_ = 0;
  bool is_whole_document_;
  std::string early_, late_;
};

}  // namespace tokenmill
