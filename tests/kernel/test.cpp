// Checks the properties on seeded texts.
//
//   test [--only=PREFIX] [--backends=NAME,NAME]
//
// With --backends, it fails unless just those back ends run here.

#include <cstdio>

#include "properties.hpp"

using namespace tokenmill;
using namespace tokenmill::testing;

namespace {

using Alphabet = std::vector<Text>;

// One of each kind that a pattern or a special token tells apart, at each length in UTF-8.
// clang-format off
const Alphabet kTelling = {
    "a", "s", "t", "l", "e", "A", "S", "L", "é", "É", "ſ", "ǅ", "ʰ", "東", "𝐀", "𠀀", "\u0301",
    "'", "'s", "'S", "'ll", "'lL", "'ve", "'re", "'ſ", "0", "1", "٣", "Ⅷ", "𝟗",
    " ", " ", "\n", "\n", "\r", "\t", "\v", "\r\n", "\u00A0", "\u2028", "\u3000", "\xC2\x85",
    ".", "/", "@", "[", "`", "{", ":", "\x1F", "\x7F", {"\0", 1}, "—", "🙂", "\U0010FFFF",
    "▁", "ﬁ", "\u0323", "あ", "・", ".\n/", "a\n", "<s>", "<s>", "<", "s>"};
const Alphabet kBroken = {
    "\x80", "\xBF", "\xFF", "\xC3", "\xE6\x9D", "\xF0\x9F\x99", "\xC0\x80", "\xC1\xBF",
    "\xE0\x9F\xBF", "\xED\xA0\x80", "\xED\xBF\xBF", "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80",
    "\xF5\x80\x80\x80", "\xF8\x90\x80\x80"};
// clang-format on

// A few characters at a time make the long runs and the ties that a mixture never has.
Alphabet some_alphabet(Dice& dice) {
  if (dice.one_in(8)) return kTelling;
  Alphabet alphabet;
  if (dice.one_in(3)) {  // many different words, to fill the tables
    alphabet.assign(1 + dice.below(5), " ");
    for (size_t i = 0; i < 20; ++i) alphabet.push_back(Text("abcdefghijklmnopqrst").substr(i, 1));
  }
  for (size_t count = 1 + dice.below(10); count > 0; --count) {
    alphabet.push_back(kTelling[dice.below(kTelling.size())]);
  }
  return alphabet;
}

std::string some_text(Dice& dice, size_t longest) {
  const size_t size = dice.one_in(2) ? dice.below(longest) : dice.size_up_to(longest);
  std::string text;
  if (dice.one_in(12)) {
    while (text.size() < size) text += char(dice.below(256));
    return text;
  }
  const Alphabet alphabet = some_alphabet(dice);
  const size_t longest_run = dice.pick<size_t>({1, 1, 1, 4, 100});
  while (text.size() < size) {
    const Text letter = alphabet[dice.below(alphabet.size())];
    for (size_t run = 1 + dice.size_up_to(longest_run - 1); run > 0; --run) text += letter;
  }
  if (dice.one_in(8)) {
    const size_t place = dice.one_in(4) ? text.size() : dice.below(text.size() + 1);
    text.insert(place, kBroken[dice.below(kBroken.size())]);
  }
  return text;
}

std::optional<Text> option(std::span<char*> arguments, Text prefix) {
  for (const Text argument : arguments) {
    if (argument.starts_with(prefix)) return argument.substr(prefix.size());
  }
  return std::nullopt;
}

}  // namespace

int main(int argc, char** argv) {
  const std::span arguments(argv, argc);
  std::string names;
  for (const Backend backend : backends()) (names += names.empty() ? "" : ",") += name_of(backend);
  std::printf("back ends: %s\n", names.c_str());
  if (option(arguments, "--backends=").value_or(names) != names) {
    std::puts("FAILED: other back ends were expected");
    return 1;
  }

  size_t passed = 0, failed = 0;
  for (const Property& property : all_properties) {
    if (!property.name.starts_with(option(arguments, "--only=").value_or(""))) continue;
    for (size_t seed = 0; seed < property.cases; ++seed) {
      Dice dice(seed);
      const std::string text = some_text(dice, property.longest_text);
      if (const auto failure = thrown<std::exception>([&] { property.check(dice, text); })) {
        std::printf("FAILED: %s, seed %zu, %s\n", property.name.data(), seed, failure->c_str());
        ++failed;
        break;
      }
      ++passed;
    }
  }
  std::printf("%zu passed, %zu failed\n", passed, failed);
  return failed > 0 || passed == 0;
}
