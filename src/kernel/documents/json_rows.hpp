// Takes one column's text out of JSON Lines. The other columns are checked, and passed over.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "simd.hpp"

namespace tokenmill {

struct BadRow : std::runtime_error {
  explicit BadRow(size_t offset) : std::runtime_error(std::to_string(offset)) {}
};

class JsonRows {
 public:
  struct Options {
    std::string column;
    int deepest;
    bool folds_crlf;
  };

  // Writes the rows' text, which is never longer than `lines`, and returns where each row ends.
  // Whether it is UTF-8 is left to the scanner.
  static std::vector<u64> read(Bytes lines, const Options& options, u8* text) {
    JsonRows rows(lines, options, text);
    std::vector<u64> ends;
    while (rows.find_row()) {
      rows.read_row();
      ends.push_back(rows.out_ - text);
    }
    return ends;
  }

 private:
  JsonRows(Bytes lines, const Options& options, u8* text)
      : options_(options),
        begin_(lines.data()),
        end_(begin_ + lines.size()),
        p_(begin_),
        out_(text) {}

  void require(bool condition) const {
    if (!condition) [[unlikely]]
      throw BadRow(row_ - begin_);
  }

  bool take(std::string_view word) {
    if (size_t(end_ - p_) < word.size() || std::memcmp(p_, word.data(), word.size())) return false;
    p_ += word.size();
    return true;
  }

  void skip_blanks() {
    while (take(" ") || take("\t")) continue;
  }

  bool take_token(std::string_view word) { return skip_blanks(), take(word); }

  bool find_row() {
    while (take_token("\n") || take("\r")) continue;
    return (row_ = p_) < end_;
  }

  void read_row() {
    int found = 0;
    require(take("{"));
    each_member([&](std::string_view key) {
      if (key != options_.column) return skip_value(2);
      out_ = read_string<true>(options_.folds_crlf);
      ++found;
    });
    require(found == 1);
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
    } else if (p_ < end_ && *p_ == '"') {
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
  u8* read_string(bool folds_crlf = false) {
    require(take_token("\""));
    for (u8* out = out_;;) {
      out = copy_plain(out, folds_crlf);
      if (take("\"")) return out;
      require(end_ - p_ >= 2 && *p_ == '\\');
      const u8 letter = p_[1];
      p_ += 2;
      const u32 code = letter == 'u' ? read_code_point() : kEscapes[letter];
      require(code || letter == 'u');
      require(!IsText || code >> 11 != 0xD800 >> 11);
      if (folds_crlf && code == '\n' && out > out_ && out[-1] == '\r') --out;
      out = write_utf8(code, out);
    }
  }

  static auto is_stop(auto byte) { return (byte == '"') | (byte == '\\') | (byte < ' '); }

  // A bit for each of 64 bytes that is a quote, a backslash or a control character.
  ALWAYS_INLINE static u64 stops_in(const u8* window) {
    using Sixteen = u8 __attribute__((vector_size(16)));
    u64 stops = 0;
    for (int i = 0; i < 64; i += 16) {
      const auto [low, high] =
          std::bit_cast<std::array<u64, 2>>(is_stop(load<Sixteen>(window + i)));
      stops |= (top_bits(low) | top_bits(high) << 8) << i;
    }
    return stops;
  }

  // Copies as far as the next stop. On the way it may unescape what has a single letter, which
  // source code has every dozen bytes.
  ALWAYS_INLINE u8* copy_plain(u8* out, bool keeps_newline_escaped) {
    const u8 *p = p_, *const end = end_;
    const u8 left_alone = keeps_newline_escaped ? '\n' : 0;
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
        if (*p != '\\' || !byte || byte == left_alone) return p_ = p, out;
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
  const u8 *const begin_, *const end_, *p_, *row_ = nullptr;
  u8* out_;  // the end of the text so far; what lies beyond is scratch
};

}  // namespace tokenmill
