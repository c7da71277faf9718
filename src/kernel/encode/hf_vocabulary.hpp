// Reads the "vocab" and "merges" of a tokenizer.json, with no Python object for each token.
// Python has checked that both are JSON, and reads the rest of the file.
#pragma once

#include <array>
#include <charconv>
#include <unordered_set>

#include "encode/token_table.hpp"
#include "split/normalizer.hpp"

namespace tokenmill {

// Its message is a sentence with {} in it, a newline, and the text that goes there.
struct BadVocabulary : std::runtime_error {
  explicit BadVocabulary(std::string sentence, std::string_view text = {})
      : std::runtime_error(sentence.append("\n").append(text)) {}
};

struct HfVocabulary {
  std::string bytes;  // as in a TokenTable: what each id decodes to
  std::vector<u64> ends;
  std::vector<MergeRule> merges;
  std::vector<u32> added_ids;
  std::vector<bool> added_is_ordinary;  // it is a base symbol, or takes part in a merge
  std::array<u32, 256> byte_fallback;   // the ids of <0x00> to <0xFF>
};

class HfVocabularyReader {
 public:
  static HfVocabulary read(Bytes vocab, Bytes merges, std::span<const std::string> added,
                           bool is_character_level, size_t id_limit) {
    check_utf8(vocab), check_utf8(merges);
    HfVocabularyReader reader(is_character_level, id_limit);
    const std::vector<TokenAndId> entries = reader.read_entries(vocab);
    const TokenIndex index(entries);
    reader.read_merges(merges, index);
    reader.place(entries, index, added);
    reader.decode_tokens();
    reader.drop_repeated_merges();
    return std::move(reader.result_);
  }

 private:
  struct Spelled {
    Bytes text;
    bool is_used = false, is_added = false, is_ordinary = false;
  };

  HfVocabularyReader(bool is_character_level, size_t id_limit)
      : is_character_level_(is_character_level), id_limit_(id_limit) {
    result_.byte_fallback.fill(kNoId);
  }

  bool take(char wanted) {
    while (p_ < end_ && *p_ <= ' ') ++p_;
    return p_ < end_ && *p_ == wanted && ++p_;
  }

  u32 read_hex() {
    u32 code = 0;
    const std::string_view digits = as_text({p_, std::min<size_t>(4, end_ - p_)});
    std::from_chars(digits.data(), digits.data() + digits.size(), code, 16);
    return p_ += digits.size(), code;
  }

  // Unescapes a string whose opening quote has been taken. It never grows.
  u8* read_string(u8* out) {
    while (p_ < end_ && *p_ != '"') {
      if (*p_ != '\\' || end_ - p_ < 2) [[likely]] {
        *out++ = *p_++;
      } else if (const char name = (p_ += 2)[-1]; name != 'u') {
        const size_t named = std::string_view("bfnrt").find(name);
        *out++ = named == std::string::npos ? name : "\b\f\n\r\t"[named];
      } else {
        u32 code = read_hex();
        if ((code & 0xFC00) == 0xD800 && as_text({p_, end_}).starts_with("\\u")) {
          p_ += 2;
          if (const u32 low = read_hex(); (low & 0xFC00) == 0xDC00) {
            code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
          }
        }
        if (code - 0xD800 < 0x800) throw BadVocabulary("a token is not valid Unicode");
        std::string character;
        append_utf8(character, code);
        out = std::ranges::copy(character, out).out;
      }
    }
    return p_ += p_ < end_, out;
  }

  u32 checked_id(u64 id) const {
    if (id < id_limit_) return id;
    throw BadVocabulary("token ids must be from 0 to " + std::to_string(id_limit_ - 1));
  }

  std::vector<TokenAndId> read_entries(Bytes json) {
    p_ = json.data(), end_ = p_ + json.size();
    if (!take('{')) throw BadVocabulary("\"vocab\" should be an object");
    spellings_ = Pages<u8>(json.size());
    std::vector<TokenAndId> entries;
    entries.reserve(std::min(json.size() / 12, id_limit_));
    for (u8* out = spellings_.begin(); take('"'); take(',')) {
      const u8* start = std::exchange(out, read_string(out));
      const Bytes token{start, out};
      take(':'), take('\0');
      u64 id = 0;
      const char* digits = reinterpret_cast<const char*>(p_);
      const auto [stop, error] = std::from_chars(digits, digits + (end_ - p_), id);
      p_ += stop - digits;
      if (error != std::errc{} || (p_ < end_ && (*p_ == '.' || (*p_ | 0x20) == 'e'))) {
        throw BadVocabulary("the id of {} should be a whole number from 0 up", as_text(token));
      }
      entries.emplace_back(token, checked_id(id));
    }
    return entries;
  }

  // Writes a merge's parts side by side, which spells its result, and gives each one's end.
  std::pair<u8*, u8*> read_pair(u8* out) {
    if (take('"')) {
      u8 *stop = read_string(out), *space = std::find(out, stop, ' ');
      if (std::count(space, stop, ' ') == 1) return {space, std::copy(space + 1, stop, space)};
    } else if (take('[') && take('"')) {
      u8* middle = read_string(out);
      if (take(',') && take('"')) {
        if (u8* stop = read_string(middle); take(']')) return {middle, stop};
      }
    }
    throw BadVocabulary("a merge is not a pair of tokens");
  }

  void read_merges(Bytes json, const TokenIndex& index) {
    p_ = json.data(), end_ = p_ + json.size();
    if (!take('[')) throw BadVocabulary("\"merges\" should be a list");
    const Pages<u8> buffer(json.size() + sizeof(Key), Pages<u8>::kSparse);
    constexpr size_t kGroup = 3 * 16;
    Bytes tokens[kGroup];
    TokenIndex::Probe probes[kGroup];
    result_.merges.reserve(std::min(json.size() / 8, id_limit_));
    for (bool has_more = !take(']'); has_more;) {
      size_t count = 0;
      for (u8* out = buffer.begin(); has_more && count < kGroup; has_more = take(',')) {
        const auto [middle, stop] = read_pair(out);
        for (const Bytes token : {Bytes{out, middle}, Bytes{middle, stop}, Bytes{out, stop}}) {
          tokens[count++] = token;
        }
        out = stop;
      }
      for (size_t i = 0; i < count; ++i) probes[i] = index.probe(tokens[i], buffer.end());
      const auto id = [&](size_t i) {
        if (const u32 found = index.find(probes[i], tokens[i]); found != kNoId) return found;
        throw BadVocabulary("a merge needs the token {}, which has no id", as_text(tokens[i]));
      };
      for (size_t i = 0; i < count; i += 3) result_.merges.push_back({id(i), id(i + 1), id(i + 2)});
    }
  }

  void assign(Bytes text, u32 id) {
    if (id >= tokens_.size()) tokens_.resize(id + 1);
    if (tokens_[id].is_used) throw BadVocabulary("two tokens have the id " + std::to_string(id));
    tokens_[id] = {text, true};
  }

  // As in HF, an added token that "vocab" lacks takes the next id, whichever one the file states.
  void place(std::span<const TokenAndId> entries, const TokenIndex& index,
             std::span<const std::string> added) {
    tokens_.reserve(entries.size() + added.size());
    bool has_empty = false;  // no text gives such a token, so its id is left unused
    for (const auto& [token, id] : entries) {
      has_empty |= token.empty();
      if (index.size() == entries.size() || token.empty() || index.find(token) == id) {
        assign(token, id);
      }
    }
    for (const auto& [left, right, result] : result_.merges) {
      tokens_[left].is_ordinary = tokens_[right].is_ordinary = tokens_[result].is_ordinary = true;
    }
    size_t next = index.size() + has_empty;
    for (const std::string& content : added) {
      const Bytes text = as_bytes(content);
      u32 id = index.find(text);
      if (id == kNoId) {
        assign(text, id = checked_id(next));
      } else if (const Char c = decode(text.data(), &text.back() + 1); c.size == text.size()) {
        tokens_[id].is_ordinary |= is_character_level_ || byte_spelled(c.code) >= 0;
      }
      next = std::max<size_t>(next, id + 1);
      tokens_[id].is_added = true;
      result_.added_ids.push_back(id);
      result_.added_is_ordinary.push_back(tokens_[id].is_ordinary);
    }
  }

  // In GPT-2's alphabet. -1 for a character outside it.
  static int byte_spelled(u32 code) {
    if (code < 0x100) return code <= 32 || (code >= 127 && code <= 160) || code == 173 ? -1 : code;
    const u32 number = code - 0x100;
    return number <= 32 ? number : number < 67 ? number + 94 : number == 67 ? 173 : -1;
  }

  void decode_tokens() {
    result_.ends.reserve(tokens_.size());
    for (const Spelled& token : tokens_) {
      if (is_character_level_) {
        append_characters(token);
      } else if (token.is_added && !token.is_ordinary) {
        result_.bytes += as_text(token.text);
      } else {
        append_bytes(token.text);
      }
      result_.ends.push_back(result_.bytes.size());
    }
  }

  void append_bytes(Bytes text) {
    for (const u8 *p = text.data(), *end = p + text.size(); p < end;) {
      const Char c = decode(p, end);
      const int byte = byte_spelled(c.code);
      if (byte < 0) throw BadVocabulary("the token {} is not in the byte alphabet", as_text(text));
      result_.bytes += char(byte);
      p += c.size;
    }
  }

  void append_characters(const Spelled& token) {
    std::string_view text = as_text(token.text);
    constexpr std::string_view kDigits = "0123456789ABCDEF";
    if (text.size() == 6 && text.starts_with("<0x") && text[5] == '>' &&
        (kDigits.find(text[3]) | kDigits.find(text[4])) < 16) {
      const u8 byte = kDigits.find(text[3]) * 16 + kDigits.find(text[4]);
      if (token.is_ordinary) throw BadVocabulary("a merge holds the byte token {}", text);
      result_.byte_fallback[byte] = result_.ends.size();
      result_.bytes += byte;
      return;
    }
    if (text.find(' ') != text.npos && (token.is_ordinary || !token.is_added)) {
      throw BadVocabulary("the token {} holds a space, where the others have U+2581", text);
    }
    for (size_t at; (at = text.find(Normalizer::kMetaspace)) != text.npos;) {
      result_.bytes.append(text.substr(0, at)).push_back(' ');
      text.remove_prefix(at + Normalizer::kMetaspace.size());
    }
    result_.bytes += text;
  }

  // A merge that is listed twice has its last rank. Repeats are rare, so a sieve comes first.
  void drop_repeated_merges() {
    std::vector<MergeRule>& merges = result_.merges;
    std::vector<u64> seen_lefts(tokens_.size());
    std::vector<bool> is_suspect(tokens_.size());
    for (const auto& [left, right, result] : merges) {
      const u64 bit = u64{1} << left % 64;
      if (seen_lefts[result] & bit) is_suspect[result] = true;
      seen_lefts[result] |= bit;
    }
    std::unordered_set<u64> later;
    const auto kept = std::remove_if(merges.rbegin(), merges.rend(), [&](const MergeRule& rule) {
      return is_suspect[rule.result] && !later.insert(u64{rule.left} << 32 | rule.right).second;
    });
    merges.erase(merges.begin(), kept.base());
  }

  const bool is_character_level_;
  const size_t id_limit_;
  const u8 *p_, *end_;
  Pages<u8> spellings_;
  std::vector<Spelled> tokens_;  // by id
  HfVocabulary result_;
};

}  // namespace tokenmill
