// What holds for the figures of token arrays.
#pragma once

#include <set>
#include <thread>

#include "property.hpp"
#include "statistics/id_counts.hpp"
#include "statistics/span_index.hpp"

namespace tokenmill::testing {

// The text's bytes are the training ids. The held-out ones are passages of them, and other ids.
template <class Id>
void spans_match_a_search(Dice& dice, Text text) {
  using Ids = std::vector<Id>;
  const Ids training(text.begin(), text.end());
  Ids held_out;
  for (size_t passages = dice.below(12); passages > 0; --passages) {
    const Text passage = text.substr(dice.below(text.size() + 1), 40 + dice.size_up_to(200));
    held_out.insert(held_out.end(), passage.begin(), passage.end());
    if (dice.one_in(2)) held_out.push_back(dice.below(300));
  }
  held_out.shrink_to_fit();
  std::set<Ids> spans;
  for (size_t at = 0; at + kSpanTokens <= training.size(); ++at) {
    spans.emplace(&training[at], &training[at] + kSpanTokens);
  }

  SpanIndex<Id> index(held_out);
  const auto on_two_threads = [](auto work) {
    std::thread other(work, true);
    work(false);
    other.join();
  };
  const size_t middle = dice.below(held_out.size() + 1), cut = dice.below(training.size() + 1);
  on_two_threads(
      [&](bool is_first) { is_first ? index.add(0, middle) : index.add(middle, SIZE_MAX); });
  on_two_threads([&](bool is_first) {
    const std::span<const Id> all(training);
    index.search(is_first ? all.first(std::min(cut + kSpanTokens - 1, all.size()))
                          : all.subspan(cut));
  });
  CHECK(index.spans() == std::max(held_out.size() + 1, kSpanTokens) - kSpanTokens);
  for (size_t at = 0; at < index.spans(); ++at) {
    CHECK(index.is_found(at) == spans.contains(Ids(&held_out[at], &held_out[at] + kSpanTokens)));
  }
}

inline void id_counts_match_a_loop(Dice& dice, Text text) {
  const std::vector<u16> ids(text.begin(), text.end());
  std::vector<u64> counts(1 + dice.below(200));
  count_ids<u16>(ids, counts);
  const size_t last = counts.size() - 1;
  for (size_t id = 0; id <= last; ++id) {
    const auto is_counted = [&](u16 other) { return id == last ? other >= id : other == id; };
    CHECK(counts[id] == u64(std::ranges::count_if(ids, is_counted)));
  }
}

inline const Registered kStatisticsProperties{
    {"spans16", spans_match_a_search<u16>, 1500, 150},
    {"spans32", spans_match_a_search<u32>, 1500, 150},
    {"ids", id_counts_match_a_loop, 500, 50},
};

}  // namespace tokenmill::testing
