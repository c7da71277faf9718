// One word, merged a step at a time: always the pair of lowest rank, leftmost first.
//
// A step ends by prefetching the table entries that the next will need. Several of these that take
// turns therefore wait for memory together.
#pragma once

#include "encode/merge_table.hpp"
#include "encode/rank_tree.hpp"

namespace tokenmill {

class WordMerger {
 public:
  struct Tokens {
    std::span<const u32> ids, ends;
  };

  void start(const MergeTable& table, Bytes word) {
    size_ = word.size();
    symbols_.resize(2 * size_ + 2);
    u32 *const ids = this->ids(), *const lengths = this->lengths();
    ids[size_] = kNoId;
    lengths[-1] = 0;
    if (table.has_characters() && std::ranges::any_of(word, [](u8 byte) { return byte >= 0x80; })) {
      start_with_characters(table, word);
    } else {
      for (size_t i = 0; i < word.size(); ++i) ids[i] = table.byte_id(word[i]), lengths[i] = 1;
      ranks_.build(size_, [&](size_t i) { return table.rank_of_bytes(&word[i]); });
    }
    merge(table, ranks_.least());
  }

  bool is_done() const { return rank_ == kNoId; }

  // Ranks the two pairs that the last merge made, and makes the next.
  ALWAYS_INLINE void step(const MergeTable& table) {
    const u32 left_rank = table.rank_of(left_key_), right_rank = table.rank_of(right_key_);
    ranks_.set(second_, kNoId);
    ranks_.set(before_, left_rank);
    ranks_.set(first_, right_rank);
    // In a run such as `aaaa`, the next merge is known without asking the tree.
    if (ranks_.at(std::min(after_, size_ - 1)) == rank_ && std::min(left_rank, right_rank) > rank_)
        [[unlikely]] {
      ranks_.settle(before_, first_, second_, after_);
      merge(table, {rank_, after_});
    } else {
      ranks_.settle(before_, first_, second_);
      merge(table, ranks_.least());
    }
  }

  // Packs the tokens in place, so it can be called only once. They last until the next `start`.
  Tokens finish() {
    u32 *const ids = this->ids(), *const lengths = this->lengths();
    size_t count = 0;
    for (size_t i = 0; i < size_; ++count) {
      ids[count] = ids[i];
      i += lengths[i];
      lengths[count] = i;
    }
    return {{ids, count}, {lengths, count}};
  }

 private:
  u32* ids() { return symbols_.data(); }        // at each token's first byte
  u32* lengths() { return ids() + size_ + 2; }  // at each token's first and last byte

  // A character that has no token falls back to its bytes.
  void start_with_characters(const MergeTable& table, Bytes word) {
    u32 *const ids = this->ids(), *const lengths = this->lengths();
    for (size_t i = 0, before = 0; i < size_; before = std::exchange(i, i + lengths[i])) {
      Char c = decode(&word[i], word.data() + size_);
      ids[i] = c.size > 1 ? table.character_id(c.code) : kNoId;
      if (ids[i] == kNoId) ids[i] = table.byte_id(word[i]), c.size = 1;
      lengths[i] = lengths[i + c.size - 1] = c.size;
      table.prefetch(ids[before], ids[i]);
    }
    ranks_.build(size_, [&, next = size_t{0}](size_t i) mutable {
      if (i < next) return kNoId;
      next += lengths[i];
      return table.rank_of(table.prefetch(ids[i], ids[next]));
    });
  }

  ALWAYS_INLINE void merge(const MergeTable& table, std::pair<u32, u32> rank_and_place) {
    if ((rank_ = rank_and_place.first) == kNoId) return;
    u32 *const ids = this->ids(), *const lengths = this->lengths();
    first_ = rank_and_place.second;
    second_ = first_ + lengths[first_];
    after_ = second_ + lengths[second_];
    before_ = first_ - (lengths - 1)[first_];
    const u32 id = ids[first_] = table.result(rank_);
    lengths[first_] = lengths[after_ - 1] = after_ - first_;
    // A word's edges need no branch: before it `before_` is `first_`, and after it stands kNoId.
    left_key_ = table.prefetch(ids[before_], id);
    right_key_ = table.prefetch(id, ids[after_]);
  }

  size_t size_;
  std::vector<u32> symbols_;
  RankTree ranks_;
  // The last merge: its rank, where its parts and their neighbours start, and the pairs it made.
  u64 rank_;
  size_t before_, first_, second_, after_;
  u64 left_key_, right_key_;
};

}  // namespace tokenmill
