// A column's JSON values, laid out as Arrow lays out strings and lists of strings.
#pragma once

#include "rows/json_rows.hpp"

namespace tokenmill {

class JsonCells {
 public:
  enum class Kind { scalars, lists, objects };

  // Of an array whose elements each take a stretch of something else.
  struct Layout {
    std::vector<u64> offsets;
    std::vector<u8> validity = {};

    size_t size() const { return offsets.size() - 1; }

    void add(bool is_valid, u64 stop) {
      if (size() % 8 == 0) validity.push_back(0);
      validity.back() |= is_valid << size() % 8;
      offsets.push_back(stop);
    }
  };

  // An array has one type, so cells of another kind start a new run. A null fits into any.
  struct Run {
    Kind kind;
    Layout strings;  // in the text
    Layout lists;    // in the strings; an object is an empty list
  };

  // Of sound values with commas between them. It writes their text, which is never longer: strings
  // without their escapes, and all else as it is spelled.
  static std::vector<Run> read(Bytes values, int deepest, u8* text) {
    const JsonRows::Options options{{""}, deepest};
    JsonRows json(values, options, text, true);
    std::vector<Run> runs{{Kind::scalars, {{0}}, {{0}}}};
    if (values.empty()) return runs;
    do {
      json.skip_blanks();
      const Kind kind = json.is_at('[')                      ? Kind::lists
                        : json.is_at('{')                    ? Kind::objects
                        : json.is_at('n') || json.is_at('N') ? runs.back().kind
                                                             : Kind::scalars;
      if (kind != runs.back().kind) runs.push_back({kind, {{u64(json.out_ - text)}}, {{0}}});
      Run& run = runs.back();
      kind == Kind::scalars ? read_string(json, run.strings) : read_list(json, run);
    } while (json.take_token(","));
    return runs;
  }

 private:
  // pandas writes NaN for any value that is missing.
  static bool take_null(JsonRows& json) { return json.take_token("null") || json.take("NaN"); }

  static void read_string(JsonRows& json, Layout& strings) {
    const bool is_null = take_null(json);
    if (!is_null && json.is_at('"')) {
      json.out_ = json.read_string<false>();
    } else if (const u8* const start = json.p_; !is_null) {
      json.skip_value(1);
      json.out_ = std::copy(start, json.p_, json.out_);
    }
    strings.add(!is_null, json.out_ - json.text_);
  }

  static void read_list(JsonRows& json, Run& run) {
    const bool is_null = take_null(json);
    if (!is_null && !json.take("[")) {
      json.skip_value(1);
    } else if (!is_null && !json.take_token("]")) {
      do read_string(json, run.strings);
      while (json.take_token(","));
      json.require(json.take("]"));
    }
    run.lists.add(!is_null, run.strings.size());
  }
};

}  // namespace tokenmill
