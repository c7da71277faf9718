// What holds for the readers of rows. Python's tests hold them equal to `json` and to `re`.
#pragma once

#include "property.hpp"
#include "rows/csv_outline.hpp"
#include "rows/edits.hpp"
#include "rows/json_cells.hpp"
#include "rows/json_outline.hpp"
#include "rows/json_rows.hpp"
#include "rows/separated.hpp"

namespace tokenmill::testing {

using RowTexts = std::vector<std::string>;

// `write` gets a buffer of just the input's size, and gives the rows' ends in it.
inline RowTexts rows_from(Text input, auto&& write) {
  std::vector<u8> out(input.size());
  const Exact exact(input);
  RowTexts rows;
  u64 start = 0;
  for (const u64 stop : write(Bytes(exact), out.data())) {
    CHECK(start <= stop && stop <= out.size());
    rows.emplace_back(out.begin() + std::exchange(start, stop), out.begin() + stop);
  }
  return rows;
}

// A row that is passed over stays, with no text.
inline RowTexts with_text(RowTexts rows) { return std::erase(rows, ""), rows; }

inline RowTexts some_rows(Dice& dice, Text text) {
  RowTexts rows;
  for (size_t at = 0; at < text.size(); at += rows.back().size()) {
    rows.emplace_back(text.substr(at, 1 + dice.size_up_to(600)));
  }
  return rows;
}

inline std::string as_json_row(Dice& dice, Text text) {
  const bool is_nested = dice.one_in(2);
  std::string row = R"({"id": [-1.5e3, {"a.b": null}, "\ud800]\\"], )";
  row += is_nested ? R"("a": {"b": ")" : R"("a": {"b": "no"}, "a.b": ")";
  for (const u8 byte : text) {
    const size_t named = Text("\"\\\n\t").find(byte);
    if (named != Text::npos) {
      row += {'\\', "\"\\nt"[named]};
    } else if (byte < ' ') {
      row += {'\\', 'u', '0', '0', char('0' + byte / 16), "0123456789abcDEF"[byte % 16]};
    } else {
      row += byte;
    }
  }
  return row + (is_nested ? "\"} }" : "\"}");
}

inline JsonRows::Options some_json_options(Dice& dice) {
  return {{"a.b", "id", "a"}, 3, false, dice.one_in(2), dice.one_in(2)};
}

// Damage may be refused, or passed over, but makes the reader stray from neither buffer.
inline void try_damaged(Dice& dice, const std::string& json, Text text, auto&& read) {
  const size_t at = dice.below(json.size() + 1);
  for (const std::string& damaged :
       {json.substr(0, at), json.substr(0, at) + std::string(text.substr(0, 3)) + json.substr(at),
        R"({"a.b":")" + std::string(text), R"({"a":{"b":)" + std::string(text),
        R"([{"id":)" + std::string(text), std::string(text)}) {
    thrown<BadRow>([&] { read(damaged); });
  }
}

inline void json_lines_give_the_text_back(Dice& dice, Text text) {
  const RowTexts rows = some_rows(dice, text);
  const JsonRows::Options options = some_json_options(dice);
  std::string lines;
  for (const std::string& row : rows) {
    lines += as_json_row(dice, row);
    lines += dice.pick<Text>({"\n", " \r\n\n", "\n\xEF\xBB\xBF", "\n{\"a\": null}\n"});
    if (options.skips && dice.one_in(3)) lines += "{\"a.b\": \"torn\n";
  }
  const auto read = [&](Text input) {
    return rows_from(
        input, [&](Bytes json, u8* out) { return JsonRows::read_lines(json, options, out).ends; });
  };
  CHECK(with_text(read(lines)) == rows);
  try_damaged(dice, lines, text, read);
}

inline void json_cells_give_the_strings_back(Dice& dice, Text text) {
  const RowTexts rows = some_rows(dice, text);
  std::string values = "null";
  for (const std::string& row : rows) {
    const std::string object = as_json_row(dice, row);
    const size_t start =
        object.find(R"(b": ")", object.ends_with(" }") ? 0 : object.find("no") + 2);
    const std::string string = object.substr(start + 4, object.rfind('"') - start - 3);
    values += dice.pick<Text>({",", ", [] ,\n", ",NaN,"});
    if (dice.one_in(3)) values += object + ",";
    values += dice.one_in(2) ? string : "[null, " + string + " ]";
  }
  const auto read = [](Bytes json, u8* out) {
    std::vector<u64> ends;
    for (const JsonCells::Run& run : JsonCells::read(json, 3, out)) {
      ends.insert(ends.end(), run.strings.offsets.begin(), run.strings.offsets.end());
    }
    return ends;
  };
  CHECK(with_text(rows_from(values, read)) == rows);
}

inline void json_arrays_give_the_text_back_in_any_steps(Dice& dice, Text text) {
  const RowTexts rows = some_rows(dice, text);
  const JsonRows::Options options = some_json_options(dice);
  std::string array = "[null";
  for (const std::string& row : rows) {
    array +=
        std::string(dice.pick<Text>({",", " ,\r\n", "]\n\xEF\xBB\xBF["})) + as_json_row(dice, row);
  }
  array += "]";
  const auto read = [&](Text input) -> std::optional<RowTexts> {
    RowTexts found;
    JsonState state = JsonState::outside;
    for (size_t start = 0, stop = 0; state != JsonState::broken && stop < input.size();) {
      stop = std::min(input.size(), stop + 1 + dice.size_up_to(900));
      const auto read_whole_rows = [&](Bytes json, u8* out) {
        const JsonOutline outline = JsonOutline::of(json, state);
        start += outline.used, state = outline.state;
        return JsonRows::read_values(json, outline.bounds, options, out).ends;
      };
      for (auto& row : rows_from(input.substr(start, stop - start), read_whole_rows)) {
        found.push_back(row);
      }
    }
    return state == JsonState::outside ? std::optional(with_text(found)) : std::nullopt;
  };
  CHECK(read(array) == rows);
  CHECK(!read(Text(array).substr(0, array.size() - 1)));
  try_damaged(dice, array, text, read);
}

inline void separators_lose_only_white_space(Dice& dice, Text text) {
  RowTexts lines;
  for (size_t start = 0; start < text.size();) {
    const size_t stop = std::min(text.find_first_of("\r\n", start), text.size());
    lines.emplace_back(text.substr(start, stop - start));
    start = stop + (text.substr(stop, 2) == "\r\n" ? 2 : 1);
  }
  const auto lines_of = [](Text input, bool keeps_blank) {
    return rows_from(input,
                     [&](Bytes in, u8* out) { return Separated::lines(in, keeps_blank, out); });
  };
  CHECK(lines_of(text, true) == lines);

  RowTexts within_paragraphs;
  for (const std::string& paragraph : rows_from(text, Separated::paragraphs)) {
    for (auto& line : lines_of(paragraph, true)) within_paragraphs.push_back(line);
  }
  CHECK(within_paragraphs == lines_of(text, false));

  const Text separator = dice.pick<Text>({"a", "aa", "<s>", "\n\n", "é", " a "});
  RowTexts parts;
  for (size_t start = 0; start < text.size();) {
    const Text part = text.substr(start, text.find(separator, start) - start);
    if (!lines_of(part, false).empty()) parts.emplace_back(part);
    start += part.size() + separator.size();
  }
  const auto cut = [&](Bytes in, u8* out) { return Separated::parts(in, separator, out); };
  CHECK(rows_from(text, cut) == parts);
}

inline void csv_rows_are_the_same_in_any_steps(Dice& dice, Text text) {
  std::string table;
  for (const char byte : text.substr(0, 400)) {
    table += dice.one_in(3) ? "\"\",\n\r "[dice.below(6)] : byte;
  }
  const CsvDialect dialect{',', !dice.one_in(4), dice.one_in(4), 0, "a,b", "\n"};
  const auto rows_of = [&](size_t step) {
    RowTexts rows;
    for (size_t start = 0, stop = 0; stop < table.size();) {
      stop = std::min(table.size(), stop + step);
      const Exact part(Text(table).substr(start, stop - start));
      const CsvOutline outline(Bytes(part), dialect, stop == table.size());
      CHECK(outline.rows == outline.odd_rows.size());
      for (const OddRow& row : outline.odd_rows) {
        rows.push_back(table.substr(start + row.start, row.stop - row.start));
      }
      start += outline.used;
    }
    return rows;
  };
  CHECK(rows_of(1 + dice.size_up_to(40)) == rows_of(table.size()));
}

inline void folding_changes_only_line_ends(Dice&, Text text) {
  std::string expected;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) != "\r\n") expected += text[i] == '\r' ? '\n' : text[i];
  }
  const auto fold = [](Bytes in, u8* out) {
    DocumentWriter writer{out};
    fold_newlines({in, {}}, writer);
    return std::vector<u64>{writer.size};
  };
  CHECK(rows_from(text, fold) == RowTexts{expected});
}

inline const Registered kRowProperties{
    {"csv-rows", csv_rows_are_the_same_in_any_steps, 1000, 500},
    {"line-ends", folding_changes_only_line_ends, 500, 500},
    {"json-lines", json_lines_give_the_text_back, 2000, 500},
    {"json-cells", json_cells_give_the_strings_back, 2000, 500},
    {"json-arrays", json_arrays_give_the_text_back_in_any_steps, 2000, 500},
    {"separators", separators_lose_only_white_space, 1000, 500},
};

}  // namespace tokenmill::testing
