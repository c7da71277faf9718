// What the kernel must compute, in the plainest way. Only the scalar Matcher and the table of
// classes come from the kernel itself; the Python tests judge those.
#pragma once

#include <map>
#include <set>
#include <string_view>
#include <unordered_map>

#include "encode/encoder.hpp"

namespace tokenmill::reference {

using Text = std::string_view;
using Counts = std::map<std::string, u64>;
using Ids = std::vector<u32>;

inline Bytes bytes_of(Text text) { return {reinterpret_cast<const u8*>(text.data()), text.size()}; }
inline std::string text_of(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

inline bool is_utf8(Text text) {
  constexpr u32 least_by_size[] = {0, 0, 0x80, 0x800, 0x10000};
  for (size_t i = 0; i < text.size();) {
    const u8 lead = text[i++];
    const int size = std::countl_one(lead);
    if (size == 0) continue;
    if (size == 1 || size > 4) return false;
    u32 code = lead & (0x7F >> size);
    for (int k = 1; k < size; ++k, ++i) {
      if (i == text.size() || u8(text[i]) >> 6 != 2) return false;
      code = code << 6 | (text[i] & 0x3F);
    }
    const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
    if (code < least_by_size[size] || code > 0x10FFFF || is_surrogate) return false;
  }
  return true;
}

template <Pattern P = Pattern{}>
size_t pre_token_size(Pattern pattern, Bytes text) {
  if constexpr (P != Pattern::none) {
    if (pattern != P) return pre_token_size<Pattern{int(P) + 1}>(pattern, text);
  }
  return Matcher<P>{text.data() + text.size()}.pre_token(text.data()) - text.data();
}

inline Text without_trailing_space(Text text) {
  while (!text.empty()) {
    size_t last = text.size() - 1;
    while (last > 0 && is_continuation(text[last])) --last;
    const Bytes tail = bytes_of(text.substr(last));
    const Char c = decode(tail.data(), tail.data() + tail.size());
    if (c.kind != Space || c.size != tail.size()) break;
    text.remove_suffix(c.size);
  }
  return text;
}

// A pre-token, or else the id that follows a passage.
struct Piece {
  Text word;
  u32 id = kNoId;
  bool ends_document = false;

  bool operator==(const Piece&) const = default;
};
using Pieces = std::vector<Piece>;

inline constexpr u32 kEndOfText = 0;

inline Pieces split(const Block& block, Pattern pattern, const std::vector<AddedToken>& specials) {
  const Text text{reinterpret_cast<const char*>(block.text.data()), block.text.size()};
  const std::set<size_t> cuts(block.cuts.begin(), block.cuts.end());
  Pieces pieces;
  const auto add_passage = [&](size_t start, size_t stop) {
    if (pattern == Pattern::custom && start < stop) {
      pre_token_size(Pattern::none, block.text.subspan(start, stop - start));
    }
    for (size_t size; start < stop; start += size) {
      if (pattern == Pattern::custom) {
        for (size = 1; start + size < stop && !cuts.contains(start + size);) ++size;
      } else {
        size = pre_token_size(pattern, block.text.subspan(start, stop - start));
      }
      pieces.push_back({text.substr(start, size)});
    }
  };

  size_t start = 0;
  if (block.row_ends) {
    for (const u64 stop : *block.row_ends) {
      add_passage(std::exchange(start, stop), stop);
      pieces.push_back({{}, kEndOfText, true});
    }
    add_passage(start, text.size());
    return pieces;
  }
  for (size_t at = 0; at < text.size();) {
    const AddedToken* longest = nullptr;
    for (const AddedToken& special : specials) {
      const bool is_longer = !longest || special.text.size() > longest->text.size();
      if (is_longer && text.substr(at).starts_with(special.text)) longest = &special;
    }
    if (!longest) {
      ++at;
      continue;
    }
    const Text passage = text.substr(start, at - start);
    const Text kept = longest->strips_left ? without_trailing_space(passage) : passage;
    add_passage(start, start + kept.size());
    pieces.push_back({{}, longest->id, longest->ends_document});
    start = at += longest->text.size();
  }
  add_passage(start, text.size());
  return pieces;
}

// Joins the pair wherever it occurs, from left to right.
inline Ids joined(const Ids& word, const MergeRule& rule) {
  Ids result;
  for (size_t i = 0; i < word.size(); ++i) {
    const bool is_pair = i + 1 < word.size() && word[i] == rule.left && word[i + 1] == rule.right;
    result.push_back(is_pair ? rule.result : word[i]);
    i += is_pair;
  }
  return result;
}

struct Model {
  std::array<u32, 256> byte_ids;
  std::vector<MergeRule> rules;
  std::unordered_map<std::string, u32> whole_words;

  Merger merger() const {
    std::vector<TokenAndId> words;
    for (const auto& [word, id] : whole_words) {
      if (!word.empty()) words.emplace_back(bytes_of(word), id);
    }
    return Merger(MergeTable(byte_ids, rules), {}, words);
  }

  // Merges the pair of lowest rank, the leftmost first, until none is left.
  Ids encode(Text word) const {
    if (whole_words.contains(std::string(word))) return {whole_words.at(std::string(word))};
    Ids ids, ranks;
    for (const u8 byte : word) ids.push_back(byte_ids[byte]);
    const auto rank_at = [&](size_t i) {
      for (u32 rank = rules.size(); i + 1 < ids.size() && rank--;) {  // the later of two counts
        if (rules[rank].left == ids[i] && rules[rank].right == ids[i + 1]) return rank;
      }
      return kNoId;
    };
    for (size_t i = 0; i < ids.size(); ++i) ranks.push_back(rank_at(i));
    for (;;) {
      const size_t i = std::min_element(ranks.begin(), ranks.end()) - ranks.begin();
      if (ranks[i] == kNoId) return ids;
      ids[i] = rules[ranks[i]].result;
      ids.erase(ids.begin() + i + 1);
      ranks.erase(ranks.begin() + i + 1);
      ranks[i] = rank_at(i);
      if (i > 0) ranks[i - 1] = rank_at(i - 1);
    }
  }
};

}  // namespace tokenmill::reference
