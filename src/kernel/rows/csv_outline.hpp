// Finds where whole rows of CSV end, so that each thread can give Arrow a block of them. On the way
// it notes the odd rows: those that Arrow would misread silently, or refuse without a line number.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "base.hpp"

namespace tokenmill {

struct CsvDialect {
  char delimiter;
  bool is_quoted;       // whether quotation marks enclose cells
  bool is_spaced;       // whether spaces after a delimiter belong to it
  size_t width;         // the header's cells; under 0, every row is odd
  std::string header;   // as it is spelled, since files that were joined repeat it
  std::string reasons;  // if any: the characters for which the writer would quote a cell
};

struct OddRow {
  size_t index = 0, start = 0, stop = 0;
  bool is_broken = false;  // a quote does not close its cell, and the row is taken to be one line
  bool has_needless_quotes = false;
};

class CsvOutline {
 public:
  size_t used = 0;  // what follows is an unfinished row
  size_t rows = 0;  // an empty line is none
  std::vector<OddRow> odd_rows;

  CsvOutline(Bytes bytes, const CsvDialect& dialect, bool is_last) {
    const std::string_view text = as_text(bytes);
    for (;; ++rows) {
      used = std::min(text.find_first_not_of("\r\n", used), text.size());
      OddRow row{rows, used};
      const bool is_odd = read_row(text, dialect, row);
      if (used == text.size() || (row.stop == text.size() && !is_last)) return;
      if (row.is_broken) row.stop = std::min(text.find_first_of("\r\n", row.start), row.stop);
      if (is_odd) odd_rows.push_back(row);
      used = row.stop;
    }
  }

 private:
  // A row that reaches the end of the text may go on after it.
  static bool read_row(std::string_view text, const CsvDialect& dialect, OddRow& row) {
    size_t& at = row.stop = row.start;
    const auto is_at = [&](char byte) { return at < text.size() && text[at] == byte; };
    const auto is_cell_end = [&] {
      return at == text.size() || is_at(dialect.delimiter) || is_at('\n') || is_at('\r');
    };
    size_t cells = 0;
    bool may_join_rows = false;
    do {
      while (dialect.is_spaced && is_at(' ')) ++at;
      if (const size_t start = at + 1; dialect.is_quoted && is_at('"')) {
        do {
          if ((at = text.find('"', at + 1)) == text.npos) {
            return at = text.size(), row.is_broken = true;
          }
        } while (++at, is_at('"'));
        if (!is_cell_end()) {
          return at = std::min(text.find_first_of("\r\n", at), text.size()), row.is_broken = true;
        }
        if (const auto cell = text.substr(start, at - 1 - start); !dialect.reasons.empty()) {
          const auto holds = [&](char byte) { return cell.find(byte) != cell.npos; };
          row.has_needless_quotes |= !cell.empty() && std::ranges::none_of(dialect.reasons, holds);
          may_join_rows |= holds(dialect.delimiter) && (holds('\n') || holds('\r'));
        }
      }
      while (!is_cell_end()) ++at;
      ++cells;
    } while (is_at(dialect.delimiter) && ++at);

    const std::string_view line = text.substr(row.start, at - row.start);
    const auto is_filler = [&](char c) { return c == ' ' || c == '\t' || c == dialect.delimiter; };
    return cells != dialect.width || dialect.is_spaced || row.has_needless_quotes ||
           may_join_rows ||
           (cells > 1 && (std::ranges::all_of(line, is_filler) || line.ends_with(dialect.header)));
  }
};

}  // namespace tokenmill
