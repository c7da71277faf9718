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
//
// Merges follow one another, but threads share the places of each that has many.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <string>

#include "train/layout.hpp"
#include "train/side.hpp"
#include "train/team.hpp"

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

  size_t threads = 1;
  size_t least_shared = 512;  // positions; fewer are not worth a thread's part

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
        layout_(word_lists, options_.symbol_bytes, options_.ties == Ties::first_seen, budget_),
        threads_(std::clamp<size_t>(
            std::min<u64>(options_.threads, layout_.size() / options_.least_shared), 1,
            kMostThreads)),
        team_(threads_),
        lefts_(threads_),
        rights_(threads_) {
    if (options_.merges > kMostTokens || options_.first_new_id() > kMostTokens - options_.merges) {
      throw std::length_error("too many merges");
    }
    budget_.take(layout_.size() * sizeof(Symbol));
    symbols_ = Pages<Symbol>(layout_.size());
    each_stretch([&](int, u32 start, u32 stop) {
      std::fill(symbols_.begin() + start, symbols_.begin() + stop, kNothing);
    });
    const size_t ids = options_.first_new_id() + std::min<u64>(options_.merges, layout_.size());
    budget_.take((threads_ - 1) * ids *
                 64);  // the first thread's sides are counted with the tokens
    starts_from_bytes() ? write_bytes(word_lists) : write_ids(word_lists);
    // Any floor gives the same merges. In real text the last merge's count is well above this.
    floor_ = std::max(least_floor(), layout_.text_symbols() / (options_.merges + 1) / 128);
    const size_t earlier_merges = tokens_.size() - std::min<size_t>(tokens_.size(), 256);
    heap_floor_ = layout_.text_symbols() / (earlier_merges + options_.merges + 1);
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

 private:
  static constexpr Symbol kNothing = -1;     // a boundary, or the inside of a token
  static constexpr size_t kAhead = 24;       // positions, in prefetching
  static constexpr size_t kMostThreads = 4;  // summing their findings is left to one

  struct Candidate {
    u64 count;  // this and `tie` may be out of date, but only ever too high
    u64 tie;    // the greater wins
    PairKey key;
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
    for (Side& side : lefts_) side.resize(tokens_.size());
    for (Side& side : rights_) side.resize(tokens_.size());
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

  template <class Visit>
  void each_pair(Visit&& visit) {
    for (u32 p = 0, size = symbols_.size(); p < size;) {
      const u32 left = symbols_[p];
      const u32 next = p + (left == kNothing ? 1 : spans_[left]);
      if (left != kNothing && symbols_[next] != kNothing) visit(pair_key(left, symbols_[next]), p);
      if ((p ^ next) >> 22) report_progress();
      p = next;
    }
  }

  bool is_worth_indexing(PairKey key, u64 count) const {
    return count >= floor_ &&
           tokens_[left_of(key)].size() + tokens_[right_of(key)].size() <= options_.longest_token;
  }

  // Calls visit(thread, start, stop) for each thread's stretch of the array.
  template <class Visit>
  void each_stretch(Visit&& visit) {
    const u64 size = symbols_.size();
    team_.run(threads_, [&](int i) { visit(i, size * i / threads_, size * (i + 1) / threads_); });
    report_progress();
  }

  // The first and largest index, which needs no hashing.
  void index_byte_pairs() {
    std::vector<Side> sides(threads_);
    for (Side& side : sides) side.resize(1 << 16);
    const auto each_byte_pair = [&](auto&& visit) {
      each_stretch([&](int thread, u32 start, u32 stop) {
        for (u32 p = start; p < stop; ++p) {
          if (symbols_[p] != kNothing && symbols_[p + 1] != kNothing) {
            visit(sides[thread], symbols_[p] << 8 | symbols_[p + 1], p);
          }
        }
      });
    };
    each_byte_pair([&](Side& side, u32 id, u32 p) { side.add(id, weight_at(p)); });
    Side& all = sum(sides);
    for (const u32 id : all.seen) index_new_pair(pair_key(id >> 8, id & 0xFF), all.by_id[id]);
    share_lists(sides);
    each_byte_pair([&](Side& side, u32 id, u32 p) { side.record(id, p); });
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

    Side& right = rights_[0];
    for (u32 left = 0, start = 0; left < ends.size(); start = ends[left++]) {
      const std::span<const u32> places(sorted.begin() + start, ends[left] - start);
      for (size_t i = 0; i < places.size(); ++i) {
        prefetch_ahead(places, i);
        right.add(symbols_[places[i] + spans_[left]], weight_at(places[i]));
      }
      for (const u32 id : right.seen) index_new_pair(pair_key(left, id), right.by_id[id]);
      for (size_t i = 0; i < places.size(); ++i) {
        prefetch_ahead(places, i);
        right.record(symbols_[places[i] + spans_[left]], places[i]);
      }
      right.reset();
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

  // Only the likeliest are kept in order. Most of the others never get a turn.
  void push(u64 count, u64 tie, PairKey key) {
    if (count < heap_floor_) return waiting_.push_back(key);
    heap_.push_back({count, tie, key});
    std::push_heap(heap_.begin(), heap_.end(), is_worse());
  }

  // Lowers the heap's floor until some waiting pair passes it, if any is left.
  bool refill_heap() {
    while (heap_.empty() && !waiting_.empty()) {
      heap_floor_ = heap_floor_ / 2;
      const std::vector<PairKey> keys = std::exchange(waiting_, {});
      for (size_t i = 0; i < keys.size(); ++i) {
        pairs_.prefetch(keys[std::min(i + 16, keys.size() - 1)]);
        if (const u64 count = pairs_.find(keys[i]).count) push(count, tie_of(keys[i]), keys[i]);
      }
    }
    return !heap_.empty();
  }

  Pair* pop_best() {
    while (refill_heap()) {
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
        pairs_.remove(pair);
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
    const u64 count = pair.count;
    const PairKey likely_next = heap_.empty() ? key : heap_[0].key;
    pairs_.prefetch(likely_next);
    std::array<std::span<u32>, kMostThreads> places;
    const int parts = divide({pair.positions, pair.size}, spans_[merged], places);
    team_.run(parts,
              [&](int i) { places[i] = replace(key, merged, places[i], lefts_[i], rights_[i]); });
    merges_.push_back({a, b, count, a == b ? weight_of(places) : count});

    prefetch_line(pairs_.find(likely_next).positions);
    const Sides lefts(lefts_.data(), parts), rights(rights_.data(), parts);
    Side &left = sum(lefts), &right = sum(rights);
    for (const u32 id : right.seen) pairs_.prefetch(pair_key(b, id));
    for (const u32 id : left.seen) pairs_.prefetch(pair_key(id, a));
    for (const u32 id : right.seen) subtract(pair_key(b, id), right.by_id[id].count, key);
    for (const u32 id : left.seen) subtract(pair_key(id, a), left.by_id[id].count, key);

    // In `abab`, the first merge saw `a` on its right, and the second then took that `a`.
    for (int i = 0; i < parts; ++i) {
      rights[i].by_id[a].count -= lefts[i].by_id[merged].count;
      rights[i].by_id[a].occurrences -= lefts[i].by_id[merged].occurrences;
    }
    for (const u32 id : right.seen) index_new_pair(pair_key(merged, id), right.by_id[id]);
    for (const u32 id : left.seen) index_new_pair(pair_key(id, merged), left.by_id[id]);
    share_lists(lefts);
    share_lists(rights);
    team_.run(parts, [&](int i) { record(merged, places[i], lefts[i], rights[i]); });
    pairs_.remove(pairs_.find(key));
  }

  // Cuts a list into parts for the threads, only where no two of its new tokens could touch.
  int divide(std::span<u32> positions, u32 span, std::span<std::span<u32>> parts) const {
    const int count = std::clamp<size_t>(positions.size() / options_.least_shared, 1, threads_);
    for (int i = 0; i < count; ++i) {
      size_t size = positions.size() / (count - i);
      while (size && size < positions.size() && positions[size] <= positions[size - 1] + span)
        ++size;
      parts[i] = positions.first(size);
      positions = positions.subspan(size);
    }
    return count;
  }

  // Puts `merged` for each occurrence, left to right, and returns the places where it now stands.
  std::span<u32> replace(PairKey key, u32 merged, std::span<u32> positions, Side& left,
                         Side& right) {
    const u32 a = left_of(key), b = right_of(key);
    const u32 a_span = spans_[a], span = spans_[merged];
    size_t kept = 0;
    for (const u32 p : positions.first(std::min(kAhead, positions.size()))) prefetch(p);
    for (size_t i = 0; i < positions.size(); ++i) {
      prefetch_ahead(positions, i);
      const u32 p = positions[i];
      Symbol* const token = &symbols_[p];
      if (token[0] != a || token[a_span] != b) continue;
      token[a_span] = kNothing;
      token[0] = token[span - 1] = merged;
      if (token[-1] != kNothing) left.add(token[-1], weight_at(p));
      if (token[span] != kNothing) right.add(token[span], weight_at(p));
      positions[kept++] = p;
    }
    return positions.first(kept);
  }

  // Lists the positions of the new token's pairs.
  void record(u32 merged, std::span<const u32> places, Side& left, Side& right) const {
    for (size_t i = 0; i < places.size(); ++i) {
      prefetch_ahead(places, i);
      const u32 p = places[i], before = symbols_[p - 1], after = symbols_[p + spans_[merged]];
      if (before != kNothing) left.record(before, p - spans_[before]);
      if (after != kNothing) right.record(after, p);
    }
    left.reset();
    right.reset();
  }

  u64 weight_of(std::span<const std::span<u32>> parts) const {
    u64 weight = 0;
    for (const auto positions : parts) {
      for (const u32 p : positions) weight += weight_at(p);
    }
    return weight;
  }

  ALWAYS_INLINE void prefetch_ahead(std::span<const u32> positions, size_t i) const {
    prefetch(positions[std::min(i + kAhead, positions.size() - 1)]);
  }

  ALWAYS_INLINE void prefetch(u32 p) const {
    prefetch_line(&symbols_[p]);
    prefetch_line(&layout_.weight_at(p));
  }

  // The pair being merged is spared, as its list is still in use.
  void subtract(PairKey key, u64 count, PairKey spared) {
    Pair& pair = pairs_.find(key);
    if (!pair.count || key == spared) return;
    if (pair.count - count < floor_) return pairs_.remove(pair);
    pair.count -= count;
  }

  void index_new_pair(PairKey key, Side::Neighbour& neighbour) {
    if (!is_worth_indexing(key, neighbour.count)) return;
    neighbour.next_position = pairs_.add(key, neighbour.count, neighbour.occurrences);
    push(neighbour.count, tie_of(key), key);
  }

  TrainerOptions options_;
  Budget budget_;
  PairTable pairs_;
  Layout layout_;
  size_t threads_;
  Team team_;
  std::vector<Side> lefts_, rights_;  // by thread
  u64 floor_;
  Pages<Symbol> symbols_;
  std::vector<std::string> tokens_;
  std::vector<u32> spans_;     // the places that each token takes
  std::vector<u64> openings_;  // its first 8 bytes, as a number that orders like them
  size_t new_token_bytes_ = 0;
  std::vector<Candidate> heap_;
  std::vector<PairKey> waiting_;  // pairs whose counts are below `heap_floor_`
  u64 heap_floor_;
  std::vector<Merge> merges_;
};

}  // namespace tokenmill
