// Applies a tokenizer's merges to words: short ones several at once, long ones in windows.
#pragma once

#include <unordered_map>

#include "lane.hpp"

namespace tokenmill {

class Merger {
 public:
  using Lanes = std::array<Lane, 6>;

  // A word in `whole_words` skips the merges.
  Merger(const std::array<u32, 256>& byte_ids, std::span<const MergeRule> rules,
         std::unordered_map<std::string, u32> whole_words)
      : rules_(byte_ids, rules), whole_words_(std::move(whole_words)) {}

  // Of a byte, or of what rule `token - 256` makes.
  u32 id_of(u32 token) const {
    if (token >= 256 + rules_.size()) throw std::out_of_range("a token");
    return token < 256 ? rules_.byte_id(token) : rules_.result(token - 256);
  }

  // Calls done(i, ids) for each word, in any order.
  template <class Done>
  void encode(std::span<const Bytes> words, Lanes& lanes, Done&& done) const {
    struct Task {
      Lane* lane;
      size_t word;
    };
    size_t next = 0;
    const auto take_word = [&](Task& task) {
      while (next < words.size()) {
        const Bytes word = words[task.word = next++];
        if (const u32* id = find_whole(word)) {
          done(task.word, std::span(id, 1));
        } else if (word.size() > kReach) {
          done(task.word, encode_in_windows(word, *task.lane));
        } else {
          task.lane->start(rules_, word);
          return true;
        }
      }
      return false;
    };

    Task tasks[std::tuple_size_v<Lanes>];
    size_t busy = 0;
    for (Lane& lane : lanes) busy += take_word(tasks[busy] = {&lane, 0});
    while (busy) {
      for (size_t i = 0; i < busy; ++i) {
        Task& task = tasks[i];
        if (!task.lane->is_done()) {
          task.lane->step(rules_);
        } else if (done(task.word, task.lane->finish().ids); !take_word(task)) {
          task = tasks[--busy];
        }
      }
    }
  }

 private:
  static constexpr size_t kReach = 448;  // with its overlap, a window fills three levels of ranks

  const u32* find_whole(Bytes word) const {
    if (whole_words_.empty()) return nullptr;
    const auto found = whole_words_.find(std::string(word.begin(), word.end()));
    return found == whole_words_.end() ? nullptr : &found->second;
  }

  // A window stays in the core's cache. A row of tokens is the encoding of its text exactly when
  // each two neighbours are the encoding of theirs. So a window that opens on the same token as
  // stood there can be joined on, and one that does not is tried again, wider.
  std::vector<u32> encode_in_windows(Bytes word, Lane& lane) const {
    std::vector<u32> ids, bounds{0};
    for (size_t reach = kReach; bounds.back() < word.size();) {
      const size_t done = bounds.back();
      size_t kept = ids.size();
      while (kept && done - bounds[kept] < reach / 16) --kept;
      const size_t start = bounds[kept];
      reach = std::max(reach, 8 * (done - start));  // so that long tokens are not redone often
      lane.start(rules_, word.first(std::min(done + reach, word.size())).subspan(start));
      while (!lane.is_done()) lane.step(rules_);
      const Lane::Tokens window = lane.finish();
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
    lane = {};  // its widest window may have been huge
    return ids;
  }

  Rules rules_;
  std::unordered_map<std::string, u32> whole_words_;
};

}  // namespace tokenmill
