// The least of many ranks, under updates. A leaf holds a rank and its position, and each node the
// least of the eight below it. For a short word this is a linear scan; for a huge one it keeps the
// work near-linear.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "base.hpp"

namespace tokenmill {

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

  ALWAYS_INLINE u32 at(size_t i) const { return nodes_[i] >> 32; }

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

}  // namespace tokenmill
