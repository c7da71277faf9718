// A block's documents, as Python hands them over.
#pragma once

#include "bindings/buffers.hpp"
#include "documents/fates.hpp"

namespace tokenmill {

// Holds the buffers of Python's `Documents` still.
struct DocumentsView {
  View text, ends;
  Documents documents;

  explicit DocumentsView(nb::handle object)
      : text(object.attr("text")),
        ends(object.attr("ends")),
        documents{text.as(), ends.as<u64>(), nb::len(nb::object(object.attr("separator")))} {}
};

}  // namespace tokenmill
