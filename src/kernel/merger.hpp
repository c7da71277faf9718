// Applies a tokenizer's merges to one word: always the pair of lowest rank, leftmost first.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <unordered_map>
#include <vector>

#include "base.hpp"

namespace tokenmill {

struct UnknownByte : std::runtime_error {
  explicit UnknownByte(u8 byte) : std::runtime_error(std::to_string(byte)) {}
};

// The least of many ranks, under updates. A leaf holds a rank and its position, and each node the
// least of the eight below it. For a short word this is a linear scan; for a huge one it keeps the
// work near-linear.
class RankTree {
 public:
  template <class RankAt>
  void build(size_t size, RankAt&& rank_at) {
    depth_ = 0;
    size_t total = 0;
    for (size_t width = size; depth_ == 0 || width > 1; ++depth_) {
      width = (width + kFan - 1) / kFan;
      levels_[depth_] = std::exchange(total, total + width * kFan);
    }
    nodes_.assign(total, u64{kNoId} << 32);
    for (size_t i = 0; i + 1 < size; ++i) set(i, rank_at(i));
    for (int level = 1; level < depth_; ++level) {
      const size_t width = (levels_[level] - levels_[level - 1]) / kFan;
      for (size_t i = 0; i < width; ++i) refresh(level, i);
    }
  }

  // {rank, position}, with kNoId as the rank once nothing is left to merge.
  ALWAYS_INLINE std::pair<u32, u32> least() const {
    const u64 top = least_of(levels_[depth_ - 1]);
    return {top >> 32, top};
  }

  ALWAYS_INLINE void set(size_t i, u32 rank) { nodes_[i] = u64{rank} << 32 | i; }

  // Brings the nodes above three positions, a <= b <= c, up to date.
  ALWAYS_INLINE void settle(size_t a, size_t b, size_t c) {
    for (int level = 1; level < depth_; ++level) {
      a /= kFan, b /= kFan, c /= kFan;
      refresh(level, a);
      refresh(level, c);
      if (c - a > 1) refresh(level, b);
    }
  }

 private:
  static constexpr size_t kFan = 8;

  ALWAYS_INLINE u64 least_of(size_t first) const {
    const auto four = [p = &nodes_[first]](int i) {
      return std::min(std::min(p[i], p[i + 1]), std::min(p[i + 2], p[i + 3]));
    };
    return std::min(four(0), four(4));
  }

  ALWAYS_INLINE void refresh(int level, size_t i) {
    nodes_[levels_[level] + i] = least_of(levels_[level - 1] + i * kFan);
  }

  std::vector<u64> nodes_;
  std::array<size_t, 12> levels_;  // where each level starts, the leaves first
  int depth_;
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

  // Writes at most word.size() ids, and returns how many.
  template <class Id>
  size_t encode(Bytes word, Id* out, Scratch& scratch) const {
    if (!whole_words_.empty()) {
      const auto whole = whole_words_.find(std::string(word.begin(), word.end()));
      if (whole != whole_words_.end()) return *out = whole->second, 1;
    }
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

    for (;;) {
      const auto [rank, first] = ranks.least();
      if (rank == kNoId) break;
      const size_t second = first + lengths[first], after = second + lengths[second];
      const size_t before = first - lengths[std::ptrdiff_t{first} - 1];
      const u32 id = ids[first] = results_[rank];
      // A word's edges need no branch: before it `before` is `first`, and after it stands kNoId.
      const u32 left_rank = rank_of(ids[before], id), right_rank = rank_of(id, ids[after]);
      lengths[first] = lengths[after - 1] = after - first;
      ranks.set(second, kNoId);
      ranks.set(before, left_rank);
      ranks.set(first, right_rank);
      ranks.settle(before, first, second);
    }

    size_t count = 0;
    for (size_t i = 0; i < size; i += lengths[i]) out[count++] = ids[i];
    return count;
  }

 private:
  // A slot holds a rule's left, right and rank. Slots fill from the front.
  struct alignas(32) Bucket {
    u64 slots[4];
  };
  static constexpr u64 kUnused = ~u64{0};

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
