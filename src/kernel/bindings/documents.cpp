// Finding duplicate documents, and those that hold a benchmark's text.

#include <unistd.h>

#include "bindings/buffers.hpp"
#include "documents/items.hpp"
#include "documents/matcher.hpp"
#include "documents/min_hash.hpp"
#include "documents/text_hash.hpp"

namespace tokenmill {
namespace {

// Reads documents for all that selection asks of their text.
class Fingerprinter {
 public:
  Fingerprinter(bool signs, nb::handle passages, nb::handle filter)
      : passages_(passages), filter_(filter) {
    if (signs) min_hash_.emplace();
    if (!passages.is_none()) finder_.emplace(passages_.as<ItemPassage>(), filter_.as<u64>());
  }

  void add(Bytes text) {
    text_hash_.add(text);
    if (min_hash_) min_hash_->add(text);
    if (finder_) finder_->add(text);
  }

  void end_document() {
    hashes_.push_back(text_hash_.finish());
    if (min_hash_) signatures_.push_back(min_hash_->finish());
    items_.push_back(finder_ ? finder_->finish() : kNoItem);
  }

  nb::tuple take() {
    return nb::make_tuple(to_bytes(std::exchange(hashes_, {})),
                          to_bytes(std::exchange(signatures_, {})),
                          to_bytes(std::exchange(items_, {})));
  }

 private:
  View passages_, filter_;
  TextHash text_hash_;
  std::optional<MinHash> min_hash_;
  std::optional<ItemFinder> finder_;
  std::vector<TextHash::Digest> hashes_;
  std::vector<MinHash::Signature> signatures_;
  std::vector<u32> items_;
};

void bind_fingerprints(nb::module_& m) {
  m.attr("SIGNATURE_BYTES") = MinHash::kSlots;
  m.attr("NO_ITEM") = kNoItem;
  m.attr("SHORTEST_ITEM") = kShortestItem;

  nb::class_<Fingerprinter>(m, "Fingerprinter")
      .def(nb::init<bool, nb::handle, nb::handle>(), nb::arg(), nb::arg().none(), nb::arg().none())
      .def("add",
           [](Fingerprinter& self, nb::handle text) {
             const View view(text);
             const Unlocked unlocked;
             self.add(view.as());
           })
      .def("end_document", &Fingerprinter::end_document)
      .def("add_documents",
           [](Fingerprinter& self, nb::handle text, nb::handle spans) {
             const View text_view(text), spans_view(spans);
             const Unlocked unlocked;
             const Bytes all = text_view.as();
             const std::span<const u64> edges = spans_view.as<u64>();
             for (size_t i = 0; i + 1 < edges.size(); i += 2) {
               const u64 start = edges[i], stop = edges[i + 1];
               if (start > stop || stop > all.size()) throw std::out_of_range("a document's span");
               self.add(all.subspan(start, stop - start));
               self.end_document();
             }
           })
      .def("take", &Fingerprinter::take);

  nb::class_<PassageCollector>(m, "PassageCollector")
      .def(nb::init<>())
      .def("__len__", &PassageCollector::size)
      .def("add", [](PassageCollector& self, nb::handle text, u32 item,
                     bool follows) { return self.add(View(text).as(), item, follows); })
      .def("finish", [](PassageCollector& self) {
        const nb::bytes passages = to_bytes(self.passages());
        return nb::make_tuple(passages, to_bytes(self.filter()));
      });
}

void bind_matching(nb::module_& m) {
  m.attr("TRAINING_RANK") = kTrainingRank;

  m.def("distribute_bands", [](nb::handle fingerprints, size_t fingerprint_bytes, nb::handle roles,
                               u64 first_document, size_t first_band, size_t bands, size_t parts) {
    const View prints(fingerprints), roles_view(roles);
    Result result;
    auto* out = reinterpret_cast<Band*>(result.allocate(roles_view.as().size() * bands * 16));
    std::vector<u64> bounds;
    {
      const Unlocked unlocked;
      bounds = BandLayout{fingerprint_bytes, first_band, bands, parts}.distribute(
          prints.as(), roles_view.as(), first_document, out);
    }
    for (u64& bound : bounds) bound *= sizeof(Band);
    return nb::make_tuple(result.first(bounds.back()), bounds);
  });

  nb::class_<BandMatcher>(m, "BandMatcher")
      .def("__init__",
           [](BandMatcher* self, int file, size_t size, size_t least_equal, size_t expected) {
             const auto read = [=](u64 document, std::span<u8> into) {
               if (pread(file, into.data(), size, document * size) != ssize_t(size)) {
                 throw std::runtime_error("a scratch file of fingerprints cannot be read");
               }
             };
             new (self) BandMatcher(size, least_equal, expected, read);
           })
      .def("add", [](BandMatcher& self, nb::handle bands) {
        const View view(bands);
        std::vector<Match> matches;
        {
          const Unlocked unlocked;
          matches = self.add(view.as<Band>());
        }
        return to_bytes(matches);
      });
}

}  // namespace

void bind_documents(nb::module_& m) {
  bind_fingerprints(m);
  bind_matching(m);
}

}  // namespace tokenmill
