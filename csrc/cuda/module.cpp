// The Python binding. Arrays arrive as addresses: segacil_ext/ops has checked and laid them out.
// No call waits for the device, so none gives up the GIL.
#include <pybind11/pybind11.h>

#include "operators.h"

namespace py = pybind11;
using namespace segacil::cuda;
using Address = std::uintptr_t;

template <class T>
static T* at(Address address) {
  return reinterpret_cast<T*>(address);
}

template <class T>
static void bind_precision(py::module_ module) {
  module.def("prepare", [](const Queue& queue, const Features& features, Side side,
                           const Operand& rows, Address scales, Address labels,
                           const Operand& members) {
    prepare<T>(queue, features, side, rows, at<float>(scales), at<std::int64_t>(labels), members);
  });
  module.def("transpose", [](const Queue& queue, Address matrix, Index height, Index width,
                             Side side, const Operand& out) {
    transpose<T>(queue, at<T>(matrix), height, width, side, out);
  });
  module.def("expand", [](const Queue& queue, const Operand& left, const Operand& right,
                          Side features, Address scales, const Operand& out) {
    expand<T>(queue, left, right, features, at<float>(scales), out);
  });
  module.def("add_gram", [](const Queue& queue, const Operand& units, Address start, Address gram) {
    add_gram<T>(queue, units, at<Total<T>>(start), at<Total<T>>(gram));
  });
  module.def("add_product",
             [](const Queue& queue, const Operand& left, const Operand& right, Address sums) {
               add_product<T>(queue, left, right, at<Total<T>>(sums));
             });
}

PYBIND11_MODULE(_cuda, module) {
  module.attr("sources") = SEGACIL_SOURCES;
  module.attr("toolkit") = SEGACIL_TOOLKIT;
  module.attr("architectures") = SEGACIL_ARCHITECTURES;
  module.attr("slice_bytes") = kSliceBytes;
  module.attr("digits") = kDigits;

  py::enum_<Side>(module, "Side", py::module_local())
      .value("left", Side::kLeft)
      .value("right", Side::kRight);
  py::class_<Queue>(module, "Queue", py::module_local())
      .def(py::init([](int device, Address stream, int multiprocessors, bool hopper) {
        return Queue{device, at<void>(stream), multiprocessors, hopper};
      }));
  py::class_<Operand>(module, "Operand", py::module_local())
      .def(py::init([](Address data, Index rows, Index slices, bool is_panel) {
        return Operand{at<char>(data), rows, slices, is_panel};
      }));
  py::class_<Features>(module, "Features", py::module_local())
      .def(py::init([](Address data, int dtype, Index rows, Index size, Index down, Index across) {
        return Features{at<void>(data), Dtype(dtype), rows, size, down, across};
      }));

  bind_precision<std::int8_t>(module.def_submodule("int8"));
  bind_precision<double>(module.def_submodule("float64"));
  module.def("write_digits", [](const Queue& queue, Address weight, Index width,
                                const Operand& digits, Address steps) {
    write_digits(queue, at<double>(weight), width, digits, at<double>(steps));
  });
  module.def("add_scores", [](const Queue& queue, const Operand& h, const Operand& digits,
                              Address steps, Address scores) {
    add_scores(queue, h, digits, at<double>(steps), at<double>(scores));
  });
  module.def("downdate", [](const Queue& queue, const Operand& gain, Address inverse) {
    downdate(queue, gain, at<double>(inverse));
  });
}
