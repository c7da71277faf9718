// The trainer's index: for each pair of tokens, how often it occurs and where.
#pragma once

#include "train/list_pool.hpp"

namespace tokenmill {

struct OverBudget : std::runtime_error {
  OverBudget() : std::runtime_error("the merge loop does not fit its memory") {}
};

struct TokensOverBudget : std::runtime_error {
  TokensOverBudget() : std::runtime_error("the tokens do not fit their memory") {}
};

class Budget {
 public:
  explicit Budget(size_t bytes) : left_(bytes) {}
  void take(size_t bytes) {
    if (bytes > left_) throw OverBudget();
    left_ -= bytes;
  }
  void give_back(size_t bytes) { left_ += bytes; }

 private:
  size_t left_;
};

// Two token ids in one number that orders like the tuple.
using PairKey = u64;
constexpr PairKey pair_key(u32 left, u32 right) { return u64{left} << 32 | right; }
constexpr u32 left_of(PairKey key) { return key >> 32; }
constexpr u32 right_of(PairKey key) { return static_cast<u32>(key); }

struct Pair {
  PairKey key;
  u64 count;  // 0 in an unused slot
  // Written once, ascending: a pair only arises in the step that makes its newer token. Entries go
  // stale as other merges take their symbols.
  u32* positions;
  u32 size;
  u32 first;  // the entries before this one are known to be stale
};

// Adding or removing a pair may move the others.
class PairTable {
 public:
  explicit PairTable(Budget& budget) : budget_(budget) { resize(1 << 12); }
  PairTable(const PairTable&) = delete;
  ~PairTable() {
    for (const Pair& pair : slots_) {
      if (pair.count) lists_.give_back(pair.positions, pair.size);
    }
  }

  // The pair, or else an unused slot.
  ALWAYS_INLINE Pair& find(PairKey key) {
    for (size_t i = home(key);; i = next(i)) {
      if (slots_[i].key == key || !slots_[i].count) return slots_[i];
    }
  }

  void prefetch(PairKey key) const { prefetch_line(&slots_[home(key)]); }

  // Gives the new pair's list, for the caller to fill.
  u32* add(PairKey key, u64 count, u32 size) {
    if (++used_ * 2 > slots_.size()) resize(slots_.size() * 2);
    budget_.take(list_bytes(size));
    return (find(key) = {key, count, lists_.take(size), size, 0}).positions;
  }

  // Later pairs of the same cluster close the gap, so that the table holds only living pairs.
  void remove(Pair& pair) {
    budget_.give_back(list_bytes(pair.size));
    lists_.give_back(pair.positions, pair.size);
    --used_;
    size_t gap = &pair - slots_.begin();
    for (size_t i = next(gap); slots_[i].count; i = next(i)) {
      if (distance(home(slots_[i].key), i) >= distance(gap, i))
        slots_[std::exchange(gap, i)] = slots_[i];
    }
    slots_[gap] = {};
  }

 private:
  static size_t list_bytes(u32 size) { return size * sizeof(u32) + 64; }  // with malloc and heap

  size_t home(PairKey key) const { return key * multiplier_ >> shift_; }
  size_t next(size_t slot) const { return (slot + 1) & (slots_.size() - 1); }
  size_t distance(size_t from, size_t to) const { return (to - from) & (slots_.size() - 1); }

  void resize(size_t size) {
    budget_.take(size * sizeof(Pair));
    const Pages<Pair> old = std::exchange(slots_, Pages<Pair>(size));
    shift_ = 64 - std::countr_zero(size);
    for (const Pair& pair : old) {
      if (pair.count) find(pair.key) = pair;
    }
    budget_.give_back(old.bytes());
  }

  static constexpr u64 multiplier_ = 0x9E3779B97F4A7C15;
  Budget& budget_;
  ListPool lists_;
  Pages<Pair> slots_;
  size_t used_ = 0;
  int shift_ = 0;
};

}  // namespace tokenmill
