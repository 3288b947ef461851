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
  module.def("prepare", &prepare<T>);
  module.def("expand", &expand<T>);
  module.def("expand_panel", [](const Queue& queue, const Prepared& x, const Operand& units,
                                const Panel& panel, Address cross, Index classes) {
    expand_panel<T>(queue, x, units, panel, at<Total<T>>(cross), classes);
  });
  module.def("add_gram", [](const Queue& queue, const Panel& panel, Address gram) {
    add_gram<T>(queue, panel, at<Total<T>>(gram));
  });
}

PYBIND11_MODULE(_cuda, module) {
  module.attr("sources") = SEGACIL_SOURCES;
  module.attr("toolkit") = SEGACIL_TOOLKIT;
  module.attr("architectures") = SEGACIL_ARCHITECTURES;
  module.attr("slice_bytes") = kSliceBytes;
  module.attr("block_rows") = kBlockRows;

  py::class_<Queue>(module, "Queue", py::module_local())
      .def(py::init([](int device, Address stream) { return Queue{device, at<void>(stream)}; }));
  py::class_<Operand>(module, "Operand", py::module_local())
      .def(py::init([](Address data, Index rows, Index slices, Index down, Index along) {
        return Operand{at<char>(data), rows, slices, down, along};
      }));
  py::class_<Panel>(module, "Panel", py::module_local())
      .def(py::init([](Address data, Index units, Index slices, bool for_hopper) {
        return Panel{{at<char>(data), units, slices, kSliceBytes, units * kSliceBytes}, for_hopper};
      }));
  py::class_<Features>(module, "Features", py::module_local())
      .def(py::init([](Address data, int dtype, Index rows, Index size, Index down, Index across) {
        return Features{at<void>(data), Dtype(dtype), rows, size, down, across};
      }));
  py::class_<Labels>(module, "Labels", py::module_local())
      .def(py::init([](Address ids, Address order, Index classes) {
        return Labels{at<std::int64_t>(ids), at<std::int64_t>(order), classes};
      }));
  py::class_<Prepared>(module, "Prepared", py::module_local())
      .def(py::init(
          [](const Operand& rows, Address tags) { return Prepared{rows, at<Tag>(tags)}; }));

  bind_precision<std::int8_t>(module.def_submodule("int8"));
  bind_precision<double>(module.def_submodule("float64"));
  module.def("add_scores", [](const Queue& queue, const Operand& h, const Operand& digits,
                              Address steps, Address scores) {
    add_scores(queue, h, digits, at<double>(steps), at<double>(scores));
  });
  module.def("add_product",
             [](const Queue& queue, const Operand& left, const Operand& right, Address sums) {
               add_product(queue, left, right, at<double>(sums));
             });
  module.def("downdate", [](const Queue& queue, const Operand& gain, Address inverse) {
    downdate(queue, gain, at<double>(inverse));
  });
}
