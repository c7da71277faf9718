// Finds which spans of held-out tokens also stand in the training tokens.
//
// A span is any 50 tokens in a row. Wherever a span lies in the training tokens, it covers one of
// the 25-token halves that start at every 25th position. So only those are looked up, in a Bloom
// filter of all the held-out halves, and most of the training array costs one probe in 25 tokens.
// Where a half passes, the 25 spans around it are looked up in a table of the distinct held-out
// spans, and compared token by token. However repetitive the text, that is at most one look-up for
// each token.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "base.hpp"

namespace tokenmill {

inline constexpr size_t kSpanTokens = 50;
inline constexpr size_t kMostIndexedTokens = size_t{1} << 28;  // leaves a slot 3 bits for its tag

// First `add` all starts, then `search` all training tokens, then read `is_found`. Each of the
// three may be called on many threads at once.
template <class Id>
class SpanIndex {
 public:
  using Ids = std::span<const Id>;

  // `ids` must outlast the index.
  explicit SpanIndex(Ids ids) : ids_(ids), start_mask_(std::bit_ceil(ids.size() + 1) - 1) {
    if (ids.size() > kMostIndexedTokens) throw std::invalid_argument("too many tokens to index");
    filter_ = Pages<u64>(ids.size() / 4 + 1);
    slots_ = Pages<u32>(2 * ids.size() + 1);
    states_ = Pages<u8>(ids.size() + 1);
  }

  size_t spans() const { return starts_in(ids_, kSpanTokens); }

  // Indexes the halves and the spans that start from `first` to before `last`.
  void add(size_t first, size_t last) {
    in_batches(
        first, std::min(last, starts_in(ids_, kHalf)), 1,
        [&](size_t start) { return fetch_half(&ids_[start]); },
        [&](size_t, u64 hash) {
          __atomic_fetch_or(&filter_word(hash), filter_bits(hash), __ATOMIC_RELAXED);
        });
    in_batches(
        first, std::min(last, spans()), 1, [&](size_t start) { return fetch_span(&ids_[start]); },
        [&](size_t start, u64 hash) { insert(start, hash); });
  }

  // Marks the indexed spans that stand whole in `training`.
  void search(Ids training) {
    in_batches(
        0, starts_in(training, kHalf), kHalf,
        [&](size_t half) { return fetch_half(&training[half]); },
        [&](size_t half, u64 hash) {
          if (passes(hash)) search_around(training, half);
        });
  }

  bool is_found(size_t start) const {
    if (states_[start] != kCopy) return states_[start] == kFound;
    const Id* span = &ids_[start];
    return states_[*find(span, hash_of(span, kSpanTokens))] == kFound;
  }

 private:
  static constexpr size_t kHalf = kSpanTokens / 2;
  static constexpr size_t kBatch = 32;
  enum State : u8 { kNotFound, kFound, kCopy };  // a copy's state is that of the equal span

  static size_t starts_in(Ids ids, size_t length) {
    return ids.size() < length ? 0 : ids.size() - length + 1;
  }

  // Calls `use(at, fetch(at))`, with several fetches ahead, so that they wait for memory together.
  ALWAYS_INLINE static void in_batches(size_t at, size_t stop, size_t step, auto fetch, auto use) {
    std::array<u64, kBatch> hashes;
    while (at < stop) {
      const size_t count = std::min(kBatch, (stop - at + step - 1) / step);
      for (size_t i = 0; i < count; ++i) hashes[i] = fetch(at + i * step);
      for (size_t i = 0; i < count; ++i) use(at + i * step, hashes[i]);
      at += count * step;
    }
  }

  ALWAYS_INLINE u64 hash_of(const Id* ids, size_t count) const {
    return hasher_(Bytes(reinterpret_cast<const u8*>(ids), count * sizeof(Id)));
  }

  ALWAYS_INLINE u64 fetch_half(const Id* half) const {
    const u64 hash = hash_of(half, kHalf);
    prefetch_line(&filter_word(hash));
    return hash;
  }

  ALWAYS_INLINE u64 fetch_span(const Id* span) const {
    const u64 hash = hash_of(span, kSpanTokens);
    prefetch_line(&slots_[home(hash)]);
    return hash;
  }

  static size_t scaled(u64 hash, size_t size) { return (hash >> 32) * size >> 32; }
  u64& filter_word(u64 hash) const { return filter_[scaled(hash, filter_.size())]; }
  static u64 filter_bits(u64 hash) {
    u64 bits = 0;
    for (const int shift : {8, 14, 20, 26}) bits |= u64{1} << (hash >> shift & 63);
    return bits;
  }

  bool passes(u64 hash) const { return !(filter_bits(hash) & ~filter_word(hash)); }

  // A slot is 0, or holds a span's start plus 1 in its low bits and some of its hash in the rest.
  size_t home(u64 hash) const { return scaled(hash, slots_.size()); }
  size_t next(size_t slot) const { return slot + 1 == slots_.size() ? 0 : slot + 1; }
  u32 tag(u64 hash) const { return u32(hash) & ~start_mask_; }
  size_t start_in(u32 entry) const { return (entry & start_mask_) - 1; }

  ALWAYS_INLINE bool holds(u32 entry, const Id* span, u64 hash) const {
    return tag(entry) == tag(hash) &&
           !std::memcmp(&ids_[start_in(entry)], span, kSpanTokens * sizeof(Id));
  }

  ALWAYS_INLINE void insert(size_t start, u64 hash) {
    for (size_t slot = home(hash);; slot = next(slot)) {
      u32 entry = __atomic_load_n(&slots_[slot], __ATOMIC_RELAXED);
      if (!entry && __atomic_compare_exchange_n(&slots_[slot], &entry, tag(hash) | u32(start + 1),
                                                false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
        return;
      }
      if (holds(entry, &ids_[start], hash)) {
        states_[start] = kCopy;
        return;
      }
    }
  }

  // Where the indexed span that equals this one starts.
  ALWAYS_INLINE std::optional<size_t> find(const Id* span, u64 hash) const {
    for (size_t slot = home(hash); slots_[slot]; slot = next(slot)) {
      if (holds(slots_[slot], span, hash)) return start_in(slots_[slot]);
    }
    return std::nullopt;
  }

  ALWAYS_INLINE void mark(const Id* span, u64 hash) {
    const auto start = find(span, hash);
    // Writing only once spares the threads from taking a common span's cache line from each other.
    if (start && __atomic_load_n(&states_[*start], __ATOMIC_RELAXED) != kFound) {
      __atomic_store_n(&states_[*start], u8{kFound}, __ATOMIC_RELAXED);
    }
  }

  // The spans that cover a half start up to 24 tokens before it. The earlier ones also cover the
  // half at `middle`, and the later ones the half 25 after that, which may rule them out together.
  void search_around(Ids training, size_t half) {
    const auto may_be_indexed = [&](size_t start) {
      return start + kHalf <= training.size() && passes(hash_of(&training[start], kHalf));
    };
    const size_t middle = half - std::min(half, kHalf / 2);
    const size_t first = may_be_indexed(middle) ? half - std::min(half, kHalf - 1) : middle + 1;
    const size_t stop = may_be_indexed(middle + kHalf) ? half + 1 : middle;
    in_batches(
        first, std::min(stop, starts_in(training, kSpanTokens)), 1,
        [&](size_t start) { return fetch_span(&training[start]); },
        [&](size_t start, u64 hash) { mark(&training[start], hash); });
  }

  Ids ids_;
  u32 start_mask_;
  Hasher hasher_ = Hasher::random();
  Pages<u64> filter_;
  Pages<u32> slots_;
  Pages<u8> states_;  // by start
};

}  // namespace tokenmill
