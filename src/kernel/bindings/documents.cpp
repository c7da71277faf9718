// Finding duplicate documents, and those that hold a benchmark's text.

#include "bindings/documents_view.hpp"
#include "bindings/file_access.hpp"
#include "documents/items.hpp"
#include "documents/matcher.hpp"
#include "documents/min_hash.hpp"
#include "documents/text_hash.hpp"

namespace tokenmill {
namespace {

// Gathers rows of a column, and writes them into its file at their place.
template <class Row>
class ColumnWriter {
 public:
  explicit ColumnWriter(std::string path) : path_(std::move(path)) {}

  std::vector<Row> rows;

  // It is called without the interpreter lock.
  void write(u64 first_row) {
    if (rows.empty()) return;
    const Bytes data(reinterpret_cast<const u8*>(rows.data()), rows.size() * sizeof(Row));
    // Zeros are left as a hole, which takes no disk. Their last byte gives the file its size.
    const bool is_hole = !data[0] && !std::memcmp(&data[0], &data[1], data.size() - 1);
    const size_t skipped = is_hole ? data.size() - 1 : 0;
    with_file(path_.c_str(), O_WRONLY, [&](int file) {
      return write_all(file, data.subspan(skipped), first_row * sizeof(Row) + skipped);
    });
    rows.clear();
  }

 private:
  std::string path_;
};

// Writes documents' fingerprints into the table, a few at a time: they can outweigh the text.
class Fingerprinter {
 public:
  Fingerprinter(nb::bytes hashes, nb::bytes bands, nb::bytes samples)
      : hashes_(to_string(hashes)), bands_(to_string(bands)), samples_(to_string(samples)) {
    if (bands.size()) min_hash_.emplace();
  }

  void add(Bytes text) {
    text_hash_.add(text);
    if (min_hash_) min_hash_->add(text);
  }

  void end_document(u64 row) { finish(), write(row); }

  void add_documents(const Documents& all, std::span<const DocumentRow> described, size_t first,
                     u64 row) {
    if (first + described.size() > all.size()) throw std::out_of_range("the documents");
    for (size_t start = 0; start < described.size(); start += kBatch) {
      for (size_t i = start; i < std::min(start + kBatch, described.size()); ++i) {
        if (described[i].role != kAbsent) add(all[first + i]);
        finish();
      }
      write(row + start);
    }
  }

 private:
  static constexpr size_t kBatch = 1024;

  void finish() {
    hashes_.rows.push_back(text_hash_.finish());
    if (!min_hash_) return;
    const Signature signature = min_hash_->finish();
    bands_.rows.push_back(signature.bands);
    samples_.rows.push_back(signature.sample);
  }

  void write(u64 row) { hashes_.write(row), bands_.write(row), samples_.write(row); }

  TextHash text_hash_;
  std::optional<MinHash> min_hash_;
  ColumnWriter<TextHash::Digest> hashes_;
  ColumnWriter<decltype(Signature::bands)> bands_;
  ColumnWriter<Sample> samples_;
};

void bind_fingerprints(nb::module_& m) {
  m.attr("SIGNATURE_BANDS") = Signature::kBands;
  m.attr("SAMPLE_BYTES") = sizeof(Sample);

  nb::class_<Fingerprinter>(m, "Fingerprinter")
      .def(nb::init<nb::bytes, nb::bytes, nb::bytes>(), nb::arg(), nb::arg() = nb::bytes(""),
           nb::arg() = nb::bytes(""))
      .def("add",
           [](Fingerprinter& self, nb::handle text) {
             const View view(text);
             const Unlocked unlocked;
             self.add(view.as());
           })
      .def("end_document", &Fingerprinter::end_document, nb::call_guard<Unlocked>())
      .def("add_documents",
           [](Fingerprinter& self, nb::handle documents, nb::handle rows, size_t first, u64 row) {
             const DocumentsView all(documents);
             const View described(rows);
             const Unlocked unlocked;
             self.add_documents(all.documents, described.as<DocumentRow>(), first, row);
           });
}

nb::tuple find_items(nb::handle documents, nb::handle fates, nb::handle passages,
                     nb::handle filter) {
  const DocumentsView all(documents);
  const View fates_view(fates), passages_view(passages), filter_view(filter);
  const Bytes has_fate = fates_view.as();
  if (has_fate.size() != all.documents.size()) throw std::invalid_argument("the fates");
  std::vector<u32> items;
  std::vector<u8> mask;
  {
    const Unlocked unlocked;
    ItemFinder finder(passages_view.as<ItemPassage>(), filter_view.as<u64>());
    mask = all.documents.mask([&](size_t i) {
      if (has_fate[i]) return false;
      finder.add(all.documents[i]);
      const u32 item = finder.finish();
      if (item != kNoItem) items.push_back(item);
      return item != kNoItem;
    });
  }
  return nb::make_tuple(to_bytes(mask), items);
}

void bind_items(nb::module_& m) {
  m.attr("SHORTEST_ITEM") = kShortestPassage;
  m.def("find_items", find_items);

  nb::class_<PassageCollector>(m, "PassageCollector")
      .def(nb::init<size_t>())
      .def("__len__", &PassageCollector::size)
      .def("add", [](PassageCollector& self, nb::handle text, u32 item,
                     bool is_line) { return self.add(View(text).as(), item, is_line); })
      .def("finish", [](PassageCollector& self) {
        const std::vector<ItemPassage> passages = (Unlocked(), self.finish());
        return nb::make_tuple(to_bytes(passages), to_bytes(PassageCollector::filter(passages)));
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
           [](BandMatcher* self, int file, size_t size, size_t expected) {
             const auto read = [=](u64 document, std::span<u8> into) {
               if (pread(file, into.data(), size, document * size) != ssize_t(size)) {
                 throw std::runtime_error("a scratch file of fingerprints cannot be read");
               }
             };
             new (self) BandMatcher(size, expected, read);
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
  bind_items(m);
  bind_matching(m);
}

}  // namespace tokenmill
