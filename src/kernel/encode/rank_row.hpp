// The least of a short word's ranks, by a scan of them all. Unlike RankTree it has nothing to keep
// up, and so no branch to mispredict.
#pragma once

#include <algorithm>

#include "encode/rank_tree.hpp"

namespace tokenmill {

class RankRow {
 public:
  static constexpr size_t kLongest = 256;

  template <class RankAt>
  void build(size_t size, RankAt&& rank_at) {
    stop_ = (size + kChunk - 1) / kChunk * kChunk;
    std::fill_n(&cells_[stop_ - kChunk], kChunk, kEmpty);
    for (size_t i = 0; i + 1 < size; ++i) cells_[i] = cell(rank_at(i), i);
  }

  ALWAYS_INLINE RankedPair least() const { return pair_in(least_cell()); }

  ALWAYS_INLINE void remove(const Joint& joint) {
    cells_[joint.before] = cells_[joint.first] = cells_[joint.second] = kEmpty;
  }

  // The scan comes first, since a wide load would have to wait for the narrow stores.
  ALWAYS_INLINE RankedPair add(const Joint& joint, u32 left_rank, u32 right_rank) {
    const u32 old = least_cell();
    const u32 left = cells_[joint.before] = cell(left_rank, joint.before);
    const u32 right = cells_[joint.first] = cell(right_rank, joint.first);
    return pair_in(std::min(old, std::min(left, right)));
  }

 private:
  // A cell holds a rank and its place. Cells are compared as floats, of which every CPU can take
  // the least of four at once; one more bit keeps them normal numbers.
  using Four = float __attribute__((vector_size(16)));
  static constexpr u32 kNormal = 1 << 29, kEmpty = kNormal | kNoId << 8;
  static constexpr size_t kChunk = 32;

  ALWAYS_INLINE static u32 cell(u32 rank, size_t place) { return kNormal | rank << 8 | place; }
  ALWAYS_INLINE static RankedPair pair_in(u32 cell) { return {cell >> 8 & kNoId, cell & 0xFF}; }
  ALWAYS_INLINE static Four lesser(Four a, Four b) { return a < b ? a : b; }

  template <size_t Count>
  ALWAYS_INLINE Four least_from(size_t i) const {
    if constexpr (Count == 4) {
      return load<Four>(reinterpret_cast<const u8*>(&cells_[i]));
    } else {
      return lesser(least_from<Count / 2>(i), least_from<Count / 2>(i + Count / 2));
    }
  }

  ALWAYS_INLINE u32 least_cell() const {
    Four least = least_from<kChunk>(0);
    for (size_t i = kChunk; i < stop_; i += kChunk) least = lesser(least, least_from<kChunk>(i));
    least = lesser(least, Four{least[2], least[3], least[0], least[1]});
    return std::bit_cast<u32>(lesser(least, Four{least[1], least[0], least[3], least[2]})[0]);
  }

  size_t stop_;
  alignas(64) u32 cells_[kLongest];
};

}  // namespace tokenmill
