// Choosing among a block's documents. A mask, or a list of fates, has a byte for each document.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "base.hpp"

namespace tokenmill {

// Documents back to back. Text after the last end is one more, which is open.
struct Documents {
  Bytes text;
  std::span<const u64> ends;
  size_t separator_bytes = 0;  // stand before each end, and are no part of the document's text

  size_t size() const { return ends.size() + (text.size() > (ends.empty() ? 0 : ends.back())); }
  bool is_open(size_t i) const { return i == ends.size(); }

  Bytes with_separator(size_t i) const {
    const u64 start = i ? ends[i - 1] : 0, stop = is_open(i) ? text.size() : ends[i];
    if (stop < start || stop > text.size()) throw std::out_of_range("a document's end");
    return text.subspan(start, stop - start);
  }

  Bytes operator[](size_t i) const {
    const Bytes whole = with_separator(i);
    return whole.first(whole.size() - std::min(whole.size(), is_open(i) ? 0 : separator_bytes));
  }

  template <class Test>
  std::vector<u8> mask(Test&& test) const {
    std::vector<u8> found(size());
    for (size_t i = 0; i < found.size(); ++i) found[i] = test(i);
    return found;
  }
};

// Writes documents into a buffer that has room for them.
struct DocumentWriter {
  u8* text;
  size_t size = 0;
  std::vector<u64> ends = {};

  void add(Bytes part) { size = std::ranges::copy(part, text + size).out - text; }
  void end() { ends.push_back(size); }
};

inline void take_documents(const Documents& all, Bytes fates, u8 fate, DocumentWriter& out) {
  if (fates.size() != all.size()) throw std::invalid_argument("a fate for each document");
  for (size_t i = 0; i < fates.size(); ++i) {
    if (fates[i] != fate) continue;
    out.add(all.with_separator(i));
    if (!all.is_open(i)) out.end();
  }
}

// Puts the separator after each ended document that lacks it.
inline void spell_ends(const Documents& all, Bytes separator, DocumentWriter& out) {
  for (size_t i = 0; i < all.size(); ++i) {
    out.add(all[i]);
    if (all.is_open(i)) break;
    if (!as_text(all[i]).ends_with(as_text(separator))) out.add(separator);
    out.end();
  }
}

inline bool is_blank(Bytes text) {
  return std::ranges::all_of(text, [](u8 c) { return c == ' ' || (c >= '\t' && c <= '\r'); });
}

inline std::vector<u8> blank_documents(const Documents& all) {
  return all.mask([&](size_t i) { return is_blank(all[i]); });
}

enum Role : u8 { kAbsent, kHeldOut, kTraining };  // in the search for duplicates

// A row of the table of documents.
struct DocumentRow {
  u8 fate, role, has_text;
};

// `roles` has one for each fate.
inline std::vector<DocumentRow> describe_documents(const Documents& all, Bytes fates, Bytes roles,
                                                   bool compares_blanks) {
  if (fates.size() != all.size() || roles.size() != 256) throw std::invalid_argument("the fates");
  std::vector<DocumentRow> rows(fates.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    // White space after a lone file's last separator is part of its ids, and no duplicate.
    const bool has_text = !is_blank(all[i]);
    const bool is_compared = has_text || (compares_blanks && !all.is_open(i));
    rows[i] = {fates[i], is_compared ? roles[fates[i]] : u8{kAbsent}, has_text};
  }
  return rows;
}

// Chooses by a hash of the content: the same documents on any machine, in any order.
struct HashChoice {
  u64 salt;
  u64 threshold;   // of 2^64
  size_t longest;  // a longer document is never chosen
  Bytes suffix;    // is hashed after each ended document

  std::vector<u8> operator()(const Documents& all) const {
    std::string joined;
    return all.mask([&](size_t i) {
      const Bytes ending = all.is_open(i) ? Bytes{} : suffix, own = all[i];
      if (own.size() + ending.size() > longest) return false;
      Bytes hashed = all.with_separator(i);
      if (as_text(hashed.subspan(own.size())) != as_text(ending)) {
        hashed = as_bytes(joined.assign(as_text(own)).append(as_text(ending)));
      }
      return Hasher::fixed(salt)(hashed) < threshold;
    });
  }
};

}  // namespace tokenmill
