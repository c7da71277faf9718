// Finds a phrase in text, whatever white space parts its words there.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "split/unicode.hpp"

namespace tokenmill {

class Phrase {
 public:
  static constexpr size_t kLongestGap = 1000;  // in characters

  explicit Phrase(std::vector<std::string> words) : words_(std::move(words)) {
    if (words_.empty()) throw std::invalid_argument("a phrase has words");
    longest_ = std::ranges::max_element(words_, {}, &std::string::size) - words_.begin();
  }

  // The start and the stop of the first match. The longest word is likely the rarest, so the
  // search is for that, and the others are compared around it.
  std::optional<std::pair<size_t, size_t>> find(Bytes text) const {
    const u8 *begin = text.data(), *end = begin + text.size();
    const std::string& sought = words_[longest_];
    for (const u8* p = begin; p < end; ++p) {
      p = static_cast<const u8*>(memmem(p, end - p, sought.data(), sought.size()));
      if (!p) break;
      const u8* const start = match_before(begin, p);
      if (const u8* const stop = start ? match_after(p + sought.size(), end) : nullptr) {
        return std::pair{start - begin, stop - begin};
      }
    }
    return std::nullopt;
  }

 private:
  // This and the next give the far end of the other words, or null if they are not there.
  const u8* match_before(const u8* begin, const u8* p) const {
    for (size_t i = longest_; i--; p -= words_[i].size()) {
      size_t gap = 0;
      for (; p > begin && gap < kLongestGap; ++gap) {
        const Char c = decode_before(begin, p);
        if (c.kind != Space) break;
        p -= c.size;
      }
      if (!gap || !as_text({begin, p}).ends_with(words_[i])) return nullptr;
    }
    return p;
  }

  const u8* match_after(const u8* p, const u8* end) const {
    for (size_t i = longest_ + 1; i < words_.size(); p += words_[i++].size()) {
      size_t gap = 0;
      for (; p < end && gap < kLongestGap; ++gap) {
        const Char c = decode(p, end);
        if (c.kind != Space) break;
        p += c.size;
      }
      if (!gap || !as_text({p, end}).starts_with(words_[i])) return nullptr;
    }
    return p;
  }

  std::vector<std::string> words_;
  size_t longest_;
};

}  // namespace tokenmill
