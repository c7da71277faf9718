// A block on its way through the split, as both encoding and verification go through it.
#pragma once

#include "split/splitter.hpp"

namespace tokenmill {

// The ids that stand around each document of an array, and are no part of its text.
struct Frame {
  std::vector<u32> opening = {};
  u32 closing = kNoId;  // is added only where the text does not spell it
};

struct Input {
  const Splitter& splitter;
  const Block& block;
  const Passages& passages;      // the splitter's, of that block
  const Joins* joins = nullptr;  // only for the patterns `none` and `superwords`

  // Calls visit(passage, opens_document) for each.
  template <class Visit>
  ALWAYS_INLINE void each_passage(Visit&& visit) const {
    bool is_next = !block.continues;
    u32 start = 0;
    for (const Passage& passage : passages.list) {
      const bool is_there = std::exchange(start, passage.token_stop) < passage.token_stop;
      const bool opens = std::exchange(is_next, passage.ends_document);
      visit(passage, opens && (is_there || passage.ends_document));
    }
  }

  // Adds the pre-tokens up to the passage's end. Whenever the batch is full, `flush` must empty it.
  template <class Flush>
  ALWAYS_INLINE void fill(Batch& batch, const Passage& passage, Flush&& flush) const {
    for (u32 pre_token_end = 0; batch.end() < passage.stop;) {
      if (!joins) {
        splitter.fill(block, batch, passage.stop);
      } else {
        if (pre_token_end <= batch.end()) pre_token_end = splitter.next_cut(batch, passage.stop);
        joins->cut(batch, pre_token_end);
      }
      if (batch.is_full()) flush();
    }
  }
};

}  // namespace tokenmill
