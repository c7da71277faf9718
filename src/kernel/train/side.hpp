// What one merge finds on one side of its new token, summed by the neighbour's id.
#pragma once

#include <vector>

#include "base.hpp"

namespace tokenmill {

struct alignas(64) Side {
  struct Neighbour {
    u64 count = 0;
    u32 occurrences = 0;
    u32* next_position = nullptr;  // in the list of its new pair, if that is indexed
  };
  std::vector<Neighbour> by_id;
  std::vector<u32> seen;

  // It allocates nothing after this, and so cannot throw.
  void resize(size_t ids) {
    by_id.resize(ids);
    seen.reserve(by_id.capacity());
  }

  void add(u32 id, u64 count, u32 occurrences = 1) {
    if (by_id[id].occurrences == 0) seen.push_back(id);
    by_id[id].occurrences += occurrences;
    by_id[id].count += count;
  }

  void record(u32 id, u32 position) {
    if (u32*& next = by_id[id].next_position) *next++ = position;
  }

  void reset() {
    for (const u32 id : seen) by_id[id] = {};
    seen.clear();
  }
};

// One side as several threads find it, each in its own stretch of the array.
using Sides = std::span<Side>;

// Adds the others' sums to the first's.
inline Side& sum(Sides sides) {
  for (const Side& other : sides.subspan(1)) {
    for (const u32 id : other.seen)
      sides[0].add(id, other.by_id[id].count, other.by_id[id].occurrences);
  }
  return sides[0];
}

// Once the first has the lists, gives each of the others its stretch of them, so that they ascend.
inline void share_lists(Sides sides) {
  for (size_t i = sides.size(); --i;) {
    for (const u32 id : sides[i].seen) {
      Side::Neighbour &all = sides[0].by_id[id], &own = sides[i].by_id[id];
      all.occurrences -= own.occurrences;
      if (all.next_position) own.next_position = all.next_position + all.occurrences;
    }
  }
}

}  // namespace tokenmill
