// Choosing among a block's documents.

#include "bindings/block_view.hpp"
#include "documents/hash_sample.hpp"

namespace tokenmill {

void bind_documents(nb::module_& m) {
  m.def("sample_documents", [](const Splitter& splitter, nb::tuple parts, u64 salt, u64 threshold,
                               size_t longest, bool skips_first) {
    const BlockView view(parts);
    const Unlocked unlocked;
    return HashSample{salt, threshold, longest, skips_first}.select(splitter, view.block);
  });
}

}  // namespace tokenmill
