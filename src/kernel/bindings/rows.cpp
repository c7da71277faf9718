// Rows out of the bytes of a file.

#include "bindings/buffers.hpp"
#include "rows/json_outline.hpp"
#include "rows/json_rows.hpp"
#include "rows/separated.hpp"

namespace tokenmill {
namespace {

struct ParsedRows {
  nb::object text;
  nb::bytes ends, fates;
  size_t replacements;
  nb::list values;
};

ParsedRows json_rows(nb::handle json, nb::handle bounds, std::vector<nb::bytes> columns,
                     int deepest, bool folds_crlf, bool replaces, bool skips) {
  const View view(json), bounds_view(bounds);
  const bool is_lines = bounds.is_none();
  JsonRows::Options options{{}, deepest, folds_crlf, replaces, skips};
  for (const nb::bytes& column : columns) options.columns.push_back(to_string(column));
  TextResult text(view.as().size());
  JsonRows::Rows rows;
  {
    const Unlocked unlocked;
    rows = is_lines ? JsonRows::read_lines(view.as(), options, text.data)
                    : JsonRows::read_values(view.as(), bounds_view.as<u64>(), options, text.data);
  }
  nb::list values;
  for (size_t i = 0; i < rows.values.size(); ++i) {
    const std::string& column = rows.values[i];
    const bool is_seen = rows.seen >> (i + 1) & 1;
    values.append(is_seen ? nb::object(nb::bytes(column.data(), column.size())) : nb::none());
  }
  return {text.first(rows.ends.empty() ? 0 : rows.ends.back()), to_bytes(rows.ends),
          to_bytes(rows.fates), rows.replacements, values};
}

nb::tuple separated(nb::handle whole, auto&& cut) {
  const View view(whole);
  TextResult text(view.as().size());
  std::vector<u64> ends;
  {
    const Unlocked unlocked;
    ends = cut(view.as(), text.data);
  }
  return nb::make_tuple(text.first(ends.empty() ? 0 : ends.back()), to_bytes(ends));
}

}  // namespace

void bind_rows(nb::module_& m) {
  bind_error<BadRow, &BadRow::offset>(m, "BadRow", "offset");
  m.attr("MOST_JSON_COLUMNS") = JsonRows::kMostColumns;
  nb::class_<ParsedRows>(m, "ParsedRows")
      .def_ro("text", &ParsedRows::text)
      .def_ro("ends", &ParsedRows::ends)
      .def_ro("fates", &ParsedRows::fates)
      .def_ro("replacements", &ParsedRows::replacements)
      .def_ro("values", &ParsedRows::values);
  using namespace nb::literals;
  m.def("json_rows", json_rows, "json"_a, "bounds"_a.none(), "columns"_a, "deepest"_a,
        "folds_crlf"_a, "replaces"_a, "skips"_a);

  using enum JsonState;
  nb::enum_<JsonState>(m, "JsonState")
      .value("outside", outside)
      .value("after_bracket", after_bracket)
      .value("after_row", after_row)
      .value("after_comma", after_comma)
      .value("broken", broken);
  m.def("json_outline", [](nb::handle json, JsonState state) {
    const View view(json);
    const JsonOutline outline = (Unlocked(), JsonOutline::of(view.as(), state));
    return nb::make_tuple(to_bytes(outline.bounds), outline.used, outline.state);
  });

  m.def("split_lines", [](nb::handle whole, bool keeps_blank) {
    return separated(whole,
                     [&](Bytes text, u8* out) { return Separated::lines(text, keeps_blank, out); });
  });
  m.def("split_paragraphs",
        [](nb::handle whole) { return separated(whole, Separated::paragraphs); });
  m.def("split_parts", [](nb::handle whole, nb::bytes separator) {
    const std::string word = to_string(separator);
    return separated(whole, [&](Bytes text, u8* out) { return Separated::parts(text, word, out); });
  });
}

}  // namespace tokenmill
