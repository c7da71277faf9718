// The merge loop: exact BPE over counted words.
//
// All words lie in one array, one symbol for each byte, with a boundary between words. A token's
// id stands at its first and its last byte, so both its neighbours are one step away, and a merge
// costs the same in a word of any length.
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

#include "train/pair_table.hpp"
#include "words/word_list.hpp"

namespace tokenmill {

enum class Ties { greatest_bytes, smallest_ids };

struct TrainerOptions {
  size_t merges;
  Ties ties;
  std::array<u8, 256> byte_order;  // ids 0 to 255 stand for these bytes; merge i makes id 256 + i
  u64 min_frequency;
  size_t longest_token;
  size_t memory;
  std::function<void(size_t merges)> on_progress;  // called often; may throw to stop
};

struct Merge {
  u32 left, right;
  u64 count;
};

// `Symbol` holds every id, and one more value. The narrower, the more of the array is in the cache.
template <class Symbol>
class Trainer {
 public:
  static constexpr size_t kMostMerges = std::min<u32>(kNoId, Symbol(-1)) - 256;

  Trainer(std::span<const Bytes> word_lists, TrainerOptions options)
      : options_(std::move(options)), budget_(options_.memory), pairs_(budget_) {
    if (options_.merges > kMostMerges) throw std::length_error("too many merges");
    for (const u8 byte : options_.byte_order) add_token(std::string(1, byte));
    const u64 total = lay_out(word_lists);
    // Any floor gives the same merges. In real text the last merge's count is well above this.
    floor_ = std::max(least_floor(), total / (options_.merges + 1) / 128);
  }

  std::vector<Merge> run() {
    if (options_.merges) index_byte_pairs();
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

  // After `run`, each word stands merged, so the encoder need not merge it again.
  // Gives a word list whose counts are each word's number of tokens, and those tokens: a byte's
  // value, or 256 + i for merge i.
  std::pair<std::vector<u8>, std::vector<u32>> merged_words(
      std::span<const Bytes> word_lists) const {
    std::vector<u8> list;
    std::vector<u32> tokens;
    each_place(word_lists, [&](Bytes word, u64 place) {
      const size_t first = tokens.size();
      for (u32 id; (id = symbols_[place]) != kNothing; place += lengths_[id]) {
        tokens.push_back(id < 256 ? options_.byte_order[id] : id);
      }
      word_list::append(list, word, tokens.size() - first);
    });
    return {std::move(list), std::move(tokens)};
  }

 private:
  static constexpr Symbol kNothing = -1;  // a boundary, or the inside of a token
  static constexpr u32 kGroupAlignment = 32;

  struct Candidate {
    u64 count;  // may be out of date, but only ever too high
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
  u64 weight_at(u32 position) const { return weights_[position / kGroupAlignment]; }
  void report_progress() const { options_.on_progress(merges_.size()); }

  u32 add_token(std::string bytes) {
    budget_.take(bytes.size() + 128);
    lengths_.push_back(bytes.size());
    tokens_.push_back(std::move(bytes));
    left_.by_id.emplace_back();
    right_.by_id.emplace_back();
    return tokens_.size() - 1;
  }

  // Words of equal count lie together, so a small table gives the count at any position.
  // Returns the number of symbols in the text that the words were counted in.
  u64 lay_out(std::span<const Bytes> word_lists) {
    for (const Bytes list : word_lists) word_list::add_symbols(list, groups_);
    u64 size = kGroupAlignment, total = 0;
    weights_.push_back(0);
    for (auto& [count, symbols] : groups_) {
      u64 weight;
      if (__builtin_mul_overflow(count, symbols, &weight) ||
          __builtin_add_overflow(total, weight, &total)) {
        throw std::overflow_error("the counts do not fit 64 bits");
      }
      const u64 blocks = (symbols + kGroupAlignment - 1) / kGroupAlignment;
      symbols = std::exchange(size, size + blocks * kGroupAlignment);  // now: where they start
      if (size >= ~u32{0}) throw OverBudget();
      budget_.take(blocks * (kGroupAlignment * sizeof(Symbol) + sizeof(u64)));
      weights_.insert(weights_.end(), blocks, count);
    }

    std::array<u32, 256> id_of{};
    for (u32 id = 0; id < 256; ++id) id_of[options_.byte_order[id]] = id;
    symbols_ = Pages<Symbol>(size);
    std::ranges::fill(symbols_, kNothing);
    each_place(word_lists, [&](Bytes word, u64 place) {
      std::ranges::transform(word, &symbols_[place], [&](u8 byte) { return id_of[byte]; });
    });
    return total;
  }

  // Calls visit(word, place) for each word that is in the array.
  template <class Visit>
  void each_place(std::span<const Bytes> word_lists, Visit&& visit) const {
    word_list::SymbolsByCount next_places = groups_;
    for (const Bytes list : word_lists) {
      word_list::each(list, [&](Bytes word, u64 count) {
        if (word.size() == 1) return;
        u64& place = next_places[count];
        visit(word, std::exchange(place, place + word.size() + 1));
      });
      report_progress();
    }
  }

  template <bool AreBytes = false, class Visit>
  void each_pair(Visit&& visit) {
    for (u32 p = 0, size = symbols_.size(); p < size;) {
      const u32 left = symbols_[p];
      const u32 next = p + (AreBytes || left == kNothing ? 1 : lengths_[left]);
      if (left != kNothing && symbols_[next] != kNothing) visit(pair_key(left, symbols_[next]), p);
      if ((p ^ next) >> 22) report_progress();
      p = next;
    }
  }

  bool is_worth_indexing(PairKey key, u64 count) const {
    const u64 length = u64{lengths_[left_of(key)]} + lengths_[right_of(key)];
    return count >= floor_ && length <= options_.longest_token;
  }

  // The first and largest index, which needs no hashing.
  void index_byte_pairs() {
    const auto id_of = [](PairKey key) { return left_of(key) << 8 | right_of(key); };
    Side all{std::vector<typename Side::Neighbour>(1 << 16), {}};
    each_pair<true>([&](PairKey key, u32 position) { all.add(id_of(key), weight_at(position)); });
    for (const u32 id : all.seen) index_new_pair(pair_key(id >> 8, id & 0xFF), all.by_id[id]);
    each_pair<true>([&](PairKey key, u32 position) { all.record(id_of(key), position); });
  }

  // Called only while no pair is indexed.
  void index_pairs() {
    each_pair([&](PairKey key, u32 position) {
      Pair& pair = pairs_.find_or_add(key);
      pair.count += weight_at(position);
      ++pair.size;
    });
    for (Pair& pair : pairs_) {
      if (pair.size && is_worth_indexing(pair.key, pair.count)) {
        pairs_.allocate_positions(pair, pair.size);
        pair.size = 0;
        push(pair);
      } else {
        pairs_.forget(pair);
      }
    }
    each_pair([&](PairKey key, u32 position) {
      if (Pair& pair = pairs_.find(key); pair.positions) pair.positions[pair.size++] = position;
    });
  }

  // A total order, so the result depends on neither hash seeds nor the order of the words.
  auto is_worse() const {
    return [this](const Candidate& a, const Candidate& b) {
      if (a.count != b.count) return a.count < b.count;
      if (options_.ties == Ties::smallest_ids) return a.key > b.key;
      const auto side = left_of(a.key) != left_of(b.key) ? left_of : right_of;
      return tokens_[side(a.key)] < tokens_[side(b.key)];
    };
  }

  void push(const Pair& pair) {
    heap_.push_back({pair.count, pair.key});
    std::push_heap(heap_.begin(), heap_.end(), is_worse());
  }

  Pair* pop_best() {
    while (!heap_.empty()) {
      std::pop_heap(heap_.begin(), heap_.end(), is_worse());
      const Candidate top = heap_.back();
      heap_.pop_back();
      Pair& pair = pairs_.find(top.key);
      if (pair.count == top.count) return &pair;
      if (pair.count) push(pair);
    }
    return nullptr;
  }

  void merge(Pair& pair) {
    const PairKey key = pair.key;
    const u32 a = left_of(key), b = right_of(key);
    const u32 merged = add_token(tokens_[a] + tokens_[b]);
    merges_.push_back({a, b, std::exchange(pair.count, 0)});
    const std::span<const u32> places = replace(pair, merged);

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
      const u32 p = places[i], left = symbols_[p - 1], right = symbols_[p + lengths_[merged]];
      if (left != kNothing) left_.record(left, p - lengths_[left]);
      if (right != kNothing) right_.record(right, p);
    }
    left_.reset();
    right_.reset();
    pairs_.forget(pairs_.find(key));
  }

  // Puts `merged` for each occurrence, left to right, and returns the places where it now stands.
  std::span<const u32> replace(Pair& pair, u32 merged) {
    const u32 a = left_of(pair.key), b = right_of(pair.key);
    const u32 a_length = lengths_[a], length = lengths_[merged];
    const std::span<u32> positions{pair.positions.get(), pair.size};
    size_t kept = 0;
    for (size_t i = 0; i < positions.size(); ++i) {
      prefetch_ahead(positions, i);
      const u32 p = positions[i];
      Symbol* const token = &symbols_[p];
      if (token[0] != a || token[a_length] != b) continue;
      token[a_length] = kNothing;
      token[0] = token[length - 1] = merged;
      if (token[-1] != kNothing) left_.add(token[-1], weight_at(p));
      if (token[length] != kNothing) right_.add(token[length], weight_at(p));
      positions[kept++] = p;
    }
    return positions.first(kept);
  }

  ALWAYS_INLINE void prefetch_ahead(std::span<const u32> positions, size_t i) const {
    const u32 p = positions[std::min(i + 16, positions.size() - 1)];
    __builtin_prefetch(&symbols_[p]);
    __builtin_prefetch(&weights_[p / kGroupAlignment]);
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
    push(fresh);
  }

  TrainerOptions options_;
  Budget budget_;
  PairTable pairs_;
  u64 floor_;
  word_list::SymbolsByCount groups_;
  Pages<Symbol> symbols_;
  std::vector<u64> weights_;
  std::vector<std::string> tokens_;
  std::vector<u32> lengths_;
  std::vector<Candidate> heap_;
  Side left_, right_;
  std::vector<Merge> merges_;
};

}  // namespace tokenmill
