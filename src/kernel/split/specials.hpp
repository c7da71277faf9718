// Finds special tokens: the leftmost, and of those that start there the longest.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "base.hpp"

namespace tokenmill {

struct Special {
  std::string text;
  u32 id;
  bool strips_left;  // swallows the white space before it
  bool ends_document;
};

class Specials {
 public:
  explicit Specials(std::vector<Special> specials) {
    std::ranges::sort(specials, std::greater{}, [](auto& special) { return special.text.size(); });
    for (Special& special : specials) {
      if (special.text.empty()) throw std::invalid_argument("a special token is empty");
      const u8 first = special.text[0];
      if (by_first_byte_[first].empty()) first_bytes_.push_back(first);
      longest_ = std::max(longest_, special.text.size());
      by_first_byte_[first].push_back(std::move(special));
    }
  }

  size_t longest() const { return longest_; }

  const Special* starting_at(const u8* p, const u8* end) const {
    for (const Special& special : by_first_byte_[*p]) {
      const size_t size = special.text.size();
      if (size <= size_t(end - p) && p[size - 1] == u8(special.text.back()) &&
          std::memcmp(p, special.text.data(), size) == 0) {
        return &special;
      }
    }
    return nullptr;
  }

  // The next special token and its place, or {end, nullptr}.
  std::pair<const u8*, const Special*> find(const u8* p, const u8* end) const {
    for (; p < end && longest_; ++p) {
      if (first_bytes_.size() == 1) {
        p = static_cast<const u8*>(std::memchr(p, first_bytes_[0], end - p));
        if (!p) break;
      }
      if (const Special* special = starting_at(p, end)) return {p, special};
    }
    return {end, nullptr};
  }

  // Whether any spelling of a special token lies across p, matched in the end or not.
  bool straddles(const u8* begin, const u8* p, const u8* end) const {
    for (size_t back = 1; back < longest_ && back <= size_t(p - begin); ++back) {
      const Special* special = starting_at(p - back, end);
      if (special && special->text.size() > back) return true;
    }
    return false;
  }

 private:
  std::array<std::vector<Special>, 256> by_first_byte_;  // each the longest first
  std::vector<u8> first_bytes_;
  size_t longest_ = 0;
};

}  // namespace tokenmill
