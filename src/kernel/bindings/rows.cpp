// Rows out of the bytes of a file.

#include "bindings/documents_view.hpp"
#include "rows/csv_outline.hpp"
#include "rows/edits.hpp"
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
                     int deepest, bool may_lack, bool replaces, bool skips, bool whole) {
  const View view(json), bounds_view(bounds);
  const bool is_lines = bounds.is_none();
  JsonRows::Options options{{}, deepest, may_lack, replaces, skips, whole};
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
    values.append(is_seen ? nb::object(to_bytes(
                                Bytes{reinterpret_cast<const u8*>(column.data()), column.size()}))
                          : nb::none());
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

void bind_edits(nb::module_& m) {
  m.def("fold_newlines", [](nb::handle documents) {
    const DocumentsView all(documents);
    const Bytes text = all.documents.text;
    const size_t returns =
        (Unlocked(),
         as_text(text).find('\r') == std::string_view::npos ? 0 : std::ranges::count(text, '\r'));
    if (!returns) return std::optional<nb::tuple>();
    const auto fold = [&](DocumentWriter& out) { fold_newlines(all.documents, out); };
    return std::optional(nb::make_tuple(written(text.size(), fold), returns));
  });
  m.def("without_final_tokens", [](nb::handle documents, std::vector<std::string> tokens) {
    const DocumentsView all(documents);
    const Documents& rows = all.documents;
    const auto shortened = [&](size_t i) { return without_final_token(rows[i], tokens); };
    const auto is_ended = [&](size_t i) { return shortened(i).size() < rows[i].size(); };
    const bool is_any = (UnlockedIfMany(rows.size()), std::ranges::count(rows.mask(is_ended), 1));
    if (!is_any) return std::optional<nb::tuple>();
    return std::optional(written(rows.text.size(), [&](DocumentWriter& out) {
      for (size_t i = 0; i < rows.size(); ++i) out.add(shortened(i)), out.end();
    }));
  });
  m.def("empty_documents", [](nb::handle documents) {
    const DocumentsView all(documents);
    const Documents& rows = all.documents;
    const auto mask =
        (UnlockedIfMany(rows.size()), rows.mask([&](size_t i) { return rows[i].empty(); }));
    return to_bytes(mask);
  });
  m.def("join_columns", [](nb::sequence cells, nb::bytes gap) {
    std::deque<DocumentsView> views;
    std::vector<Documents> columns;
    size_t capacity = 0;
    for (const nb::handle each : cells) {
      columns.push_back(views.emplace_back(each).documents);
      capacity += columns.back().text.size() + columns.back().size() * gap.size();
    }
    if (columns.empty()) throw std::invalid_argument("no column");
    const View gap_view(gap);
    return written(capacity,
                   [&](DocumentWriter& out) { join_columns(columns, gap_view.as(), out); });
  });
}

void bind_csv(nb::module_& m) {
  using namespace nb::literals;
  nb::class_<OddRow>(m, "OddRow")
      .def_ro("index", &OddRow::index)
      .def_ro("start", &OddRow::start)
      .def_ro("stop", &OddRow::stop)
      .def_ro("is_broken", &OddRow::is_broken)
      .def_ro("has_needless_quotes", &OddRow::has_needless_quotes);
  nb::class_<CsvOutline>(m, "CsvOutline")
      .def(
          "__init__",
          [](CsvOutline* self, nb::handle text, bool is_last, char delimiter, bool is_quoted,
             bool is_spaced, size_t width, nb::bytes header, std::string reasons) {
            const View view(text);
            const CsvDialect dialect{delimiter, is_quoted,         is_spaced,
                                     width,     to_string(header), reasons};
            const Unlocked unlocked;
            new (self) CsvOutline(view.as(), dialect, is_last);
          },
          "text"_a, "is_last"_a, "delimiter"_a, "is_quoted"_a, "is_spaced"_a, "width"_a, "header"_a,
          "reasons"_a)
      .def_ro("used", &CsvOutline::used)
      .def_ro("rows", &CsvOutline::rows)
      .def_ro("odd_rows", &CsvOutline::odd_rows);
}

}  // namespace

void bind_rows(nb::module_& m) {
  bind_edits(m);
  bind_csv(m);
  bind_error<BadRow, &BadRow::offset>(m, "BadRow", "offset");
  m.attr("MOST_JSON_COLUMNS") = JsonRows::kMostColumns;
  nb::class_<ParsedRows>(m, "ParsedRows")
      .def_ro("text", &ParsedRows::text)
      .def_ro("ends", &ParsedRows::ends)
      .def_ro("fates", &ParsedRows::fates)
      .def_ro("replacements", &ParsedRows::replacements)
      .def_ro("values", &ParsedRows::values);
  using namespace nb::literals;
  m.def("json_rows", json_rows, "json"_a, "bounds"_a.none(), "columns"_a, "deepest"_a, "may_lack"_a,
        "replaces"_a, "skips"_a, "whole"_a = false);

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
