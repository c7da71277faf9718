// The least of many ranks, under updates. A leaf holds a rank and its position, and each node the
// least of the eight below it, which keeps the work on a huge word near-linear.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "base.hpp"

namespace tokenmill {

// Two neighbouring tokens in a word. The rank is kNoId once nothing is left to merge.
struct RankedPair {
  u32 rank, place;
};

// A merge: its rank, and where its parts and their neighbours start.
struct Joint {
  size_t rank, before, first, second, after;
};

class RankTree {
 public:
  template <class RankAt>
  void build(size_t size, RankAt&& rank_at) {
    size_ = size, depth_ = 0;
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

  ALWAYS_INLINE RankedPair least() const {
    const u64 top = least_of(levels_[depth_ - 1]);
    return {u32(top >> 32), u32(top)};
  }

  // Forgets the pairs that a merge has broken up. `add` must follow.
  ALWAYS_INLINE void remove(const Joint& joint) { set(joint.second, kNoId); }

  // Takes the ranks of the two pairs that the merge has made, and gives the least pair.
  ALWAYS_INLINE RankedPair add(const Joint& joint, u32 left_rank, u32 right_rank) {
    const auto [rank, before, first, second, after] = joint;
    set(before, left_rank);
    set(first, right_rank);
    // In a run such as `aaaa`, the next merge is known without asking the tree.
    if (after < size_ && nodes_[after] >> 32 == rank && std::min(left_rank, right_rank) > rank)
        [[unlikely]] {
      settle(before, first, second, after);
      return {u32(rank), u32(after)};
    }
    settle(before, first, second);
    return least();
  }

 private:
  static constexpr size_t kFan = 8;

  ALWAYS_INLINE void set(size_t i, u32 rank) { nodes_[i] = u64{rank} << 32 | i; }

  // Brings the nodes above three positions, a <= b <= c, up to date. Those that also lie above
  // `next` > c are left for the call that settles it.
  ALWAYS_INLINE void settle(size_t a, size_t b, size_t c, size_t next = SIZE_MAX) {
    for (int level = 1; level < depth_; ++level) {
      a /= kFan, b /= kFan, c /= kFan, next /= kFan;
      if (a == next) return;
      refresh(level, a);
      refresh(level, c);
      if (c - a > 1) refresh(level, b);
    }
  }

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
  size_t size_;
  int depth_;
};

}  // namespace tokenmill
