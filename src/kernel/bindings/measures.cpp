// Questions about documents' text: the measures and the verdicts of `--where`, and `find`.

#include "documents/measures.hpp"

#include "bindings/documents_view.hpp"
#include "documents/phrase.hpp"

namespace tokenmill {
namespace {

nb::object measure_documents(nb::handle documents, size_t first, size_t count,
                             const std::vector<size_t>& wanted) {
  const DocumentsView all(documents);
  if (first + count > all.documents.size()) throw std::out_of_range("the documents to measure");
  const size_t size = wanted.size() * count * sizeof(double);
  Result result;
  auto* const out = reinterpret_cast<double*>(result.allocate(size));
  {
    const Unlocked unlocked;
    TextMeasures measures(wanted);
    for (size_t i = 0; i < count; ++i) {
      const auto& values = measures.of(all.documents[first + i]);
      for (size_t k = 0; k < wanted.size(); ++k) out[k * count + i] = values[wanted[k]];
    }
  }
  return result.first(size);
}

nb::bytes mask_failures(nb::bytes mask, nb::handle is_known, nb::handle passes, size_t offset,
                        bool keeps_unknown, u8 reason) {
  const View before(mask), known_view(is_known), passes_view(passes);
  const Bytes old = before.as(), known = known_view.as(), passed = passes_view.as();
  const size_t stop = offset + old.size();
  if (8 * passed.size() < stop || (!known.empty() && 8 * known.size() < stop)) {
    throw std::invalid_argument("a bit for each document");
  }
  TextResult after(old.size());
  {
    const Unlocked unlocked;
    u8* out = after.data;
    for (size_t i = offset; const u8 earlier : old) {
      const bool has_verdict = known.empty() || known[i / 8] >> i % 8 & 1;
      const bool is_kept = has_verdict ? passed[i / 8] >> i % 8 & 1 : keeps_unknown;
      *out++ = earlier + reason * (!earlier & !is_kept);
      ++i;
    }
  }
  return nb::borrow<nb::bytes>(after.first(old.size()));
}

}  // namespace

void bind_measures(nb::module_& m) {
  using namespace nb::literals;
  m.attr("TEXT_MEASURES") =
      std::vector<std::string>(TextMeasures::kNames.begin(), TextMeasures::kNames.end());
  m.def("measure_documents", measure_documents);
  m.def("mask_failures", mask_failures, "mask"_a, "is_known"_a.none(), "passes"_a, "offset"_a,
        "keeps_unknown"_a, "reason"_a);
  nb::class_<Phrase>(m, "Phrase")
      .def(nb::init<std::vector<std::string>>())
      .def_ro_static("LONGEST_GAP", &Phrase::kLongestGap)
      .def("find", [](const Phrase& self, nb::handle text) {
        const View view(text);
        const Unlocked unlocked;
        return self.find(view.as());
      });
}

}  // namespace tokenmill
