// Rows out of the bytes of a file.

#include "bindings/buffers.hpp"
#include "documents/json_rows.hpp"

namespace tokenmill {

void bind_rows(nb::module_& m) {
  nb::exception<BadRow>(m, "BadRow");
  m.def("json_rows", [](nb::handle lines, nb::bytes column, int deepest, bool folds_crlf) {
    const View view(lines);
    const JsonRows::Options options{to_string(column), deepest, folds_crlf};
    TextResult text(view.as().size());
    std::vector<u64> ends;
    {
      const Unlocked unlocked;
      ends = JsonRows::read(view.as(), options, text.data);
    }
    return nb::make_tuple(text.first(ends.empty() ? 0 : ends.back()), to_bytes(ends));
  });
}

}  // namespace tokenmill
