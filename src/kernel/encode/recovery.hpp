// The merges of a vocabulary that has only ranks, as tiktoken's and SentencePiece's have.
//
// Those join any two neighbours that make a token, lowest rank first and then leftmost. Wherever a
// token forms, its parts go through the same steps as they do alone, so it always forms from the
// same pair: that pair is its merge.
#pragma once

#include <queue>

#include "encode/token_table.hpp"
#include "split/unicode.hpp"

namespace tokenmill {

struct RecoveredMerges {
  std::vector<MergeRule> merges;
  bool has_unreachable = false;  // a token that does not form alone
};

// `ranks` is by id, with kNoId for a token that takes no part. Two tokens may have one rank.
inline RecoveredMerges recover_merges(const TokenTable& tokens, std::span<const u32> ranks,
                                      bool is_character_level) {
  if (ranks.size() != tokens.size()) throw std::invalid_argument("each id needs a rank");
  std::vector<TokenAndId> entries;
  for (u32 id = 0; id < tokens.size(); ++id) {
    if (ranks[id] != kNoId && !tokens[id].empty()) entries.emplace_back(tokens[id], id);
  }
  const TokenIndex index(entries);
  const u8* readable_end = tokens.bytes.data() + tokens.bytes.size();

  RecoveredMerges found;
  using Pair = std::tuple<u32, u32, u32, u32>;  // rank, start, middle, end
  std::vector<Pair> waiting;
  std::vector<u32> end_of, start_of;  // of each part, by its other edge; 0 once it is joined on
  for (const auto& [token, id] : entries) {
    const u32 size = token.size();
    const auto id_of = [&, &token = token](u32 start, u32 end) {
      return index.find(token.subspan(start, end - start), readable_end);
    };
    const auto offer = [&](u32 start, u32 middle, u32 end) {
      if (const u32 joined = end - start < size ? id_of(start, end) : kNoId; joined != kNoId) {
        waiting.emplace_back(ranks[joined], start, middle, end);
        std::ranges::push_heap(waiting, std::greater{});
      }
    };
    waiting.clear(), end_of.assign(size + 1, 0), start_of.assign(size + 1, 0);
    size_t parts = 0;
    for (u32 start = 0, end; start < size; start = end, ++parts) {
      end = start + (is_character_level ? decode(&token[start], &token.back() + 1).size : 1);
      end_of[start] = end, start_of[end] = start;
      if (start) offer(start_of[start], start, end);
    }
    while (parts > 2 && !waiting.empty()) {
      std::ranges::pop_heap(waiting, std::greater{});
      const auto [rank, start, middle, end] = waiting.back();
      waiting.pop_back();
      if (end_of[start] != middle || end_of[middle] != end) continue;
      end_of[middle] = 0, end_of[start] = end, start_of[end] = start, --parts;
      if (start) offer(start_of[start], start, end);
      if (end < size) offer(start, end, end_of[end]);
    }
    if (parts == 2) found.merges.push_back({id_of(0, end_of[0]), id_of(end_of[0], size), id});
    found.has_unreachable |= parts > 2;
  }
  // Tokens of one rank are runs of spaces, which grow from the left: a longer left part goes first.
  std::ranges::stable_sort(found.merges, {}, [&](const MergeRule& rule) {
    return std::pair{ranks[rule.result], rule.left == kNoId ? 0 : ~tokens[rule.left].size()};
  });
  return found;
}

}  // namespace tokenmill
