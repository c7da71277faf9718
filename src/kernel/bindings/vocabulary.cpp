// Reading and writing a tokenizer's tokens and merges.

#include "bindings/block_view.hpp"
#include "encode/hf_vocabulary.hpp"
#include "encode/recovery.hpp"
#include "encode/speller.hpp"

namespace tokenmill {

static Speller speller_for(const std::array<nb::bytes, 256>& letters, nb::callable write) {
  Speller::Alphabet alphabet;
  std::ranges::transform(letters, alphabet.begin(), to_string);
  return Speller(alphabet, [write](Bytes text) { write(to_bytes(text)); });
}

// The table with a merge for each pair of ids, whose token has the next id.
static nb::tuple append_merges(nb::tuple parts, const std::vector<u32>& lefts,
                               const std::vector<u32>& rights) {
  const TableView view(parts);
  const TokenTable& old = view.table;
  std::vector<u64> bounds{0};
  for (size_t id = 0; id < old.size(); ++id) bounds.push_back(bounds.back() + old[id].size());
  const auto size_of = [&](size_t id) { return bounds.at(id + 1) - bounds[id]; };
  const size_t old_bytes = bounds.back();
  std::vector<MergeRule> merges(old.merges.begin(), old.merges.end());
  for (size_t i = 0; i < lefts.size(); ++i) {
    merges.push_back({lefts[i], rights.at(i), u32(bounds.size() - 1)});
    bounds.push_back(bounds.back() + size_of(lefts[i]) + size_of(rights[i]));
    if (bounds.back() >> 48) throw std::bad_alloc();
  }
  TextResult tokens(bounds.back());
  u8* out = std::copy_n(old.bytes.data(), old_bytes, tokens.data);
  for (const MergeRule& merge : std::span(merges).last(lefts.size())) {
    for (const u32 id : {merge.left, merge.right})
      out = std::copy_n(tokens.data + bounds[id], size_of(id), out);
  }
  bounds.erase(bounds.begin());
  return nb::make_tuple(tokens.owner, to_bytes(bounds), to_bytes(merges));
}

void bind_vocabulary(nb::module_& m) {
  nb::exception<BadVocabulary>(m, "BadVocabulary");

  m.def("read_hf_vocabulary", [](nb::handle vocab, nb::handle merges,
                                 std::vector<std::string> added, bool is_character_level,
                                 size_t id_limit) {
    if (std::ranges::count(added, "")) throw BadVocabulary("an added token is empty");
    const HfVocabulary read = HfVocabularyReader::read(View(vocab).as(), View(merges).as(), added,
                                                       is_character_level, id_limit);
    const auto table =
        nb::make_tuple(to_bytes(as_bytes(read.bytes)), to_bytes(read.ends), to_bytes(read.merges));
    return nb::make_tuple(table, read.added_ids, read.added_is_ordinary, read.byte_fallback);
  });

  m.def("recover_merges", [](nb::tuple table, nb::handle ranks, bool is_character_level) {
    const RecoveredMerges found =
        recover_merges(TableView(table).table, View(ranks).as<u32>(), is_character_level);
    return nb::make_tuple(to_bytes(found.merges), found.has_unreachable);
  });

  m.def("append_merges", append_merges);

  m.def("single_byte_ids", [](nb::tuple parts) {
    const TableView view(parts);
    std::vector<u32> ids;
    for (u32 id = 0; id < view.table.size(); ++id) {
      if (view.table[id].size() == 1) ids.push_back(id);
    }
    return ids;
  });

  m.def("write_vocab", [](nb::callable write, const std::array<nb::bytes, 256>& alphabet,
                          nb::tuple parts, const std::unordered_map<u32, std::string>& literals) {
    const TableView view(parts);
    Speller speller = speller_for(alphabet, write);
    std::string_view opening = "\"";
    for (u32 id = 0; id < view.table.size(); ++id) {
      if (view.table[id].empty()) continue;
      speller.copy(as_bytes(std::exchange(opening, ",\n\"")));
      const auto literal = literals.find(id);
      literal == literals.end() ? speller.spell(view.table[id])
                                : speller.copy(as_bytes(literal->second));
      speller.copy(as_bytes("\": " + std::to_string(id)));
    }
    speller.flush();
  });

  m.def("write_merges", [](nb::callable write, const std::array<nb::bytes, 256>& alphabet,
                           nb::tuple parts, const std::string& within, const std::string& between) {
    const TableView view(parts);
    Speller speller = speller_for(alphabet, write);
    for (const MergeRule& merge : view.table.merges) {
      if (std::max(merge.left, merge.right) >= view.table.size()) throw std::out_of_range("an id");
      if (&merge != view.table.merges.data()) speller.copy(as_bytes(between));
      speller.spell(view.table[merge.left]);
      speller.copy(as_bytes(within));
      speller.spell(view.table[merge.right]);
    }
    speller.flush();
  });
}

}  // namespace tokenmill
