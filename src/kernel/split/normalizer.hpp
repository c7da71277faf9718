// What a tokenizer does to the text between its added tokens before it splits it.
//
// SentencePiece writes a space as U+2581. Here it stays a space, in the text and in the tokens, so
// it is the rare U+2581 of the text that has to be replaced.
#pragma once

#include <algorithm>
#include <memory>

#include "split/normal_form.hpp"

namespace tokenmill {

// Which passages get a space put before them.
enum class Prefix {
  never,
  always,   // each one, before normalised tokens are looked for
  missing,  // each one that does not begin with a space
  first,    // the same, but only at the start of a document
};

// Whether U+2581 counts as a space, and if so from before or after normalised tokens are matched.
enum class Metaspace { never, early, late };

struct Normalizer {
  static constexpr std::string_view kMetaspace = "\u2581";

  std::shared_ptr<const NormalForm> form = nullptr;
  Metaspace metaspace = Metaspace::never;
  Prefix prefix = Prefix::never;
  bool strips_prefix = false;         // decoding drops the space that opens a document
  bool removes_extra_spaces = false;  // SentencePiece's `remove_extra_whitespaces`

  bool is_identity() const {
    return !form && metaspace == Metaspace::never && prefix == Prefix::never &&
           !removes_extra_spaces;
  }

  // The steps that come before normalised tokens are matched. `scratch` may hold the result.
  Bytes early(Bytes text, bool is_continued, std::string& scratch) const {
    if (form) text = form->apply(text, scratch);
    if (removes_extra_spaces) text = without_extra_spaces(text, is_continued, scratch);
    if (text.empty()) return text;
    if (metaspace == Metaspace::early) text = with_spaces(text, scratch);
    return prefix == Prefix::always && !is_continued ? prefixed(text, scratch) : text;
  }

  // Those that come after, for a passage that is not empty.
  Bytes late(Bytes text, bool is_continued, bool opens_document, std::string& scratch) const {
    if (metaspace == Metaspace::late) text = with_spaces(text, scratch);
    const bool is_due = prefix == Prefix::missing || (prefix == Prefix::first && opens_document);
    return is_due && !is_continued && text[0] != ' ' ? prefixed(text, scratch) : text;
  }

 private:
  static Bytes prefixed(Bytes text, std::string& scratch) {
    if (text.data() != as_bytes(scratch).data()) scratch = as_text(text);
    scratch.insert(scratch.begin(), ' ');
    return as_bytes(scratch);
  }

  // SentencePiece trims the end after it has written spaces as U+2581, so that goes there too.
  static Bytes without_extra_spaces(Bytes bytes, bool is_continued, std::string& scratch) {
    std::string_view text = as_text(bytes);
    while (text.ends_with(' ') || text.ends_with(kMetaspace)) {
      text.remove_suffix(text.ends_with(' ') ? 1 : kMetaspace.size());
    }
    while (!is_continued && text.starts_with(' ')) text.remove_prefix(1);
    std::string kept(text);
    const auto is_extra = [](char before, char next) { return before == ' ' && next == ' '; };
    kept.erase(std::unique(kept.begin(), kept.end(), is_extra), kept.end());
    return kept.size() == bytes.size() ? bytes : as_bytes(scratch = std::move(kept));
  }

  static size_t find_metaspace(Bytes text, size_t at) {
    for (; text.size() - at > 64; at += 64) {
      const u8* p = &text[at];
      if (Baseline::between<0xE2, 0xE2>(p) & Baseline::between<0x96, 0x96>(p + 1)) break;
    }
    return as_text(text).find(kMetaspace, at);
  }

  static Bytes with_spaces(Bytes text, std::string& scratch) {
    std::string replaced;
    size_t copied = 0;
    for (size_t at; (at = find_metaspace(text, copied)) != replaced.npos;) {
      replaced.append(as_text(text.subspan(copied, at - copied))).append(" ");
      copied = at + kMetaspace.size();
    }
    if (!copied) return text;
    return as_bytes(scratch = std::move(replaced.append(as_text(text.subspan(copied)))));
  }
};

}  // namespace tokenmill
