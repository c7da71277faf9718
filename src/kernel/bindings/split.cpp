// Pre-tokenizing, and where text may be cut.

#include "bindings/block_view.hpp"

namespace tokenmill {

namespace {

void bind_structs(nb::module_& m) {
  using namespace nb::literals;
  nb::class_<BlockView>(m, "Text").def(
      nb::init<nb::handle, nb::handle, bool, nb::handle, nb::handle, nb::handle>(), "text"_a,
      "ends"_a = nb::none(), "continues"_a = false, "sees_specials"_a = nb::none(),
      "cuts"_a = nb::none(), "known"_a = nb::none());

  nb::class_<Frame>(m, "Frame")
      .def(
          "__init__",
          [](Frame* self, std::vector<u32> opening, std::optional<u32> closing) {
            new (self) Frame{std::move(opening), closing.value_or(kNoId)};
          },
          "opening"_a = std::vector<u32>(), "closing"_a = nb::none());

  nb::class_<AddedToken>(m, "AddedToken")
      .def(
          "__init__",
          [](AddedToken* self, nb::bytes text, u32 id, bool ends_document, bool lstrip, bool rstrip,
             bool single_word, bool special, bool normalized, std::optional<nb::bytes> decoded) {
            new (self) AddedToken{to_string(text), id,         lstrip,
                                  ends_document,   rstrip,     single_word,
                                  special,         normalized, decoded ? to_string(*decoded) : ""};
          },
          "text"_a, "id"_a, "ends_document"_a = false, "lstrip"_a = false, "rstrip"_a = false,
          "single_word"_a = false, "special"_a = true, "normalized"_a = false,
          "decoded"_a = nb::none());
}

}  // namespace

void bind_split(nb::module_& m) {
  bind_structs(m);
  nb::exception<InvalidUtf8>(m, "InvalidUtf8");
  m.attr("UNICODE_VERSION") = kUnicodeVersion;
  using enum Pattern;
  m.attr("NORMALIZATION_VERSION") = kNormalizationVersion;
  nb::enum_<Pattern>(m, "Pattern")
      .value("gpt2", gpt2)
      .value("digits", digits)
      .value("falcon", falcon)
      .value("cl100k", cl100k)
      .value("gpt4", gpt4)
      .value("nanochat", nanochat)
      .value("qwen2", qwen2)
      .value("qwen35", qwen35)
      .value("o200k", o200k)
      .value("tekken", tekken)
      .value("superbpe", superbpe)
      .value("deepseek", deepseek)
      .value("superwords", superwords)
      .value("spaces", spaces)
      .value("none", none)
      .value("custom", custom);
  nb::enum_<NormalForm::Kind>(m, "NormalForm")
      .value("NFC", NormalForm::NFC)
      .value("NFKC", NormalForm::NFKC)
      .value("NFD", NormalForm::NFD)
      .value("NFKD", NormalForm::NFKD);
  nb::enum_<Metaspace>(m, "Metaspace")
      .value("never", Metaspace::never)
      .value("early", Metaspace::early)
      .value("late", Metaspace::late);
  nb::enum_<Prefix>(m, "Prefix")
      .value("never", Prefix::never)
      .value("always", Prefix::always)
      .value("missing", Prefix::missing)
      .value("first", Prefix::first);

  m.def("backends", [] {
    std::vector<std::string> names;
    for (const Backend backend : backends()) names.push_back(name_of(backend));
    return names;
  });

  m.def("char_class", [](u32 code) {
    constexpr const char* names[] = {"other", "upper",  "lower", "uncased",
                                     "mark",  "number", "space", "sign"};
    return names[code < 0x110000 ? std::countr_zero(kClasses[code]) : 0];
  });

  m.def("is_word_character", [](u32 code) { return is_among(kWordRanges, code); });
  m.def("punctuation_ranges", [] {
    std::vector<std::pair<u32, u32>> ranges;
    for (const Range& range : kPunctuationRanges) ranges.emplace_back(range.first, range.last);
    return ranges;
  });
  m.def("normalization_knows", NormalForm::knows);

  nb::class_<Normalizer>(m, "Normalizer")
      .def(
          "__init__",
          [](Normalizer* self, std::optional<NormalForm::Kind> form, Metaspace metaspace,
             Prefix prefix, bool strips_prefix, bool removes_extra_spaces) {
            new (self) Normalizer{form ? std::make_shared<NormalForm>(*form) : nullptr, metaspace,
                                  prefix, strips_prefix, removes_extra_spaces};
          },
          nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg());

  nb::class_<Joins>(m, "Joins").def("__init__", [](Joins* self, nb::tuple parts, nb::handle flags) {
    const TableView view(parts);
    const View is_ordinary(flags);
    new (self) Joins();
    for (size_t id = 0; id < std::min(view.table.size(), is_ordinary.as().size()); ++id) {
      if (is_ordinary.as()[id]) self->add(view.table[id]);
    }
  });

  nb::class_<Splitter>(m, "Splitter")
      .def(
          "__init__",
          [](Splitter* self, Pattern pattern, const std::vector<AddedToken>& tokens, size_t backend,
             const Normalizer* normalizer, const Joins* joins) {
            new (self) Splitter(pattern, tokens, backends().at(backend),
                                normalizer ? *normalizer : Normalizer{},
                                joins ? std::make_shared<Joins>(*joins) : nullptr);
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg("normalizer") = nb::none(),
          nb::arg("joins") = nb::none())
      .def_prop_ro("context", &Splitter::context)
      .def("find_break",
           [](const Splitter& self, nb::handle text, size_t from, size_t to) {
             const View view(text);
             return self.find_break(view.as(), std::min(from, view.as().size()), to, false);
           })
      .def(
          "find_cut",
          [](const Splitter& self, nb::handle text, size_t from, size_t to, bool sees_specials) {
            const View view(text);
            return self.find_cut(view.as(), std::min(from, view.as().size()), to, sees_specials);
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg("sees_specials") = true)
      .def("passages",
           [](const Splitter& self, const BlockView& view) {
             std::vector<std::pair<size_t, size_t>> spans;
             self.each_raw_passage(view.block, [&](size_t start, size_t stop, auto) {
               spans.emplace_back(start, stop);
             });
             return spans;
           })
      .def("prepared", [](const Splitter& self, const BlockView& view) {
        const Passages passages = self.passages(view.block);
        std::vector<std::pair<size_t, size_t>> spans;
        passages.each(
            [&](u32 start, const Passage& each) { spans.emplace_back(start, each.stop); });
        return nb::make_tuple(to_bytes(passages.text), spans);
      });
}

}  // namespace tokenmill
