// Applies a tokenizer's merges to words: short ones several at once, long ones in windows.
#pragma once

#include <memory>

#include "encode/word_merger.hpp"
#include "split/scanner.hpp"

namespace tokenmill {

class Merger {
 public:
  using WordMergers = std::array<WordMerger<RankRow>, 16>;

  // A word in `whole_words` skips the merges.
  Merger(MergeTable table, Characters characters, std::span<const TokenAndId> whole_words)
      : table_(std::move(table)),
        characters_(std::move(characters)),
        whole_words_(whole_words.empty() ? nullptr : std::make_unique<TokenIndex>(whole_words)) {}

  // Calls done(i, ids) for each word, in any order.
  template <class Done>
  void encode(std::span<const Bytes> words, WordMergers& mergers, Done&& done) const {
    struct Task {
      WordMerger<RankRow>* merger;
      size_t word;
    };
    size_t next = 0;
    TokenIndex::Probe probes[Batch::kCapacity];
    if (words.size() > std::size(probes)) throw std::length_error("more words than in a batch");
    for (size_t i = 0; whole_words_ && i < words.size(); ++i)
      probes[i] = whole_words_->probe(words[i]);
    const auto take_word = [&](Task& task) {
      while (next < words.size()) {
        const Bytes word = words[task.word = next++];
        const u32 id = whole_words_ ? whole_words_->find(probes[task.word], word) : kNoId;
        if (id != kNoId) {
          done(task.word, std::span(&id, 1));
        } else if (word.size() > RankRow::kLongest) {
          done(task.word, encode_in_windows(word));
        } else {
          task.merger->start(table_, characters_, word);
          return true;
        }
      }
      return false;
    };

    Task tasks[std::tuple_size_v<WordMergers>];
    size_t busy = 0;
    for (auto& merger : mergers) busy += take_word(tasks[busy] = {&merger, 0});
    while (busy) {
      for (size_t i = 0; i < busy;) {
        Task& task = tasks[i];
        if (!task.merger->is_done()) {
          task.merger->merge(table_);
          ++i;
          continue;
        }
        u32 ids[RankRow::kLongest], *end = ids;
        task.merger->each_token([&](u32 id, u32) { *end++ = id; });
        done(task.word, std::span<const u32>(ids, end));
        if (!take_word(task)) task = tasks[--busy];
      }
      for (const Task& task : std::span(tasks, busy)) task.merger->choose(table_);
    }
  }

 private:
  static constexpr size_t kReach = 448;  // with its overlap, a window fills three levels of ranks

  // Merges a long word in overlapping windows, each of which fits the core's cache. A row of tokens
  // is the encoding of its text exactly when each two neighbours are the encoding of theirs. So a
  // window can be joined on if its first token is the one that the window before had in that place.
  // If not, it is tried again from further back.
  std::vector<u32> encode_in_windows(Bytes word) const {
    WordMerger<RankTree> merger;
    const auto is_inside_character = [&](size_t at) {
      return characters_.are_base_symbols() && at < word.size() && is_continuation(word[at]);
    };
    std::vector<u32> ids, bounds{0};
    std::vector<std::pair<u32, u32>> window;  // each token's id and end
    for (size_t reach = kReach; bounds.back() < word.size();) {
      const size_t done = bounds.back();
      size_t kept = ids.size();
      while (kept && done - bounds[kept] < reach / 16) --kept;
      while (kept && is_inside_character(bounds[kept])) --kept;
      const size_t start = bounds[kept];
      reach = std::max(reach, 8 * (done - start));  // so that long tokens are not redone often
      size_t stop = std::min(done + reach, word.size());
      while (is_inside_character(stop)) ++stop;
      merger.start(table_, characters_, word.subspan(start, stop - start));
      while (!merger.is_done()) merger.merge(table_), merger.choose(table_);
      window.clear();
      merger.each_token([&](u32 id, u32 end) { window.emplace_back(id, start + end); });
      if (kept && window[0].second != bounds[kept + 1]) {
        reach *= 4;
        continue;
      }
      ids.resize(kept);
      bounds.resize(kept + 1);
      for (const auto& [id, end] : window) ids.push_back(id), bounds.push_back(end);
      reach = kReach;
    }
    return ids;
  }

  MergeTable table_;
  Characters characters_;
  std::unique_ptr<TokenIndex> whole_words_;
};

}  // namespace tokenmill
