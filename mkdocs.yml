# `./build.sh docs` builds the manual. The site loads nothing from the network.
site_name: tf_spline
site_dir: build/manual
strict: true
use_directory_urls: false
exclude_docs: "*.py"
hooks: [docs/theme/mathml.py, docs/theme/recipes.py]
extra_css: [theme/extra.css]
watch: [tf_spline, keras_models]

nav:
  - Start:
      - index.md
      - installation.md
      - tour.md
      - own-data.md
  - Guides:
      - Training from files:
          - training.md
          - nodes.md
          - shapes.md
          - events.md
          - images.md
          - mri.md
          - mri-preprocessing.md
          - experiments.md
      - Building models:
          - graphs.md
          - geometry.md
          - mesh-files.md
          - spline-convolution.md
          - structured-convolution.md
          - pyg.md
      - Scaling and serving:
          - gpu.md
          - mixed-precision.md
          - distributed.md
          - deployment.md
          - bazel.md
  - Reference:
      - tf_spline: reference/index.md
      - tf_spline.layers: reference/layers.md
      - tf_spline.data: reference/data.md
      - tf_spline.io: reference/io.md
      - tf_spline.ops: reference/ops.md
      - tf_spline.metrics: reference/metrics.md
      - tf_spline.plot: reference/plot.md
      - tf_spline.distribute: reference/distribute.md
      - limits.md
      - keras_models:
          - reference/models.md
          - reference/datasets.md
          - reference/recipes.md
          - reference/prediction.md
          - MRI preprocessing: reference/preprocessing.md
      - File formats:
          - reference/run-folder.md
          - reference/image-files.md
          - reference/event-files.md
          - reference/participant-tables.md
  - Results:
      - results.md
      - mri-results.md
      - performance.md
      - testing.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, search.highlight]

markdown_extensions:
  - admonition
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search:
      separator: '[\s\-,:!=\[\]()"`/]+|\.(?!\d)' # so that `SplineConv` finds `tf_spline.layers.SplineConv`
  - mkdocstrings:
      handlers:
        python:
          options:
            allow_inspection: false # Reading the source needs neither TensorFlow nor the compiled ops.
            extensions: [docs/theme/docstrings.py]
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warn_missing_types: false
              warn_unknown_params: false # Layers document the arguments of their base classes.
            docstring_section_style: list
            filters: ["!^_"]
            group_by_category: false
            line_length: 90
            members_order: [__all__, source]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_toc_entry: false
            show_source: false
