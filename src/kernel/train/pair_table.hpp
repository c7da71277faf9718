// The trainer's index: for each pair of tokens, how often it occurs and where.
#pragma once

#include <memory>
#include <vector>

#include "base.hpp"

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
  static constexpr PairKey kUnused = ~PairKey{0};

  PairKey key = kUnused;
  u64 count = 0;
  // Written once, ascending: a pair only arises in the step that makes its newer token. Entries go
  // stale as other merges take their symbols.
  std::unique_ptr<u32[]> positions;
  u32 size = 0;
  u32 first = 0;  // the entries before this one are known to be stale
};

class PairTable {
 public:
  explicit PairTable(Budget& budget) : budget_(budget) { resize(1 << 12); }

  // The pair, or else an unused slot, whose count is 0.
  ALWAYS_INLINE Pair& find(PairKey key) {
    for (size_t i = home(key);; i = (i + 1) & (slots_.size() - 1)) {
      if (slots_[i].key == key || slots_[i].key == Pair::kUnused) return slots_[i];
    }
  }

  ALWAYS_INLINE Pair& find_or_add(PairKey key) {
    if (Pair& pair = find(key); pair.key == key) [[likely]]
      return pair;
    if (++used_ * 2 > slots_.size()) resize(slots_.size() * 2);
    Pair& pair = find(key);
    pair.key = key;
    return pair;
  }

  void prefetch(PairKey key) const { __builtin_prefetch(&slots_[home(key)]); }

  void allocate_positions(Pair& pair, u32 size) {
    budget_.take(list_bytes(size));
    pair.positions.reset(new u32[size]);
    pair.size = size;
  }

  void forget(Pair& pair) {
    if (pair.positions) budget_.give_back(list_bytes(pair.size));
    pair = {pair.key, 0, nullptr, 0, 0};
  }

 private:
  static size_t list_bytes(u32 size) { return size * sizeof(u32) + 64; }  // with malloc and heap

  size_t home(PairKey key) const { return key * multiplier_ >> shift_; }

  void resize(size_t size) {
    budget_.take(size * sizeof(Pair));
    std::vector<Pair> old = std::exchange(slots_, std::vector<Pair>(size));
    shift_ = 64 - std::countr_zero(size);
    for (Pair& pair : old) {
      if (pair.key != Pair::kUnused) find(pair.key) = std::move(pair);
    }
    budget_.give_back(old.size() * sizeof(Pair));
  }

  static constexpr u64 multiplier_ = 0x9E3779B97F4A7C15;
  Budget& budget_;
  std::vector<Pair> slots_;
  size_t used_ = 0;
  int shift_ = 0;
};

}  // namespace tokenmill
