// Applies a tokenizer's merges to one word: always the pair of lowest rank, leftmost first.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "rank_tree.hpp"

namespace tokenmill {

struct UnknownByte : std::runtime_error {
  explicit UnknownByte(u8 byte) : std::runtime_error(std::to_string(byte)) {}
};

struct MergeRule {
  u32 left, right, result;
};

class Merger {
 public:
  struct Scratch {
    std::vector<u32> symbols;
    RankTree ranks;
  };

  // `byte_ids` has kNoId for a byte without a token. A word in `whole_words` skips the merges.
  Merger(const std::array<u32, 256>& byte_ids, std::span<const MergeRule> rules,
         std::unordered_map<std::string, u32> whole_words)
      : byte_ids_(byte_ids),
        whole_words_(std::move(whole_words)),
        buckets_(std::bit_ceil(rules.size() + 2), {{kUnused, kUnused, kUnused, kUnused}}),
        shift_(64 - std::countr_zero(buckets_.size())),
        byte_pair_ranks_(1 << 16) {
    if (rules.size() >= kNoId) throw std::length_error("too many merges");
    for (const auto& [left, right, result] : rules) {
      if (std::max({left, right, result}) >= kNoId) throw std::out_of_range("a token id");
      // Of two rules for one pair the later counts, as in HF.
      slot_for(key_of(left, right)) = key_of(left, right) | results_.size();
      results_.push_back(result);
    }
    for (u32 pair = 0; pair < 1 << 16; ++pair) {
      byte_pair_ranks_[pair] = rank_of(byte_ids[pair & 0xFF], byte_ids[pair >> 8]);
    }
  }

  // Of a byte, or of what rule `token - 256` makes.
  u32 id_of(u32 token) const { return token < 256 ? byte_ids_[token] : results_.at(token - 256); }

  // Writes at most word.size() ids, and returns how many.
  template <class Id>
  size_t encode(Bytes word, Id* out, Scratch& scratch) const {
    if (!whole_words_.empty()) {
      const auto whole = whole_words_.find(std::string(word.begin(), word.end()));
      if (whole != whole_words_.end()) return *out = whole->second, 1;
    }
    if (word.size() > kReach) return encode_in_windows(word, out, scratch);
    size_t count = 0;
    merge(word, scratch, [&](u32 id, size_t) { out[count++] = id; });
    return count;
  }

 private:
  // A slot holds a rule's left, right and rank. Slots fill from the front.
  struct alignas(32) Bucket {
    u64 slots[4];
  };
  static constexpr u64 kUnused = ~u64{0};

  static constexpr size_t kReach = 448;  // with its overlap, a window fills three levels of ranks

  // Merges a long word a window at a time, which stays in the core's cache. A row of tokens is the
  // encoding of its text exactly when each two neighbours are that of theirs. So a window that
  // opens on the same token as stood there can be joined on; one that does not is tried wider.
  template <class Id>
  size_t encode_in_windows(Bytes word, Id* out, Scratch& scratch) const {
    std::vector<u32> bounds{0};               // of the tokens so far
    std::vector<std::pair<u32, u32>> window;  // each token's id and end
    for (size_t reach = kReach; bounds.back() < word.size();) {
      const size_t done = bounds.back();
      size_t kept = bounds.size() - 1;
      while (kept && done - bounds[kept] < reach / 16) --kept;
      const size_t start = bounds[kept];
      reach = std::max(reach, 8 * (done - start));  // so that long tokens are not redone often
      window.clear();
      merge(word.first(std::min(done + reach, word.size())).subspan(start), scratch,
            [&](u32 id, size_t end) { window.emplace_back(id, start + end); });
      if (kept && window[0].second != bounds[kept + 1]) {
        reach *= 4;
        continue;
      }
      bounds.resize(kept + 1);
      for (const auto& [id, end] : window) {
        out[kept++] = id;
        bounds.push_back(end);
      }
      reach = kReach;
    }
    return bounds.size() - 1;
  }

  // Calls emit(id, end) for each token.
  template <class Emit>
  void merge(Bytes word, Scratch& scratch, Emit&& emit) const {
    const size_t size = word.size();
    auto& [symbols, ranks] = scratch;
    symbols.resize(2 * size + 2);
    u32* const ids = symbols.data();      // at each token's first byte
    u32* const lengths = ids + size + 2;  // at its first and its last
    for (size_t i = 0; i < size; ++i) {
      if ((ids[i] = byte_ids_[word[i]]) == kNoId) throw UnknownByte(word[i]);
      lengths[i] = 1;
    }
    ids[size] = kNoId;
    lengths[-1] = 0;
    ranks.build(size, [&](size_t i) { return byte_pair_ranks_[load<u16>(&word[i])]; });

    for (auto [rank, first] = ranks.least(); rank != kNoId;) {
      const size_t second = first + lengths[first], after = second + lengths[second];
      const size_t before = first - lengths[std::ptrdiff_t{first} - 1];
      const u32 id = ids[first] = results_[rank];
      // A word's edges need no branch: before it `before` is `first`, and after it stands kNoId.
      const u32 left_rank = rank_of(ids[before], id), right_rank = rank_of(id, ids[after]);
      lengths[first] = lengths[after - 1] = after - first;
      ranks.set(second, kNoId);
      ranks.set(before, left_rank);
      ranks.set(first, right_rank);
      // In a run such as `aaaa`, the next merge is known without asking the tree.
      if (ranks.at(std::min(after, size - 1)) == rank && std::min(left_rank, right_rank) > rank)
          [[unlikely]] {
        ranks.settle(before, first, second, after);
        first = after;
      } else {
        ranks.settle(before, first, second);
        std::tie(rank, first) = ranks.least();
      }
    }

    for (size_t i = 0; i < size; i += lengths[i]) emit(ids[i], i + lengths[i]);
  }

  static u64 key_of(u32 left, u32 right) { return (u64{left} << kIdBits | right) << kIdBits; }
  size_t home(u64 key) const { return (key >> kIdBits) * 0x9E3779B97F4A7C15 >> shift_; }
  size_t next(size_t bucket) const { return (bucket + 1) & (buckets_.size() - 1); }

  u64& slot_for(u64 key) {
    for (size_t i = home(key);; i = next(i)) {
      for (u64& slot : buckets_[i].slots) {
        if (slot == kUnused || (slot ^ key) < kNoId) return slot;
      }
    }
  }

  // Whether a pair has a rule cannot be predicted, so nothing branches on it: XOR with the key
  // leaves the rank of the slot that matches, and something larger of any other.
  ALWAYS_INLINE u32 rank_of(u32 left, u32 right) const {
    const u64 key = key_of(left, right);
    for (size_t i = home(key);; i = next(i)) {
      const u64* slots = buckets_[i].slots;
      const u64 least = std::min(std::min(slots[0] ^ key, slots[1] ^ key),
                                 std::min(slots[2] ^ key, slots[3] ^ key));
      if (slots[3] == kUnused || least < kNoId) [[likely]]
        return std::min<u64>(least, kNoId);
    }
  }

  std::array<u32, 256> byte_ids_;
  std::unordered_map<std::string, u32> whole_words_;
  std::vector<Bucket> buckets_;
  int shift_;
  std::vector<u32> results_;  // by rank
  std::vector<u32> byte_pair_ranks_;
};

}  // namespace tokenmill
