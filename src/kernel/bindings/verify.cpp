// Holding ids to the split of their text.

#include "bindings/block_view.hpp"
#include "verify/walker.hpp"

namespace tokenmill {

template <class Id>
nb::object walk_block(Walker<Id>& self, const Splitter& splitter, const Joins* joins,
                      const BlockView& view, const Frame& frame, nb::handle ids) {
  const View id_view(ids);
  std::optional<typename Walker<Id>::Found> found;
  {
    const Unlocked unlocked;
    const Passages passages = splitter.passages(view.block);
    if (passages.text.data() == view.block.text.data()
            ? passages.text.size() == view.block.text.size()
            : std::ranges::equal(passages.text, view.block.text)) {
      found = self.walk({splitter, view.block, passages, joins}, frame, id_view.as<Id>());
    }
  }
  if (!found) return nb::none();
  return nb::make_tuple(to_bytes(found->document_ends), to_bytes(found->new_ids),
                        to_bytes(found->new_gaps));
}

template <class Id>
void bind_walker(nb::module_& m, const char* name) {
  const nb::arg any;
  nb::class_<Walker<Id>>(m, name)
      .def("__init__",
           [](Walker<Id>* self, nb::tuple table, std::vector<u32> matched_only, size_t memory) {
             new (self) Walker<Id>(TableView(table).table, matched_only, memory);
           })
      .def("walk", walk_block<Id>, any, nb::arg().none(), any, any, any);
}

void bind_verify(nb::module_& m) {
  bind_walker<u16>(m, "Walker16");
  bind_walker<u32>(m, "Walker32");
}

}  // namespace tokenmill
