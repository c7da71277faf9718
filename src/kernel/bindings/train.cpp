// The merge loop, and what only training does with counted words.

#include <chrono>

#include "bindings/buffers.hpp"
#include "train/trainer.hpp"
#include "train/word_sums.hpp"

namespace tokenmill {

using namespace nb::literals;

template <class Symbol>
nb::tuple train(std::span<const Bytes> word_lists, const TrainerOptions& options) {
  std::vector<u64> lefts, rights, counts, savings;
  {
    const Unlocked unlocked;
    Trainer<Symbol> trainer(word_lists, options);
    for (const auto [left, right, count, saved] : trainer.run()) {
      lefts.push_back(left), rights.push_back(right);
      counts.push_back(count), savings.push_back(saved);
    }
  }
  return nb::make_tuple(lefts, rights, counts, savings);
}

static void bind_word_sums(nb::module_& m) {
  m.def("text_bytes", [](nb::handle list) { return text_bytes(View(list).as()); });
  m.def("wide_characters", [](nb::handle list) {
    nb::dict counts;
    for (const auto& [character, count] : wide_characters(View(list).as())) {
      counts[nb::bytes(character.data(), character.size())] = count;
    }
    return counts;
  });
  m.def("scaled_words", [](nb::handle list, u64 factor) {
    return to_bytes(scaled_words(View(list).as(), factor));
  });
}

void bind_train(nb::module_& m) {
  bind_word_sums(m);
  nb::exception<OverBudget>(m, "OverBudget");
  nb::exception<TokensOverBudget>(m, "TokensOverBudget");
  nb::enum_<Ties>(m, "Ties")
      .value("greatest_bytes", Ties::greatest_bytes)
      .value("smallest_ids", Ties::smallest_ids)
      .value("first_seen", Ties::first_seen);
  m.def(
      "train",
      [](nb::iterable word_lists, size_t merges, Ties ties, std::array<u8, 256> byte_order,
         u64 min_frequency, size_t longest_token, size_t memory, nb::callable on_progress,
         size_t most_token_bytes, size_t symbol_bytes, const std::vector<nb::bytes>& tokens,
         std::optional<nb::callable> allows, size_t threads) {
        if (symbol_bytes != 1 && symbol_bytes != 2 && symbol_bytes != 4) {
          throw std::invalid_argument("words of ids have 2 or 4 bytes for each");
        }
        const Views lists(word_lists);
        // Taking the lock may mean waiting for another thread, so it is done seldom.
        using Clock = std::chrono::steady_clock;
        constexpr std::chrono::milliseconds interval(200);
        const auto report = [&, due = Clock::now() + interval](size_t done) mutable {
          if (Clock::now() < due) return;
          const nb::gil_scoped_acquire locked;
          if (PyErr_CheckSignals() != 0) throw nb::python_error();
          on_progress(done);
          due = Clock::now() + interval;
        };
        TrainerOptions options{merges, ties,   byte_order,       min_frequency, longest_token,
                               memory, report, most_token_bytes, symbol_bytes};
        for (const nb::bytes& token : tokens) options.tokens.push_back(to_string(token));
        options.threads = threads;
        if (allows) {
          options.allows = [&](const std::string& token) {
            const nb::gil_scoped_acquire locked;
            return nb::cast<bool>((*allows)(nb::bytes(token.data(), token.size())));
          };
        }
        const bool is_narrow = options.first_new_id() + merges <= Trainer<u16>::kMostTokens;
        return (is_narrow ? train<u16> : train<u32>)(lists.bytes, options);
      },
      "word_lists"_a, "merges"_a, "ties"_a, "byte_order"_a, "min_frequency"_a, "longest_token"_a,
      "memory"_a, "on_progress"_a, "most_token_bytes"_a = SIZE_MAX, "symbol_bytes"_a = 1,
      "tokens"_a = nb::tuple(), "allows"_a = nb::none(), "threads"_a = 1);
}

}  // namespace tokenmill
