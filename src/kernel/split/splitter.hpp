// Walks a block of text as documents, added tokens and pre-tokens, and finds where text may be cut
// into blocks.
#pragma once

#include "split/joins.hpp"
#include "split/passages.hpp"

namespace tokenmill {

class Splitter {
 public:
  // With `joins`, the text has no split of its own, and is cut before words where those allow.
  Splitter(Pattern pattern, const std::vector<AddedToken>& tokens, Backend backend,
           Normalizer normalizer = {}, std::shared_ptr<const Joins> joins = nullptr)
      : pattern_(pattern),
        backend_(backend),
        scanner_(scanner_for(pattern)),
        preparation_{pass(tokens, false), pass(tokens, true), std::move(normalizer)},
        uncut_(uncut(preparation_)),
        joins_(std::move(joins)) {
    cuts_after_tokens_ = preparation_.normalizer.prefix == Prefix::never && !joins_;
    for (const AddedToken& token : tokens) {
      cuts_after_tokens_ &= !token.strips_right && !token.is_single_word;
    }
  }

  Backend backend() const { return backend_; }

  Passages passages(const Block& block) const { return PassageFinder::find(preparation_, block); }

  static void open(Batch& batch, const Passages& passages) {
    batch.text = passages.text.data();
    batch.readable_end = batch.text + passages.text.size();
    batch.restart(0);
  }

  // Adds the pre-tokens from the batch's end on, until it is full or the passage ends at `stop`.
  void fill(const Block& block, Batch& batch, u32 stop) const {
    pattern_ == Pattern::custom ? copy_cuts(block, batch, stop) : scanner_(backend_, batch, stop);
  }

  // Where the pre-token at the batch's end stops, under `none` or `superwords`.
  u32 next_cut(const Batch& batch, u32 stop) const {
    const u8 *p = batch.text + batch.end(), *end = batch.text + stop;
    if (pattern_ == Pattern::none) return Matcher<Pattern::none>{end}.pre_token(p) - batch.text;
    if (pattern_ != Pattern::superwords) throw std::logic_error("this split needs no joins");
    return Matcher<Pattern::superwords>{end}.pre_token(p) - batch.text;
  }

  // Calls visit(batch) until it has had all the block's pre-tokens, without the added tokens.
  template <class Visit>
  void each_batch(const Block& block, Visit&& visit) const {
    const Passages found = passages(block);
    Batch batch;
    open(batch, found);
    found.each([&](u32 start, const Passage& passage) {
      if (joins_) check_utf8(found.text.subspan(start, passage.stop - start));
      for (; start < passage.stop; start = batch.end()) {
        batch.restart(start);
        joins_ ? fill_with_words(batch, passage.stop) : fill(block, batch, passage.stop);
        visit(std::as_const(batch));
      }
    });
  }

  // Calls visit(start, stop, token) for each row of the raw text, or for what lies before each
  // token of the first pass and after the last.
  template <class Visit>
  void each_raw_passage(const Block& block, Visit&& visit) const {
    const u8 *text = block.text.data(), *end = text + block.text.size();
    size_t start = 0;
    for (const u64 stop : block.row_ends.value_or(std::span<const u64>{})) {
      if (stop < start || stop > block.text.size()) throw std::out_of_range("a row's end");
      visit(std::exchange(start, stop), stop, nullptr);
    }
    if (block.row_ends && start < block.text.size()) visit(start, block.text.size(), nullptr);
    while (!block.row_ends && start < block.text.size()) {
      const auto [found, token] = preparation_.raw.find(text + start, end);
      visit(start, found - text, token);
      start = found - text + (token ? token->text.size() : 0);
    }
  }

  // How much text the next two need on each side of [from, to), unless the stream ends there.
  size_t context() const { return 2 * preparation_.raw.longest() + 8 + normalized_reach(); }

  // The first position in [from, to) that follows an end-of-text token, or with `any_token` any
  // added token, whatever came before the text.
  std::optional<size_t> find_break(Bytes text, size_t from, size_t to, bool any_token) const {
    const AddedTokens& tokens = preparation_.raw;
    const u8 *begin = text.data(), *end = begin + text.size();
    any_token &= cuts_after_tokens_;
    for (const u8* p = begin + from - std::min(from, tokens.longest());; ++p) {
      const auto [found, token] = tokens.find(p, end);
      if (!token || size_t(found - begin) >= to) return std::nullopt;
      p = found;
      const size_t cut = p - begin + token->text.size();
      if (cut >= from && cut < to && (any_token || token->ends_document) &&
          !tokens.straddles(begin, p, end) && !tokens.straddles(begin, begin + cut, end)) {
        return cut;
      }
    }
  }

  // The first position in [from, to) at which a cut changes no id. Where special tokens stay text,
  // the end of one is no such place.
  std::optional<size_t> find_cut(Bytes text, size_t from, size_t to,
                                 bool sees_specials = true) const {
    const u8 *begin = text.data(), *end = begin + text.size();
    if (pattern_ < Pattern::none || joins_) {
      for (size_t cut = std::max<size_t>(from, 1); cut < std::min(to, text.size()); ++cut) {
        const u8* p = begin + cut;
        if (may_cut(preparation_.raw, begin, p, end) && may_cut_normalized(begin, p, end)) {
          if (!sees_specials) return cut;
          const size_t near = std::min(text.size(), cut + context());
          return find_break(text.first(near), from, cut, true).value_or(cut);
        }
      }
    }
    return sees_specials ? find_break(text, from, to, true) : std::nullopt;
  }

 private:
  AddedTokens pass(std::vector<AddedToken> tokens, bool is_normalized) const {
    std::erase_if(tokens, [&](auto& token) { return token.is_normalized != is_normalized; });
    return AddedTokens(std::move(tokens), backend_);
  }

  // The normalised tokens as a cut must avoid them: a passage's prefix may be a token's first byte.
  AddedTokens uncut(const Preparation& preparation) const {
    std::vector<AddedToken> tokens;
    for (AddedToken token : preparation.normalized.all()) {
      tokens.push_back(token);
      if (preparation.normalizer.prefix == Prefix::always && token.text.starts_with(' ') &&
          !token.text.erase(0, 1).empty()) {
        tokens.push_back(token);
      }
    }
    return AddedTokens(std::move(tokens), backend_);
  }

  // Normalising can shrink text to a quarter.
  size_t normalized_reach() const {
    const size_t longest = preparation_.normalized.longest();
    return longest || !preparation_.normalizer.is_identity() ? 4 * longest + 32 : 0;
  }

  bool opens_word(const u8* begin, const u8* p, const u8* end) const {
    return *p == ' ' && p[-1] != ' ' && joins_->is_safe_cut(begin, p, end);
  }

  bool may_cut(const AddedTokens& tokens, const u8* begin, const u8* p, const u8* end) const {
    if (!(joins_ ? joins_->is_safe_cut(begin, p, end) : is_safe_cut(pattern_, begin, p, end))) {
      return false;
    }
    if (cuts_after_tokens_ && has_window(pattern_)) {  // a token at p may strip a newline before it
      return !tokens.straddles(begin, p, end) && !(p[-1] == '\n' && tokens.starting_at(p, end));
    }
    // The cut must lie well inside a passage, and not in white space that a token may swallow.
    for (const u8* q = p; q < end && q < p + kCutLookahead; ++q) {
      if (tokens.starting_at(q, end)) return false;
    }
    return decode_before(begin, p).kind != Space && !tokens.straddles(begin, p, end, true);
  }

  // The same for the text around p as the second pass and the pattern will see it.
  bool may_cut_normalized(const u8* begin, const u8* p, const u8* end) const {
    const size_t reach = normalized_reach();
    if (!reach) return true;
    Normalizer normalizer = preparation_.normalizer;
    if (normalizer.form && !normalizer.form->is_boundary(decode(p, end).code)) return false;
    const u8 *first = p - std::min<size_t>(reach, p - begin),
             *stop = p + std::min<size_t>(reach, end - p);
    while (first < p && is_continuation(*first)) ++first;
    if (size_t(end - p) >= reach) {
      do --stop;
      while (stop > p && is_continuation(*stop));
    }
    if (first == p || stop == p) return false;
    // A token that is matched while U+2581 is still itself need not show once that is a space.
    if (normalizer.metaspace == Metaspace::late &&
        as_text({first, stop}).find(Normalizer::kMetaspace) != std::string::npos) {
      return false;
    }
    // Where the ends of a text are trimmed, a cut must leave no space at the end of a part.
    if (normalizer.removes_extra_spaces) {
      const std::string_view before = as_text({first, p}), after = as_text({p, stop});
      if (before.ends_with(' ') || before.ends_with(Normalizer::kMetaspace) || after.size() < 2 ||
          after[1] == ' ' || after.substr(after[0] == ' ').starts_with(Normalizer::kMetaspace)) {
        return false;
      }
    }
    try {
      std::string scratch, around(as_text(normalizer.early({first, p}, true, scratch)));
      const size_t cut = around.size();
      const Bytes all = as_bytes(around += as_text(normalizer.early({p, stop}, true, scratch)));
      return may_cut(uncut_, all.data(), &all[cut], all.data() + all.size());
    } catch (const InvalidUtf8&) {
      return false;
    }
  }

  void fill_with_words(Batch& batch, u32 stop) const {
    const u8 *begin = batch.text + batch.end(), *end = batch.text + stop;
    for (const u8* p = begin; p < end && !batch.is_full();) {
      do p = std::find(p + 1, end, ' ');
      while (p < end && !opens_word(begin, p, end));
      batch.bounds[++batch.size] = p - batch.text;
    }
  }

  static void copy_cuts(const Block& block, Batch& batch, u32 stop) {
    const u32 start = batch.end();
    for (auto cut = std::ranges::upper_bound(block.cuts, start);
         !batch.is_full() && batch.end() < stop;) {
      const u32 end = cut == block.cuts.end() ? stop : std::min(*cut++, stop);
      if (end <= batch.end()) throw std::invalid_argument("cuts must ascend");
      batch.bounds[++batch.size] = end;
    }
    check_utf8({batch.text + start, batch.text + batch.end()});
  }

  Pattern pattern_;
  Backend backend_;
  Scanner scanner_;
  Preparation preparation_;
  AddedTokens uncut_;
  std::shared_ptr<const Joins> joins_;
  bool cuts_after_tokens_;  // what follows an added token does not depend on it
};

}  // namespace tokenmill
