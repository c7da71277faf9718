// The characters outside ASCII that a word may start out with as one token each.
//
// In SentencePiece they are base symbols. In BPE on bytes they are a short cut past most of the
// merges of such text: if no merge can take a part of a character before it is whole, and none can
// use it any earlier, it may as well be whole from the start.
#pragma once

#include "encode/merge_table.hpp"
#include "split/unicode.hpp"

namespace tokenmill {

class Characters {
 public:
  Characters() = default;

  static Characters base_symbols(const TokenTable& tokens, Bytes is_ordinary) {
    Characters found;
    found.are_base_symbols_ = true;
    each_character(tokens, [&](u32 id, u32 code) {
      if (is_ordinary[id]) found.add(code, id, 0);
    });
    return found;
  }

  // `table` has the merges of `tokens`.
  static Characters short_cuts(const TokenTable& tokens, const MergeTable& table) {
    Characters found;
    each_character(tokens, [&](u32 id, u32 code) {
      const auto [result, last_rank] = merged_alone(tokens[id], table);
      if (result == id) found.add(code, id, last_rank);
    });
    if (!found.empty()) found.note_merges(tokens);
    return found;
  }

  bool empty() const { return !by_code_.size(); }
  bool are_base_symbols() const { return are_base_symbols_; }

  // The token for the character `c` at `p` in the word, or kNoId if it must start out as bytes.
  ALWAYS_INLINE u32 id_of(Char c, const u8* p, Bytes word) const {
    const auto [flipped_id, last_rank] = by_code_[c.code];
    const u8* after = p + c.size;
    const u32 head = p == word.data() ? kNoId : takes_head_[load<u16>(p - 1)];
    const u32 tail = after == word.data() + word.size() ? kNoId : takes_tail_[load<u16>(after - 1)];
    return std::min(head, tail) > last_rank ? flipped_id ^ kNoId : kNoId;
  }

 private:
  struct Entry {
    u32 flipped_id;  // zero for kNoId, so that most pages are never touched
    u32 last_rank;   // the highest among the merges that make it
  };

  template <class Visit>
  static void each_character(const TokenTable& tokens, Visit&& visit) {
    for (u32 id = 0; id < tokens.size(); ++id) {
      const Bytes token = tokens[id];
      if (token.size() < 2 || token.size() != size_t(std::countl_one(token[0]))) continue;
      const Char c = decode(token.data(), token.data() + token.size());
      if (c.size == token.size()) visit(id, c.code);
    }
  }

  // The one token that a character's bytes become, or kNoId, and the highest rank on the way.
  static std::pair<u32, u32> merged_alone(Bytes character, const MergeTable& table) {
    u32 ids[4], last_rank = 0;
    std::ranges::transform(character, ids, [&](u8 byte) { return table.byte_ids()[byte]; });
    for (size_t size = character.size(); size > 1; --size) {
      std::pair<u32, size_t> least{kNoId, 0};
      for (size_t i = 0; i + 1 < size; ++i) {
        least = std::min(least, {table.rank_of(table.prefetch(ids[i], ids[i + 1])), i});
      }
      const auto [rank, place] = least;
      if (rank == kNoId) return {kNoId, kNoId};
      last_rank = std::max(last_rank, rank);
      ids[place] = table.result(rank);
      std::shift_left(ids + place + 1, ids + size, 1);
    }
    return {ids[0], last_rank};
  }

  void add(u32 code, u32 id, u32 last_rank) {
    if (empty()) {
      by_code_ = Pages<Entry>(0x110000, Pages<Entry>::kSparse);
      takes_head_ = takes_tail_ = std::vector<u32>(1 << 16, kNoId);
    }
    by_code_[code] = {id ^ kNoId, last_rank};
  }

  void note_merges(const TokenTable& tokens) {
    struct Edges {
      u8 first, last;
      bool is_head, is_tail;  // it may be the start, or the end, of a character but not all of it
      u32 first_use;
    };
    std::vector<Edges> edges(tokens.size());
    for (size_t id = 0; id < tokens.size(); ++id) {
      const Bytes token = tokens[id];
      if (token.empty()) continue;
      const bool is_head = token.size() < size_t(std::countl_one(token[0]));
      edges[id] = {token[0], token.back(), is_head, is_continuation(token[0]), kNoId};
    }
    for (u32 rank = tokens.merges.size(); rank--;) {
      Edges &left = edges.at(tokens.merges[rank].left),
            &right = edges.at(tokens.merges[rank].right);
      left.first_use = right.first_use = rank;
      if (right.is_head) takes_head_[left.last | right.first << 8] = rank;
      if (left.is_tail) takes_tail_[left.last | right.first << 8] = rank;
    }
    each_character(tokens, [&](u32 id, u32 code) {
      if (edges[id].first_use <= by_code_[code].last_rank) by_code_[code] = {};
    });
  }

  bool are_base_symbols_ = false;
  Pages<Entry> by_code_;
  // By the two bytes that meet: the first merge that takes a part of the character after, or
  // before.
  std::vector<u32> takes_head_, takes_tail_;
};

}  // namespace tokenmill
