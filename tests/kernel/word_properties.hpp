// The two tables of words, each against a plain container.
#pragma once

#include "property.hpp"
#include "words/hot_words.hpp"
#include "words/word_table.hpp"

namespace tokenmill::testing {

// Some tables grow large enough to move their pages, and to leave slots few bits for a tag.
inline void table_matches_a_map(Dice& dice, Text text) {
  if (text.empty()) return;
  WordTable<u64> table;
  std::map<std::string, u64> expected;
  std::vector<std::string> in_order, found;
  std::vector<std::pair<u64, std::string>> allocated;
  const size_t longest = dice.pick<size_t>({10, 40, 3000});
  for (size_t count = dice.size_up_to(6000); count > 0; --count) {
    const std::string word(text.substr(dice.below(text.size()), 1 + dice.below(longest)));
    const Exact exact(word);
    const Bytes bytes = exact;
    table.make_room(2, 2 * word.size());
    auto probe = table.probe(table.key_of(bytes, bytes.data() + bytes.size()));
    if (dice.one_in(2)) table.follow({&probe, 1});
    const u64* value = table.find(probe, bytes);
    const auto [entry, is_new] = expected.emplace(word, count);
    CHECK(is_new ? !value : value && *value == entry->second);
    if (is_new) table.insert(probe, bytes, count), in_order.push_back(word);
    if (dice.one_in(10)) {
      allocated.emplace_back(table.allocate(word.size()), word);
      std::ranges::copy(bytes, table.arena(allocated.back().first));
    }
  }
  table.each([&](Key, Bytes word, u64) { found.push_back(text_of(word)); });
  CHECK(found == in_order && table.size() == found.size());
  for (const auto& [offset, word] : allocated) {
    CHECK(offset && text_of({table.arena(offset), word.size()}) == word);
  }
}

// A hit must be the word's own. A back end may miss more than another, but not what it has just
// been given.
inline void hot_words_answer_for_their_own(Dice& dice, Text text) {
  const Exact exact(text);
  const Bytes bytes = exact;
  Batch batch{bytes.data(), bytes.data() + bytes.size(), 0, {}};
  const size_t longest = dice.pick<size_t>({2, 10, 300});
  while (batch.end() < bytes.size() && !batch.is_full()) {
    const u32 stop = std::min(batch.end() + 1 + dice.size_up_to(longest), bytes.size());
    batch.bounds[++batch.size] = stop;
  }
  if (std::ranges::count_if(bytes, [](u8 byte) { return byte >= 0xFE; })) return;  // not in UTF-8
  for (const Backend backend : backends()) {
    HotWords<u64> hot;
    HotWords<u64>::Found found;
    size_t admitted = 0;
    for (int round = 0; round < 3; ++round) {
      hot.look_up(backend, batch, found);
      const std::span missed(found.missed, found.misses);
      CHECK(std::ranges::adjacent_find(missed, std::greater_equal{}) == missed.end());
      CHECK(longest > 10 || !admitted || found.misses < batch.size);
      for (u32 i = 0; i < batch.size; ++i) {
        if (std::ranges::binary_search(missed, i)) continue;
        CHECK(round && std::ranges::equal(batch[*found.values[i]], batch[i]));
      }
      hot.each_admitted(batch, found, [&](u32 i, ShortKey short_key, auto& slot) {
        slot = {short_key, i}, ++admitted;
      });
    }
  }
}

inline const Registered kWordProperties{
    {"table", table_matches_a_map, 6000, 100},
    {"hot", hot_words_answer_for_their_own, 3000, 500},
};

}  // namespace tokenmill::testing
