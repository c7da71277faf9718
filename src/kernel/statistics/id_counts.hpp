// How often each id occurs.
#pragma once

#include <algorithm>

#include "base.hpp"

namespace tokenmill {

// Adds to `counts`, whose last entry also takes every id that is greater.
template <class Id>
void count_ids(std::span<const Id> ids, std::span<u64> counts) {
  const size_t last = counts.size() - 1;
#pragma GCC unroll 8
  for (const Id id : ids) ++counts[std::min<size_t>(id, last)];
}

}  // namespace tokenmill
