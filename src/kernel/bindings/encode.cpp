// Text to ids and back.

#include "bindings/block_view.hpp"
#include "encode/decoder.hpp"
#include "encode/encoder.hpp"
#include "words/word_list.hpp"

namespace tokenmill {

// The tokens that `is_ordinary` marks are the base symbols and, with `whole_words`, the words.
Merger make_merger(const TokenTable& table, Bytes is_ordinary,
                   const std::vector<u32>& byte_fallback, bool whole_words) {
  if (is_ordinary.size() != table.size()) throw std::invalid_argument("a flag for each id");
  std::array<u32, 256> byte_ids;
  byte_ids.fill(kNoId);
  std::copy_n(byte_fallback.begin(), std::min<size_t>(byte_fallback.size(), 256), byte_ids.begin());
  std::vector<TokenAndId> words;
  for (u32 id = 0; id < table.size(); ++id) {
    const Bytes token = table[id];
    if (token.empty() || !is_ordinary[id]) continue;
    if (whole_words) words.emplace_back(token, id);
    if (token.size() == 1) byte_ids[token[0]] = id;
  }
  MergeTable merges(byte_ids, table.merges);
  Characters characters = byte_fallback.empty() ? Characters::short_cuts(table, merges)
                                                : Characters::base_symbols(table, is_ordinary);
  return Merger(std::move(merges), std::move(characters), words);
}

struct Encoded {
  nb::object ids, document_ends;
  nb::object decoded = nb::none(), decoded_ends = nb::none();
  std::vector<u32> changed = {};
};

struct Decoded {
  nb::bytes text, document_ends, known;
};

template <class Id>
Encoded encode_block(Encoder<Id>& self, const Splitter& splitter, const Joins* joins,
                     const BlockView& view, const Frame& frame) {
  self.recover_from_fork();
  // Enough for most blocks, so that the interpreter lock need not be taken again midway.
  size_t room = view.block.text.size() * 9 / 8 + view.row_ends.as().size() / 2 + 64;
  Result ids;
  ids.allocate(room * sizeof(Id));
  typename Encoder<Id>::Output output{.ids = nullptr, .frame = frame};
  Passages passages;
  {
    const Unlocked unlocked;
    passages = splitter.passages(view.block);
    if (const size_t needed = Encoder<Id>::capacity(passages, frame); needed > room) {
      const nb::gil_scoped_acquire locked;
      ids.allocate(needed * sizeof(Id));
    }
    output.ids = reinterpret_cast<Id*>(ids.data);
    self.encode({splitter, view.block, passages, joins}, output);
  }
  Encoded encoded{ids.first(output.size * sizeof(Id)), to_bytes(output.document_ends)};
  if (passages.is_rewritten) {
    encoded.decoded = to_bytes(passages.text);
    encoded.decoded_ends = to_bytes(passages.document_stops());
  }
  encoded.changed = std::move(passages.changed);
  return encoded;
}

// Each word of the list is one pre-token, whatever the splitter's pattern would make of it.
template <class Id>
std::vector<u8> encode_words(Encoder<Id>& self, const Joins* joins, Bytes list) {
  std::vector<u8> text, encoded;
  std::vector<u64> ends, counts;
  word_list::each(list, [&](Bytes word, u64 count) {
    text.insert(text.end(), word.begin(), word.end());
    ends.push_back(text.size()), counts.push_back(count);
  });
  const Splitter splitter(Pattern::none, {}, backends()[0]);
  const Block block{text, ends, {}};
  const Passages passages = splitter.passages(block);
  const Pages<Id> ids(Encoder<Id>::capacity(passages));
  typename Encoder<Id>::Output output{ids.begin()};
  self.encode({splitter, block, passages, joins}, output);
  for (size_t i = 0, start = 0; i < counts.size(); start = output.document_ends[i++]) {
    const size_t size = (output.document_ends[i] - start) * sizeof(Id);
    word_list::append(encoded, {reinterpret_cast<const u8*>(&ids[start]), size}, counts[i]);
  }
  return encoded;
}

template <class Id>
nb::list to_lists(nb::handle ids, nb::handle ends, nb::list numbers) {
  const View id_view(ids), end_view(ends);
  const std::span<const Id> all = id_view.as<Id>();
  nb::list lists;
  u64 start = 0;
  for (const u64 stop : end_view.as<u64>()) {
    if (stop < start || stop > all.size()) throw std::out_of_range("a document's end");
    const nb::object list = nb::steal(PyList_New(stop - start));
    if (!list) throw nb::python_error();
    for (size_t i = 0; start < stop; ++i, ++start) {
      PyObject* number = PyList_GetItem(numbers.ptr(), all[start]);
      if (!number) throw nb::python_error();
      PyList_SetItem(list.ptr(), i, Py_NewRef(number));
    }
    lists.append(list);
  }
  return lists;
}

template <class Id>
void bind_encoder(nb::module_& m, const char* name) {
  using Self = Encoder<Id>;
  const nb::arg any;
  nb::class_<Self>(m, name)
      .def("__init__",
           [](Self* self, nb::tuple table, nb::handle is_ordinary, std::vector<u32> byte_fallback,
              bool whole_words, size_t cache_bytes) {
             new (self) Self(make_merger(TableView(table).table, View(is_ordinary).as(),
                                         byte_fallback, whole_words),
                             cache_bytes);
           })
      .def("encode", encode_block<Id>, any, nb::arg().none(), any, any)
      .def(
          "encode_words",
          [](Self& self, const Joins* joins, nb::handle list) {
            const View words(list);
            self.recover_from_fork();
            std::vector<u8> encoded;
            {
              const Unlocked unlocked;
              encoded = encode_words(self, joins, words.as());
            }
            return to_bytes(encoded);
          },
          nb::arg().none(), any)
      .def_static("to_lists", to_lists<Id>);
}

template <class Id>
Decoded decode_ids(const Decoder& decoder, nb::handle ids, const Framing& framing,
                   Bytes is_listed) {
  const View view(ids);
  Decoder::Output output;
  {
    const Unlocked unlocked;
    output = decoder.decode(view.as<Id>(), framing, is_listed);
  }
  return {to_bytes(output.text.bytes()), to_bytes(output.document_ends), to_bytes(output.listed)};
}

void bind_encode(nb::module_& m) {
  bind_error<UnknownByte, &UnknownByte::byte>(m, "UnknownByte", "byte");
  bind_error<UnknownId, &UnknownId::position>(m, "UnknownId", "position");
  nb::class_<Encoded>(m, "Encoded")
      .def_ro("ids", &Encoded::ids)
      .def_ro("document_ends", &Encoded::document_ends)
      .def_ro("decoded", &Encoded::decoded)
      .def_ro("decoded_ends", &Encoded::decoded_ends)
      .def_ro("changed", &Encoded::changed);
  nb::class_<Decoded>(m, "Decoded")
      .def_ro("text", &Decoded::text)
      .def_ro("document_ends", &Decoded::document_ends)
      .def_ro("known", &Decoded::known);
  m.def("exclusive_seconds", [] { return Exclusive::total_nanoseconds / 1e9; });
  bind_encoder<u16>(m, "Encoder16");
  bind_encoder<u32>(m, "Encoder32");
  nb::class_<Decoder>(m, "Decoder")
      .def("__init__",
           [](Decoder* self, nb::tuple table) { new (self) Decoder(TableView(table).table); })
      .def(
          "decode",
          [](const Decoder& self, nb::handle ids, int id_bytes, const Frame& frame, bool as_rows,
             bool continues, bool strips_prefix, nb::handle is_listed) {
            const auto decode = id_bytes == 2   ? decode_ids<u16>
                                : id_bytes == 4 ? decode_ids<u32>
                                                : decode_ids<u64>;
            return decode(self, ids, {frame, as_rows, continues, strips_prefix},
                          View(is_listed).as());
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg("as_rows") = false, nb::arg("continues") = false,
          nb::arg("strips_prefix") = false, nb::arg("is_listed") = nb::none());
}

}  // namespace tokenmill
