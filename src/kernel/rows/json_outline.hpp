// Finds the rows of a JSON file: the elements of its array, or objects that follow one another.
// It looks only at quotes and brackets, so that one thread keeps many parsers busy.
#pragma once

#include <vector>

#include "base.hpp"

namespace tokenmill {

// What may come next. A whole file starts and ends `outside`.
enum class JsonState { outside, after_bracket, after_row, after_comma, broken };

struct JsonOutline {
  std::vector<u64> bounds;  // each row's start and stop
  size_t used = 0;          // what follows is an unfinished row or, if `broken`, the fault
  JsonState state;

  static JsonOutline of(Bytes json, JsonState state) {
    using enum JsonState;
    std::vector<u64> bounds;
    const u8 *const begin = json.data(), *const end = begin + json.size(), *p = begin;
    while (p < end && state != broken) {
      if (is_blank(*p)) {
        ++p;
      } else if (state == outside && *p == 0xEF) {  // the byte-order mark of a joined file
        if (end - p < 3) break;
        p[1] == 0xBB && p[2] == 0xBF ? void(p += 3) : void(state = broken);
      } else if (state == outside && *p == '[') {
        state = after_bracket, ++p;
      } else if ((state == after_bracket || state == after_row) && *p == ']') {
        state = outside, ++p;
      } else if (state == after_row && *p == ',') {
        state = after_comma, ++p;
      } else if (state == after_row || (state == outside && *p != '{') || ends_word(*p)) {
        state = broken;
      } else if (const u8* const stop = value_end(p, end)) {
        bounds.insert(bounds.end(), {u64(p - begin), u64(stop - begin)});
        p = stop;
        if (state != outside) state = after_row;
      } else {
        break;
      }
    }
    return {std::move(bounds), size_t(p - begin), state};
  }

 private:
  static bool is_blank(u8 byte) {
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
  }

  static bool ends_word(u8 byte) {
    return is_blank(byte) || byte == ',' || byte == ']' || byte == '}';
  }

  // This and the next give null where the input ends first.
  static const u8* value_end(const u8* p, const u8* end) {
    if (*p != '{' && *p != '[' && *p != '"') {
      while (p < end && !ends_word(*p)) ++p;
      return p < end ? p : nullptr;
    }
    size_t depth = 0;
    do {
      const u8 byte = *p++;
      if (byte == '"' && !(p = string_end(p, end))) return nullptr;
      depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
    } while (depth && p < end);
    return depth ? nullptr : p;
  }

  static const u8* string_end(const u8* p, const u8* end) {
    while (const auto quote = static_cast<const u8*>(std::memchr(p, '"', end - p))) {
      const u8* escapes = quote;
      while (escapes > p && escapes[-1] == '\\') --escapes;
      p = quote + 1;
      if ((quote - escapes) % 2 == 0) return p;
    }
    return nullptr;
  }
};

}  // namespace tokenmill
