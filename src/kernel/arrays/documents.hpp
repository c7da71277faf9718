// Documents as ids: copying them into another order, and hashing them so that order does not count.
#pragma once

#include <algorithm>
#include <vector>

#include "base.hpp"

namespace tokenmill {

// Copies ids[starts[i], starts[i] + lengths[i]) for each i, back to back.
template <class Id>
void gather(std::span<const Id> ids, std::span<const u64> starts, std::span<const u64> lengths,
            Id* out) {
  constexpr size_t kAhead = 8;
  for (size_t i = 0; i < starts.size(); ++i) {
    if (starts[i] > ids.size() || lengths[i] > ids.size() - starts[i]) {
      throw std::out_of_range("a document's ids");
    }
    if (i + kAhead < starts.size() && starts[i + kAhead] < ids.size()) {
      prefetch_line(&ids[starts[i + kAhead]]);
    }
    out = std::copy_n(ids.data() + starts[i], lengths[i], out);
  }
}

// For each segment of `ids`, the sum of a hash of each id with its position in its document. So a
// document's sum is that of its segments, wherever it was cut. Each segment but the first opens a
// document; the first starts at `position` in its own.
template <class Id>
std::vector<u64> sum_segments(std::span<const Id> ids, std::span<const u64> ends, u64 position) {
  constexpr u64 kStep = 0x9E3779B97F4A7C15, kIdMask = 0xC2B2AE3D27D4EB4F;
  std::vector<u64> sums;
  sums.reserve(ends.size());
  size_t start = 0;
  for (const u64 end : ends) {
    if (end < start || end > ids.size()) throw std::out_of_range("a segment's end");
    u64 sum = 0, factor = position * kStep;
    for (; start < end; ++start) sum += Hasher::fold(ids[start] ^ kIdMask, factor += kStep);
    sums.push_back(sum);
    position = 0;
  }
  return sums;
}

}  // namespace tokenmill
