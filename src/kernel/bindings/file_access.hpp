// Files, for code that has given up the interpreter lock.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "bindings/buffers.hpp"

namespace tokenmill {

// Calls use(descriptor), which gives 0 or an errno, and raises Python's OSError for the latter.
void with_file(const char* path, int flags, auto&& use) {
  const int file = open(path, flags | O_CLOEXEC, 0666);
  int error = file < 0 ? errno : use(file);
  if (file >= 0 && close(file) != 0 && !error) error = errno;
  if (!error) return;
  const nb::gil_scoped_acquire locked;
  errno = error;
  PyErr_SetFromErrnoWithFilename(PyExc_OSError, path);
  throw nb::python_error();
}

// Repeats pread or pwrite, which may each do only a part.
int transfer(auto call, int file, auto* data, size_t size, size_t offset, size_t& done) {
  while (done < size) {
    const ssize_t count = call(file, data + done, size - done, offset + done);
    if (count < 0 && errno != EINTR) return errno;
    if (count == 0) break;
    done += std::max<ssize_t>(count, 0);
  }
  return 0;
}

inline int write_all(int file, Bytes data, size_t offset) {
  size_t done = 0;
  const int error = transfer(pwrite, file, data.data(), data.size(), offset, done);
  return error || done == data.size() ? error : ENOSPC;
}

}  // namespace tokenmill
