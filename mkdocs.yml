site_name: hyperkernels
theme:
  name: readthedocs
nav:
  - Tutorial: index.md
  - Guides:
      - Numbers and products: numbers.md
      - Activations: activations.md
      - Training: training.md
      - Decision boundaries: boundaries.md
      - scikit-learn, PyTorch, Dask: adapters.md
  - Reference:
      - Installing: installing.md
      - Promises and limits: promises.md
      - Model files: files.md
      - API: api.md
      - Mathematics: mathematics.md
      - Proofs: proofs.md
      - Performance: performance.md
  - Contributing: contributing.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false
            show_source: false
            filters: ["!^_[^_]", "!^(program|classifier|step|of_parts|for_model|description)$"]
            heading_level: 3
            show_root_heading: true
            merge_init_into_class: true
            docstring_section_style: list
