// Reading, writing and joining blocks. Each is one call that gives up the interpreter lock once,
// where Python's own calls would give it up several times, or hold it while they copy.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bindings/buffers.hpp"

namespace tokenmill {
namespace {

// Calls use(descriptor), which gives 0 or an errno, and raises Python's OSError for the latter.
void with_file(const nb::bytes& path, int flags, auto&& use) {
  const char* const name = path.c_str();
  int error;
  {
    const Unlocked unlocked;
    const int file = open(name, flags | O_CLOEXEC, 0666);
    error = file < 0 ? errno : use(file);
    if (file >= 0 && close(file) != 0 && !error) error = errno;
  }
  if (!error) return;
  errno = error;
  PyErr_SetFromErrnoWithFilename(PyExc_OSError, name);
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

// False if the system cannot. The space is claimed first, or a full disk would kill the process.
bool write_mapped([[maybe_unused]] int file, [[maybe_unused]] Bytes data,
                  [[maybe_unused]] size_t offset) {
#ifdef __linux__
  if (fallocate(file, 0, offset, data.size()) != 0) return false;
  const size_t before = offset % sysconf(_SC_PAGESIZE), size = before + data.size();
  void* const pages = mmap(nullptr, size, PROT_WRITE, MAP_SHARED, file, offset - before);
  if (pages == MAP_FAILED) return false;
  std::memcpy(static_cast<u8*>(pages) + before, data.data(), data.size());
  munmap(pages, size);
  return true;
#else
  return false;
#endif
}

}  // namespace

void bind_files(nb::module_& m) {
  m.def("read_at", [](const nb::bytes& path, size_t offset, size_t size) {
    TextResult read(size);
    size_t done = 0;
    with_file(path, O_RDONLY,
              [&](int file) { return transfer(pread, file, read.data, size, offset, done); });
    return read.first(done);
  });

  m.def("write_at", [](const nb::bytes& path, size_t offset, nb::handle buffer, bool is_mapped) {
    const View view(buffer);
    const Bytes data = view.as();
    with_file(path, O_RDWR | O_CREAT, [&](int file) {
      size_t done = 0;
      if (is_mapped && write_mapped(file, data, offset)) return 0;
      const int error = transfer(pwrite, file, data.data(), data.size(), offset, done);
      return error || done == data.size() ? error : ENOSPC;
    });
  });

  m.def("concatenate", [](nb::iterable buffers) {
    const Views parts(buffers);
    size_t size = 0;
    for (const Bytes part : parts.bytes) size += part.size();
    TextResult joined(size);
    {
      const Unlocked unlocked;
      u8* out = joined.data;
      for (const Bytes part : parts.bytes) out = std::ranges::copy(part, out).out;
    }
    return joined.first(size);
  });
}

}  // namespace tokenmill
