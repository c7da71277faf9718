// Counting pre-tokens.

#include "bindings/block_view.hpp"
#include "words/counter.hpp"

namespace tokenmill {

void bind_count(nb::module_& m) {
  nb::class_<Counter>(m, "Counter")
      .def(nb::init<>())
      .def_prop_ro("needed_bytes", &Counter::needed_bytes)
      .def("add_text",
           [](Counter& self, const Splitter& splitter, const BlockView& view) {
             const Unlocked unlocked;
             self.add_text(splitter, view.block);
           })
      .def("add_list",
           [](Counter& self, nb::handle list) {
             const View view(list);
             const Unlocked unlocked;
             self.add_list(view.as());
           })
      .def("drain", [](Counter& self, size_t parts, u64 min_count) {
        Result lists;
        std::vector<size_t> bounds;
        {
          const Unlocked unlocked;
          bounds = self.drain(std::max<size_t>(parts, 1), min_count, [&](size_t size) {
            const nb::gil_scoped_acquire locked;
            return lists.allocate(size);
          });
        }
        return nb::make_tuple(lists.first(bounds.back()), bounds);
      });

  m.def("pack_words", [](const std::vector<std::pair<nb::bytes, u64>>& counts) {
    std::vector<u8> list;
    for (const auto& [text, count] : counts) {
      word_list::append(list, {static_cast<const u8*>(text.data()), text.size()}, count);
    }
    return to_bytes(list);
  });
  m.def("unpack_words", [](nb::handle list) {
    nb::list counts;
    word_list::each(View(list).as(), [&](Bytes word, u64 count) {
      counts.append(nb::make_tuple(nb::bytes(word.data(), word.size()), count));
    });
    return counts;
  });
  m.def("symbols_by_count", [](nb::handle list) {
    word_list::SymbolsByCount symbols;
    word_list::add_symbols(View(list).as(), symbols);
    return symbols;
  });
}

}  // namespace tokenmill
