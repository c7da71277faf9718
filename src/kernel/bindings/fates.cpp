// Finding a block's documents, and choosing among them.

#include "bindings/block_view.hpp"
#include "bindings/documents_view.hpp"

namespace tokenmill {
namespace {

nb::tuple find_documents(const Splitter& splitter, nb::bytes whole, nb::bytes separator) {
  const View text_view(whole), separator_view(separator);
  const Bytes text = text_view.as(), wanted = separator_view.as();
  std::vector<u64> stops, ends;  // of each document, without and with its token
  bool is_respelled = false;
  {
    const Unlocked unlocked;
    splitter.each_raw_passage({text, {}, {}}, [&](size_t, size_t stop, const AddedToken* token) {
      if (!token || !token->ends_document) return;
      stops.push_back(stop), ends.push_back(stop + token->text.size());
      is_respelled |= token->text != as_text(wanted);
    });
  }
  if (!is_respelled) return nb::make_tuple(whole, to_bytes(ends));
  return written(text.size() + ends.size() * wanted.size(), [&](DocumentWriter& out) {
    size_t start = 0;
    for (size_t i = 0; i < ends.size(); start = ends[i++]) {
      out.add(text.subspan(start, stops[i] - start)), out.add(wanted), out.end();
    }
    out.add(text.subspan(start));
  });
}

}  // namespace

void bind_fates(nb::module_& m) {
  using namespace nb::literals;
  m.def("find_documents", find_documents);
  m.def("take_documents", [](nb::handle documents, nb::handle fates, u8 fate) {
    const DocumentsView all(documents);
    const View fates_view(fates);
    return written(all.documents.text.size(), [&](DocumentWriter& out) {
      take_documents(all.documents, fates_view.as(), fate, out);
    });
  });
  m.def("spell_ends", [](nb::handle documents, nb::handle separator) {
    const DocumentsView all(documents);
    const View spelling(separator);
    return written(all.documents.text.size() + all.documents.size() * spelling.as().size(),
                   [&](DocumentWriter& out) { spell_ends(all.documents, spelling.as(), out); });
  });
  m.def("blank_documents", [](nb::handle documents) {
    const DocumentsView all(documents);
    const auto mask = (Unlocked(), blank_documents(all.documents));
    return to_bytes(mask);
  });
  m.def(
      "choose_by_hash",
      [](nb::handle documents, u64 salt, u64 threshold, size_t longest, nb::handle suffix) {
        const DocumentsView all(documents);
        const View ending(suffix);
        const HashChoice choose{salt, threshold, longest, ending.as()};
        const auto mask = (Unlocked(), choose(all.documents));
        return to_bytes(mask);
      },
      nb::arg(), "salt"_a, "threshold"_a, "longest"_a, "suffix"_a);
  m.def("describe_documents",
        [](nb::handle documents, nb::handle fates, nb::handle roles, bool compares_blanks) {
          const DocumentsView all(documents);
          const View fates_view(fates), roles_view(roles);
          const auto rows = (Unlocked(), describe_documents(all.documents, fates_view.as(),
                                                            roles_view.as(), compares_blanks));
          return to_bytes(rows);
        });
  m.def("assign_fate", [](nb::handle fates, nb::handle mask, u8 fate) {
    const View before(fates), chosen(mask);
    std::vector<u8> after(before.as().begin(), before.as().end());
    const Bytes is_chosen = chosen.as();
    if (is_chosen.size() != after.size()) throw std::invalid_argument("a byte for each document");
    {
      const UnlockedIfMany unlocked(after.size());
      for (size_t i = 0; i < after.size(); ++i) {
        after[i] += !after[i] && is_chosen[i] ? fate + is_chosen[i] - 1 : 0;
      }
    }
    return to_bytes(after);
  });
}

}  // namespace tokenmill
