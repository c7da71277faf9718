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

// The text and the ends that `write` gives, with the interpreter lock released.
inline nb::tuple written(size_t capacity, auto&& write) {
  TextResult text(capacity);
  DocumentWriter out{text.data};
  (Unlocked(), write(out));
  return nb::make_tuple(text.first(out.size), to_bytes(out.ends));
}

}  // namespace tokenmill
