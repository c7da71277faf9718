// The walker accepts any ids that keep to the split of their text, and no others.
#pragma once

#include <thread>

#include "property.hpp"
#include "verify/walker.hpp"

namespace tokenmill::testing {

// A text's pre-tokens, each cut into tokens at random.
template <class Id>
struct Tokenized {
  std::string tokens = std::string(kSpecialIds, '#');
  std::vector<u64> ends;
  std::map<std::string, Id> known;
  std::vector<Id> ids;
  std::vector<u64> document_ends;
  std::set<std::vector<Id>> runs;
  std::vector<size_t> seams;  // the places in `ids` that lie between two pre-tokens

  Tokenized(Dice& dice, const Pieces& pieces) {
    while (ends.size() < kSpecialIds) ends.push_back(ends.size() + 1);
    cut_again(dice, pieces);
  }

  // The tokens and the runs of earlier cuts are kept.
  void cut_again(Dice& dice, const Pieces& pieces) {
    ids.clear(), document_ends.clear(), seams.clear();
    const size_t longest = dice.pick<size_t>({2, 8, 1000});
    bool follows_word = false;
    for (const Piece& piece : pieces) {
      if (std::exchange(follows_word, !piece.word.empty()) && follows_word) {
        seams.push_back(ids.size());
      }
      std::vector<Id> run;
      for (Text rest = piece.word; !rest.empty();) {
        const Text token = rest.substr(0, 1 + dice.below(longest));
        run.push_back(id_of(std::string(token)));
        rest.remove_prefix(token.size());
      }
      ids.insert(ids.end(), run.begin(), run.end());
      run.empty() ? ids.push_back(piece.id) : void(runs.insert(run));
      if (piece.ends_document) document_ends.push_back(ids.size());
    }
  }

  TokenTable table() const { return {bytes_of(tokens), ends, {}}; }

  Id id_of(const std::string& token) {
    const auto [entry, is_new] = known.emplace(token, ends.size());
    if (is_new) ends.push_back((tokens += token).size());
    return entry->second;
  }

  // The same text, with one token in place of the two that meet at a seam.
  std::vector<Id> joined_at(size_t seam) {
    std::vector<Id> joined = ids;
    joined[seam - 1] = id_of(text_of(table()[ids[seam - 1]]) + text_of(table()[ids[seam]]));
    joined.erase(joined.begin() + seam);
    return joined;
  }
};

template <class Id>
void walker_holds_ids_to_the_split(Dice& dice, Text text) {
  const Split split(dice);
  const Sample sample(dice, text);
  const auto pieces = split.pieces(sample.block);
  if (!pieces) return;
  Tokenized<Id> sound(dice, *pieces);
  if (sound.seams.empty()) return;
  const std::vector<Id> earlier = sound.ids;
  sound.cut_again(dice, *pieces);
  const Passages passages = split.splitter.passages(sample.block);
  const auto walk = [&](Walker<Id>& walker, const std::vector<Id>& ids) {
    return walker.walk({split.splitter, sample.block, passages}, {{}, kEndOfText}, ids);
  };

  const size_t seam = sound.seams[dice.below(sound.seams.size())];
  std::vector<std::vector<Id>> damaged(4, sound.ids);
  damaged[0] = sound.joined_at(seam);
  damaged[1].pop_back();
  damaged[2].push_back(sound.ids[seam]);
  damaged[3][seam] = sound.ends.size();
  Walker<Id> walker(sound.table(), {}, dice.pick<size_t>({0, SIZE_MAX}));
  for (const std::vector<Id>& ids : damaged) CHECK(!walk(walker, ids));
  Walker<Id> forbidding(sound.table(), {sound.ids[seam]}, SIZE_MAX);
  CHECK(!walk(forbidding, sound.ids));

  // Between them, the walks list every run of ids, whatever those that failed have seen. A token
  // that the first has listed alone may end a longer run in the others.
  std::optional<typename Walker<Id>::Found> results[4] = {walk(walker, earlier)};
  std::vector<std::thread> threads;
  for (auto& result : std::span(results).subspan(1)) {
    threads.emplace_back([&] { result = walk(walker, sound.ids); });
  }
  for (std::thread& thread : threads) thread.join();
  std::set<std::vector<Id>> listed;
  for (const auto& found : results) {
    CHECK(found && (&found == results || found->document_ends == sound.document_ends));
    size_t start = 0;
    for (const u64 gap : found->new_gaps) {
      listed.emplace(found->new_ids.begin() + std::exchange(start, gap + 1),
                     found->new_ids.begin() + gap);
    }
    CHECK(start == found->new_ids.size());
  }
  CHECK(listed == sound.runs);
}

inline const Registered kWalkerProperties{
    {"walker16", walker_holds_ids_to_the_split<u16>, 20'000, 100},
    {"walker32", walker_holds_ids_to_the_split<u32>, 20'000, 100},
};

}  // namespace tokenmill::testing
