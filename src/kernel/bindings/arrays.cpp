// Work on token arrays and their offsets.

#include "arrays/documents.hpp"
#include "arrays/packer.hpp"
#include "bindings/buffers.hpp"

namespace tokenmill {

template <class Id>
nb::object gather_ids(const View& ids, const View& starts, const View& lengths) {
  const auto sizes = lengths.as<u64>();
  if (sizes.size() != starts.as<u64>().size()) throw std::invalid_argument("a length is missing");
  size_t bytes = 0;
  for (const u64 size : sizes) bytes += std::min<u64>(size, ids.as<Id>().size()) * sizeof(Id);
  Result gathered;
  Id* const out = reinterpret_cast<Id*>(gathered.allocate(bytes));
  {
    const Unlocked unlocked;
    gather(ids.as<Id>(), starts.as<u64>(), sizes, out);
  }
  return gathered.first(bytes);
}

void bind_arrays(nb::module_& m) {
  m.def("gather", [](nb::handle ids, int id_bytes, nb::handle starts, nb::handle lengths) {
    const auto of_size = id_bytes == 1   ? gather_ids<u8>
                         : id_bytes == 2 ? gather_ids<u16>
                                         : gather_ids<u32>;
    return of_size(View(ids), View(starts), View(lengths));
  });

  m.def("sum_segments", [](nb::handle ids, int id_bytes, nb::handle ends, u64 position) {
    const View all(ids), bounds(ends);
    std::vector<u64> sums;
    {
      const Unlocked unlocked;
      sums = id_bytes == 2 ? sum_segments(all.as<u16>(), bounds.as<u64>(), position)
                           : sum_segments(all.as<u32>(), bounds.as<u64>(), position);
    }
    return to_bytes(sums);
  });

  nb::class_<Packer>(m, "Packer")
      .def("__init__",
           [](Packer* self, nb::handle counts) {
             const View view(counts);
             const Unlocked unlocked;
             new (self) Packer(view.as<u64>());
           })
      .def_prop_ro("rows", &Packer::rows)
      .def_prop_ro("segments", &Packer::segments)
      .def("rewind", &Packer::rewind)
      .def("place", [](Packer& self, nb::handle starts, nb::handle lengths, size_t first,
                       nb::bytearray window) {
        self.place(
            View(starts).as<u64>(), View(lengths).as<u64>(), first,
            {static_cast<PackedSegment*>(window.data()), window.size() / sizeof(PackedSegment)});
      });

  m.def("shifted", [](nb::handle positions, std::int64_t by) {
    const View view(positions);
    std::vector<u64> moved(view.as<u64>().begin(), view.as<u64>().end());
    for (u64& position : moved) position += by;
    return to_bytes(moved);
  });
}

}  // namespace tokenmill
