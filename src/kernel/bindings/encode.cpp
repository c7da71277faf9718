// Text to ids and back, and tokens as a tokenizer's files spell them.

#include "bindings/block_view.hpp"
#include "encode/decoder.hpp"
#include "encode/encoder.hpp"
#include "encode/speller.hpp"

namespace tokenmill {

template <class Id>
void bind_encoder(nb::module_& m, const char* name) {
  using Self = Encoder<Id>;
  nb::class_<Self>(m, name)
      .def("__init__",
           [](Self* self, const Splitter& splitter, std::array<u32, 256> byte_ids,
              const std::vector<std::array<u32, 3>>& merges,
              const std::vector<std::pair<nb::bytes, u32>>& whole_words, u32 end_of_text,
              size_t cache_bytes) {
             std::vector<MergeRule> rules;
             for (const auto& [left, right, result] : merges)
               rules.push_back({left, right, result});
             std::unordered_map<std::string, u32> whole;
             for (const auto& [word, id] : whole_words) whole[to_string(word)] = id;
             new (self) Self(splitter, Merger(byte_ids, rules, std::move(whole)), end_of_text,
                             cache_bytes);
           })
      .def("learn",
           [](Self& self, nb::handle list, nb::handle tokens) {
             const View words(list), ids(tokens);
             const Unlocked unlocked;
             self.learn(words.as(), ids.as<u32>());
           })
      .def("encode",
           [](Self& self, nb::tuple parts, bool lists_new) {
             const BlockView view(parts);
             Result ids;
             NewWords<Id> new_words;
             typename Self::Output output{
                 reinterpret_cast<Id*>(ids.allocate(Self::capacity(view.block) * sizeof(Id)))};
             if (lists_new) output.new_words = &new_words;
             {
               const Unlocked unlocked;
               self.encode(view.block, output);
             }
             nb::list words;
             for (const Bytes word : new_words.words)
               words.append(nb::str(reinterpret_cast<const char*>(word.data()), word.size()));
             return nb::make_tuple(ids.first(output.size * sizeof(Id)),
                                   to_bytes(output.document_ends), words, to_bytes(new_words.ids));
           })
      .def("encode_to_list", [](Self& self, nb::tuple parts) {
        const BlockView view(parts);
        const Unlocked unlocked;
        std::vector<Id> ids(Self::capacity(view.block));
        typename Self::Output output{ids.data()};
        self.encode(view.block, output);
        ids.resize(output.size);
        return ids;
      });
}

template <class Id>
nb::tuple decode_ids(const Decoder& decoder, nb::handle ids, u32 row_separator) {
  const View view(ids);
  std::vector<u64> row_ends;
  size_t size;
  {
    const Unlocked unlocked;
    size = decoder.measure(view.as<Id>());
  }
  TextResult text(size + Decoder::kSlack);
  {
    const Unlocked unlocked;
    size = decoder.decode(view.as<Id>(), text.data, row_separator, row_ends);
  }
  return nb::make_tuple(text.first(size), to_bytes(row_ends));
}

void bind_decoder(nb::module_& m) {
  nb::class_<Decoder>(m, "Decoder")
      .def("__init__",
           [](Decoder* self, nb::iterable tokens) { new (self) Decoder(Views(tokens).bytes); })
      .def("decode", [](const Decoder& self, nb::handle ids, int id_bytes, u32 row_separator) {
        const auto decode = id_bytes == 2   ? decode_ids<u16>
                            : id_bytes == 4 ? decode_ids<u32>
                                            : decode_ids<u64>;
        return decode(self, ids, row_separator);
      });
}

void bind_encode(nb::module_& m) {
  nb::exception<UnknownByte>(m, "UnknownByte");
  nb::exception<UnknownId>(m, "UnknownId");
  bind_encoder<u16>(m, "Encoder16");
  bind_encoder<u32>(m, "Encoder32");
  bind_decoder(m);

  m.def("write_spelled", [](nb::callable write, const Speller::Alphabet& alphabet,
                            nb::iterable tokens, nb::iterable joints) {
    Speller speller(alphabet, [&](Bytes text) { write(nb::bytes(text.data(), text.size())); });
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
