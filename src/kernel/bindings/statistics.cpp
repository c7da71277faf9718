// Figures of token arrays, for the card.

#include "bindings/buffers.hpp"
#include "statistics/id_counts.hpp"
#include "statistics/span_index.hpp"

namespace tokenmill {
namespace {

template <class Id>
struct HeldSpanIndex {
  explicit HeldSpanIndex(nb::handle ids) : view(ids), index(view.as<Id>()) {}

  View view;
  SpanIndex<Id> index;
};

template <class Id>
void bind_span_index(nb::module_& m, const char* name) {
  using Held = HeldSpanIndex<Id>;
  nb::class_<Held>(m, name)
      .def(nb::init<nb::handle>())
      .def("add",
           [](Held& self, size_t first, size_t last) {
             const Unlocked unlocked;
             self.index.add(first, last);
           })
      .def("search",
           [](Held& self, nb::handle training) {
             const View view(training);
             const Unlocked unlocked;
             self.index.search(view.as<Id>());
           })
      .def("found", [](const Held& self, size_t first, size_t last) {
        std::vector<u32> starts;
        {
          const Unlocked unlocked;
          for (size_t start = first; start < std::min(last, self.index.spans()); ++start) {
            if (self.index.is_found(start)) starts.push_back(start);
          }
        }
        return to_bytes(starts);
      });
}

struct IdCounts {
  explicit IdCounts(size_t size) : counts(size + 1) {}

  std::vector<u64> counts;
};

}  // namespace

void bind_statistics(nb::module_& m) {
  m.attr("SPAN_TOKENS") = kSpanTokens;
  m.attr("MOST_INDEXED_TOKENS") = kMostIndexedTokens;
  bind_span_index<u16>(m, "SpanIndex16");
  bind_span_index<u32>(m, "SpanIndex32");

  nb::class_<IdCounts>(m, "IdCounts")
      .def(nb::init<size_t>())
      .def("add",
           [](IdCounts& self, nb::handle ids, size_t id_bytes) {
             const View view(ids);
             const Unlocked unlocked;
             id_bytes == 2 ? count_ids(view.as<u16>(), self.counts)
                           : count_ids(view.as<u32>(), self.counts);
           })
      .def("counts", [](const IdCounts& self) { return to_bytes(self.counts); });
}

}  // namespace tokenmill
