// The kernel as the Python module `tokenmill._kernel`. Buffers and numbers cross this line, and
// every long call releases the interpreter lock. `_kernel.pyi` describes each call.

#include "bindings/buffers.hpp"

namespace tokenmill {

// Each is defined in the file of its name.
void bind_files(nb::module_& m);
void bind_split(nb::module_& m);
void bind_count(nb::module_& m);
void bind_train(nb::module_& m);
void bind_encode(nb::module_& m);
void bind_vocabulary(nb::module_& m);
void bind_rows(nb::module_& m);
void bind_cells(nb::module_& m);
void bind_fates(nb::module_& m);
void bind_documents(nb::module_& m);
void bind_measures(nb::module_& m);
void bind_arrays(nb::module_& m);
void bind_statistics(nb::module_& m);
void bind_verify(nb::module_& m);

}  // namespace tokenmill

NB_MODULE(_kernel, m) {
  using namespace tokenmill;
  nb::set_leak_warnings(false);
  m.attr("NO_ID") = kNoId;
  bind_files(m);
  bind_split(m);
  bind_count(m);
  bind_train(m);
  bind_encode(m);
  bind_vocabulary(m);
  bind_rows(m);
  bind_cells(m);
  bind_fates(m);
  bind_documents(m);
  bind_measures(m);
  bind_arrays(m);
  bind_statistics(m);
  bind_verify(m);
}
