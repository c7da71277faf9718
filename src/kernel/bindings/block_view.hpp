// A block of text and a tokenizer's table, as Python hands them over.
#pragma once

#include "bindings/buffers.hpp"
#include "encode/token_table.hpp"
#include "split/input.hpp"

namespace tokenmill {

// Python's `Text`: a block, with its buffers held still.
struct BlockView {
  View text, row_ends, cuts, known;
  Block block;

  BlockView(nb::handle text_buffer, nb::handle ends_buffer, bool continues,
            nb::handle sees_specials, nb::handle cuts_buffer, nb::handle known_buffer)
      : text(text_buffer), row_ends(ends_buffer), cuts(cuts_buffer), known(known_buffer) {
    block = {text.as(), {}, cuts.as<u32>(), continues, {}, known.as<KnownToken>()};
    if (!sees_specials.is_none()) block.sees_specials = nb::cast<bool>(sees_specials);
    if (!ends_buffer.is_none()) block.row_ends = row_ends.as<u64>();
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
