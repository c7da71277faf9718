// Applies a tokenizer's merges to words: short ones several at once, long ones in windows.
#pragma once

#include <memory>

#include "encode/word_merger.hpp"
#include "split/scanner.hpp"

namespace tokenmill {

class Merger {
 public:
  using WordMergers = std::array<WordMerger, 6>;

  // A word in `whole_words` skips the merges.
  Merger(const std::array<u32, 256>& byte_ids, std::span<const MergeRule> rules,
         std::span<const TokenAndId> whole_words, std::span<const TokenAndId> characters = {})
      : table_(byte_ids, rules, characters),
        whole_words_(whole_words.empty() ? nullptr : std::make_unique<TokenIndex>(whole_words)) {}

  // The id of one of the trainer's symbols: a byte, or 256 plus the rank of a merge.
  u32 id_of(u32 token) const {
    if (token >= 256 + table_.size()) throw std::out_of_range("a token");
    return token < 256 ? table_.byte_id(token) : table_.result(token - 256);
  }

  // Calls done(i, ids) for each word, in any order.
  template <class Done>
  void encode(std::span<const Bytes> words, WordMergers& mergers, Done&& done) const {
    struct Task {
      WordMerger* merger;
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
        } else if (word.size() > kReach) {
          done(task.word, encode_in_windows(word, *task.merger));
        } else {
          task.merger->start(table_, word);
          return true;
        }
      }
      return false;
    };

    Task tasks[std::tuple_size_v<WordMergers>];
    size_t busy = 0;
    for (WordMerger& merger : mergers) busy += take_word(tasks[busy] = {&merger, 0});
    while (busy) {
      for (size_t i = 0; i < busy; ++i) {
        Task& task = tasks[i];
        if (!task.merger->is_done()) {
          task.merger->step(table_);
        } else if (done(task.word, task.merger->finish().ids); !take_word(task)) {
          task = tasks[--busy];
        }
      }
    }
  }

 private:
  static constexpr size_t kReach = 448;  // with its overlap, a window fills three levels of ranks

  // Merges a long word in overlapping windows, each of which fits the core's cache. A row of tokens
  // is the encoding of its text exactly when each two neighbours are the encoding of theirs. So a
  // window can be joined on if its first token is the one that the window before had in that place.
  // If not, it is tried again from further back.
  std::vector<u32> encode_in_windows(Bytes word, WordMerger& merger) const {
    const auto is_inside_character = [&](size_t at) {
      return table_.has_characters() && at < word.size() && is_continuation(word[at]);
    };
    std::vector<u32> ids, bounds{0};
    for (size_t reach = kReach; bounds.back() < word.size();) {
      const size_t done = bounds.back();
      size_t kept = ids.size();
      while (kept && done - bounds[kept] < reach / 16) --kept;
      while (kept && is_inside_character(bounds[kept])) --kept;
      const size_t start = bounds[kept];
      reach = std::max(reach, 8 * (done - start));  // so that long tokens are not redone often
      size_t stop = std::min(done + reach, word.size());
      while (is_inside_character(stop)) ++stop;
      merger.start(table_, word.subspan(start, stop - start));
      while (!merger.is_done()) merger.step(table_);
      const WordMerger::Tokens window = merger.finish();
      if (kept && start + window.ends[0] != bounds[kept + 1]) {
        reach *= 4;
        continue;
      }
      ids.resize(kept);
      ids.insert(ids.end(), window.ids.begin(), window.ids.end());
      bounds.resize(kept + 1);
      for (const u32 end : window.ends) bounds.push_back(start + end);
      reach = kReach;
    }
    merger = {};  // its widest window may have been huge
    return ids;
  }

  MergeTable table_;
  std::unique_ptr<TokenIndex> whole_words_;
};

}  // namespace tokenmill
