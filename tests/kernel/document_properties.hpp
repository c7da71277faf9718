// What holds for choosing among documents. Python's tests hold the fingerprints to their meaning.
#pragma once

#include <map>

#include "documents/items.hpp"
#include "documents/matcher.hpp"
#include "documents/measures.hpp"
#include "documents/min_hash.hpp"
#include "documents/text_hash.hpp"
#include "property.hpp"

namespace tokenmill::testing {

// Any bytes may be given, though only UTF-8 has a meaning.
inline void fingerprints_ignore_cuts(Dice& dice, Text text) {
  PassageCollector collector(1 << 20);
  const bool is_item = collector.add(Exact(text), 7, false);
  const std::vector<ItemPassage> passages = collector.finish();
  const std::vector<u64> filter = PassageCollector::filter(passages);
  TextHash hash;
  MinHash min_hash;
  ItemFinder finder(passages, filter);
  const auto add = [&](Text part) {
    hash.add(Exact(part));
    min_hash.add(Exact(part));
    finder.add(Exact(part));
  };
  const auto finish = [&] {
    return std::tuple(hash.finish(),
                      std::bit_cast<std::array<u8, sizeof(Signature)>>(min_hash.finish()),
                      finder.finish());
  };

  add(text);
  const auto whole = finish();
  CHECK(!is_item || std::get<2>(whole) == 7);
  for (size_t start = 0, stop = 0; start < text.size(); start = stop) {
    stop = std::min(start + 1 + dice.size_up_to(100), text.size());
    while (stop < text.size() && is_continuation(text[stop])) ++stop;
    add(text.substr(start, stop - start));
  }
  CHECK(finish() == whole);
}

// Any bytes can be measured, and no measure depends on which others are wanted.
inline void measures_stand_alone(Dice& dice, Text text) {
  std::vector<size_t> all(TextMeasures::kCount);
  std::iota(all.begin(), all.end(), 0);
  const size_t one = dice.below(all.size());
  TextMeasures together(all), alone({&one, 1});
  CHECK(together.of(Exact(text))[one] == alone.of(Exact(text))[one]);
}

inline void bands_find_the_first_twin(Dice& dice, Text text) {
  constexpr size_t kBytes = 16;
  std::vector<u8> prints(text.size() * kBytes), roles(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    prints[i * kBytes] = text[i];
    prints[i * kBytes + 1] = 1;              // a band of 0 would match nothing
    prints[i * kBytes + 8] = dice.below(3);  // shares the band, and is no twin
    roles[i] = dice.pick<u8>({kAbsent, kHeldOut, kTraining, kTraining});
  }
  std::map<std::pair<u8, u8>, u64> firsts;
  std::map<u64, u64> expected, found;
  for (const u8 role : {kHeldOut, kTraining}) {
    for (size_t i = 0; i < text.size(); ++i) {
      if (roles[i] != role) continue;
      const u64 rank = i + (role == kTraining) * kTrainingRank;
      const auto [first, is_new] = firsts.insert({{text[i], prints[i * kBytes + 8]}, rank});
      if (!is_new && role == kTraining) expected[i] = first->second;
    }
  }

  const size_t parts = 1 + dice.below(5);
  std::vector<Band> bands(text.size());
  const auto bounds = BandLayout{kBytes, 0, 1, parts}.distribute(prints, roles, 0, bands.data());
  for (size_t part = 0; part < parts; ++part) {
    BandMatcher matcher(kBytes, 0, [&](u64 document, std::span<u8> into) {
      std::copy_n(&prints[document * kBytes], kBytes, into.begin());
    });
    const std::span<const Band> own(bands.data() + bounds[2 * part],
                                    bands.data() + bounds[2 * part + 2]);
    for (const Match match : matcher.add(own)) found[match.document] = match.rank_matched;
  }
  CHECK(found == expected);
}

inline const Registered kDocuments{
    {"fingerprints", fingerprints_ignore_cuts, 3000, 1000},
    {"measures", measures_stand_alone, 3000, 1000},
    {"bands", bands_find_the_first_twin, 3000, 300},
};

}  // namespace tokenmill::testing
