site_name: segacil_ext
theme:
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions: [tables, pymdownx.superfences, toc]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Tutorials:
      - tutorials/own-images.md
      - tutorials/objects.md
      - tutorials/maps.md
      - tutorials/protocols.md
      - tutorials/own-network.md
      - tutorials/kernels.md
  - Guides:
      - painting.md
      - own-data.md
      - editing.md
      - data.md
      - objects.md
      - maps.md
      - encoders.md
      - protocols.md
      - workers.md
  - Reference:
      - commands.md
      - python.md
      - ops.md
      - dyson.md
      - results.md
  - Internals:
      - internals/method.md
      - internals/rows.md
      - internals/reading.md
      - internals/ledger.md
      - internals/dyson.md
      - internals/evidence.md
      - internals/benchmarks.md
      - internals/cpu-kernels.md
      - internals/cuda.md
      - internals/paint.md
      - internals/files.md
      - internals/building.md
      - internals/development.md
