// The merge loop.

#include <chrono>

#include "bindings/buffers.hpp"
#include "train/trainer.hpp"

namespace tokenmill {

using namespace nb::literals;

template <class Symbol>
nb::tuple train(std::span<const Bytes> word_lists, const TrainerOptions& options,
                bool keeps_words) {
  std::vector<std::tuple<u32, u32, u64>> merges;
  std::pair<std::vector<u8>, std::vector<u32>> words;
  {
    const Unlocked unlocked;
    Trainer<Symbol> trainer(word_lists, options);
    for (const auto [left, right, count] : trainer.run()) merges.emplace_back(left, right, count);
    if (keeps_words) words = trainer.merged_words(word_lists);
  }
  return nb::make_tuple(merges, nb::make_tuple(to_bytes(words.first), to_bytes(words.second)));
}

void bind_train(nb::module_& m) {
  nb::exception<OverBudget>(m, "OverBudget");
  m.def(
      "train",
      [](nb::iterable word_lists, size_t merges, bool ties_by_bytes, std::array<u8, 256> byte_order,
         u64 min_frequency, size_t longest_token, size_t memory, bool keeps_words,
         nb::callable on_progress) {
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
        const Ties ties = ties_by_bytes ? Ties::greatest_bytes : Ties::smallest_ids;
        const TrainerOptions options{merges,        ties,   byte_order, min_frequency,
                                     longest_token, memory, report};
        const auto run = merges <= Trainer<u16>::kMostMerges ? train<u16> : train<u32>;
        return run(lists.bytes, options, keeps_words);
      },
      "word_lists"_a, "merges"_a, "ties_by_bytes"_a, "byte_order"_a, "min_frequency"_a,
      "longest_token"_a, "memory"_a, "keeps_words"_a, "on_progress"_a);
}

}  // namespace tokenmill
