// Selects documents by a hash of their content: the same ones on any machine, in any order.
#pragma once

#include "split/splitter.hpp"

namespace tokenmill {

struct HashSample {
  u64 salt;
  u64 threshold;   // of 2^64
  size_t longest;  // a longer document is never selected
  bool skips_first;

  // The byte ranges of the documents selected; for rows, their indices as ranges.
  std::vector<std::pair<size_t, size_t>> select(const Splitter& splitter,
                                                const Block& block) const {
    std::vector<std::pair<size_t, size_t>> selected;
    size_t index = 0;
    splitter.each_document(block, [&](size_t start, size_t stop) {
      const Bytes document = block.text.subspan(start, stop - start);
      if (!(index == 0 && skips_first) && document.size() <= longest &&
          Hasher::fixed(salt)(document) < threshold) {
        const auto range = block.row_ends ? std::pair{index, index + 1} : std::pair{start, stop};
        if (!selected.empty() && selected.back().second == range.first) {
          selected.back().second = range.second;
        } else {
          selected.push_back(range);
        }
      }
      ++index;
    });
    return selected;
  }
};

}  // namespace tokenmill
