// What holds for the readers of rows.
#pragma once

#include "documents/json_rows.hpp"
#include "property.hpp"

namespace tokenmill::testing {

// Python's tests hold the reader equal to `json`. Here, rows come back as they were escaped, and
// damage makes it stray from neither buffer.
inline void json_rows_give_the_text_back(Dice& dice, Text text) {
  std::string lines;
  std::vector<u64> ends;
  for (size_t at = 0; at < text.size(); ends.push_back(at)) {
    lines += R"({"id": [-1.5e3, {"text": null}, "\ud800"], "text": ")";
    for (const u8 byte : text.substr(at, 1 + dice.size_up_to(600))) {
      const size_t named = Text("\"\\\n\t").find(byte);
      if (named != Text::npos) {
        lines += {'\\', "\"\\nt"[named]};
      } else if (byte < ' ') {
        lines += {'\\', 'u', '0', '0', char('0' + byte / 16), "0123456789abcDEF"[byte % 16]};
      } else {
        lines += byte;
      }
      ++at;
    }
    lines += dice.pick<Text>({"\"}\n", "\" }\r\n\n"});
  }
  const auto read = [](Text input) {
    std::vector<u8> out(input.size());
    const auto found = JsonRows::read(Exact(input), {"text", 3, false}, out.data());
    return std::pair{std::string(out.begin(), out.begin() + (found.empty() ? 0 : found.back())),
                     found};
  };
  CHECK(read(lines) == std::pair{std::string(text), ends});
  thrown<BadRow>([&] { read(lines.substr(0, dice.below(lines.size() + 1))); });
  thrown<BadRow>([&] { read(R"({"text":")" + std::string(text)); });
  thrown<BadRow>([&] { read(R"({"other":)" + std::string(text)); });
}

inline const Registered kRowProperties{
    {"json", json_rows_give_the_text_back, 2000, 500},
};

}  // namespace tokenmill::testing
