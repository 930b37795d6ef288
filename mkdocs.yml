site_name: shapezoo
site_description: A model zoo for learning on shapes and manifolds
use_directory_urls: false # so that site/index.html opens from disk
theme:
  name: readthedocs
  highlightjs: false # no request leaves the page
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } } # as on GitHub
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.names]
          options:
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - Which method?: index.md
  - Tutorials:
      - tutorials/outlines.md
      - tutorials/atlas.md
      - tutorials/surrogate.md
  - Learning:
      - training.md
      - predicting.md
      - models.md
      - lddmm-net.md
      - srv-net.md
      - operator.md
  - Classical solvers:
      - lddmm.md
      - srv.md
      - sobolev.md
      - manifolds.md
      - regress.md
      - spectra.md
      - geodesics.md
      - losses.md
  - Reference:
      - files.md
      - gpu.md
      - clusters.md
      - benchmarks.md
      - extending.md
  - API:
      - api/geometry.md
      - api/matching.md
      - api/manifolds.md
      - api/losses.md
      - api/models.md
