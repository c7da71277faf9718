// How Python's buffers reach the kernel, and the kernel's results reach Python.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unordered_map.h>
#include <nanobind/stl/vector.h>

#include <deque>

#include "base.hpp"

namespace tokenmill {

namespace nb = nanobind;

using Unlocked = nb::gil_scoped_release;

// For a little work on each of some items, where only many are worth handing the lock over.
struct UnlockedIfMany {
  std::optional<Unlocked> unlocked;

  explicit UnlockedIfMany(size_t items) {
    if (items > 4096) unlocked.emplace();
  }
};

// Holds any contiguous Python buffer still while the kernel reads it.
class View {
 public:
  explicit View(nb::handle object) {
    if (!object.is_none() && PyObject_GetBuffer(object.ptr(), &buffer_, PyBUF_SIMPLE) != 0) {
      throw nb::python_error();
    }
  }
  View(const View&) = delete;
  ~View() { PyBuffer_Release(&buffer_); }

  template <class T = u8>
  std::span<const T> as() const {
    if (buffer_.len &&
        (reinterpret_cast<size_t>(buffer_.buf) % alignof(T) || buffer_.len % sizeof(T))) {
      throw std::invalid_argument("a buffer does not hold whole, aligned items");
    }
    return {static_cast<const T*>(buffer_.buf), buffer_.len / sizeof(T)};
  }

 private:
  Py_buffer buffer_{};
};

struct Views {
  std::deque<View> held;
  std::vector<Bytes> bytes;

  explicit Views(nb::iterable objects) {
    for (nb::handle object : objects) bytes.push_back(held.emplace_back(object).as());
  }
};

// An uninitialised buffer for the kernel to fill. Python sees only the part that was used.
struct Result {
  nb::object owner;
  u8* data = nullptr;

  u8* allocate(size_t size) {
    owner = nb::steal(PyByteArray_FromStringAndSize(nullptr, size));
    if (!owner) throw nb::python_error();
    return data = reinterpret_cast<u8*>(PyByteArray_AsString(owner.ptr()));
  }
  nb::object first(size_t size) const {
    return nb::steal(PyMemoryView_FromObject(owner.ptr()))[nb::slice(size_t{0}, size)];
  }
};

inline nb::bytes to_bytes(Bytes bytes);

// The same as a `bytes` object, for text.
struct TextResult {
  nb::object owner;
  u8* data;

  explicit TextResult(size_t capacity)
      : owner(nb::steal(PyBytes_FromStringAndSize(nullptr, capacity))) {
    if (!owner) throw nb::python_error();
    data = reinterpret_cast<u8*>(PyBytes_AsString(owner.ptr()));
  }
  // Gives the text away, so it can be called only once. Python's stable ABI has no call that
  // shortens a `bytes`, so a buffer that is mostly used keeps its spare end, and any other is
  // copied.
  nb::object first(size_t size) {
    if (size <= size_t(PyBytes_Size(owner.ptr())) / 2) return to_bytes({data, size});
    data[size] = 0;
    Py_SET_SIZE(reinterpret_cast<PyVarObject*>(owner.ptr()), size);
    return std::move(owner);
  }
};

// Call it with the interpreter lock, which it gives up for a long copy.
inline nb::bytes to_bytes(Bytes bytes) {
  if (bytes.size() < 1 << 18) return nb::bytes(bytes.data(), bytes.size());
  TextResult copy(bytes.size());
  (Unlocked(), std::memcpy(copy.data, bytes.data(), bytes.size()));
  return nb::borrow<nb::bytes>(copy.owner);
}

template <class T>
nb::bytes to_bytes(const std::vector<T>& items) {
  return to_bytes(Bytes{reinterpret_cast<const u8*>(items.data()), items.size() * sizeof(T)});
}

// Declares an exception whose Python twin has the member `Field` as its attribute `field`.
template <class Error, size_t Error::* Field>
void bind_error(nb::module_& m, const std::string& name, const char* field) {
  static const char* const attribute = field;
  const nb::handle type = PyErr_NewException(("tokenmill._kernel." + name).c_str(), 0, 0);
  m.attr(name.c_str()) = type;
  const auto translate = [](const std::exception_ptr& thrown, void* python_type) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      const nb::handle kind(static_cast<PyObject*>(python_type));
      const nb::object raised = kind(error.what());
      raised.attr(attribute) = error.*Field;
      PyErr_SetObject(kind.ptr(), raised.ptr());
    }
  };
  nb::register_exception_translator(translate, type.ptr());
}

inline std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

}  // namespace tokenmill
