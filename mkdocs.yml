site_name: hyperkernels
theme:
  name: readthedocs
nav:
  - Tutorial: index.md
  - Guides:
      - Numbers and products: numbers.md
      - Activations: activations.md
      - Layers: layers.md
      - Training: training.md
      - Signals: signals.md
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
            filters: ["!^_[^_]", "!^(program|classifier|with_readout|checked_classes|of_parts|for_model|description|shifts_for|lower|lowered|graph_for|join|fits|draw|settle|wants|can_write_units|resting_output|input_shape|numbers|parameters|as_numbers|real_count|is_drawn|is_neuron|in_callers_units|keep|record|from_record|trained_layers|kind|keeps_shape|keeps_channels|whitens|real_parameters|shaped|program_for|operation|edits|described|drawn|together|started|unit_biases)$"]
            inherited_members: true
            heading_level: 3
            show_root_heading: true
            merge_init_into_class: true
            docstring_section_style: list
