// What a header of properties needs: checks, and the list in which it registers its own.
#pragma once

#include "cases.hpp"

#define CHECK(...) \
  ((__VA_ARGS__) ? void() : throw Failure{"line " + std::to_string(__LINE__) + ": " #__VA_ARGS__})

namespace tokenmill::testing {

struct Failure : std::exception {
  std::string message;

  explicit Failure(std::string text) : message(std::move(text)) {}
  const char* what() const noexcept override { return message.c_str(); }
};

// The message of the Error that the call throws, if it does.
template <class Error>
std::optional<std::string> thrown(auto&& call) {
  try {
    call();
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

struct Property {
  Text name;
  void (*check)(Dice&, Text);
  size_t longest_text;  // as much as its reference gets through quickly
  size_t cases;         // in `test.cpp`
};

inline std::vector<Property> all_properties;

struct Registered {
  Registered(std::initializer_list<Property> properties) {
    all_properties.insert(all_properties.end(), properties);
  }
};

}  // namespace tokenmill::testing
