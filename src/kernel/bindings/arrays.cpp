// Work on token arrays and their offsets.

#include "bindings/buffers.hpp"

namespace tokenmill {

void bind_arrays(nb::module_& m) {
  m.def("shifted", [](nb::handle positions, std::int64_t by) {
    const View view(positions);
    std::vector<u64> moved(view.as<u64>().begin(), view.as<u64>().end());
    for (u64& position : moved) position += by;
    return to_bytes(moved);
  });
}

}  // namespace tokenmill
