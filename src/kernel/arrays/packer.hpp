// Best-fit decreasing: longest first, each segment goes into the fullest row that has room for it.
//
// Segments of one length are alike, so the packing is made from the count of each length alone.
// The segments themselves then stream past, and each takes the next place that its length was
// given.
#pragma once

#include <numeric>
#include <set>
#include <vector>

#include "base.hpp"

namespace tokenmill {

struct PackedSegment {
  u64 row, start, length;
};

class Packer {
 public:
  // counts[n] segments have n tokens, and a row holds counts.size() - 1. A segment of one token has
  // no target, so it opens no row: if there is no room for it, it is left out.
  explicit Packer(std::span<const u64> counts) : first_(counts.size()), taken_(counts.size()) {
    const u64 total = std::reduce(counts.begin(), counts.end(), u64{0});
    if (counts.size() < 2 || counts[0] || total >= kNone || counts.size() >= kNone) {
      throw std::invalid_argument("the counts of lengths");
    }
    row_.reserve(total);
    fill_rows(counts);
    shuffle_rows();
    give_places();
  }

  size_t rows() const { return rows_; }
  size_t segments() const { return row_.size(); }

  // Takes the next segments. `window` is the part of the packing from place `first` on; the others
  // are passed over, so a packing of any size can be written in several rounds.
  void place(std::span<const u64> starts, std::span<const u64> lengths, size_t first,
             std::span<PackedSegment> window) {
    if (starts.size() != lengths.size()) throw std::invalid_argument("a length is missing");
    for (size_t i = 0; i < starts.size(); ++i) {
      const size_t rank = first_.at(lengths[i]) + size_t{taken_[lengths[i]]++};
      if (rank < row_.size() && place_[rank] - first < window.size()) {
        window[place_[rank] - first] = {row_[rank], starts[i], lengths[i]};
      }
    }
  }

  void rewind() { taken_.assign(taken_.size(), 0); }

 private:
  static constexpr u32 kNone = ~u32{0};

  void fill_rows(std::span<const u64> counts) {
    const u32 capacity = counts.size() - 1;
    // The rows with the same room form a stack: `top` by room, `below` by row.
    std::vector<u32> top(capacity + 1, kNone), below;
    std::set<u32> rooms;
    for (u32 length = capacity; length; --length) {
      first_[length] = row_.size();
      for (u64 left = counts[length]; left; --left) {
        u32 row = below.size(), room = capacity;
        if (const auto best = rooms.lower_bound(length); best != rooms.end()) {
          room = *best, row = top[room];
          if ((top[room] = below[row]) == kNone) rooms.erase(best);
        } else if (length == 1) {
          break;
        } else {
          below.push_back(kNone);
        }
        row_.push_back(row);
        if (!(room -= length)) continue;
        if ((below[row] = std::exchange(top[room], row)) == kNone) rooms.insert(room);
      }
    }
    rows_ = below.size();
  }

  // Otherwise a reader that goes in order would see all the long documents first.
  void shuffle_rows() {
    std::vector<u32> numbers(rows_);
    std::iota(numbers.begin(), numbers.end(), 0);
    const Hasher hash = Hasher::fixed(1);
    for (size_t i = 1; i < rows_; ++i) std::swap(numbers[i], numbers[(hash(i, 0) >> 16) % (i + 1)]);
    for (u32& row : row_) row = numbers[row];
  }

  void give_places() {
    std::vector<u32> next(rows_);
    for (const u32 row : row_) ++next[row];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), u32{0});
    place_.reserve(row_.size());
    for (const u32 row : row_) place_.push_back(next[row]++);
  }

  std::vector<u32> first_, taken_;  // by length: its first rank, and how many have streamed past
  std::vector<u32> row_, place_;    // by rank, which counts from the longest segment
  size_t rows_ = 0;
};

}  // namespace tokenmill
