// Figures of token arrays, for the card.

#include "bindings/buffers.hpp"

namespace tokenmill {

void bind_statistics(nb::module_&) {}

}  // namespace tokenmill
