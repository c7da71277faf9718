// The merge loop: exact BPE over counted words.
//
// A word starts as its bytes or, in a later stage, as the tokens that an earlier tokenizer gives
// it. All words lie in one array, one place for each such symbol, with a boundary between words. A
// token's id stands at its first and its last place, so both its neighbours are one step away, and
// a merge costs the same in a word of any length.
//
// Only pairs that occur at least `floor_` times are indexed. A pair's count never rises once it
// has arisen, so the best indexed pair is the best of all; when none is left, the floor is lowered
// and the array indexed afresh. Most pairs are rare, and so are never stored.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <string>

#include "train/layout.hpp"

namespace tokenmill {

enum class Ties { greatest_bytes, smallest_ids, first_seen };

struct TrainerOptions {
  size_t merges;
  Ties ties;                       // `first_seen` goes by the order of the word lists
  std::array<u8, 256> byte_order;  // ids 0 to 255 stand for these bytes; merge i makes id 256 + i
  u64 min_frequency;
  size_t longest_token;  // in bytes
  size_t memory;
  std::function<void(size_t merges)> on_progress;  // called often; may throw to stop
  size_t most_token_bytes = SIZE_MAX;              // of all new tokens together

  // For a later stage, whose words are ids of 2 or 4 bytes each: the bytes of each id, in place of
  // `byte_order`. An id without bytes joins no pair.
  size_t symbol_bytes = 1;
  std::vector<std::string> tokens = {};
  // Asked only about the pair whose turn has come, and so seldom.
  std::function<bool(const std::string& token)> allows = {};

  size_t first_new_id() const { return symbol_bytes == 1 ? 256 : tokens.size(); }
};

struct Merge {
  u32 left, right;
  u64 count;
  u64 saved = 0;  // tokens: `a a a` counts its pair twice, but saves one
};

// `Symbol` holds every id, and one more value. The narrower, the more of the array is in the cache.
template <class Symbol>
class Trainer {
 public:
  static constexpr size_t kMostTokens = std::min<u32>(kNoId, Symbol(-1));

  Trainer(std::span<const Bytes> word_lists, TrainerOptions options)
      : options_(std::move(options)),
        budget_(options_.memory),
        pairs_(budget_),
        layout_(word_lists, options_.symbol_bytes, options_.ties == Ties::first_seen, budget_) {
    if (options_.merges > kMostTokens || options_.first_new_id() > kMostTokens - options_.merges) {
      throw std::length_error("too many merges");
    }
    budget_.take(layout_.size() * sizeof(Symbol));
    symbols_ = Pages<Symbol>(layout_.size());
    std::ranges::fill(symbols_, kNothing);
    starts_from_bytes() ? write_bytes(word_lists) : write_ids(word_lists);
    // Any floor gives the same merges. In real text the last merge's count is well above this.
    const size_t all_merges =
        tokens_.size() - std::min<size_t>(tokens_.size(), 256) + options_.merges;
    floor_ = std::max(least_floor(), layout_.text_symbols() / (all_merges + 1) / 128);
  }

  std::vector<Merge> run() {
    if (options_.merges) starts_from_bytes() ? index_byte_pairs() : index_pairs();
    while (merges_.size() < options_.merges) {
      if (Pair* best = pop_best()) {
        merge(*best);
      } else if (floor_ > least_floor()) {
        floor_ = std::max(least_floor(), floor_ / 16);
        index_pairs();
      } else {
        break;
      }
      report_progress();
    }
    return merges_;
  }

  // After a `run` from bytes, each word stands merged, so the encoder need not merge it again.
  // Gives a word list whose counts are each word's number of tokens, and those tokens: a byte's
  // value, or 256 + i for merge i.
  std::pair<std::vector<u8>, std::vector<u32>> merged_words(
      std::span<const Bytes> word_lists) const {
    std::vector<u8> list;
    std::vector<u32> tokens;
    each_place(word_lists, [&](Bytes word, u64 place) {
      const size_t first = tokens.size();
      for (u32 id; (id = symbols_[place]) != kNothing; place += spans_[id]) {
        tokens.push_back(id < 256 ? options_.byte_order[id] : id);
      }
      word_list::append(list, word, tokens.size() - first);
    });
    return {std::move(list), std::move(tokens)};
  }

 private:
  static constexpr Symbol kNothing = -1;  // a boundary, or the inside of a token

  struct Candidate {
    u64 count;  // this and `tie` may be out of date, but only ever too high
    u64 tie;    // the greater wins
    PairKey key;
  };

  // What one merge finds on one side of its new token, summed by the neighbour's id.
  struct Side {
    struct Neighbour {
      u64 count = 0;
      u32 occurrences = 0;
      u32* next_position = nullptr;
    };
    std::vector<Neighbour> by_id;
    std::vector<u32> seen;

    void add(u32 id, u64 weight) {
      if (by_id[id].occurrences++ == 0) seen.push_back(id);
      by_id[id].count += weight;
    }
    void record(u32 id, u32 position) {
      if (u32*& next = by_id[id].next_position) *next++ = position;
    }
    void reset() {
      for (const u32 id : seen) by_id[id] = {};
      seen.clear();
    }
  };

  u64 least_floor() const { return std::max<u64>(options_.min_frequency, 1); }
  u64 weight_at(u32 position) const { return layout_.weight_at(position); }
  bool starts_from_bytes() const { return options_.symbol_bytes == 1; }
  void report_progress() const { options_.on_progress(merges_.size()); }

  u32 add_token(std::string bytes, u32 span) {
    budget_.take(bytes.size() + 128);
    u8 opening[8] = {};
    std::copy_n(bytes.begin(), std::min(bytes.size(), sizeof opening), opening);
    openings_.push_back(__builtin_bswap64(load<u64>(opening)));
    spans_.push_back(span);
    tokens_.push_back(std::move(bytes));
    left_.by_id.emplace_back();
    right_.by_id.emplace_back();
    return tokens_.size() - 1;
  }

  void write_bytes(std::span<const Bytes> word_lists) {
    std::array<u32, 256> id_of{};
    for (const u8 byte : options_.byte_order) id_of[byte] = add_token(std::string(1, byte), 1);
    each_place(word_lists, [&](Bytes word, u64 place) {
      std::ranges::transform(word, &symbols_[place], [&](u8 byte) { return id_of[byte]; });
    });
  }

  void write_ids(std::span<const Bytes> word_lists) {
    for (std::string& token : options_.tokens) add_token(std::move(token), 1);
    const size_t width = options_.symbol_bytes;
    each_place(word_lists, [&](Bytes word, u64 place) {
      for (size_t at = 0; at + width <= word.size(); at += width, ++place) {
        const u32 id = width == 2 ? load<u16>(&word[at]) : load<u32>(&word[at]);
        if (id >= tokens_.size()) throw std::out_of_range("a token id");
        if (!tokens_[id].empty()) symbols_[place] = id;
      }
    });
  }

  template <class Visit>
  void each_place(std::span<const Bytes> word_lists, Visit&& visit) const {
    layout_.each(word_lists, visit, [&] { report_progress(); });
  }

  template <bool AreBytes = false, class Visit>
  void each_pair(Visit&& visit) {
    for (u32 p = 0, size = symbols_.size(); p < size;) {
      const u32 left = symbols_[p];
      const u32 next = p + (AreBytes || left == kNothing ? 1 : spans_[left]);
      if (left != kNothing && symbols_[next] != kNothing) visit(pair_key(left, symbols_[next]), p);
      if ((p ^ next) >> 22) report_progress();
      p = next;
    }
  }

  bool is_worth_indexing(PairKey key, u64 count) const {
    return count >= floor_ &&
           tokens_[left_of(key)].size() + tokens_[right_of(key)].size() <= options_.longest_token;
  }

  // The first and largest index, which needs no hashing.
  void index_byte_pairs() {
    const auto id_of = [](PairKey key) { return left_of(key) << 8 | right_of(key); };
    Side all{std::vector<typename Side::Neighbour>(1 << 16), {}};
    each_pair<true>([&](PairKey key, u32 position) { all.add(id_of(key), weight_at(position)); });
    for (const u32 id : all.seen) index_new_pair(pair_key(id >> 8, id & 0xFF), all.by_id[id]);
    each_pair<true>([&](PairKey key, u32 position) { all.record(id_of(key), position); });
  }

  // Called only while no pair is indexed. Positions are sorted by their left token, so that each
  // token's neighbours can be summed by id, and the many rare pairs never meet the hash table.
  void index_pairs() {
    std::vector<u32> ends(tokens_.size());
    each_pair([&](PairKey key, u32) { ++ends[left_of(key)]; });
    u32 total = 0;
    for (u32& end : ends) total += std::exchange(end, total);  // for now, where they start
    budget_.take(total * sizeof(u32));
    const Pages<u32> sorted(total);
    each_pair([&](PairKey key, u32 position) { sorted[ends[left_of(key)]++] = position; });

    for (u32 left = 0, start = 0; left < ends.size(); start = ends[left++]) {
      const std::span<const u32> places(sorted.begin() + start, ends[left] - start);
      for (size_t i = 0; i < places.size(); ++i) {
        prefetch_ahead(places, i);
        right_.add(symbols_[places[i] + spans_[left]], weight_at(places[i]));
      }
      for (const u32 id : right_.seen) index_new_pair(pair_key(left, id), right_.by_id[id]);
      for (size_t i = 0; i < places.size(); ++i) {
        prefetch_ahead(places, i);
        right_.record(symbols_[places[i] + spans_[left]], places[i]);
      }
      right_.reset();
      if (!places.empty()) report_progress();
    }
    budget_.give_back(sorted.bytes());
  }

  // Where the first occurrence decides, a pair is hoped to be the very first until it is looked at.
  u64 tie_of(PairKey key) const {
    if (options_.ties == Ties::greatest_bytes) return openings_[left_of(key)];
    return options_.ties == Ties::smallest_ids ? ~key : ~u64{0};
  }

  u32 first_position(Pair& pair) const {
    const u32 a = left_of(pair.key), b = right_of(pair.key);
    for (;; ++pair.first) {
      const u32 p = pair.positions[pair.first];
      if (symbols_[p] == a && symbols_[p + spans_[a]] == b) return p;
    }
  }

  // A total order, so the result depends on no hash seed.
  auto is_worse() const {
    return [this](const Candidate& a, const Candidate& b) {
      if (a.count != b.count) return a.count < b.count;
      if (a.tie != b.tie) return a.tie < b.tie;
      const auto side = left_of(a.key) != left_of(b.key) ? left_of : right_of;
      return tokens_[side(a.key)] < tokens_[side(b.key)];
    };
  }

  void push(u64 count, u64 tie, PairKey key) {
    heap_.push_back({count, tie, key});
    std::push_heap(heap_.begin(), heap_.end(), is_worse());
  }

  Pair* pop_best() {
    while (!heap_.empty()) {
      std::pop_heap(heap_.begin(), heap_.end(), is_worse());
      const Candidate top = heap_.back();
      heap_.pop_back();
      Pair& pair = pairs_.find(top.key);
      if (!pair.count) continue;
      const u64 tie = options_.ties == Ties::first_seen ? ~u64{first_position(pair)} : top.tie;
      if (pair.count != top.count || tie != top.tie) {
        push(pair.count, tie, top.key);
      } else if (!options_.allows ||
                 options_.allows(tokens_[left_of(top.key)] + tokens_[right_of(top.key)])) {
        return &pair;
      } else {
        pairs_.forget(pair);
      }
    }
    return nullptr;
  }

  void merge(Pair& pair) {
    const PairKey key = pair.key;
    const u32 a = left_of(key), b = right_of(key);
    new_token_bytes_ += tokens_[a].size() + tokens_[b].size();
    if (new_token_bytes_ > options_.most_token_bytes) throw TokensOverBudget();
    const u32 merged = add_token(tokens_[a] + tokens_[b], spans_[a] + spans_[b]);
    const u64 count = std::exchange(pair.count, 0);
    const std::span<const u32> places = replace(pair, merged);
    merges_.push_back({a, b, count, a == b ? weight_of(places) : count});

    for (const u32 id : right_.seen) pairs_.prefetch(pair_key(b, id));
    for (const u32 id : left_.seen) pairs_.prefetch(pair_key(id, a));
    for (const u32 id : right_.seen) subtract(pair_key(b, id), right_.by_id[id].count);
    for (const u32 id : left_.seen) subtract(pair_key(id, a), left_.by_id[id].count);

    // In `abab`, the first merge saw `a` on its right, and the second then took that `a`.
    right_.by_id[a].count -= left_.by_id[merged].count;
    right_.by_id[a].occurrences -= left_.by_id[merged].occurrences;
    for (const u32 id : right_.seen) index_new_pair(pair_key(merged, id), right_.by_id[id]);
    for (const u32 id : left_.seen) index_new_pair(pair_key(id, merged), left_.by_id[id]);

    for (size_t i = 0; i < places.size(); ++i) {
      prefetch_ahead(places, i);
      const u32 p = places[i], left = symbols_[p - 1], right = symbols_[p + spans_[merged]];
      if (left != kNothing) left_.record(left, p - spans_[left]);
      if (right != kNothing) right_.record(right, p);
    }
    left_.reset();
    right_.reset();
    pairs_.forget(pairs_.find(key));
  }

  // Puts `merged` for each occurrence, left to right, and returns the places where it now stands.
  std::span<const u32> replace(Pair& pair, u32 merged) {
    const u32 a = left_of(pair.key), b = right_of(pair.key);
    const u32 a_span = spans_[a], span = spans_[merged];
    const std::span<u32> positions{pair.positions.get(), pair.size};
    size_t kept = 0;
    for (size_t i = 0; i < positions.size(); ++i) {
      prefetch_ahead(positions, i);
      const u32 p = positions[i];
      Symbol* const token = &symbols_[p];
      if (token[0] != a || token[a_span] != b) continue;
      token[a_span] = kNothing;
      token[0] = token[span - 1] = merged;
      if (token[-1] != kNothing) left_.add(token[-1], weight_at(p));
      if (token[span] != kNothing) right_.add(token[span], weight_at(p));
      positions[kept++] = p;
    }
    return positions.first(kept);
  }

  u64 weight_of(std::span<const u32> positions) const {
    u64 weight = 0;
    for (const u32 p : positions) weight += weight_at(p);
    return weight;
  }

  ALWAYS_INLINE void prefetch_ahead(std::span<const u32> positions, size_t i) const {
    const u32 p = positions[std::min(i + 16, positions.size() - 1)];
    __builtin_prefetch(&symbols_[p]);
    __builtin_prefetch(&layout_.weight_at(p));
  }

  void subtract(PairKey key, u64 count) {
    Pair& pair = pairs_.find(key);
    if (pair.count && (pair.count -= count) < floor_) pairs_.forget(pair);
  }

  void index_new_pair(PairKey key, typename Side::Neighbour& neighbour) {
    if (!is_worth_indexing(key, neighbour.count)) return;
    Pair& fresh = pairs_.find_or_add(key);
    fresh.count = neighbour.count;
    pairs_.allocate_positions(fresh, neighbour.occurrences);
    neighbour.next_position = fresh.positions.get();
    push(fresh.count, tie_of(key), key);
  }

  TrainerOptions options_;
  Budget budget_;
  PairTable pairs_;
  Layout layout_;
  u64 floor_;
  Pages<Symbol> symbols_;
  std::vector<std::string> tokens_;
  std::vector<u32> spans_;     // the places that each token takes
  std::vector<u64> openings_;  // its first 8 bytes, as a number that orders like them
  size_t new_token_bytes_ = 0;
  std::vector<Candidate> heap_;
  Side left_, right_;
  std::vector<Merge> merges_;
};

}  // namespace tokenmill
