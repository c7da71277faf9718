// A block of text and a tokenizer's table, as Python hands them over.
#pragma once

#include "bindings/buffers.hpp"
#include "encode/token_table.hpp"
#include "split/splitter.hpp"

namespace tokenmill {

// From Python's (text, row_ends, cuts), perhaps followed by (continues, sees_specials, known).
struct BlockView {
  View text, row_ends, cuts, known;
  Block block;

  explicit BlockView(nb::tuple parts)
      : text(parts[0]),
        row_ends(parts[1]),
        cuts(parts[2]),
        known(parts.size() > 3 ? nb::object(parts[5]) : nb::none()) {
    block = {text.as(), std::nullopt, cuts.as<u32>()};
    if (!parts[1].is_none()) block.row_ends = row_ends.as<u64>();
    if (parts.size() > 3) {
      block.continues = nb::cast<bool>(parts[3]);
      block.sees_specials = nb::cast<std::optional<bool>>(parts[4]);
      block.known = known.as<KnownToken>();
    }
  }
};

// From Python's (bytes, ends, merges).
struct TableView {
  View bytes, ends, merges;
  TokenTable table;

  explicit TableView(nb::tuple parts)
      : bytes(parts[0]),
        ends(parts[1]),
        merges(parts[2]),
        table{bytes.as(), ends.as<u64>(), merges.as<MergeRule>()} {}
};

}  // namespace tokenmill
