// The changes that reading makes to documents, whatever their format.
#pragma once

#include "documents/fates.hpp"

namespace tokenmill {

// CRLF and CR become LF, as in Python's text mode.
inline void fold_newlines(const Documents& all, DocumentWriter& out) {
  for (size_t i = 0; i < all.size(); ++i) {
    std::string_view rest = as_text(all[i]);
    for (size_t cr; (cr = rest.find('\r')) != rest.npos;) {
      out.add(as_bytes(rest.substr(0, cr))), out.add(as_bytes("\n"));
      rest.remove_prefix(cr + (rest.substr(cr, 2) == "\r\n" ? 2 : 1));
    }
    out.add(as_bytes(rest));
    if (!all.is_open(i)) out.end();
  }
}

// Without one of the tokens at its end, and the white space after that.
inline Bytes without_final_token(Bytes row, std::span<const std::string> tokens) {
  const std::string_view text = as_text(row).substr(0, as_text(row).find_last_not_of(" \r\n") + 1);
  for (const std::string& token : tokens) {
    if (text.ends_with(token)) return row.first(text.size() - token.size());
  }
  return row;
}

// The same rows of several columns, joined. An empty cell adds no `gap`.
inline void join_columns(std::span<const Documents> columns, Bytes gap, DocumentWriter& out) {
  for (size_t row = 0; row < columns[0].size(); ++row) {
    const size_t start = out.size;
    for (const Documents& column : columns) {
      if (column.size() != columns[0].size()) throw std::invalid_argument("a cell for each row");
      if (out.size > start && !column[row].empty()) out.add(gap);
      out.add(column[row]);
    }
    out.end();
  }
}

}  // namespace tokenmill
