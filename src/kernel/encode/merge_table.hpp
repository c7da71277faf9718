// A tokenizer's merges, as a table from two ids to a rank.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "encode/token_table.hpp"

namespace tokenmill {

struct UnknownByte : std::runtime_error {
  size_t byte;
  explicit UnknownByte(u8 value) : std::runtime_error("a byte without a token"), byte(value) {}
};

class MergeTable {
 public:
  // `byte_ids` has kNoId for a byte without a token.
  MergeTable(const std::array<u32, 256>& byte_ids, std::span<const MergeRule> rules)
      : byte_ids_(byte_ids),
        buckets_(std::bit_ceil(rules.size() * 3 / 4 + 2)),
        shift_(64 - std::countr_zero(buckets_.size())),
        byte_pair_ranks_(1 << 16) {
    if (rules.size() >= kNoId) throw std::length_error("too many merges");
    std::memset(buckets_.begin(), 0xFF, buckets_.bytes());
    results_.reserve(rules.size());
    for (size_t rank = 0; rank < rules.size(); ++rank) {
      if (rank + 16 < rules.size()) prefetch(rules[rank + 16].left, rules[rank + 16].right);
      const auto [left, right, result] = rules[rank];
      if (std::max({left, right, result}) >= kNoId) throw std::out_of_range("a token id");
      // Of two rules for one pair the later counts, as in HF.
      slot_for(key_of(left, right)) = key_of(left, right) | rank;
      results_.push_back(result);
    }
    for (u32 pair = 0; pair < 1 << 16; ++pair) {
      byte_pair_ranks_[pair] = rank_of(prefetch(byte_ids[pair & 0xFF], byte_ids[pair >> 8]));
    }
  }

  const std::array<u32, 256>& byte_ids() const { return byte_ids_; }
  size_t size() const { return results_.size(); }
  u32 result(u32 rank) const { return results_[rank]; }
  void prefetch_result(u32 rank) const {
    prefetch_line(results_.data() + std::min<size_t>(rank, size()));
  }
  u32 rank_of_bytes(const u8* two) const { return byte_pair_ranks_[load<u16>(two)]; }

  ALWAYS_INLINE u32 byte_id(u8 byte) const {
    if (byte_ids_[byte] == kNoId) throw UnknownByte(byte);
    return byte_ids_[byte];
  }

  // Starts to fetch a pair's rule, and gives the key for `rank_of`.
  ALWAYS_INLINE u64 prefetch(u32 left, u32 right) const {
    prefetch_line(&buckets_[home(key_of(left, right))]);
    return key_of(left, right);
  }

  // kNoId for a pair without a rule. A branch on that would be mispredicted, so there is none:
  // XOR with the key leaves just the rank in the slot that matches, and a larger number in others.
  ALWAYS_INLINE u32 rank_of(u64 key) const {
    for (size_t i = home(key);; i = next(i)) {
      const u64* slots = buckets_[i].slots;
      const u64 least = std::min(std::min(slots[0] ^ key, slots[1] ^ key),
                                 std::min(slots[2] ^ key, slots[3] ^ key));
      const u64 if_full = (slots[3] >> 63) - 1;  // as a mask, or compilers branch on `least` first
      if ((least & if_full) < kNoId) [[likely]]
        return std::min<u64>(least, kNoId);
    }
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

  std::array<u32, 256> byte_ids_;
  Pages<Bucket> buckets_;
  int shift_;
  std::vector<u32> results_;  // by rank
  std::vector<u32> byte_pair_ranks_;
};

}  // namespace tokenmill
