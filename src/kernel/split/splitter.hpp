// Walks a block of text as documents, special tokens and pre-tokens, and finds where text may be
// cut into blocks.
#pragma once

#include <optional>

#include "split/scanner.hpp"
#include "split/specials.hpp"

namespace tokenmill {

// A stream of text, in which special tokens are recognised, or rows, in which they are not.
// Nothing past the text's end is ever read.
struct Block {
  Bytes text;
  std::optional<std::span<const u64>> row_ends;
  std::span<const u32> cuts;  // for Pattern::custom: where the pre-tokens end, ascending
};

class Splitter {
 public:
  Splitter(Pattern pattern, std::vector<Special> specials, const Backend& backend)
      : pattern_(pattern), specials_(std::move(specials)), scanner_(backend.scanner(pattern)) {}

  // Calls visit(start, stop, special) for each row, or for each passage between special tokens.
  // `special` is the one that follows the passage, if any does.
  template <class Visit>
  void each_passage(const Block& block, Visit&& visit) const {
    if (block.text.size() >= 1u << 31) throw std::length_error("a block must be under 2 GiB");
    const u8 *text = block.text.data(), *end = text + block.text.size();
    if (block.row_ends) {
      u64 start = 0;
      for (const u64 stop : *block.row_ends) {
        if (stop < start || stop > block.text.size()) throw std::out_of_range("a row's end");
        visit(std::exchange(start, stop), stop, nullptr);
      }
      return;
    }
    for (const u8* p = text; p < end;) {
      const auto [found, special] = specials_.find(p, end);
      const u8* stop = found;
      while (special && special->strips_left && stop > p && decode_before(p, stop).kind == Space) {
        stop -= decode_before(p, stop).size;
      }
      visit(p - text, stop - text, special);
      p = special ? found + special->text.size() : end;
    }
  }

  // Calls visit(batch) until the passage is used up.
  template <class Visit>
  void each_batch(const Block& block, u32 start, u32 stop, Visit&& visit) const {
    Batch batch;
    batch.text = block.text.data();
    batch.readable_end = batch.text + block.text.size();
    if (pattern_ == Pattern::custom) {  // only to refuse what is not UTF-8, as the others do
      batch.bounds[0] = start;
      scanner_(batch, stop);
    }
    for (; start < stop; start = batch.bounds[batch.size]) {
      batch.bounds[0] = start;
      pattern_ == Pattern::custom ? copy_cuts(block, batch, stop) : scanner_(batch, stop);
      visit(batch);
    }
  }

  // Calls visit(start, stop) for each document, its end-of-text token included.
  template <class Visit>
  void each_document(const Block& block, Visit&& visit) const {
    size_t start = 0;
    each_passage(block, [&](size_t, size_t stop, const Special* special) {
      if (special && special->ends_document) {
        const u8* text = block.text.data();
        stop = specials_.find(text + stop, text + block.text.size()).first - text;
        stop += special->text.size();
      } else if (!block.row_ends) {
        return;
      }
      visit(std::exchange(start, stop), stop);
    });
    if (start < block.text.size()) visit(start, block.text.size());
  }

  // How much text the next two need on each side of [from, to), unless the stream ends there.
  size_t context() const { return 2 * specials_.longest() + 8; }

  // The first position in [from, to) that follows an end-of-text token, or with `any_special`
  // any special token, whatever came before the text.
  std::optional<size_t> find_break(Bytes text, size_t from, size_t to, bool any_special) const {
    const u8 *begin = text.data(), *end = begin + text.size();
    for (const u8* p = begin + from - std::min(from, specials_.longest());; ++p) {
      const auto [found, special] = specials_.find(p, end);
      if (!special || size_t(found - begin) >= to) return std::nullopt;
      p = found;
      const size_t cut = p - begin + special->text.size();
      if (cut >= from && cut < to && (any_special || special->ends_document) &&
          !specials_.straddles(begin, p, end) && !specials_.straddles(begin, begin + cut, end)) {
        return cut;
      }
    }
  }

  // The first position in [from, to) at which a cut changes no pre-token.
  std::optional<size_t> find_cut(Bytes text, size_t from, size_t to) const {
    const u8 *begin = text.data(), *end = begin + text.size();
    if (pattern_ != Pattern::none && pattern_ != Pattern::custom) {
      for (size_t cut = std::max<size_t>(from, 1); cut < std::min(to, text.size()); ++cut) {
        const u8* p = begin + cut;
        if (is_safe_cut(begin, p, end) && !specials_.straddles(begin, p, end) &&
            !(p[-1] == '\n' && specials_.starting_at(p, end))) {  // it may strip that newline
          const size_t near = std::min(text.size(), cut + context());
          return find_break(text.first(near), from, cut, true).value_or(cut);
        }
      }
    }
    return find_break(text, from, to, true);
  }

 private:
  static void copy_cuts(const Block& block, Batch& batch, u32 stop) {
    auto cut = std::ranges::upper_bound(block.cuts, batch.bounds[0]);
    for (batch.size = 0; batch.size < Batch::kFull && batch.bounds[batch.size] < stop;) {
      const u32 end = cut == block.cuts.end() ? stop : std::min(*cut++, stop);
      if (end <= batch.bounds[batch.size]) throw std::invalid_argument("cuts must ascend");
      batch.bounds[++batch.size] = end;
    }
  }

  Pattern pattern_;
  Specials specials_;
  Scanner scanner_;
};

}  // namespace tokenmill
