// Draws documents by a hash of their content: the same ones on any machine, in any order.
#pragma once

#include "splitter.hpp"

namespace tokenmill {

struct Lottery {
  u64 salt;
  u64 threshold;   // of 2^64
  size_t longest;  // a longer document is never drawn
  bool skips_first;

  // The byte ranges of the documents drawn; for rows, their indices as ranges.
  std::vector<std::pair<size_t, size_t>> draw(const Splitter& splitter, const Block& block) const {
    std::vector<std::pair<size_t, size_t>> drawn;
    size_t index = 0;
    splitter.each_document(block, [&](size_t start, size_t stop) {
      const Bytes document = block.text.subspan(start, stop - start);
      if (!(index == 0 && skips_first) && document.size() <= longest &&
          Hasher::fixed(salt)(document) < threshold) {
        const auto range = block.row_ends ? std::pair{index, index + 1} : std::pair{start, stop};
        if (!drawn.empty() && drawn.back().second == range.first) {
          drawn.back().second = range.second;
        } else {
          drawn.push_back(range);
        }
      }
      ++index;
    });
    return drawn;
  }
};

}  // namespace tokenmill
