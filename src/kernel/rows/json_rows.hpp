// Takes the text out of rows of JSON. The other columns are checked, and copied only if asked for.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "simd.hpp"

namespace tokenmill {

struct BadRow : std::runtime_error {
  size_t offset;
  explicit BadRow(size_t at) : std::runtime_error("a bad row"), offset(at) {}
};

class JsonRows {
 public:
  static constexpr size_t kMostColumns = 64;

  struct Options {
    // The text's comes first. `a.b` is the key of that name or else, failing that, b within a.
    std::vector<std::string> columns;
    int deepest;
    bool may_lack = false;  // takes a row without the text's column for a null
    bool replaces = false;  // puts U+FFFD for half a surrogate pair
    bool skips = false;     // passes over a bad row
    bool whole = false;     // the text is the row's own JSON, and the first column is ignored
  };

  // A row that is passed over stays, without its text. The numbers are those of Python's `Block`.
  enum Fate : u8 { kKept = 0, kNull = 128, kBad = 129 };

  struct Rows {
    std::vector<u64> ends;
    std::vector<u8> fates;
    size_t replacements = 0;
    std::vector<std::string> values;  // for each further column, its rows' JSON with commas
    u64 seen = 0;                     // a bit for each column that some row has
  };

  // Both write the rows' text, which is never longer than the input. Whether it is UTF-8 is left
  // to the scanner.
  static Rows read_lines(Bytes lines, const Options& options, u8* text) {
    JsonRows reader(lines, options, text, false);
    while (reader.find_line()) {
      if (reader.read_row()) continue;
      const auto is_line_end = [](u8 byte) { return byte == '\n' || byte == '\r'; };
      reader.p_ = std::find_if(reader.row_, reader.end_, is_line_end);
    }
    return std::move(reader.rows_);
  }

  // `bounds` holds each row's start and stop. A row may span lines, or be a bare string or null.
  static Rows read_values(Bytes json, std::span<const u64> bounds, const Options& options,
                          u8* text) {
    JsonRows reader(json, options, text, true);
    for (size_t i = 0, last = 0; i + 1 < bounds.size(); last = bounds[i + 1], i += 2) {
      if (bounds[i] < last || bounds[i] > bounds[i + 1] || bounds[i + 1] > json.size()) {
        throw std::out_of_range("a row's bounds");
      }
      reader.row_ = reader.p_ = json.data() + bounds[i];
      reader.end_ = json.data() + bounds[i + 1];
      reader.read_row();
    }
    return std::move(reader.rows_);
  }

 private:
  friend class JsonCells;

  struct Refusal {};

  // Where a column's value stands in the current row.
  struct Match {
    const u8 *start = nullptr, *stop = nullptr;
    int depth = 0;
    bool is_twice = false;
  };

  JsonRows(Bytes json, const Options& options, u8* text, bool spans_lines)
      : options_(options),
        spans_lines_(spans_lines),
        begin_(json.data()),
        end_(begin_ + json.size()),
        p_(begin_),
        text_(text),
        out_(text),
        matches_(options.columns.size()) {
    if (matches_.empty() || matches_.size() > kMostColumns) throw std::length_error("columns");
    rows_.values.resize(matches_.size() - 1);
  }

  void require(bool condition) const {
    if (!condition) [[unlikely]]
      throw Refusal();
  }

  bool take(std::string_view word) {
    if (size_t(end_ - p_) < word.size() || std::memcmp(p_, word.data(), word.size())) return false;
    p_ += word.size();
    return true;
  }

  void skip_blanks() {
    while (p_ < end_ && *p_ <= ' ' &&
           (*p_ == ' ' || *p_ == '\t' || (spans_lines_ && (*p_ == '\n' || *p_ == '\r')))) {
      ++p_;
    }
  }

  bool take_token(std::string_view word) { return skip_blanks(), take(word); }

  bool is_at(u8 byte) const { return p_ < end_ && *p_ == byte; }

  // Files that were joined by `cat` keep their byte-order marks.
  bool find_line() {
    while (take_token("\n") || take("\r") || take("\xEF\xBB\xBF")) continue;
    return (row_ = p_) < end_;
  }

  // False for a bad row that is passed over.
  bool read_row() {
    u8* const text_start = out_;
    const size_t replacements = rows_.replacements;
    Fate fate = kBad;
    try {
      fate = read_text() ? kKept : kNull;
    } catch (Refusal) {
      if (!options_.skips) throw BadRow(row_ - begin_);
      out_ = text_start;
      rows_.replacements = replacements;
      std::ranges::fill(matches_, Match());
    }
    rows_.ends.push_back(out_ - text_);
    rows_.fates.push_back(fate);
    copy_values();
    return fate != kBad;
  }

  // False where the text is null.
  bool read_text() {
    std::ranges::fill(matches_, Match());
    Match& text = matches_[0];
    const u64 columns = ~u64{0} >> (64 - matches_.size());
    if (options_.whole) {
      require(take("{"));
      read_members(1, 0, columns & ~u64{1});
      require(!spans_lines_ || p_ == end_);
      out_ = std::copy(row_, p_, out_);
      return true;
    }
    if (spans_lines_ ? !is_at('{') : is_at('"')) {
      read_value(1, 0, 1, 0);
      require((skip_blanks(), p_ == end_) || is_at('\n') || is_at('\r'));
    } else {
      require(take("{"));
      read_members(1, 0, columns);
    }
    require((text.start || options_.may_lack) && !text.is_twice && (!spans_lines_ || p_ == end_));
    if (!text.start || *text.start == 'n') return false;
    if (text.depth > 1) {  // only now is it sure that no shallower key has the name
      const u8* const row_end = std::exchange(p_, text.start);
      out_ = read_string<true>();
      p_ = row_end;
    }
    return true;
  }

  // `open` has a bit for each column whose first `known` characters name this object.
  void read_members(int depth, size_t known, u64 open) {
    each_member([&](std::string_view key) {
      u64 named = 0, within = 0;
      for (u64 left = open; left; left &= left - 1) {
        const int column = std::countr_zero(left);
        const auto rest = std::string_view(options_.columns[column]).substr(known);
        if (rest == key) {
          named |= u64{1} << column;
        } else if (rest.starts_with(key) && rest[key.size()] == '.') {
          within |= u64{1} << column;
        }
      }
      named | within ? read_value(depth, known + key.size() + 1, named, within)
                     : skip_value(depth + 1);
    });
  }

  void read_value(int depth, size_t known, u64 named, u64 within) {
    skip_blanks();
    const u8* const start = p_;
    if (named & 1 && depth == 1 && !is_at('n')) {
      out_ = read_string<true>();
    } else if (within && take("{")) {
      require(depth < options_.deepest);
      read_members(depth + 1, known, within);
    } else {
      skip_value(depth + 1);
    }
    note(named, {start, p_, depth});
    if (*start == 'n') note(within, {start, p_, depth + 1});  // all within a null is null
  }

  void note(u64 columns, Match found) {
    for (; columns; columns &= columns - 1) {
      Match& match = matches_[std::countr_zero(columns)];
      if (!match.start || found.depth < match.depth) {
        match = found;
      } else if (found.depth == match.depth) {
        match.is_twice = true;
      }
    }
  }

  void copy_values() {
    for (size_t column = 1; column < matches_.size(); ++column) {
      std::string& values = rows_.values[column - 1];
      if (!values.empty()) values += ',';
      if (const Match& match = matches_[column]; match.start) {
        values.append(match.start, match.stop);
        rows_.seen |= u64{1} << column;
      } else {
        values += "null";
      }
    }
  }

  template <class Visit>
  void each_member(Visit&& visit) {
    if (take_token("}")) return;
    do {
      const u8* const key_end = read_string<false>();
      require(take_token(":"));
      visit({reinterpret_cast<const char*>(out_), size_t(key_end - out_)});
    } while (take_token(","));
    require(take("}"));
  }

  void skip_value(int depth) {
    if (take_token("{")) {
      require(depth <= options_.deepest);
      each_member([&](std::string_view) { skip_value(depth + 1); });
    } else if (take("[")) {
      require(depth <= options_.deepest);
      if (take_token("]")) return;
      do skip_value(depth + 1);
      while (take_token(","));
      require(take("]"));
    } else if (is_at('"')) {
      read_string<false>();
    } else if (!(take("true") || take("false") || take("null") || take("NaN"))) {
      skip_number();
    }
  }

  // NaN and Infinity are no JSON, but Python writes them.
  void skip_number() {
    const auto digits = [&] {
      const u8* const start = p_;
      while (p_ < end_ && *p_ >= '0' && *p_ <= '9') ++p_;
      require(p_ > start);
    };
    take("-");
    if (take("Infinity")) return;
    if (!take("0")) digits();
    if (take(".")) digits();
    if (take("e") || take("E")) {
      if (!take("+")) take("-");
      digits();
    }
  }

  // Unescapes a string to `out_`, and returns where it ends there.
  template <bool IsText>
  u8* read_string() {
    require(take_token("\""));
    for (u8* out = out_;;) {
      out = copy_plain(out);
      if (take("\"")) return out;
      require(end_ - p_ >= 2 && *p_ == '\\');
      const u8 letter = p_[1];
      p_ += 2;
      u32 code = letter == 'u' ? read_code_point() : kEscapes[letter];
      require(code || letter == 'u');
      if (IsText && code >> 11 == 0xD800 >> 11) [[unlikely]] {
        require(options_.replaces);
        code = 0xFFFD;
        ++rows_.replacements;
      }
      out = write_utf8(code, out);
    }
  }

  static bool is_stop(u8 byte) { return byte == '"' || byte == '\\' || byte < ' '; }

  // A bit for each of 64 bytes that is a quote, a backslash or a control character.
  ALWAYS_INLINE static u64 stops_in(const u8* window) {
    return Baseline::between<'"', '"'>(window) | Baseline::between<'\\', '\\'>(window) |
           Baseline::between<0, 0x1F>(window);
  }

  // Copies as far as the next stop. On the way it may unescape what has a single letter, which
  // source code has every dozen bytes.
  ALWAYS_INLINE u8* copy_plain(u8* out) {
    const u8 *p = p_, *const end = end_;
    const auto copy_up_to = [&](const u8* stop) {
      std::memcpy(out, p, 64);
      out += stop - std::exchange(p, stop);
    };
    while (end - p > 2 * 64 + 1 && load<u16>(p) != ('\\' | 'u' << 8)) {
      const u8* const window = p;
      for (u64 stops = stops_in(window); stops;) {
        const int place = std::countr_zero(stops);
        copy_up_to(window + place);
        const u8 byte = kEscapes[p[1]];
        if (*p != '\\' || !byte) return p_ = p, out;
        *out++ = byte;
        p += 2;
        stops &= ~(u64{3} << place);
      }
      copy_up_to(std::max(p, window + 64));
    }
    while (p < end && !is_stop(*p)) *out++ = *p++;
    return p_ = p, out;
  }

  // After `\u`. Half a surrogate pair is given as it is.
  u32 read_code_point() {
    const u32 code = read_hex();
    const u8* const after = p_;
    if (code >> 10 == 0xD800 >> 10 && take("\\u")) {
      const u32 low = read_hex();
      if (low >> 10 == 0xDC00 >> 10) return 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
    }
    p_ = after;
    return code;
  }

  u32 read_hex() {
    require(end_ - p_ >= 4);
    u32 code = 0;
    for (const u8 byte : Bytes(p_, 4)) code = code << 4 | kHexDigits[byte];
    require(code <= 0xFFFF);
    p_ += 4;
    return code;
  }

  ALWAYS_INLINE static u8* write_utf8(u32 code, u8* out) {
    if (code < 0x80) return *out = code, out + 1;
    const int more = 1 + (code >= 0x800) + (code >= 0x10000);
    *out++ = 0xFF80 >> more | code >> 6 * more;
    for (int i = more; i--;) *out++ = 0x80 | (code >> 6 * i & 0x3F);
    return out;
  }

  static constexpr auto kEscapes = [] {
    std::array<u8, 256> escapes{};
    for (int i = 0; i < 8; ++i) escapes["\"\\/bfnrt"[i]] = "\"\\/\b\f\n\r\t"[i];
    return escapes;
  }();

  static constexpr auto kHexDigits = [] {
    std::array<u32, 256> digits;
    digits.fill(0x10000);
    for (int i = 0; i < 16; ++i) digits["0123456789abcdef"[i]] = digits["0123456789ABCDEF"[i]] = i;
    return digits;
  }();

  const Options& options_;
  const bool spans_lines_;
  const u8 *const begin_, *end_, *p_, *row_ = nullptr;
  u8 *const text_, *out_;  // the end of the text so far; what lies beyond is scratch
  std::vector<Match> matches_;
  Rows rows_;
};

}  // namespace tokenmill
