// What holds for the merge loop.
#pragma once

#include "property.hpp"
#include "train/trainer.hpp"
#include "words/counter.hpp"

namespace tokenmill::testing {

// Counts every pair afresh for each merge.
inline std::vector<Merge> train(const Counts& counts, const TrainerOptions& options) {
  const auto& order = options.byte_order;
  std::vector<std::string> tokens;
  for (const u8 byte : order) tokens.emplace_back(1, byte);
  std::vector<std::pair<Ids, u64>> words;
  for (const auto& [word, count] : counts) {
    Ids& ids = words.emplace_back(Ids{}, count).first;
    for (const u8 byte : word) ids.push_back(std::find(&order[0], &order[255], byte) - &order[0]);
  }

  std::vector<Merge> merges;
  while (merges.size() < options.merges) {
    std::map<std::pair<u32, u32>, u64> pairs;
    for (const auto& [ids, count] : words) {
      for (size_t i = 1; i < ids.size(); ++i) pairs[{ids[i - 1], ids[i]}] += count;
    }
    Merge best{0, 0, 0};
    for (const auto& [pair, count] : pairs) {  // the smallest ids come first
      const auto spelling = std::tie(tokens[pair.first], tokens[pair.second]);
      if (tokens[pair.first].size() + tokens[pair.second].size() > options.longest_token) continue;
      const bool wins_tie = options.ties == Ties::greatest_bytes && count == best.count &&
                            spelling > std::tie(tokens[best.left], tokens[best.right]);
      if (count > best.count || wins_tie) best = {pair.first, pair.second, count};
    }
    if (best.count == 0 || best.count < options.min_frequency) break;
    for (auto& [ids, count] : words) ids = joined(ids, {best.left, best.right, u32(tokens.size())});
    tokens.push_back(tokens[best.left] + tokens[best.right]);
    merges.push_back(best);
  }
  return merges;
}

inline std::string packed(Text word, u64 count) {
  std::vector<u8> entry(word_list::entry_size(bytes_of(word), count));
  CHECK(word_list::write(entry.data(), bytes_of(word), count) == entry.data() + entry.size());
  return text_of(entry);
}

inline TrainerOptions some_options(Dice& dice) {
  TrainerOptions options{
      .merges = dice.pick<size_t>({0, 1, 10, 40, 40, 150}),
      .ties = dice.pick({Ties::greatest_bytes, Ties::smallest_ids}),
      .byte_order = {},
      .min_frequency = dice.pick<u64>({0, 1, 1, 1, 2, 5, 1000}),
      .longest_token = dice.pick<size_t>({1, 2, 3, 7, SIZE_MAX, SIZE_MAX, SIZE_MAX}),
      .memory = SIZE_MAX,
      .on_progress = [](size_t) {},
  };
  for (int i = 0; i < 256; ++i) options.byte_order[i] = i;
  dice.shuffle(options.byte_order);
  options.threads = 1 + dice.below(4);
  options.least_shared = dice.pick<size_t>({1, 4, 512});
  return options;
}

inline void check_training(const std::vector<Bytes>& lists, const Counts& counts,
                           const TrainerOptions& options) {
  const auto found = (options.merges % 2 ? Trainer<u16>(lists, options).run()
                                         : Trainer<u32>(lists, options).run()),
             expected = train(counts, options);
  CHECK(found.size() == expected.size());
  for (size_t i = 0; i < found.size(); ++i) {
    CHECK(found[i].left == expected[i].left && found[i].right == expected[i].right);
    CHECK(found[i].count == expected[i].count);
  }
}

inline void merges_match_a_rescan(Dice& dice, Text text) {
  // Equal counts make ties. Counts far apart start the floor high, so that it has to be lowered.
  const size_t most = dice.pick<size_t>({0, 3, 100, 1ul << 20, 1ul << 44});
  const size_t longest = dice.pick<size_t>({3, 8, 30, 500});
  Counts counts;
  std::string lists[2];
  while (!text.empty()) {
    const Text word = text.substr(0, 1 + dice.below(longest));
    const u64 count = 1 + dice.size_up_to(most);
    counts[std::string(word)] += count;
    lists[dice.below(2)] += packed(word, count);
    text.remove_prefix(word.size());
  }
  const Exact first(lists[0]), second(lists[1]);
  TrainerOptions options = some_options(dice);
  if (dice.one_in(5)) options.memory = dice.size_up_to(1 << 20);
  const auto check = [&] { check_training({first, second}, counts, options); };
  CHECK(!thrown<OverBudget>(check) || options.memory != SIZE_MAX);
}

// Going on from the words that a first run leaves gives the rest of a longer one.
inline void a_later_stage_goes_on(Dice& dice, Text text) {
  TrainerOptions options = some_options(dice);
  if (dice.one_in(3)) options.ties = Ties::first_seen;
  std::vector<std::pair<std::string, u64>> words;
  std::string list;
  for (; !text.empty(); text.remove_prefix(words.back().first.size())) {
    words.emplace_back(text.substr(0, 1 + dice.below(30)), 1 + dice.size_up_to(1000));
    list += packed(words.back().first, words.back().second);
  }
  const Exact of_bytes(list);
  const std::vector<Merge> all = Trainer<u16>(std::vector<Bytes>{of_bytes}, options).run();

  const size_t done = dice.size_up_to(all.size());
  options.merges -= done;
  options.symbol_bytes = dice.pick<size_t>({2, 4});
  for (const u8 byte : options.byte_order) options.tokens.emplace_back(1, byte);
  for (const Merge& merge : std::span(all).first(done)) {
    options.tokens.push_back(options.tokens[merge.left] + options.tokens[merge.right]);
  }
  list.clear();
  for (const auto& [word, count] : words) {
    Ids ids;
    const auto& order = options.byte_order;
    for (const u8 byte : word) ids.push_back(std::ranges::find(order, byte) - order.begin());
    for (u32 i = 0; i < done; ++i) ids = joined(ids, {all[i].left, all[i].right, 256 + i});
    std::string written;
    for (const u32 id : ids)
      written.append(reinterpret_cast<const char*>(&id), options.symbol_bytes);
    list += packed(written, count);
  }
  const Exact of_ids(list);
  const std::vector<Merge> rest = Trainer<u32>(std::vector<Bytes>{of_ids}, options).run();
  CHECK(std::ranges::equal(rest, std::span(all).subspan(done), [](Merge a, Merge b) {
    return a.left == b.left && a.right == b.right && a.count == b.count && a.saved == b.saved;
  }));
}

// Whatever reads a list refuses just those that `each` refuses, and is right about the others.
inline void damaged_lists_are_refused(Dice& dice, Text text) {
  std::string list(text);
  if (!text.empty() && dice.one_in(2)) {
    list = packed(text, dice.size_up_to(SIZE_MAX - 1));
    const Exact cut_short(list.substr(0, 1 + dice.below(list.size() - 1)));
    CHECK(thrown<std::invalid_argument>([&] { word_list::each(cut_short, [](Bytes, u64) {}); }));
    list += packed(text.substr(0, 3), dice.below(3));
    if (dice.one_in(2)) list[dice.size_up_to(list.size() - 1)] = dice.below(256);
  }
  const Exact bytes(list);
  Counts counts;
  const auto damage = thrown<std::invalid_argument>([&] {
    word_list::each(bytes, [&](Bytes word, u64 count) { counts[text_of(word)] += count; });
  });
  CHECK(thrown<std::invalid_argument>([&] { Counter().add_list(bytes); }) == damage);

  const auto check = [&] { check_training({bytes}, counts, some_options(dice)); };
  std::optional<std::string> refusal;
  if (thrown<std::overflow_error>([&] { refusal = thrown<std::invalid_argument>(check); })) {
    CHECK(std::any_of(counts.begin(), counts.end(), [](auto& word) { return word.second >> 40; }));
  } else {
    CHECK(refusal == damage);
  }
}

inline const Registered kTrainProperties{
    {"trainer", merges_match_a_rescan, 600, 600},
    {"stages", a_later_stage_goes_on, 600, 300},
    {"lists", damaged_lists_are_refused, 200, 300},
};

}  // namespace tokenmill::testing
