// Finds added tokens in text: the leftmost, and of those that start there the longest.
#pragma once

#include <array>
#include <bitset>
#include <vector>

#include "split/unicode.hpp"

namespace tokenmill {

struct AddedToken {
  std::string text;  // what is matched
  u32 id;
  bool strips_left;  // swallows the white space before it
  bool ends_document;
  bool strips_right = false;
  bool is_single_word = false;  // is not matched beside a letter, a digit or an underscore
  bool is_special = true;       // stays text in a row
  bool is_normalized = false;   // is matched after normalising
  std::string decoded = {};     // what it decodes to, if that is not `text`
};

// A trie behind a filter on the first two bytes, so that the number of tokens hardly matters.
class AddedTokens {
 public:
  AddedTokens(std::vector<AddedToken> tokens, Backend backend)
      : tokens_(std::move(tokens)), backend_(backend) {
    std::ranges::stable_sort(tokens_, {}, &AddedToken::text);
    for (const AddedToken& token : tokens_) {
      if (token.text.empty()) throw std::invalid_argument("an added token is empty");
      longest_ = std::max(longest_, token.text.size());
      has_plain_ |= !token.is_special;
      add_to_filter(as_bytes(token.text));
    }
    while (openings_.size() > kMostOpenings) join_nearest_openings();
    build_trie();
  }

  size_t longest() const { return longest_; }
  bool has_plain() const { return has_plain_; }
  std::span<const AddedToken> all() const { return tokens_; }

  const AddedToken* starting_at(const u8* p, const u8* end) const {
    const AddedToken* found = nullptr;
    each_starting_at(p, end, [&](const AddedToken& token) { found = &token; });
    return found;
  }

  // The next token and its place, or {end, nullptr}.
  std::pair<const u8*, const AddedToken*> find(const u8* p, const u8* end) const {
    if (tokens_.empty()) return {end, nullptr};
    for (u64 candidates; (candidates = skip_to_candidates(p, end)); p += 64) {
      for (; candidates; candidates &= candidates - 1) {
        const u8* place = p + std::countr_zero(candidates);
        if (!pairs_[load<u16>(place)]) continue;
        if (const AddedToken* token = starting_at(place, end)) return {place, token};
      }
    }
    for (; p < end; ++p) {
      if (end - p >= 2 && !pairs_[load<u16>(p)]) continue;
      if (const AddedToken* token = starting_at(p, end)) return {p, token};
    }
    return {end, nullptr};
  }

  // Whether any spelling of a token lies across p, even one that an earlier match would hide.
  // With `or_ends`, one that ends at p counts too.
  bool straddles(const u8* begin, const u8* p, const u8* end, bool or_ends = false) const {
    for (size_t back = 1; back <= std::min<size_t>(longest_, p - begin); ++back) {
      const AddedToken* token = starting_at(p - back, end);
      if (token && token->text.size() + or_ends > back) return true;
    }
    return false;
  }

 private:
  struct Node {
    u32 first_child, children;
    u32 token;  // its index plus one, if one ends here
    u8 byte;
  };
  struct Opening {  // ranges that hold the first and the second byte of some tokens
    u8 low[2], high[2];
  };
  static constexpr size_t kMostOpenings = 4;

  // Moves p on to 64 bytes in which a token may start, and gives those places. Gives 0 near the
  // end.
  u64 skip_to_candidates(const u8*& p, const u8* end) const {
    return run_on(backend_, [&]<class Cpu>(Cpu) ALWAYS_INLINED {
      const u8* at = p;
      u64 candidates = 0;
      for (; end - at > 64; at += 64) {
        for (const Opening& opening : openings_) {
          candidates |= Cpu::within(at, opening.low[0], opening.high[0]) &
                        Cpu::within(at + 1, opening.low[1], opening.high[1]);
        }
        if (candidates) break;
      }
      p = at;
      return candidates;
    });
  }

  template <class Visit>
  ALWAYS_INLINE void each_starting_at(const u8* p, const u8* end, Visit&& visit) const {
    for (const Node* node = nodes_.data(); p < end && node->children; ++p) {
      const Node* child = &nodes_[node->first_child];
      for (const Node* last = child + node->children - 1; child < last && child->byte < *p;)
        ++child;
      if (child->byte != *p) return;
      node = child;
      if (node->token) visit(tokens_[node->token - 1]);
    }
  }

  void add_to_filter(Bytes text) {
    const u8 low = text.size() > 1 ? text[1] : 0, high = text.size() > 1 ? text[1] : 0xFF;
    for (u32 second = low; second <= high; ++second) pairs_[text[0] | second << 8] = true;
    if (openings_.empty() || openings_.back().low[0] != text[0]) {
      openings_.push_back({{text[0], low}, {text[0], high}});
    }
    openings_.back().high[1] = std::max(openings_.back().high[1], high);
  }

  void join_nearest_openings() {
    const auto gap = [&](size_t i) { return openings_[i + 1].low[0] - openings_[i].high[0]; };
    size_t best = 0;
    for (size_t i = 1; i + 1 < openings_.size(); ++i) best = gap(i) < gap(best) ? i : best;
    Opening &a = openings_[best], &b = openings_[best + 1];
    a = {{a.low[0], std::min(a.low[1], b.low[1])}, {b.high[0], std::max(a.high[1], b.high[1])}};
    openings_.erase(openings_.begin() + best + 1);
  }

  // Breadth first, so that a node's children stand together, in order of their bytes.
  void build_trie() {
    struct Below {
      u32 first, stop, depth;  // the tokens that pass through a node
    };
    std::vector<Below> below{{0, u32(tokens_.size()), 0}};
    nodes_.assign(1, {});
    for (size_t node = 0; node < nodes_.size(); ++node) {
      auto [i, stop, depth] = below[node];
      for (; i < stop && tokens_[i].text.size() == depth; ++i) {
        if (!nodes_[node].token) nodes_[node].token = i + 1;
      }
      nodes_[node].first_child = nodes_.size();
      for (u32 first = i; first < stop; first = i, ++nodes_[node].children) {
        const char byte = tokens_[first].text[depth];
        while (i < stop && tokens_[i].text[depth] == byte) ++i;
        nodes_.push_back({0, 0, 0, u8(byte)});
        below.push_back({first, i, depth + 1});
      }
    }
  }

  std::vector<AddedToken> tokens_;
  Backend backend_;
  std::vector<Node> nodes_;
  std::vector<Opening> openings_;
  std::bitset<1 << 16> pairs_;
  size_t longest_ = 0;
  bool has_plain_ = false;
};

}  // namespace tokenmill
