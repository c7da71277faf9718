// Cuts text into rows at a separator, which is left out. A line ends in LF, CRLF or CR.
#pragma once

#include <string_view>
#include <vector>

#include "base.hpp"

namespace tokenmill {

// Each function writes the rows' text, never longer than the input, and gives each row's end.
class Separated {
 public:
  static std::vector<u64> lines(Bytes text, bool keeps_blank, u8* out) {
    Separated rows(out);
    each_line(text, [&](Bytes line) {
      if (keeps_blank || !is_blank(line)) rows.add(line);
    });
    return std::move(rows.ends_);
  }

  // Runs of lines that are not blank, with the line ends between them.
  static std::vector<u64> paragraphs(Bytes text, u8* out) {
    Separated rows(out);
    Bytes paragraph;
    const auto end_paragraph = [&] {
      if (!paragraph.empty()) rows.add(std::exchange(paragraph, {}));
    };
    each_line(text, [&](Bytes line) {
      if (is_blank(line)) return end_paragraph();
      paragraph = {(paragraph.empty() ? line : paragraph).data(), line.data() + line.size()};
    });
    end_paragraph();
    return std::move(rows.ends_);
  }

  static std::vector<u64> parts(Bytes text, std::string_view separator, u8* out) {
    if (separator.empty()) throw std::invalid_argument("the separator is empty");
    Separated rows(out);
    for (const u8 *p = text.data(), *const end = p + text.size(); p < end;) {
      const auto found =
          static_cast<const u8*>(memmem(p, end - p, separator.data(), separator.size()));
      if (const Bytes part(p, found ? found : end); !is_blank(part)) rows.add(part);
      p = found ? found + separator.size() : end;
    }
    return std::move(rows.ends_);
  }

 private:
  explicit Separated(u8* out) : out_(out) {}

  void add(Bytes row) {
    if (!row.empty()) std::memcpy(out_ + size_, row.data(), row.size());
    ends_.push_back(size_ += row.size());
  }

  template <class Visit>
  static void each_line(Bytes text, Visit&& visit) {
    const u8 *p = text.data(), *const end = p + text.size();
    const auto next = [&](u8 byte) {
      const void* const found = p < end ? std::memchr(p, byte, end - p) : nullptr;
      return found ? static_cast<const u8*>(found) : end;
    };
    for (const u8 *lf = next('\n'), *cr = next('\r'); p < end;) {
      const u8* const stop = std::min(lf, cr);
      visit(Bytes(p, stop));
      if (stop == end) return;
      p = stop + 1 + (lf == cr + 1 && lf < end);
      if (lf < p) lf = next('\n');
      if (cr < p) cr = next('\r');
    }
  }

  // Whether it holds nothing but Unicode's white space.
  static bool is_blank(Bytes text) {
    for (size_t size; !text.empty(); text = text.subspan(size)) {
      if (!(size = space_size(text))) return false;
    }
    return true;
  }

  static size_t space_size(Bytes text) {
    if (text[0] < 0x80) return text[0] == ' ' || (text[0] >= '\t' && text[0] <= '\r');
    if (text.size() >= 2 && text[0] == 0xC2) return text[1] == 0x85 || text[1] == 0xA0 ? 2 : 0;
    if (text.size() < 3) return 0;
    const u32 bytes = text[0] << 16 | text[1] << 8 | text[2];
    const bool is_space = bytes == 0xE19A80 || (bytes >= 0xE28080 && bytes <= 0xE2808A) ||
                          bytes == 0xE280A8 || bytes == 0xE280A9 || bytes == 0xE280AF ||
                          bytes == 0xE2819F || bytes == 0xE38080;
    return is_space ? 3 : 0;
  }

  u8* const out_;
  size_t size_ = 0;
  std::vector<u64> ends_;
};

}  // namespace tokenmill
