// A block of text, as Python hands it over.
#pragma once

#include "bindings/buffers.hpp"
#include "split/splitter.hpp"

namespace tokenmill {

// From Python's (text, row_ends, cuts).
struct BlockView {
  View text, row_ends, cuts;
  Block block;

  explicit BlockView(nb::tuple parts) : text(parts[0]), row_ends(parts[1]), cuts(parts[2]) {
    block = {text.as(), std::nullopt, cuts.as<u32>()};
    if (!parts[1].is_none()) block.row_ends = row_ends.as<u64>();
  }
};

}  // namespace tokenmill
