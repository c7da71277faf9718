// What holds for the kernel on any bytes at all. `test.cpp` and `fuzz.cpp` supply the bytes, and
// the dice draw the settings.
#pragma once

#include <deque>
#include <thread>

#include "document_properties.hpp"
#include "encode/decoder.hpp"
#include "encode/hf_vocabulary.hpp"
#include "property.hpp"
#include "rows_properties.hpp"
#include "statistics_properties.hpp"
#include "train_properties.hpp"
#include "walker_properties.hpp"
#include "word_properties.hpp"
#include "words/counter.hpp"

namespace tokenmill::testing {

template <u8 Low, u8 High>
void check_range(Bytes window) {
  u64 expected = 0;
  for (int i = 0; i < 64; ++i) expected |= u64{window[i] >= Low && window[i] <= High} << i;
  CHECK(Baseline::between<Low, High>(window.data()) == expected);
  for (const Backend backend : backends()) {
    const auto masks = run_on(backend, [&]<class Cpu>(Cpu) ALWAYS_INLINED {
      return std::pair{Cpu::template between<Low, High>(window.data()),
                       Cpu::within(window.data(), Low, High)};
    });
    CHECK(masks == std::pair(expected, expected));
  }
}

inline void masks_match_a_loop(Dice&, Text text) {
  for (; text.size() >= 64; text.remove_prefix(61)) {
    const Exact window(text.substr(0, 64));
    check_range<'A', 'Z'>(window);
    check_range<'a', 'z'>(window);
    check_range<'0', '9'>(window);
    check_range<'\t', '\r'>(window);
    check_range<' ', ' '>(window);
    check_range<0x00, 0x00>(window);
    check_range<0x00, 0x7F>(window);
    check_range<0x20, 0xC5>(window);
    check_range<0x80, 0xFF>(window);
    check_range<0xC2, 0xDF>(window);
    check_range<0xFF, 0xFF>(window);
  }
}

inline void scanners_match_the_matcher(Dice& dice, Text text) {
  const size_t start = dice.below(64);  // moves the text to every alignment
  const Exact padded(std::string(start, 'x').append(text));
  const Block block{Bytes(padded).subspan(start), std::nullopt, {}};
  const bool is_valid = is_utf8(text);
  for (int i = 0; i <= int(Pattern::none); ++i) {
    std::vector<size_t> expected;
    const auto match = [&] {
      for (size_t at = 0; at < block.text.size(); at += expected.back()) {
        expected.push_back(pre_token_size(Pattern(i), block.text.subspan(at)));
        CHECK(expected.back() > 0);
      }
    };
    CHECK(!thrown<InvalidUtf8>(match) == is_valid);

    for (const Backend backend : backends()) {
      const Splitter splitter(Pattern(i), {}, backend);
      std::vector<size_t> sizes;
      const auto scan = [&] {
        splitter.each_batch(block, [&](const Batch& batch) {
          CHECK(batch.size > 0 && batch.size < Batch::kCapacity);
          for (size_t k = 0; k < batch.size; ++k) sizes.push_back(batch[k].size());
        });
      };
      CHECK(!thrown<InvalidUtf8>(scan) == is_valid);
      CHECK(!is_valid || sizes == expected);
    }
  }
}

// Each search sees no more of the text than the splitter asks for.
inline void cuts_change_no_piece(Dice& dice, Text text) {
  const Split split(dice);
  const size_t context = split.splitter.context();
  const bool breaks_only = dice.one_in(3), any_special = dice.one_in(2);
  std::vector<size_t> cuts;
  for (size_t from = 0, to; from < text.size(); from = to) {
    to = std::min(from + 1 + dice.size_up_to(40), text.size());
    const size_t first = from - std::min(from, context);
    const Exact view(text.substr(first, to + context - first));
    const auto cut = breaks_only
                         ? split.splitter.find_break(view, from - first, to - first, any_special)
                         : split.splitter.find_cut(view, from - first, to - first);
    if (!cut) continue;
    CHECK(from <= first + *cut && first + *cut < to);
    cuts.push_back(first + *cut);
  }
  cuts.push_back(text.size());

  const auto pieces_of = [&](Text part) { return split.pieces({bytes_of(part), {}, {}}); };
  const auto whole = pieces_of(text);
  Pieces rejoined;
  size_t start = 0;
  for (const size_t cut : cuts) {
    const auto part = pieces_of(text.substr(start, cut - start));
    if (!part) return CHECK(!whole);
    rejoined.insert(rejoined.end(), part->begin(), part->end());
    if (breaks_only && cut < text.size()) {
      CHECK(any_special ? rejoined.back().word.empty() : rejoined.back().ends_document);
    }
    start = cut;
  }
  CHECK(whole == rejoined);
}

inline std::vector<Exact> drained(Counter& counter, size_t parts, u64 min_count) {
  std::vector<u8> buffer;
  const std::vector<size_t> bounds = counter.drain(parts, min_count, [&](size_t size) {
    buffer = std::vector<u8>(size);
    return buffer.data();
  });
  CHECK(bounds.size() == parts + 1 && bounds.front() == 0 && bounds.back() == buffer.size());
  const std::string all = text_of(buffer);
  std::vector<Exact> lists;
  for (size_t i = 0; i < parts; ++i) {
    lists.emplace_back(all.substr(bounds[i], bounds[i + 1] - bounds[i]));
  }
  return lists;
}

inline void unpack(Bytes list, Counts& counts) {
  word_list::each(
      list, [&](Bytes word, u64 count) { CHECK(counts.emplace(text_of(word), count).second); });
}

// As in a real run: several counters drain into parts, and each part is summed alone.
inline void counts_match_a_map(Dice& dice, Text text) {
  const Split split(dice);
  const size_t parts = 1 + dice.below(5);
  const u64 min_count = 1 + dice.size_up_to(4);
  Counts expected, found;
  std::deque<Counter> sums(parts);
  Counter counter;
  for (int round = 0; round < 2; ++round) {
    const Sample sample(dice, text);
    const auto pieces = split.pieces(sample.block);
    CHECK(!thrown<InvalidUtf8>([&] { counter.add_text(split.splitter, sample.block); }) ==
          pieces.has_value());
    if (!pieces) return;
    for (const Piece& piece : *pieces) {
      if (!piece.word.empty()) ++expected[std::string(piece.word)];
    }
    const std::vector<Exact> lists = drained(counter, parts, 1);
    for (size_t i = 0; i < parts; ++i) sums[i].add_list(lists[i]);
  }
  for (Counter& sum : sums) unpack(drained(sum, 1, min_count)[0], found);
  std::erase_if(expected, [&](const auto& entry) { return entry.second < min_count; });
  CHECK(found == expected);
}

inline void check_merging(const Model& model, const Merger& merger,
                          const std::vector<std::string>& words) {
  const std::deque<Exact> held(words.begin(), words.end());
  const std::vector<Bytes> bytes(held.begin(), held.end());
  std::vector<Ids> found(words.size());
  Merger::WordMergers mergers;
  merger.encode(bytes, mergers, [&](size_t i, std::span<const u32> ids) {
    found[i].insert(found[i].end(), ids.begin(), ids.end());
  });
  for (size_t i = 0; i < words.size(); ++i) CHECK(found[i] == model.encode(words[i]));
}

// The whole text is one word too, so a long one takes several windows.
inline void merger_matches_a_loop(Dice& dice, Text text) {
  if (text.empty()) return;
  Model model = some_model(dice, text, dice.pick<u32>({0, kNoId - 400}));
  const u8 lacking = dice.below(256);
  model.byte_ids[lacking] = kNoId;
  std::vector<std::string> words{std::string(text)};
  for (size_t count = dice.below(20); count > 0; --count) {
    words.emplace_back(text.substr(dice.below(text.size()), 1 + dice.size_up_to(1000)));
  }
  dice.shuffle(words);
  const bool is_lacking = std::ranges::any_of(words, [&](const std::string& word) {
    return word.find(lacking) != word.npos && !model.whole_words.contains(word);
  });
  std::optional<size_t> refused;
  try {
    check_merging(model, model.merger(), words);
  } catch (const UnknownByte& error) {
    refused = error.byte;
  }
  CHECK(refused == (is_lacking ? std::optional<size_t>(lacking) : std::nullopt));
}

// Bytes count up, and the later pair has the lower rank. So where a climb ends decides how all of
// it pairs off, and a window that cuts it short is wrong far back.
inline void windows_take_back_what_later_bytes_undo(Dice& dice, Text) {
  Model model;
  for (u32 byte = 0; byte < 256; ++byte) model.byte_ids[byte] = byte;
  for (u32 left = 255; left--;) model.rules.push_back({left, left + 1, 256 + left});
  std::string word;
  while (word.size() < 2000) {
    for (size_t byte = dice.size_up_to(255); byte < 256; ++byte) word += char(byte);
  }
  check_merging(model, model.merger(), {word});
}

// Merges take parts of characters, make one token in several ways, and may come in any order.
inline void short_cuts_change_no_id(Dice& dice, Text text) {
  if (text.empty()) return;
  Model model;
  std::string spellings;
  std::vector<u64> ends;
  std::map<std::string, u32> known;
  const auto id_of = [&](const std::string& token) {
    const auto [entry, is_new] = known.emplace(token, ends.size());
    if (is_new) ends.push_back((spellings += token).size());
    return entry->second;
  };
  for (u32 byte = 0; byte < 256; ++byte) model.byte_ids[byte] = id_of(std::string(1, byte));
  for (int round = 0; round < 3; ++round) {
    Ids ids;
    for (const u8 byte : text) ids.push_back(byte);
    for (size_t count = dice.below(20); count > 0 && ids.size() > 1; --count) {
      const size_t i = dice.below(ids.size() - 1);
      const TokenTable tokens{bytes_of(spellings), ends, {}};
      const u32 result = id_of(text_of(tokens[ids[i]]) + text_of(tokens[ids[i + 1]]));
      ids = joined(ids, model.rules.emplace_back(MergeRule{ids[i], ids[i + 1], result}));
    }
  }
  if (dice.one_in(2)) dice.shuffle(model.rules);
  MergeTable table(model.byte_ids, model.rules);
  Characters characters = Characters::short_cuts({bytes_of(spellings), ends, model.rules}, table);
  check_merging(model, Merger(std::move(table), std::move(characters), {}), {std::string(text)});
}

template <class Id>
void encoder_matches_a_loop(Dice& dice, Text text) {
  const Split split(dice);
  const u32 highest_first_id = std::min<u32>(Id(-1), kNoId) - 400;
  const Model model = some_model(dice, text, dice.pick({kSpecialIds, highest_first_id}));
  Encoder<Id> encoder(model.merger(), dice.pick<size_t>({0, 1 << 20, SIZE_MAX}));

  struct Job {
    Sample sample;
    bool is_valid = false;
    std::vector<Id> ids;
    std::vector<u64> document_ends;

    Job(Dice& dice, Text text) : sample(dice, text) {}
  };
  std::deque<Job> jobs;
  std::map<std::string, Ids> words;
  size_t start = 0;
  for (const u64 stop : some_ends(dice, text, text.size() + 1)) {
    Job& job = jobs.emplace_back(dice, text.substr(start, stop - start));
    start = stop;
    const auto pieces = split.pieces(job.sample.block);
    job.is_valid = pieces.has_value();
    for (const Piece& piece : pieces.value_or(Pieces{})) {
      if (piece.word.empty()) {
        job.ids.push_back(piece.id);
      } else {
        Ids& ids = words[std::string(piece.word)];
        if (ids.empty()) ids = model.encode(piece.word);
        job.ids.insert(job.ids.end(), ids.begin(), ids.end());
      }
      if (piece.ends_document) job.document_ends.push_back(job.ids.size());
    }
  }

  // Each thread does every job, so it meets words that others are just storing.
  const auto work = [&](size_t first_job) {
    for (size_t i = 0; i < jobs.size(); ++i) {
      const Job& job = jobs[(first_job + i) % jobs.size()];
      const Block& block = job.sample.block;
      const Passages passages = split.splitter.passages(block);
      std::vector<Id> ids(Encoder<Id>::capacity(passages));
      typename Encoder<Id>::Output output{.ids = ids.data(), .frame = {{}, kEndOfText}};
      const auto refusal =
          thrown<InvalidUtf8>([&] { encoder.encode({split.splitter, block, passages}, output); });
      CHECK(!refusal == job.is_valid);
      ids.resize(output.size);
      CHECK(refusal || (ids == job.ids && output.document_ends == job.document_ends));
    }
  };
  struct Worker {
    std::thread thread;
    std::optional<std::string> failure;
  };
  std::vector<Worker> workers(1 + dice.below(8));
  for (Worker& worker : workers) {
    worker.thread = std::thread([&, first_job = dice.below(3)] {
      worker.failure = thrown<std::exception>([&] { work(first_job); });
    });
  }
  for (Worker& worker : workers) worker.thread.join();
  for (Worker& worker : workers) {
    if (worker.failure) throw Failure(*worker.failure);
  }
}

template <class Id>
void decoder_restores_the_text(Dice& dice, Text text) {
  constexpr u32 separator = 0, unused = 1;
  const bool has_rows = dice.one_in(2);
  std::string tokens = "<s>";
  std::vector<u64> ends = {3, 3};
  std::vector<Id> ids;
  std::string expected;
  std::vector<u64> expected_ends;
  while (!text.empty()) {
    const Text token = text.substr(0, 1 + dice.size_up_to(40));
    text.remove_prefix(token.size());
    ids.push_back(ends.size());
    ends.push_back((tokens += token).size());
    expected += token;
    while (dice.one_in(4)) {
      ids.push_back(separator);
      if (!has_rows) expected += "<s>";
      expected_ends.push_back(expected.size());
    }
  }
  const Decoder decoder({bytes_of(tokens), ends, {}});
  const Decoder::Output output =
      decoder.decode<Id>(ids, {.frame = {{}, separator}, .as_rows = has_rows});
  CHECK(text_of(output.text.bytes()) == expected && output.document_ends == expected_ends);

  const size_t place = dice.below(ids.size() + 1);
  const Id top_bit = Id(-1) / 2 + 1;  // is a known id if it is cut down to a narrower type
  ids.insert(ids.begin() + place,
             dice.pick<Id>({unused, Id(ends.size()), Id(kNoId), top_bit, Id(-1)}));
  std::optional<size_t> refused_at;
  try {
    decoder.decode<Id>(ids, {.frame = {{}, separator}, .continues = dice.one_in(2)});
  } catch (const UnknownId& error) {
    refused_at = error.position;
  }
  CHECK(refused_at == place);
}

// The merges join what the text's pieces spell, so a cut in a wrong place would change an id.
inline void joins_change_no_id(Dice& dice, Text text) {
  if (text.empty() || !is_utf8(text)) return;
  Model model;
  std::vector<std::string> tokens;
  for (u32 byte = 0; byte < 256; ++byte) model.byte_ids[byte] = byte, tokens.emplace_back(1, byte);
  Ids ids;
  for (const u8 byte : text) ids.push_back(byte);
  Joins joins;
  for (size_t count = dice.below(60); count > 0 && ids.size() > 1; --count) {
    const size_t i = dice.below(ids.size() - 1);
    model.rules.push_back({ids[i], ids[i + 1], u32(tokens.size())});
    joins.add(bytes_of(tokens.emplace_back(tokens[ids[i]] + tokens[ids[i + 1]])));
    ids = joined(ids, model.rules.back());
  }
  const Pattern pattern = dice.pick({Pattern::none, Pattern::superwords});
  const Exact exact(text);
  const Block block{exact, std::nullopt, {}};
  Ids expected;
  for (const Piece& piece : split(block, pattern, {})) {
    std::ranges::copy(model.encode(piece.word), std::back_inserter(expected));
  }
  const Splitter splitter(pattern, {}, backends()[0]);
  const Passages passages = splitter.passages(block);
  Ids found(Encoder<u32>::capacity(passages));
  Encoder<u32>::Output output{found.data()};
  Encoder<u32>(model.merger(), SIZE_MAX).encode({splitter, block, passages, &joins}, output);
  found.resize(output.size);
  CHECK(found == expected);
}

// Under any normaliser and flags, the parts of a text give the passages of the whole.
inline void cuts_change_no_passage(Dice& dice, Text text) {
  if (!is_utf8(text)) return;
  std::vector<AddedToken> tokens = some_specials(dice);
  for (AddedToken& token : tokens) {
    if (token.ends_document) continue;
    token.strips_right = dice.one_in(4), token.is_single_word = dice.one_in(4);
    token.is_normalized = dice.one_in(3);
  }
  static const auto nfc = std::make_shared<NormalForm>(NormalForm::NFC),
                    nfkd = std::make_shared<NormalForm>(NormalForm::NFKD);
  const Normalizer normalizer{dice.pick({nfc, nfkd, {}}), Metaspace(dice.below(3)),
                              Prefix(dice.below(4))};
  const Splitter splitter(Pattern(dice.below(int(Pattern::none))), tokens, backends()[0],
                          normalizer);
  const auto add = [&](Text part, bool continues, std::vector<std::string>& pieces, Ids& ids) {
    const Exact exact(part);
    const Block block{exact, std::nullopt, {}, continues};
    splitter.each_batch(block, [&](const Batch& batch) {
      for (size_t i = 0; i < batch.size; ++i) pieces.push_back(text_of(batch[i]));
    });
    for (const Passage& passage : splitter.passages(block).list) {
      if (passage.id != kNoId) ids.push_back(passage.id);
    }
  };
  std::vector<std::string> whole, parts;
  Ids whole_ids, part_ids;
  add(text, false, whole, whole_ids);
  const Exact all(text);
  const size_t cut = splitter.find_cut(all, dice.below(text.size() + 1), text.size()).value_or(0);
  add(text.substr(0, cut), false, parts, part_ids);
  add(text.substr(cut), cut && !splitter.find_break(all, cut, cut + 1, false), parts, part_ids);
  CHECK(whole == parts && whole_ids == part_ids);
}

// Any bytes where JSON should be are read or refused, and never read past.
inline void vocabularies_are_read_or_refused(Dice& dice, Text text) {
  std::string vocab = R"({"a": 0, "\u0120": 1, "\u0120a": 2, "<0x41>": 3})",
              merges = R"(["\u0120 a"])";
  std::string& damaged = dice.one_in(2) ? vocab : merges;
  const Text inserted = text.substr(0, dice.below(3) * 4);
  const size_t removed = dice.below(3);
  damaged.replace(dice.below(damaged.size()), removed, inserted);
  const auto refusal = thrown<std::runtime_error>([&] {
    const auto read = HfVocabularyReader::read(Exact(vocab), Exact(merges), {}, dice.one_in(2), 99);
    for (const MergeRule& rule : read.merges) CHECK(rule.result < read.ends.size());
  });
  CHECK(!refusal || removed || !inserted.empty());
}

inline const Registered kEncodingProperties{
    {"masks", masks_match_a_loop, 1000, 300},
    {"scanner", scanners_match_the_matcher, 1500, 3000},
    {"cuts", cuts_change_no_piece, 400, 10'000},
    {"passages", cuts_change_no_passage, 200, 10'000},
    {"joins", joins_change_no_id, 600, 1000},
    {"vocabulary", vocabularies_are_read_or_refused, 20, 2000},
    {"counter", counts_match_a_map, 200'000, 30},
    {"merger", merger_matches_a_loop, 6000, 100},
    {"characters", short_cuts_change_no_id, 600, 1500},
    {"windows", windows_take_back_what_later_bytes_undo, 1, 20},
    {"encoder16", encoder_matches_a_loop<u16>, 60'000, 50},
    {"encoder32", encoder_matches_a_loop<u32>, 60'000, 50},
    {"decoder16", decoder_restores_the_text<u16>, 1000, 100},
    {"decoder32", decoder_restores_the_text<u32>, 1000, 100},
    {"decoder64", decoder_restores_the_text<u64>, 1000, 100},
};

}  // namespace tokenmill::testing
