// Reading and writing a tokenizer's tokens and merges.

#include "bindings/block_view.hpp"
#include "encode/hf_vocabulary.hpp"
#include "encode/recovery.hpp"
#include "encode/speller.hpp"

namespace tokenmill {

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

  m.def("single_byte_ids", [](nb::tuple parts) {
    const TableView view(parts);
    std::vector<u32> ids;
    for (u32 id = 0; id < view.table.size(); ++id) {
      if (view.table[id].size() == 1) ids.push_back(id);
    }
    return ids;
  });

  m.def("write_spelled", [](nb::callable write, const Speller::Alphabet& alphabet,
                            nb::iterable tokens, nb::iterable joints) {
    Speller speller(alphabet, [&](Bytes text) { write(to_bytes(text)); });
    const Views between(joints);
    if (between.bytes.empty()) throw std::invalid_argument("no joint is given");
    size_t count = 0;
    for (nb::handle token : tokens) {
      if (count) speller.copy(between.bytes[(count - 1) % between.bytes.size()]);
      speller.spell(View(token).as());
      ++count;
    }
    speller.flush();
  });
}

}  // namespace tokenmill
