// Finds the documents whose fingerprints are like an earlier one's, in bounded memory.
//
// A band is a hash of eight bytes. Two documents that share one are candidates, and their
// fingerprints then decide. The bands are divided into parts, so that each part is matched on its
// own.
#pragma once

#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

#include "documents/fates.hpp"
#include "documents/min_hash.hpp"

namespace tokenmill {

// A rank is a document's number, with this bit for the training split: held-out ones come first.
inline constexpr u64 kTrainingRank = u64{1} << 62;

struct Band {
  u64 key, rank;
};

struct Match {
  u64 document, rank_matched;
};

struct BandLayout {
  size_t fingerprint_bytes, first_band, bands, parts;

  // Fills `out` with the documents' bands, in their order within each group. A part has two groups:
  // its held-out documents, and its training ones. Returns the groups' bounds.
  std::vector<u64> distribute(Bytes fingerprints, Bytes roles, u64 first, Band* out) const {
    if (fingerprints.size() != roles.size() * fingerprint_bytes || parts == 0 ||
        8 * (first_band + bands) > fingerprint_bytes) {
      throw std::invalid_argument("the fingerprints do not fit the layout");
    }
    const auto each_band = [&](auto&& visit) {
      for (size_t i = 0; i < roles.size(); ++i) {
        const Bytes print = fingerprints.subspan(i * fingerprint_bytes, fingerprint_bytes);
        const bool trains = roles[i] == kTraining;
        for (size_t band = first_band; roles[i] != kAbsent && band < first_band + bands; ++band) {
          const u64 hash = load<u64>(&print[8 * band]), key = scramble(hash + band * kGolden);
          if (!hash) continue;
          const size_t part = static_cast<unsigned __int128>(key) * parts >> 64;
          visit(2 * part + trains, Band{key, first + i + trains * kTrainingRank});
        }
      }
    };
    std::vector<u64> bounds(2 * parts + 1);
    each_band([&](size_t group, Band) { ++bounds[group + 1]; });
    std::partial_sum(bounds.begin(), bounds.end(), bounds.begin());
    std::vector<u64> next = bounds;
    each_band([&](size_t group, Band band) { out[next[group]++] = band; });
    return bounds;
  }
};

// Takes one part's bands in the order of their ranks. It keeps only those that match no earlier
// one, so a million copies of a document need one slot, and one comparison each.
class BandMatcher {
 public:
  using Read = std::function<void(u64 document, std::span<u8> fingerprint)>;

  // Of the documents that share a band but are not alike, as boilerplate makes them, later ones
  // are compared with only so many. Their other bands find what this misses.
  static constexpr size_t kMostCandidates = 8;

  // Fingerprints of the size of a Sample are alike if their texts are, and others if equal.
  BandMatcher(size_t fingerprint_bytes, size_t expected, Read read)
      : size_(fingerprint_bytes),
        read_(std::move(read)),
        slots_(std::bit_ceil(expected * 3 / 2 + 16)),
        own_(size_),
        cached_(kCached * size_) {}

  std::vector<Match> add(std::span<const Band> bands) {
    std::vector<Match> matches;
    for (size_t i = 0; i < bands.size(); ++i) {
      if (i + 16 < bands.size()) prefetch_line(&slots_[home(bands[i + 16].key)]);
      add(bands[i], matches);
    }
    return matches;
  }

 private:
  static constexpr size_t kCached = 4096;

  struct Slot {
    u64 key, rank_after;  // the rank plus one; 0 in an empty slot
  };

  size_t home(u64 key) const { return hasher_(key, 0) >> std::countl_zero(slots_.size() - 1); }
  size_t following(size_t at) const { return (at + 1) & (slots_.size() - 1); }

  void add(Band band, std::vector<Match>& matches) {
    const bool trains = band.rank & kTrainingRank;
    const u64 document = band.rank & ~kTrainingRank;
    size_t at = home(band.key), candidates = 0;
    for (; slots_[at].rank_after; at = following(at)) {
      if (slots_[at].key != band.key) continue;
      if (candidates == 0) read_(document, own_);
      const u64 rank = slots_[at].rank_after - 1;
      const u8* const other = fingerprint(rank & ~kTrainingRank);
      // A held-out document is never dropped, so only its very twin can stand for it.
      if (trains && size_ == sizeof(Sample) ? load<Sample>(other).is_like(load<Sample>(own_.data()))
                                            : !std::memcmp(own_.data(), other, size_)) {
        if (trains) matches.push_back({document, rank});
        return;
      }
      if (++candidates == kMostCandidates) return;
    }
    slots_[at] = {band.key, band.rank + 1};
    if (++used_ > slots_.size() / 8 * 7) grow();
  }

  const u8* fingerprint(u64 document) {
    const std::span<u8> other(&cached_[document % kCached * size_], size_);
    if (cached_documents_[document % kCached] != document) {
      read_(document, other);
      cached_documents_[document % kCached] = document;
    }
    return other.data();
  }

  void grow() {
    Pages<Slot> old = std::exchange(slots_, Pages<Slot>(2 * slots_.size()));
    std::ranges::sort(old, {}, &Slot::rank_after);  // a key's slots must stay in order
    for (const Slot& slot : old) {
      if (!slot.rank_after) continue;
      size_t at = home(slot.key);
      while (slots_[at].rank_after) at = following(at);
      slots_[at] = slot;
    }
  }

  size_t size_;
  Read read_;
  Hasher hasher_ = Hasher::random();
  Pages<Slot> slots_;
  size_t used_ = 0;
  std::vector<u8> own_, cached_;
  std::vector<u64> cached_documents_ = std::vector<u64>(kCached, ~u64{0});
};

}  // namespace tokenmill
