// Reading, writing and joining blocks. Each is one call that gives up the interpreter lock once,
// where Python's own calls would give it up several times, or hold it while they copy.

#include <sys/mman.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <numeric>

#include "bindings/file_access.hpp"

namespace tokenmill {
namespace {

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

nb::object read_ranges(const std::vector<nb::bytes>& names, nb::handle starts, nb::handle lengths) {
  const View start_view(starts), length_view(lengths);
  const auto offsets = start_view.as<u64>(), sizes = length_view.as<u64>();
  if (offsets.size() != names.size() || sizes.size() != names.size()) {
    throw std::invalid_argument("a range for each file");
  }
  std::vector<const char*> paths;
  for (const nb::bytes& name : names) paths.push_back(name.c_str());
  const size_t total = std::accumulate(sizes.begin(), sizes.end(), u64{0});
  TextResult read(total);
  {
    const Unlocked unlocked;
    u8* out = read.data;
    for (size_t i = 0; i < paths.size(); out += sizes[i++]) {
      if (!sizes[i]) continue;
      with_file(paths[i], O_RDONLY, [&](int file) {
        size_t done = 0;
        const int error = transfer(pread, file, out, sizes[i], offsets[i], done);
        return error || done == sizes[i] ? error : EIO;
      });
    }
  }
  return read.first(total);
}

}  // namespace

void bind_files(nb::module_& m) {
  m.def("read_at", [](const nb::bytes& path, size_t offset, size_t size) {
    TextResult read(size);
    size_t done = 0;
    const char* const name = path.c_str();
    const auto use = [&](int file) { return transfer(pread, file, read.data, size, offset, done); };
    (Unlocked(), with_file(name, O_RDONLY, use));
    return read.first(done);
  });

  m.def("read_ranges", read_ranges);

  m.def("write_at", [](const nb::bytes& path, size_t offset, nb::handle buffer, bool is_mapped) {
    const View view(buffer);
    const Bytes data = view.as();
    const char* const name = path.c_str();
    const Unlocked unlocked;
    with_file(name, O_RDWR | O_CREAT, [&](int file) {
      return is_mapped && write_mapped(file, data, offset) ? 0 : write_all(file, data, offset);
    });
  });

  m.def("release_memory", [] {
#ifdef __GLIBC__
    (Unlocked(), malloc_trim(0));
#endif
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
