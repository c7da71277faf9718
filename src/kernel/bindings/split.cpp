// Pre-tokenizing, and where text may be cut.

#include "bindings/block_view.hpp"

namespace tokenmill {

void bind_split(nb::module_& m) {
  nb::exception<InvalidUtf8>(m, "InvalidUtf8");
  m.attr("UNICODE_VERSION") = kUnicodeVersion;
  using enum Pattern;
  nb::enum_<Pattern>(m, "Pattern")
      .value("gpt2", gpt2)
      .value("digits", digits)
      .value("cl100k", cl100k)
      .value("gpt4", gpt4)
      .value("nanochat", nanochat)
      .value("o200k", o200k)
      .value("none", none)
      .value("custom", custom);

  m.def("backends", [] {
    std::vector<std::string> names;
    for (const Backend& backend : backends()) names.push_back(backend.name);
    return names;
  });

  m.def("char_class", [](u32 code) {
    constexpr const char* names[] = {"other", "upper",  "lower", "uncased",
                                     "mark",  "number", "space"};
    return names[code < 0x110000 ? std::countr_zero(kClasses[code]) : 0];
  });

  using SpecialTuple = std::tuple<nb::bytes, u32, bool>;
  nb::class_<Splitter>(m, "Splitter")
      .def("__init__",
           [](Splitter* self, Pattern pattern, std::vector<SpecialTuple> tokens, size_t backend) {
             std::vector<Special> specials;
             for (auto& [text, id, strips] : tokens)
               specials.push_back({to_string(text), id, strips, specials.empty()});
             new (self) Splitter(pattern, std::move(specials), backends().at(backend));
           })
      .def_prop_ro("context", &Splitter::context)
      .def("find_break",
           [](const Splitter& self, nb::handle text, size_t from, size_t to) {
             const View view(text);
             return self.find_break(view.as(), std::min(from, view.as().size()), to, false);
           })
      .def("find_cut",
           [](const Splitter& self, nb::handle text, size_t from, size_t to) {
             const View view(text);
             return self.find_cut(view.as(), std::min(from, view.as().size()), to);
           })
      .def("passages", [](const Splitter& self, nb::tuple parts) {
        std::vector<std::pair<size_t, size_t>> spans;
        self.each_passage(BlockView(parts).block, [&](size_t start, size_t stop, const Special*) {
          spans.emplace_back(start, stop);
        });
        return spans;
      });
}

}  // namespace tokenmill
