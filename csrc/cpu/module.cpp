// The Python binding. Arrays arrive as addresses: segacil_ext/ops has checked them.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "dispatch.h"
#include "floats.h"
#include "operators.h"
#include "parallel.h"
#include "pixels.h"
#include "transformer.h"

namespace py = pybind11;
using namespace segacil::cpu;
using Address = std::uintptr_t;

template <class T>
static T* at(Address address) {
  return reinterpret_cast<T*>(address);
}

// A matrix whose type the call says.
struct AnyMatrix {
  Address data;
  Index rows, columns, down, across;

  template <class Real>
  operator Matrix<Real>() const {
    return {at<Real>(data), rows, columns, down, across};
  }
};

template <class Real>
static void multiply_any(const Machine& machine, AnyMatrix left, AnyMatrix right, Address out) {
  multiply<Real>(machine, left, right, at<Real>(out));
}

PYBIND11_MODULE(_cpu, module) {
  const auto without_gil = py::call_guard<py::gil_scoped_release>();
  module.attr("sources") = SEGACIL_SOURCES;
  module.attr("openmp") = kOpenMp;
  module.def("instruction_sets", instruction_sets);

  py::class_<Machine>(module, "Machine", py::module_local())
      .def(py::init(
          [](const std::string& name, int threads) { return Machine{kernels_for(name), threads}; }))
      .def_property_readonly(
          "has_pairs",
          [](const Machine& machine) { return !!machine.kernels.paired_gram.multiply; })
      .def_property_readonly("has_float64",
                             [](const Machine& machine) { return !!machine.kernels.float_gram; });
  py::class_<Features>(module, "Features", py::module_local())
      .def(py::init([](Address data, int dtype, Index rows, Index size, Index down, Index across) {
        return Features{at<void>(data), Dtype(dtype), rows, size, down, across};
      }));
  py::class_<Projection>(module, "Projection", py::module_local())
      .def(py::init(
          [](Address data, Index width) { return Projection{at<std::int8_t>(data), width}; }));

  module.def(
      "quantise",
      [](const Machine& machine, const Features& x, Address levels) {
        quantise(machine, x, at<std::int8_t>(levels));
      },
      without_gil);
  module.def(
      "expand",
      [](const Machine& machine, const Features& x, const Projection& w, Address levels, Index down,
         Index across) { expand(machine, x, w, at<std::uint8_t>(levels), down, across); },
      without_gil);
  module.def(
      "accumulate",
      [](const Machine& machine, const Features& x, const Projection& w, Address labels,
         Index classes, Address start, Address gram, Address cross, bool in_pairs) {
        accumulate(machine, x, w, at<std::int64_t>(labels), classes, at<std::int64_t>(start),
                   at<std::int64_t>(gram), at<std::int64_t>(cross), in_pairs);
      },
      without_gil);
  module.def(
      "score",
      [](const Machine& machine, const Features& x, const Projection& w, Address weight,
         Index classes,
         Address scores) { score(machine, x, w, at<double>(weight), classes, at<double>(scores)); },
      without_gil);

  py::class_<AnyMatrix>(module, "Matrix", py::module_local())
      .def(py::init<Address, Index, Index, Index, Index>());
  module.def("multiply_floats", multiply_any<float>, without_gil);
  module.def("multiply_doubles", multiply_any<double>, without_gil);
  module.def(
      "multiply_symmetric",
      [](const Machine& machine, AnyMatrix lower, AnyMatrix right, Address out) {
        multiply_symmetric(machine, lower, right, at<double>(out));
      },
      without_gil);
  module.def(
      "add_outer",
      [](const Machine& machine, AnyMatrix h, double sign, Address lower, Index pitch) {
        add_outer(machine, h, sign, at<double>(lower), pitch);
      },
      without_gil);

  py::class_<Bundles>(module, "Bundles", py::module_local())
      .def(py::init([](Address data, Index count, Index size) {
        return Bundles{at<float>(data), count, size};
      }));
  py::class_<Norm>(module, "Norm", py::module_local())
      .def(py::init([](Address gain, Address shift, float epsilon) {
        return Norm{at<float>(gain), at<float>(shift), epsilon};
      }));
  py::class_<ByteRows>(module, "ByteRows", py::module_local())
      .def(py::init([](Address values, Address scales, Address sums, Index words) {
        return ByteRows{at<Word>(values), at<float>(scales), at<std::int32_t>(sums), words};
      }));

  module.def("pack_weights", pack_weights, without_gil);
  module.def(
      "normalise",
      [](const Machine& machine, const Bundles& x, const Norm& norm, Address out) {
        normalise(machine, x, norm, at<float>(out));
      },
      without_gil);
  module.def(
      "linear",
      [](const Machine& machine, const Bundles& x, const Norm& norm, const ByteRows& weights,
         Address bias, Index outputs, bool gelu, Address residual, Address out) {
        linear(machine, x, norm, {weights, at<float>(bias), outputs}, gelu, at<float>(residual),
               at<float>(out));
      },
      without_gil);
  module.def(
      "linear_through",
      [](const py::function& vendor, const Machine& machine, const Bundles& x, const Norm& norm,
         const ByteRows& weights, Address bias, Index outputs, bool gelu, Address residual,
         Address out) {
        const auto multiply = [&](const Word* columns) {
          const py::gil_scoped_acquire gil;
          const auto bytes = py::memoryview::from_memory(
              const_cast<Word*>(columns), x.count * kBundle * weights.words * sizeof(Word));
          return at<std::int32_t>(vendor(bytes).cast<Address>());
        };
        linear(machine, x, norm, {weights, at<float>(bias), outputs}, gelu, at<float>(residual),
               at<float>(out), multiply);
      },
      without_gil);
  module.def(
      "attention",
      [](const Machine& machine, const Bundles& qkv, Index tokens, Index heads, float sharpness,
         Address out) { attention(machine, qkv, tokens, heads, sharpness, at<float>(out)); },
      without_gil);

  py::class_<Side>(module, "Side", py::module_local())
      .def(py::init([](Address before, Address share, Index pixels, Index cells) {
        return Side{at<std::int64_t>(before), at<float>(share), pixels, cells};
      }));
  py::class_<Pixels>(module, "Pixels", py::module_local())
      .def(py::init([](const Side& down, const Side& across, Address cells, Address projected,
                       Address filters, Index cell_size, Index filter_count) {
        return Pixels{down,
                      across,
                      at<float>(cells),
                      at<float>(projected),
                      at<std::int8_t>(filters),
                      cell_size,
                      filter_count};
      }));

  module.def(
      "filter_bank",
      [](const Machine& machine, Address channel, Index height, Index width, Address gains,
         Address out) {
        filter_bank(machine, at<float>(channel), height, width, at<FilterGains>(gains),
                    at<std::int8_t>(out));
      },
      without_gil);
  module.def(
      "score_pixels",
      [](const Machine& machine, const Pixels& pixels, const Projection& w, Address weight,
         Index classes, Address scores) {
        score_pixels(machine, pixels, w, at<float>(weight), classes, at<float>(scores));
      },
      without_gil);
  module.def(
      "smooth",
      [](const Machine& machine, Address scores, Address guide, Index classes, Index height,
         Index width, Address out) {
        smooth(machine, at<float>(scores), at<float>(guide), classes, height, width,
               at<float>(out));
      },
      without_gil);
}
