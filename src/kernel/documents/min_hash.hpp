// A text's signature, which shows the Jaccard similarity of two texts' sets of shingles. A shingle
// is a run of five words.
//
// The signature has two parts. Its bands, each a hash of eight slots of a MinHash, find the
// candidates. Its sample then decides, which the MinHash cannot: among thousands of pages of one
// template, some pairs at 0.7 would look like 0.8. The sample is all of a short text's shingles.
// For a longer text, it has two bits for the least shingle in each of 1,024 bins.
//
// The MinHash gives each shingle to one slot, so a long text needs one hash for each word, and not
// one for each word and slot. A slot that gets no shingle takes the least of all, by its own hash.
#pragma once

#include <numeric>

#include "documents/word_hashes.hpp"

namespace tokenmill {

// A shingle is known by 32 bits of its hash. The top ones choose its bin, and its slot.
class ShingleBins {
 public:
  static constexpr size_t kBins = 1024;
  static constexpr u32 kRest = (1 << 22) - 1;  // the bits that order a bin's shingles
  using Sketch = std::array<u32, kBins / 16>;

  ShingleBins() { least_.fill(kEmpty); }

  ALWAYS_INLINE void add(u32 shingle) {
    u32& least = least_[shingle >> 22];
    least = std::min(least, shingle & kRest);
  }

  // Appends each bin's least shingle, and leaves the bins empty.
  void take(std::vector<u32>& shingles) {
    size_t count = shingles.size();
    shingles.resize(count + kBins);
    for (u32 bin = 0; bin < kBins; ++bin) {
      shingles[count] = bin << 22 | least_[bin];
      count += std::exchange(least_[bin], kEmpty) != kEmpty;
    }
    shingles.resize(count);
  }

  // Of sorted shingles: 0 for an empty bin, and else 1, 2 or 3.
  static Sketch sketch(std::span<const u32> shingles) {
    Sketch sketch{};
    u32 last_bin = kBins;
    for (const u32 shingle : shingles) {
      const u32 bin = shingle >> 22;
      if (bin != std::exchange(last_bin, bin))
        sketch[bin / 16] |= (1 + shingle % 3) << bin % 16 * 2;
    }
    return sketch;
  }

  static double similarity(const Sketch& a, const Sketch& b) {
    const auto nonzero = [](u32 bins) { return (bins | bins >> 1) & 0x55555555; };
    // The bits are added up by hand, since this vectorizes and std::popcount does not.
    const auto count = [](u32 bits) {
      bits = (bits + (bits >> 2)) & 0x33333333;
      bits = (bits + (bits >> 4)) & 0x0F0F0F0F;
      bits += bits >> 8;
      return (bits + (bits >> 16)) & 0xFF;
    };
    u32 used = 0, one_sided = 0, unequal = 0;
    for (size_t i = 0; i < a.size(); ++i) {
      used += count(nonzero(a[i] | b[i]));
      one_sided += count(nonzero(a[i]) ^ nonzero(b[i]));
      unequal += count(nonzero(a[i] ^ b[i]));
    }
    // Two different shingles in a bin look equal one time in three.
    return 1 - (one_sided + 1.5 * (unequal - one_sided)) / used;
  }

 private:
  static constexpr u32 kEmpty = ~0u;

  std::array<u32, kBins> least_;
};

struct Sample {
  static constexpr size_t kMostListed = 62;
  static constexpr double kLeastSimilarity = 0.8;

  // A sketch of the bins; or else the sorted shingles, and in the last two places their number and
  // kListMark. No sketch ends so, unless by a chance of one in billions.
  ShingleBins::Sketch data;

  static constexpr u32 kListMark = 0x9E3779B9;

  std::span<const u32> listed() const {
    const u32 count = data[kMostListed];
    return {data.data(), data.back() == kListMark && count <= kMostListed ? count : 0};
  }

  bool is_like(const Sample& other) const {
    return data == other.data || similarity(other) >= kLeastSimilarity;
  }

  double similarity(const Sample& other) const {
    const std::span<const u32> a = listed(), b = other.listed();
    if (a.empty() || b.empty()) {
      return ShingleBins::similarity(a.empty() ? data : ShingleBins::sketch(a),
                                     b.empty() ? other.data : ShingleBins::sketch(b));
    }
    size_t count = 0;
    for (size_t i = 0, k = 0; i < a.size() && k < b.size();) {
      const u32 x = a[i], y = b[k];
      count += x == y, i += x <= y, k += y <= x;
    }
    return double(count) / (a.size() + b.size() - count);
  }
};

struct Signature {
  static constexpr size_t kBands = 16;

  std::array<u64, kBands> bands;  // a band of 0 is shared with no other text
  Sample sample;
};

// Takes a text in any number of parts, each of whole characters.
class MinHash {
 public:
  void add(Bytes text) {
    Window window = window_;  // a copy, so that it can stay in registers
    scanner_.add(text, [&](u64 word) { add_word(window, word); });
    window_ = window;
  }

  // All zeros for a text without words. A text of fewer than five has one shingle of them all.
  Signature finish() {
    scanner_.finish([&](u64 word) { add_word(window_, word); });
    Signature signature{};
    if (window_.size() == 0) return signature;
    if (window_.size() < kShingleWords) add_shingle(window_.last(window_.size()));
    if (is_long_) bins_.take(shingles_);
    if (few_.size() <= kFew) {
      signature.bands[0] = std::accumulate(few_.begin(), few_.end(), u64{0});
    } else {
      signature.sample = is_long_ ? Sample{ShingleBins::sketch(shingles_)} : list();
      signature.bands = bands();
    }
    few_.clear();
    shingles_.clear();
    window_.clear();
    is_long_ = false;
    return signature;
  }

 private:
  static constexpr size_t kShingleWords = 5, kBandSlots = 8,
                          kSlots = Signature::kBands * kBandSlots;
  // Sets of so few shingles are alike only if they are equal. So they need no sample, and one
  // band, of all 64 bits of their hashes: among millions of short lines, 32 would agree by chance.
  static constexpr size_t kFew = 3;
  using Lanes = std::int16_t __attribute__((vector_size(2 * kBandSlots)));
  using Window = WordWindow<7>;

  ALWAYS_INLINE void add_word(Window& window, u64 word) {
    window.push(word);
    if (window.size() >= kShingleWords) add_shingle(window.last(kShingleWords));
  }

  ALWAYS_INLINE void add_shingle(u64 words) {
    const u64 hash = scramble(words);
    if (few_.size() <= kFew && !std::ranges::count(few_, hash)) few_.push_back(hash);
    const u32 shingle = hash >> 32;
    if (is_long_) return bins_.add(shingle);
    shingles_.push_back(shingle);
    if (shingles_.size() <= Sample::kMostListed) return;
    for (const u32 listed : shingles_) bins_.add(listed);
    shingles_.clear();
    is_long_ = true;
  }

  // A shingle's place is the number of smaller ones. Counting them is quicker than a sort, whose
  // branches cannot be predicted.
  Sample list() const {
    std::array<u32, Sample::kMostListed> sorted;
    u64 places = 0;
    for (const u32 shingle : shingles_) {
      u32 place = 0;
      for (const u32 other : shingles_) place += other < shingle;
      sorted[place] = shingle;
      places |= u64{1} << place;
    }
    Sample sample{};
    u32 count = 0;
    for (; places; places &= places - 1) sample.data[count++] = sorted[std::countr_zero(places)];
    sample.data[Sample::kMostListed] = count;
    sample.data.back() = Sample::kListMark;
    return sample;
  }

  std::array<u64, Signature::kBands> bands() const {
    constexpr u32 kEmpty = ~0u;
    std::array<u32, kSlots> slots;
    slots.fill(kEmpty);
    for (const u32 shingle : shingles_) {
      u32& slot = slots[shingle >> 25];
      slot = std::min(slot, shingle & ShingleBins::kRest);
    }
    std::array<u64, Signature::kBands> bands{};
    for (size_t band = 0; band < bands.size(); ++band) {
      const u32* const own = &slots[band * kBandSlots];
      const Lanes least = std::count(own, own + kBandSlots, kEmpty) ? least_of_all(band) : Lanes{};
      for (size_t i = 0; i < kBandSlots; ++i) {
        bands[band] = (bands[band] + (own[i] == kEmpty ? u16(least[i]) : own[i]) + 1) * kGolden;
      }
    }
    return bands;
  }

  // For each slot of a band, the low bits of the shingle that its own hash puts first.
  Lanes least_of_all(size_t band) const {
    using Unsigned = u16 __attribute__((vector_size(sizeof(Lanes))));
    static const auto kFactors = [] {
      std::array<u16, 2 * kSlots> factors;
      for (size_t i = 0; i < factors.size(); ++i) factors[i] = scramble(i) >> 48 | 1;
      return factors;
    }();
    const auto* const factors = reinterpret_cast<const u8*>(&kFactors[2 * band * kBandSlots]);
    const auto first = load<Unsigned>(factors), second = load<Unsigned>(factors + sizeof first);
    Lanes least = Lanes{} + 0x7FFF, winners{};
    for (const u32 shingle : shingles_) {
      const Unsigned low = Unsigned{} + u16(shingle);
      const auto hashes = Lanes(first * low + second * u16(shingle >> 16));
      winners = hashes < least ? Lanes(low) : winners;
      least = hashes < least ? hashes : least;
    }
    return winners;
  }

  WordScanner scanner_{Symbols::count};
  Window window_;
  std::vector<u32> shingles_;
  std::vector<u64> few_;  // the first distinct shingles
  ShingleBins bins_;
  bool is_long_ = false;  // the shingles go into the bins
};

}  // namespace tokenmill
