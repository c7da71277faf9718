// The kernel as the Python module `tokenmill._kernel`. Buffers and numbers cross this line, and
// every long call releases the interpreter lock. `_kernel.pyi` describes each call.

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unordered_map.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <deque>

#include "counter.hpp"
#include "decoder.hpp"
#include "encoder.hpp"
#include "json_rows.hpp"
#include "lottery.hpp"
#include "speller.hpp"
#include "trainer.hpp"

namespace nb = nanobind;
using namespace nb::literals;
using namespace tokenmill;

namespace {

using Unlocked = nb::gil_scoped_release;

// Holds any contiguous Python buffer still while the kernel reads it.
class View {
 public:
  explicit View(nb::handle object) {
    if (!object.is_none() && PyObject_GetBuffer(object.ptr(), &buffer_, PyBUF_SIMPLE) != 0) {
      throw nb::python_error();
    }
  }
  View(const View&) = delete;
  ~View() { PyBuffer_Release(&buffer_); }

  template <class T = u8>
  std::span<const T> as() const {
    if (buffer_.len && (reinterpret_cast<size_t>(buffer_.buf) | buffer_.len) % sizeof(T)) {
      throw std::invalid_argument("a buffer does not hold whole, aligned items");
    }
    return {static_cast<const T*>(buffer_.buf), buffer_.len / sizeof(T)};
  }

 private:
  Py_buffer buffer_{};
};

struct Views {
  std::deque<View> held;
  std::vector<Bytes> bytes;

  explicit Views(nb::iterable objects) {
    for (nb::handle object : objects) bytes.push_back(held.emplace_back(object).as());
  }
};

// From Python's (text, row_ends, cuts).
struct BlockView {
  View text, row_ends, cuts;
  Block block;

  explicit BlockView(nb::tuple parts) : text(parts[0]), row_ends(parts[1]), cuts(parts[2]) {
    block = {text.as(), std::nullopt, cuts.as<u32>()};
    if (!parts[1].is_none()) block.row_ends = row_ends.as<u64>();
  }
};

// An uninitialised buffer for the kernel to fill. Python sees only the part that was used.
struct Result {
  nb::object owner;
  u8* data = nullptr;

  u8* allocate(size_t size) {
    owner = nb::steal(PyByteArray_FromStringAndSize(nullptr, size));
    if (!owner) throw nb::python_error();
    return data = reinterpret_cast<u8*>(PyByteArray_AsString(owner.ptr()));
  }
  nb::object first(size_t size) const {
    return nb::steal(PyMemoryView_FromObject(owner.ptr()))[nb::slice(size_t{0}, size)];
  }
};

template <class T>
nb::bytes to_bytes(const std::vector<T>& items) {
  return nb::bytes(items.data(), items.size() * sizeof(T));
}

std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

void bind_splitter(nb::module_& m) {
  using enum Pattern;
  nb::enum_<Pattern>(m, "Pattern")
      .value("gpt2", gpt2)
      .value("digits", digits)
      .value("cl100k", cl100k)
      .value("gpt4", gpt4)
      .value("nanochat", nanochat)
      .value("o200k", o200k)
      .value("none", none)
      .value("custom", custom);

  m.def("backends", [] {
    std::vector<std::string> names;
    for (const Backend& backend : backends()) names.push_back(backend.name);
    return names;
  });

  m.def("char_class", [](u32 code) {
    constexpr const char* names[] = {"other", "upper",  "lower", "uncased",
                                     "mark",  "number", "space"};
    return names[code < 0x110000 ? std::countr_zero(kClasses[code]) : 0];
  });

  using SpecialTuple = std::tuple<nb::bytes, u32, bool>;
  nb::class_<Splitter>(m, "Splitter")
      .def("__init__",
           [](Splitter* self, Pattern pattern, std::vector<SpecialTuple> tokens, size_t backend) {
             std::vector<Special> specials;
             for (auto& [text, id, strips] : tokens)
               specials.push_back({to_string(text), id, strips, specials.empty()});
             new (self) Splitter(pattern, std::move(specials), backends().at(backend));
           })
      .def_prop_ro("context", &Splitter::context)
      .def("find_break",
           [](const Splitter& self, nb::handle text, size_t from, size_t to) {
             const View view(text);
             return self.find_break(view.as(), std::min(from, view.as().size()), to, false);
           })
      .def("find_cut",
           [](const Splitter& self, nb::handle text, size_t from, size_t to) {
             const View view(text);
             return self.find_cut(view.as(), std::min(from, view.as().size()), to);
           })
      .def("passages",
           [](const Splitter& self, nb::tuple parts) {
             std::vector<std::pair<size_t, size_t>> spans;
             self.each_passage(BlockView(parts).block,
                               [&](size_t start, size_t stop, const Special*) {
                                 spans.emplace_back(start, stop);
                               });
             return spans;
           })
      .def("draw", [](const Splitter& self, nb::tuple parts, u64 salt, u64 threshold,
                      size_t longest, bool skips_first) {
        const BlockView view(parts);
        const Unlocked unlocked;
        return Lottery{salt, threshold, longest, skips_first}.draw(self, view.block);
      });
}

void bind_counting(nb::module_& m) {
  nb::class_<Counter>(m, "Counter")
      .def(nb::init<>())
      .def_prop_ro("needed_bytes", &Counter::needed_bytes)
      .def("add_text",
           [](Counter& self, const Splitter& splitter, nb::tuple parts) {
             const BlockView view(parts);
             const Unlocked unlocked;
             self.add_text(splitter, view.block);
           })
      .def("add_list",
           [](Counter& self, nb::handle list) {
             const View view(list);
             const Unlocked unlocked;
             self.add_list(view.as());
           })
      .def("drain", [](Counter& self, size_t parts, u64 min_count) {
        Result lists;
        std::vector<size_t> bounds;
        {
          const Unlocked unlocked;
          bounds = self.drain(std::max<size_t>(parts, 1), min_count, [&](size_t size) {
            const nb::gil_scoped_acquire locked;
            return lists.allocate(size);
          });
        }
        return nb::make_tuple(lists.first(bounds.back()), bounds);
      });

  m.def("pack_words", [](const std::vector<std::pair<nb::bytes, u64>>& counts) {
    std::vector<u8> list;
    for (const auto& [text, count] : counts) {
      word_list::append(list, {static_cast<const u8*>(text.data()), text.size()}, count);
    }
    return to_bytes(list);
  });
  m.def("unpack_words", [](nb::handle list) {
    nb::list counts;
    word_list::each(View(list).as(), [&](Bytes word, u64 count) {
      counts.append(nb::make_tuple(nb::bytes(word.data(), word.size()), count));
    });
    return counts;
  });
  m.def("survey", [](nb::handle list) {
    word_list::Survey symbols;
    word_list::survey(View(list).as(), symbols);
    return symbols;
  });
}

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

void bind_training(nb::module_& m) {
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

template <class Id>
void bind_encoder(nb::module_& m, const char* name) {
  using Self = Encoder<Id>;
  nb::class_<Self>(m, name)
      .def("__init__",
           [](Self* self, const Splitter& splitter, std::array<u32, 256> byte_ids,
              const std::vector<std::array<u32, 3>>& merges,
              const std::vector<std::pair<nb::bytes, u32>>& whole_words, u32 end_of_text,
              size_t cache_bytes) {
             std::vector<MergeRule> rules;
             for (const auto& [left, right, result] : merges)
               rules.push_back({left, right, result});
             std::unordered_map<std::string, u32> whole;
             for (const auto& [word, id] : whole_words) whole[to_string(word)] = id;
             new (self) Self(splitter, Merger(byte_ids, rules, std::move(whole)), end_of_text,
                             cache_bytes);
           })
      .def("learn",
           [](Self& self, nb::handle list, nb::handle tokens) {
             const View words(list), ids(tokens);
             const Unlocked unlocked;
             self.learn(words.as(), ids.as<u32>());
           })
      .def("encode",
           [](Self& self, nb::tuple parts, bool lists_novelties) {
             const BlockView view(parts);
             Result ids;
             Novelties<Id> novelties;
             typename Self::Output output{
                 reinterpret_cast<Id*>(ids.allocate(Self::capacity(view.block) * sizeof(Id)))};
             if (lists_novelties) output.novelties = &novelties;
             {
               const Unlocked unlocked;
               self.encode(view.block, output);
             }
             nb::list words;
             for (const Bytes word : novelties.words)
               words.append(nb::str(reinterpret_cast<const char*>(word.data()), word.size()));
             return nb::make_tuple(ids.first(output.size * sizeof(Id)),
                                   to_bytes(output.document_ends), words, to_bytes(novelties.ids));
           })
      .def("encode_to_list", [](Self& self, nb::tuple parts) {
        const BlockView view(parts);
        const Unlocked unlocked;
        std::vector<Id> ids(Self::capacity(view.block));
        typename Self::Output output{ids.data()};
        self.encode(view.block, output);
        ids.resize(output.size);
        return ids;
      });
}

template <class Id>
nb::tuple decode_ids(const Decoder& decoder, nb::handle ids, u32 row_separator) {
  const View view(ids);
  Result text;
  std::vector<u64> row_ends;
  size_t size;
  {
    const Unlocked unlocked;
    size = decoder.measure(view.as<Id>());
  }
  text.allocate(size + Decoder::kSlack);
  {
    const Unlocked unlocked;
    size = decoder.decode(view.as<Id>(), text.data, row_separator, row_ends);
  }
  return nb::make_tuple(text.first(size), to_bytes(row_ends));
}

void bind_decoder(nb::module_& m) {
  nb::class_<Decoder>(m, "Decoder")
      .def("__init__",
           [](Decoder* self, nb::iterable tokens) { new (self) Decoder(Views(tokens).bytes); })
      .def("decode", [](const Decoder& self, nb::handle ids, int id_bytes, u32 row_separator) {
        const auto decode = id_bytes == 2   ? decode_ids<u16>
                            : id_bytes == 4 ? decode_ids<u32>
                                            : decode_ids<u64>;
        return decode(self, ids, row_separator);
      });
}

void bind_files(nb::module_& m) {
  m.def("json_rows", [](nb::handle lines, nb::bytes column, int deepest, bool folds_crlf) {
    const View view(lines);
    const JsonRows::Options options{to_string(column), deepest, folds_crlf};
    nb::object text = nb::steal(PyBytes_FromStringAndSize(nullptr, view.as().size()));
    if (!text) throw nb::python_error();
    u8* const out = reinterpret_cast<u8*>(PyBytes_AsString(text.ptr()));
    std::vector<u64> ends;
    {
      const Unlocked unlocked;
      ends = JsonRows::read(view.as(), options, out);
    }
    PyObject* shortened = text.release().ptr();
    if (_PyBytes_Resize(&shortened, ends.empty() ? 0 : ends.back())) throw nb::python_error();
    return nb::make_tuple(nb::steal(shortened), to_bytes(ends));
  });

  m.def("write_spelled", [](nb::callable write, const Speller::Alphabet& alphabet,
                            nb::iterable tokens, nb::iterable joints) {
    Speller speller(alphabet, [&](Bytes text) { write(nb::bytes(text.data(), text.size())); });
    const Views between(joints);
    if (between.bytes.empty()) throw std::invalid_argument("no joint is given");
    size_t count = 0;
    for (nb::handle token : tokens) {
      if (count) speller.copy(between.bytes[(count - 1) % between.bytes.size()]);
      speller.spell(View(token).as());
      ++count;
    }
    speller.flush();
  });
}

}  // namespace

NB_MODULE(_kernel, m) {
  nb::set_leak_warnings(false);
  m.attr("UNICODE_VERSION") = kUnicodeVersion;
  m.attr("NO_ID") = kNoId;
  nb::exception<InvalidUtf8>(m, "InvalidUtf8");
  nb::exception<BadRow>(m, "BadRow");
  nb::exception<OverBudget>(m, "OverBudget");
  nb::exception<UnknownByte>(m, "UnknownByte");
  nb::exception<UnknownId>(m, "UnknownId");

  bind_splitter(m);
  bind_counting(m);
  bind_training(m);
  bind_encoder<u16>(m, "Encoder16");
  bind_encoder<u32>(m, "Encoder32");
  bind_decoder(m);
  bind_files(m);

  m.def("shifted", [](nb::handle positions, std::int64_t by) {
    const View view(positions);
    std::vector<u64> moved(view.as<u64>().begin(), view.as<u64>().end());
    for (u64& position : moved) position += by;
    return to_bytes(moved);
  });
}
