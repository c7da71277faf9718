// A column of JSON values, as the buffers of Arrow's arrays.

#include "bindings/buffers.hpp"
#include "rows/json_cells.hpp"

namespace tokenmill {

void bind_cells(nb::module_& m) {
  using enum JsonCells::Kind;
  using Layout = JsonCells::Layout;
  using Run = JsonCells::Run;
  nb::enum_<JsonCells::Kind>(m, "CellKind")
      .value("scalars", scalars)
      .value("lists", lists)
      .value("objects", objects);
  nb::class_<Layout>(m, "CellLayout")
      .def("__len__", &Layout::size)
      .def_prop_ro("validity", [](const Layout& self) { return to_bytes(self.validity); })
      .def_prop_ro("offsets", [](const Layout& self) { return to_bytes(self.offsets); });
  nb::class_<Run>(m, "CellRun")
      .def_ro("kind", &Run::kind)
      .def_ro("strings", &Run::strings)
      .def_ro("lists", &Run::lists);
  m.def("json_cells", [](nb::handle values, int deepest) {
    const View view(values);
    TextResult text(view.as().size());
    std::vector<Run> runs = (Unlocked(), JsonCells::read(view.as(), deepest, text.data));
    const size_t size = runs.back().strings.offsets.back();
    return nb::make_tuple(text.first(size), std::move(runs));
  });
}

}  // namespace tokenmill
