// A vocabulary and its merges as flat buffers, which is how Python holds them.
#pragma once

#include <vector>

#include "words/word_table.hpp"

namespace tokenmill {

struct MergeRule {
  u32 left, right, result;
};

struct TokenTable {
  Bytes bytes;
  std::span<const u64> ends;  // by id; an id that is not in use has an empty token
  std::span<const MergeRule> merges;

  size_t size() const { return ends.size(); }

  Bytes operator[](size_t id) const {
    const u64 start = id ? ends[id - 1] : 0;
    if (start > ends[id] || ends[id] > bytes.size()) throw std::out_of_range("a token's end");
    return bytes.subspan(start, ends[id] - start);
  }
};

using TokenAndId = std::pair<Bytes, u32>;

// Finds a token's id. Look-ups go in steps, as in WordTable, so that they can overlap.
class TokenIndex {
 public:
  using Probe = WordTable<u32>::Probe;

  // Of two entries for one token the later counts.
  explicit TokenIndex(std::span<const TokenAndId> entries) {
    size_t long_bytes = 0;
    for (const auto& [token, id] : entries) {
      long_bytes += (token.size() > Key::kInline) * token.size();
    }
    table_.make_room(entries.size(), long_bytes);
    constexpr size_t kGroup = 32;
    for (size_t first = 0; first < entries.size(); first += kGroup) {
      const auto group = entries.subspan(first, std::min(kGroup, entries.size() - first));
      Probe probes[kGroup];
      for (size_t i = 0; i < group.size(); ++i) probes[i] = probe(group[i].first);
      for (size_t i = 0; i < group.size(); ++i) {
        const auto& [token, id] = group[i];
        u32* const known = table_.find(probes[i], token);
        if (known) *known = id;
        if (!known && !token.empty()) table_.insert(probes[i], token, id);
      }
    }
  }

  size_t size() const { return table_.size(); }

  Probe probe(Bytes token, const u8* readable_end = nullptr) const {
    if (token.empty()) return table_.probe({1, 0});
    return table_.probe(table_.key_of(token, readable_end ? readable_end : &token.back() + 1));
  }

  // kNoId if there is no such token.
  u32 find(const Probe& probe, Bytes token) const {
    const u32* id = table_.find(probe, token);
    return id ? *id : kNoId;
  }
  u32 find(Bytes token, const u8* readable_end = nullptr) const {
    return find(probe(token, readable_end), token);
  }

 private:
  WordTable<u32> table_;
};

}  // namespace tokenmill
